package verify_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"millrace/e2e/harness"
	"millrace/e2e/harness/google"
	"millrace/internal/verify"
)

// verifyResults returns the results by table, and checks the exit code against them.
func verifyResults(r *harness.Replica, args ...string) map[string]*verify.Result {
	r.T.Helper()
	o := r.Try(append([]string{"verify", "--json"}, args...)...)
	var all struct {
		Equal  bool
		Tables []*verify.Result
	}
	if err := json.Unmarshal([]byte(o.Stdout), &all); err != nil || all.Equal != (o.Code == 0) {
		r.T.Fatalf("verify exited %d:\n%s%s", o.Code, o.Stdout, o.Stderr)
	}
	results := map[string]*verify.Result{}
	for _, table := range all.Tables {
		results[table.Table] = table
	}
	return results
}

const unlogged = "SET sql_log_bin = 0, sql_mode = ''; "

func plantDrift(t *testing.T, s harness.Source, r *harness.Replica) {
	s.Exec(`SET sql_mode = ''; CREATE TABLE coin (id INT PRIMARY KEY, name VARCHAR(9), weight DOUBLE, minted DATE, face BLOB);
		INSERT INTO coin SELECT n, 'penny', 0.1, '0000-00-00', 'x' FROM %s; UPDATE coin SET name = '' WHERE id = 2; UPDATE coin SET name = 'cent' WHERE id = 5;
		CREATE TABLE heap (name VARCHAR(9)); INSERT INTO heap VALUES ('a'), ('a'), ('b');
		CREATE TABLE mint (code VARCHAR(9) PRIMARY KEY); INSERT INTO mint VALUES ('a'), ('b'); CREATE TABLE still LIKE mint`, harness.Numbers(300))
	r.Sync()
	source := "--source=" + s.URL()
	harness.Contains(t, r.Do("verify", source).Stdout, "app.coin", "equal", "300")

	s.Exec(unlogged + `UPDATE coin SET name = 'Penny' WHERE id = 1; UPDATE coin SET name = NULL WHERE id = 2; UPDATE coin SET weight = 0.10000000000000002 WHERE id = 3;
		UPDATE coin SET name = IF(id = 4, 'cent', 'penny') WHERE id IN (4, 5); UPDATE coin SET minted = '2020-00-00', face = 'y' WHERE id = 6;
		UPDATE coin SET name = 'penny ' WHERE id = 7; DELETE FROM coin WHERE id = 8; INSERT INTO coin (id) VALUES (1000);
		DELETE FROM heap WHERE name = 'a' LIMIT 1; UPDATE mint SET code = 'A' WHERE code = 'a'`)
	s.Exec("UPDATE coin SET name = 'lag' WHERE id = 9") // which the replica has yet to get
	o := r.Try("verify", source)
	if o.Code != 1 {
		t.Fatalf("verify exited %d", o.Code)
	}
	harness.Contains(t, o.Stdout, `id="1": name is "Penny" in the source, "penny" in the replica`, `id="2": name is NULL in the source, "" in the replica`,
		`id="3": weight is "0.10000000000000002" in the source, "0.1" in the replica`, `id="4": name is "cent"`, `id="5": name is "penny"`,
		`id="6": minted is "2020-00-00" in the source, "0000-00-00" in the replica; face is "eQ=="`, `id="7": name is "penny "`,
		`id="8": not in the source`, `id="1000": missing from the replica`, `name="a": 1 times in the source, 2 in the replica`,
		`code="A": missing from the replica`, `code="a": not in the source`)
	harness.Lacks(t, o.Stdout, `id="9"`)
	if results := verifyResults(r, source, "--include=app.coin", "--include=app.still"); len(results) != 2 || results["coin"].Drifted != 9 || results["still"].Verdict != verify.Equal {
		t.Errorf("two tables give %+v", results)
	}
	harness.Contains(t, r.Do("status").Stdout, "verify: rows that differ: 9")

	for table, result := range verifyResults(r, source, "--repair") {
		if want := map[bool]verify.Verdict{true: verify.Equal, false: verify.Repaired}[table == "still"]; result.Verdict != want {
			t.Errorf("%s is %s after the repair", table, result.Verdict)
		}
	}
	for _, table := range r.Status().Tables {
		if table.State != "offline" || table.Drift != "" || table.Verified.IsZero() {
			t.Errorf("after the repair: %+v", table)
		}
	}
}

func TestVerifyFindsEveryDrift(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	r := harness.NewReplica(t, s, "--backfill-chunk-rows=50")
	plantDrift(t, s, r)
	r.Equal(s, "SELECT id, name, weight, HEX(face) FROM app.coin")
	r.Equal(s, "SELECT name FROM app.heap UNION ALL SELECT code FROM app.mint")
	// Only the rows that differed were read again.
	r.Expect("SELECT count(*) FROM app_log.coin_log", "310")

	s.Exec(unlogged + "ALTER TABLE mint ADD n INT DEFAULT 1; CREATE TABLE ghost (id INT PRIMARY KEY); INSERT INTO ghost VALUES (1); DROP TABLE heap")
	r.Start()
	results := verifyResults(r)
	for table, note := range map[string]string{"mint": "its columns are not the source's", "heap": "the source has no such table"} {
		if results[table].Verdict != verify.Differs || results[table].Note != note {
			t.Errorf("%s: %+v", table, results[table])
		}
	}
	if r.Status().Healthy {
		t.Error("a stream that has drifted is healthy")
	}
	r.Do("verify", "--repair")
	r.Equal(s, "SELECT n FROM app.mint UNION ALL SELECT id FROM app.ghost")
	r.Equal(s, "SELECT table_name FROM information_schema.tables WHERE table_schema = 'app'")
}

func TestVerifyInBigQuery(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	plantDrift(t, s, p.Replica(s))
	p.Equal(s)
}

func TestVerifyUnderLoad(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, false)
	b := harness.NewBank(s, 3000)
	s.Exec("CREATE TABLE idle (id INT PRIMARY KEY); INSERT INTO debit VALUES (-1, 0, 0)")
	r := harness.NewReplica(t, s, "--backfill-chunk-rows=500")
	r.Sync()
	r.Start()
	b.Run(4)
	lagging := int64(0)
	for round := 0; round < 4 || lagging == 0; round++ {
		b.AwaitMore(r, 50)
		for table, result := range verifyResults(r, "--verify-rows-per-second=20000") {
			if lagging += result.Lagging; result.Verdict != verify.Equal {
				t.Fatalf("%s: %+v", table, result)
			}
		}
	}
	s.Exec(unlogged + "UPDATE debit SET version = 1 WHERE id = -1")
	if result := verifyResults(r)["debit"]; result.Drifted != 1 || *result.Differences[0].Key[0].Value != "-1" {
		t.Errorf("among the lag, verify finds %+v", result)
	}
	r.Do("verify", "--repair")
	r.Expect("SELECT version FROM app.debit WHERE id = -1", "1")
	r.ExpectBackfills(4)
}

// Changes to one copy of a row do not excuse the drift of the others.
func TestVerifyCountsCopiesUnderLoad(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	b := harness.NewBank(s, 10)
	s.Exec("INSERT INTO journal SELECT 1 FROM %s", harness.Numbers(50000))
	r := harness.NewReplica(t, s)
	r.Sync()
	r.Start()
	s.Exec(unlogged + "DELETE FROM journal LIMIT 40000")
	b.Run(1)
	b.AwaitMore(r, 20)
	if result := verifyResults(r, "--include=app.journal")["journal"]; result.Verdict != verify.Differs || result.Drifted > 40000 {
		t.Errorf("verify finds %+v", result)
	}
}

// The log can deliver a transaction that no query sees yet.
func TestVerifyWaitsForADeliveredTransaction(t *testing.T) {
	t.Parallel()
	s := harness.OwnMySQL(t, true, "--sync-binlog=0")
	if s.MariaDB {
		t.Skip("MariaDB has no setting that holds a commit open; make test-all runs this on MySQL")
	}
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0)")
	r := harness.NewReplica(t, s)
	r.Sync()
	r.Start()
	s.Exec("SET GLOBAL binlog_group_commit_sync_delay = 1000000")
	for range 3 {
		before, done := r.Status().Position, make(chan error)
		go func() { done <- s.Server.Exec("UPDATE app.t SET n = n + 1") }()
		r.Await("the update is delivered", func() bool { return r.Status().Position != before })
		r.Do("verify")
		harness.Must(t, <-done)
	}
}

func TestVerifyOnASchedule(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE coin (id INT PRIMARY KEY, n INT); INSERT INTO coin VALUES (1, 1)")
	r := harness.NewReplica(t, s, "--verify-interval=1s")
	d := r.Start()
	r.Await("it is proved equal", func() bool { tables := r.Status().Tables; return len(tables) == 1 && !tables[0].Verified.IsZero() })
	s.Exec(unlogged + "UPDATE coin SET n = 2")
	r.Await("the drift is found", func() bool { return r.Try("status", "--check").Code == 1 })
	r.Expect("SELECT n FROM app.coin", "1")
	d.Stop()
	r.Start("--on-drift=repair")
	r.BecomesEqual(s, "SELECT n FROM app.coin")
	r.Await("it is healthy", func() bool { return r.Status().Healthy })
}

// With no daemon, verify runs the stream. Its own flags must not become the stream's.
func TestVerifyLeavesTheStreamAsItIs(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE a (id INT); CREATE TABLE b LIKE a; CREATE TABLE secret LIKE a; INSERT INTO a VALUES (1)")
	r := harness.NewReplica(t, s, "--exclude=app.secret", "--replica-table=r_{_metadata_table}", "--logical-key=app.a(id)")
	harness.Contains(t, r.Try("verify", "--source", s.URL()).Stderr, "holds no stream")
	r.Sync()
	harness.Contains(t, r.Try("verify").Stderr, "no source is given")
	harness.Contains(t, r.Try("verify", "--source", s.URL(), "--include=app.nothing").Stderr, "no table of the stream is included")
	s.Exec("CREATE TABLE c LIKE a")
	if results := verifyResults(r, "--source", s.URL(), "--include=app.a"); len(results) != 1 {
		t.Errorf("verify gives %v", results)
	}
	r.SyncWithoutBackfill()
	if tables := fmt.Sprint(slices.Concat(r.Rows("SELECT table_name FROM information_schema.tables WHERE table_schema = 'app' ORDER BY 1")...)); tables != "[r_a r_b r_c]" {
		t.Errorf("the replicas are %s", tables)
	}
}
