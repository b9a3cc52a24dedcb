package faults_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
	"millrace/internal/pgtest"
)

func TestBackfillIsAskedForThroughAMerger(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	capture := harness.NewReplica(t, s, "--only=capture")
	capture.Sync()
	merger := harness.NewReplica(t, s)
	merger.Args = []string{"--only=merge", "--bucket=" + capture.Path("bucket")}
	d := merger.Start()
	merger.BecomesEqual(s, "SELECT id FROM app.t")

	s.Exec("SET sql_log_bin = 0; INSERT INTO t VALUES (2); SET sql_log_bin = 1")
	said := merger.Do("backfill", "app.t").Stdout
	capture.Sync()
	capture.ExpectBackfills(2)
	harness.Contains(t, said, "by the Millrace that captures")
	merger.BecomesEqual(s, "SELECT id FROM app.t")

	d.Stop()
	merger.Do("backfill", "app.t")
	capture.Sync()
	capture.ExpectBackfills(3)
}

func TestRequestThatFormat2LeftInTheDataDirectoryIsTakenUp(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := harness.NewReplica(t, s)
	r.Sync()
	harness.Must(t, os.MkdirAll(r.Path("requests"), 0o700))
	harness.Must(t, os.WriteFile(r.Path("requests", "01798790400000000000_A.json"), []byte(`[{"schema":"app","table":"t"}]`), 0o600))
	if events := r.SyncEvents().Of(change.BackfillDone); len(events) != 1 {
		t.Errorf("the request has led to %q", events)
	}
	r.SyncWithoutBackfill()
}

func TestDeletedStreamServesNoRows(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	s := harness.Serve(t)
	s.CreateProfiles(db)
	create := func(id, path, more string) {
		s.OK("POST", "/streams?force=true&streamId="+id, harness.StreamDefinition(path, "", `"backfillAll": {}`+more))
	}
	const query, running = "SELECT id FROM app.t ORDER BY 1", `, "state": "RUNNING"`
	expectRefusal := func() {
		t.Helper()
		o := s.Try("query", "--stream", "shop", query)
		if o.Code != 1 || !strings.Contains(o.Stderr, "was deleted") {
			t.Fatalf("a query of the deleted stream exited %d: %s%s", o.Code, o.Stdout, o.Stderr)
		}
	}
	create("shop", "first", running)
	s.AwaitRows("shop", query, "1")
	s.OK("DELETE", "/streams/shop", "")
	db.Exec("INSERT INTO t VALUES (2)")
	expectRefusal()
	harness.Contains(t, s.Do("query", "--data-dir", s.Path("streams", "shop"), query).Stdout, "1")

	// The console gives a new stream of that name another id.
	create("shop-2", "second", running)
	s.AwaitRows("shop-2", query, "1", "2")
	expectRefusal()
	harness.Contains(t, s.Do("query", query).Stdout, "2")

	create("shop", "third", "")
	expectRefusal()
	s.Do("resume", "--stream", "shop")
	s.AwaitRows("shop", query, "1", "2")

	// With its old path it goes on from where it was.
	s.OK("DELETE", "/streams/shop", "")
	db.Exec("INSERT INTO t VALUES (3)")
	create("shop", "third", running)
	s.AwaitRows("shop", "SELECT id, _metadata_read_method FROM app.t WHERE id = 3", "3,mysql-cdc-binlog")

	// With that path and another source, the rows are not its own.
	for _, name := range []string{"/streams/shop", "/streams/shop-2", "/connectionProfiles/db", "/connectionProfiles/files"} {
		s.OK("DELETE", name, "")
	}
	s.CreateProfiles(harness.OwnMySQL(t, true))
	create("shop", "third", running)
	s.Await("it has failed", func() bool { return strings.Contains(s.Try("status", "--stream", "shop").Stdout, "a different server") })
	expectRefusal()
}

func TestStreamWhoseSourceIsGoneIsDeletedByForce(t *testing.T) {
	t.Parallel()
	db := harness.OwnPostgres(t)
	db.Exec("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	s := harness.Serve(t)
	host, port, _ := strings.Cut(db.Addr(), ":")
	s.OK("POST", "/connectionProfiles?connectionProfileId=db", `{"postgresqlProfile": {"hostname": "`+host+`", "port": `+port+
		`, "username": "`+pgtest.User+`", "password": "`+pgtest.Password+`", "database": "shop"}}`)
	s.OK("POST", "/connectionProfiles?connectionProfileId=files", `{"gcsProfile": {"bucket": "local"}}`)
	definition := harness.StreamDefinition("shop", "", `"backfillAll": {}, "state": "RUNNING"`)
	s.OK("POST", "/streams?streamId=shop", strings.Replace(definition, "mysqlSource", "postgresqlSource", 1))
	s.AwaitRows("shop", "SELECT id FROM app.t", "1")
	db.Postgres.Stop(syscall.SIGINT)
	s.OK("DELETE", "/streams/shop?force=true", "")
	s.Refuses("GET", "/streams/shop", "", "NOT_FOUND")
}
