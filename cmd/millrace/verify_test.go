package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"millrace/internal/verify"
)

// verify returns the results by table, and checks the exit code against them.
func (r *replica) verify(args ...string) map[string]*verify.Result {
	r.t.Helper()
	o := r.try(append([]string{"verify", "--json"}, args...)...)
	var all verdicts
	if err := json.Unmarshal([]byte(o.stdout), &all); err != nil || all.Equal != (o.code == 0) {
		r.t.Fatalf("verify exited %d:\n%s%s", o.code, o.stdout, o.stderr)
	}
	results := map[string]*verify.Result{}
	for _, table := range all.Tables {
		results[table.Table] = table
	}
	return results
}

const unlogged = "SET sql_log_bin = 0, sql_mode = ''; "

func plantDrift(t *testing.T, s source, r *replica) {
	s.exec(`SET sql_mode = ''; CREATE TABLE coin (id INT PRIMARY KEY, name VARCHAR(9), weight DOUBLE, minted DATE, face BLOB);
		INSERT INTO coin SELECT n, 'penny', 0.1, '0000-00-00', 'x' FROM %s; UPDATE coin SET name = '' WHERE id = 2; UPDATE coin SET name = 'cent' WHERE id = 5;
		CREATE TABLE heap (name VARCHAR(9)); INSERT INTO heap VALUES ('a'), ('a'), ('b');
		CREATE TABLE mint (code VARCHAR(9) PRIMARY KEY); INSERT INTO mint VALUES ('a'), ('b'); CREATE TABLE still LIKE mint`, numbers(300))
	r.sync()
	source := "--source=" + s.URL()
	contains(t, r.do("verify", source).stdout, "app.coin", "equal", "300")

	s.exec(unlogged + `UPDATE coin SET name = 'Penny' WHERE id = 1; UPDATE coin SET name = NULL WHERE id = 2; UPDATE coin SET weight = 0.10000000000000002 WHERE id = 3;
		UPDATE coin SET name = IF(id = 4, 'cent', 'penny') WHERE id IN (4, 5); UPDATE coin SET minted = '2020-00-00', face = 'y' WHERE id = 6;
		UPDATE coin SET name = 'penny ' WHERE id = 7; DELETE FROM coin WHERE id = 8; INSERT INTO coin (id) VALUES (1000);
		DELETE FROM heap WHERE name = 'a' LIMIT 1; UPDATE mint SET code = 'A' WHERE code = 'a'`)
	s.exec("UPDATE coin SET name = 'lag' WHERE id = 9") // which the replica has yet to get
	o := r.try("verify", source)
	if o.code != 1 {
		t.Fatalf("verify exited %d", o.code)
	}
	contains(t, o.stdout, `id="1": name is "Penny" in the source, "penny" in the replica`, `id="2": name is NULL in the source, "" in the replica`,
		`id="3": weight is "0.10000000000000002" in the source, "0.1" in the replica`, `id="4": name is "cent"`, `id="5": name is "penny"`,
		`id="6": minted is "2020-00-00" in the source, "0000-00-00" in the replica; face is "eQ=="`, `id="7": name is "penny "`,
		`id="8": not in the source`, `id="1000": missing from the replica`, `name="a": 1 times in the source, 2 in the replica`,
		`code="A": missing from the replica`, `code="a": not in the source`)
	lacks(t, o.stdout, `id="9"`)
	if results := r.verify(source, "--include=app.coin", "--include=app.still"); len(results) != 2 || results["coin"].Drifted != 9 || results["still"].Verdict != verify.Equal {
		t.Errorf("two tables give %+v", results)
	}
	contains(t, r.do("status").stdout, "verify: rows that differ: 9")

	for table, result := range r.verify(source, "--repair") {
		if want := map[bool]verify.Verdict{true: verify.Equal, false: verify.Repaired}[table == "still"]; result.Verdict != want {
			t.Errorf("%s is %s after the repair", table, result.Verdict)
		}
	}
	for _, table := range r.status().Tables {
		if table.State != "streaming" || table.Drift != "" || table.Verified.IsZero() {
			t.Errorf("after the repair: %+v", table)
		}
	}
}

func TestVerifyFindsEveryDrift(t *testing.T) {
	s := sharedSource(t, true)
	r := newReplica(t, s, "--backfill-chunk-rows=50")
	plantDrift(t, s, r)
	r.equal(s, "SELECT id, name, weight, HEX(face) FROM app.coin")
	r.equal(s, "SELECT name FROM app.heap UNION ALL SELECT code FROM app.mint")
	// Only the rows that differed were read again.
	r.expect("SELECT count(*) FROM app_log.coin_log", "310")

	s.exec(unlogged + "ALTER TABLE mint ADD n INT DEFAULT 1; CREATE TABLE ghost (id INT PRIMARY KEY); INSERT INTO ghost VALUES (1); DROP TABLE heap")
	r.start()
	results := r.verify()
	for table, note := range map[string]string{"mint": "its columns are not the source's", "heap": "the source has no such table"} {
		if results[table].Verdict != verify.Differs || results[table].Note != note {
			t.Errorf("%s: %+v", table, results[table])
		}
	}
	if r.status().Healthy {
		t.Error("a stream that has drifted is healthy")
	}
	r.do("verify", "--repair")
	r.equal(s, "SELECT n FROM app.mint UNION ALL SELECT id FROM app.ghost")
	r.equal(s, "SELECT table_name FROM information_schema.tables WHERE table_schema = 'app'")
}

func TestVerifyInBigQuery(t *testing.T) {
	if testing.Short() {
		t.Skip("the emulator is slow; make test-all runs this")
	}
	s, p := sharedSource(t, true), newProject(t)
	plantDrift(t, s, p.replica(s))
	p.equal(s)
}

func TestVerifyUnderLoad(t *testing.T) {
	s := sharedSource(t, false)
	b := newBank(s, 3000)
	s.exec("CREATE TABLE idle (id INT PRIMARY KEY); INSERT INTO debit VALUES (-1, 0, 0)")
	r := newReplica(t, s, "--backfill-chunk-rows=500")
	r.sync()
	r.start()
	b.run(4)
	lagging := int64(0)
	for round := 0; round < 4 || lagging == 0; round++ {
		b.await(r, 50)
		for table, result := range r.verify("--verify-rows-per-second=20000") {
			if lagging += result.Lagging; result.Verdict != verify.Equal {
				t.Fatalf("%s: %+v", table, result)
			}
		}
	}
	s.exec(unlogged + "UPDATE debit SET version = 1 WHERE id = -1")
	if result := r.verify()["debit"]; result.Drifted != 1 || *result.Differences[0].Key[0].Value != "-1" {
		t.Errorf("among the lag, verify finds %+v", result)
	}
	r.do("verify", "--repair")
	r.expect("SELECT version FROM app.debit WHERE id = -1", "1")
	if strings.Count(r.log.String(), "backfill begins") != 4 {
		t.Error("a table was backfilled again")
	}
}

// Changes to one copy of a row do not excuse the drift of the others.
func TestVerifyCountsCopiesUnderLoad(t *testing.T) {
	s := sharedSource(t, true)
	b := newBank(s, 10)
	s.exec("INSERT INTO journal SELECT 1 FROM %s", numbers(50000))
	r := newReplica(t, s)
	r.sync()
	r.start()
	s.exec(unlogged + "DELETE FROM journal LIMIT 40000")
	b.run(1)
	b.await(r, 20)
	if result := r.verify("--include=app.journal")["journal"]; result.Verdict != verify.Differs || result.Drifted > 40000 {
		t.Errorf("verify finds %+v", result)
	}
}

// The log can deliver a transaction that no query sees yet.
func TestVerifyWaitsForADeliveredTransaction(t *testing.T) {
	s := ownSource(t, true, "--sync-binlog=0")
	if s.MariaDB {
		t.Skip("MariaDB has no setting that holds a commit open; make test-all runs this on MySQL")
	}
	s.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0)")
	r := newReplica(t, s)
	r.sync()
	r.start()
	s.exec("SET GLOBAL binlog_group_commit_sync_delay = 1000000")
	for range 3 {
		before, done := r.status().Position, make(chan error)
		go func() { done <- s.Exec("UPDATE app.t SET n = n + 1") }()
		r.await("the update is delivered", func() bool { return r.status().Position != before })
		r.do("verify")
		must(t, <-done)
	}
}

func TestVerifyOnASchedule(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE coin (id INT PRIMARY KEY, n INT); INSERT INTO coin VALUES (1, 1)")
	r := newReplica(t, s, "--verify-interval=1s")
	d := r.start()
	r.await("it is proved equal", func() bool { tables := r.status().Tables; return len(tables) == 1 && !tables[0].Verified.IsZero() })
	s.exec(unlogged + "UPDATE coin SET n = 2")
	r.await("the drift is found", func() bool { return r.try("status", "--check").code == 1 })
	r.expect("SELECT n FROM app.coin", "1")
	d.stop()
	r.start("--on-drift=repair")
	r.becomesEqual(s, "SELECT n FROM app.coin")
	r.await("it is healthy", func() bool { return r.status().Healthy })
}

// With no daemon, verify runs the stream. Its own flags must not become the stream's.
func TestVerifyLeavesTheStreamAsItIs(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE a (id INT); CREATE TABLE b LIKE a; CREATE TABLE secret LIKE a; INSERT INTO a VALUES (1)")
	r := newReplica(t, s, "--exclude=app.secret", "--replica-table=r_{_metadata_table}", "--logical-key=app.a(id)")
	contains(t, r.try("verify", "--source", s.URL()).stderr, "holds no stream")
	r.sync()
	contains(t, r.try("verify").stderr, "no source is given")
	contains(t, r.try("verify", "--source", s.URL(), "--include=app.nothing").stderr, "no table of the stream is included")
	s.exec("CREATE TABLE c LIKE a")
	if results := r.verify("--source", s.URL(), "--include=app.a"); len(results) != 1 {
		t.Errorf("verify gives %v", results)
	}
	lacks(t, r.sync(), "backfill")
	if tables := fmt.Sprint(slices.Concat(r.rows("SELECT table_name FROM information_schema.tables WHERE table_schema = 'app' ORDER BY 1")...)); tables != "[r_a r_b r_c]" {
		t.Errorf("the replicas are %s", tables)
	}
}
