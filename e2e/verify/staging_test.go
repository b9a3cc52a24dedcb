package verify_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	duck "github.com/duckdb/duckdb-go-bindings"

	"millrace/e2e/harness"
	"millrace/internal/verify"
)

// tamper runs SQL on the warehouse of a stream that is stopped.
func tamper(r *harness.Replica, sql string) {
	r.T.Helper()
	var db duck.Database
	var conn duck.Connection
	var result duck.Result
	if duck.Open(r.Path(harness.WarehouseFile), &db) == duck.StateError || duck.Connect(db, &conn) == duck.StateError {
		r.T.Fatal("cannot open the warehouse")
	}
	defer duck.Close(&db)
	defer duck.Disconnect(&conn)
	defer duck.DestroyResult(&result)
	if duck.Query(conn, sql, &result) == duck.StateError {
		r.T.Fatal(duck.ResultError(&result))
	}
}

func TestVerifyFindsAndRepairsDamagedStaging(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (0), (1);
		CREATE TABLE t (id INT PRIMARY KEY, g INT, v VARCHAR(40), FOREIGN KEY (g) REFERENCES parent (id) ON DELETE CASCADE);
		INSERT INTO t SELECT n, n %% 2, uuid() FROM %s`, harness.Numbers(100))
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec("UPDATE t SET v = uuid(); DELETE FROM parent WHERE id = 0; ALTER TABLE t CHANGE v w VARCHAR(40); UPDATE t SET w = 'last'")
	r.SyncWithoutBackfill()
	const everything = "SELECT * EXCLUDE (_metadata_dataflow_timestamp) FROM app_log.t_log"
	sound := r.Rows(everything)

	// Some rows are doubled and as many gone, one value is changed, and the replica is right.
	tamper(r, `CREATE TEMP TABLE twice AS FROM app_log.t_log WHERE id <= 9 AND id % 2 = 1; DELETE FROM app_log.t_log WHERE id BETWEEN 11 AND 19 AND id % 2 = 1;
		INSERT INTO app_log.t_log FROM twice; UPDATE app_log.t_log SET w = 'spoilt' WHERE id = 99 AND w = 'last'`)
	r.Start()
	if results := verifyResults(r); results["t"].Verdict != verify.Differs || results["parent"].Verdict != verify.Equal {
		t.Fatalf("verify gives %+v", results["t"])
	}
	if status := r.Status(); status.Healthy || !strings.Contains(status.Table("app.t").Drift, "staging") {
		t.Errorf("the status is %+v", status)
	}
	if result := verifyResults(r, "--repair")["t"]; result.Verdict != verify.Repaired {
		t.Errorf("the repair gives %+v", result)
	}
	if d := r.Query(everything).Diff(sound); d != "" {
		t.Errorf("after the repair, staging has %s", d)
	}
	r.Do("status", "--check")
	r.ExpectBackfills(2)
}

func TestTableThatDuckDBRefusesStopsAlone(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE good (id INT PRIMARY KEY); CREATE TABLE bad LIKE good; CREATE TABLE worse LIKE good")
	r := harness.NewReplica(t, s)
	r.Sync()
	tamper(r, "ALTER TABLE app.bad RENAME id TO other; ALTER TABLE app_log.worse_log RENAME TO aside")
	s.Exec("BEGIN; INSERT INTO good VALUES (1); INSERT INTO bad VALUES (1); INSERT INTO worse VALUES (1); COMMIT")
	d := r.Start()
	d.AwaitStatus("two tables fail", func(s harness.Status) bool {
		return s.Table("app.bad").State == "failing" && s.Table("app.worse").State == "failing"
	})
	r.Expect("SELECT id FROM app.good", "1")
	if results := verifyResults(r); results["bad"].Verdict != verify.Unchecked || results["good"].Verdict != verify.Equal {
		t.Errorf("verify gives %+v and %+v", results["bad"], results["good"])
	}
	d.Stop()
	tamper(r, "ALTER TABLE app.bad RENAME other TO id; ALTER TABLE app_log.aside RENAME TO worse_log")
	r.SyncWithoutBackfill()
	r.Do("verify", "--source", s.URL())
}

func TestVerifyThatComparesNothingFails(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r := harness.NewReplica(t, s, "--table-mode=append-only")
	r.Sync()
	o := r.Try("verify", "--source", s.URL())
	if harness.Contains(t, o.Stdout, "incomparable"); o.Code != 1 || !strings.Contains(o.Stderr, "nothing is proved") {
		t.Errorf("verify exited %d: %s", o.Code, o.Stderr)
	}
}

// Each comparison passes barriers, which the cuts record.
func TestScheduledVerifyThatFailsRests(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r := harness.NewReplica(t, s, "--verify-interval=1h")
	r.Sync()
	stamp, longAgo := r.Path("verified.last"), time.Now().Add(-2*time.Hour)
	harness.Must(t, errors.Join(os.WriteFile(r.Path("verified.json"), []byte("{"), 0o600), os.WriteFile(stamp, nil, 0o600), os.Chtimes(stamp, longAgo, longAgo)))
	began := time.Now()
	d := r.Launch()
	d.AwaitStatus("the comparison has failed", func(s harness.Status) bool {
		return strings.Contains(strings.Join(s.Trouble, "\n"), "verify: cannot read")
	})
	if passed := r.LatestCut().Checkpoint.Passed; len(passed) > 0 {
		t.Errorf("the source was read for results that cannot be stored: %v", passed)
	}
	// The stamp puts the next one off, also after a restart.
	info, err := os.Stat(stamp)
	harness.Must(t, err)
	if rest := info.ModTime().Add(time.Hour).Sub(began); rest < time.Minute || rest > time.Hour/2 {
		t.Errorf("the next comparison is due %v after the start", rest)
	}
}
