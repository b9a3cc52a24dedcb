package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/change"
	"millrace/merger/duckdb"
)

func TestDataDirectoryIsLost(t *testing.T) {
	b := newBank(sharedSource(t, true), 50)
	r := newReplica(t, b.source, "--bucket=kept", "--takeover-after=2s")
	r.sync()
	d, stop := r.start(), b.run(2)
	b.await(r, 100)
	d.kill()
	must(t, os.RemoveAll(r.path()))
	b.await(r, 10)
	stop()
	lacks(t, r.sync(), "backfill")
	b.equal(r)
	b.exactlyOnce(r)
}

func TestWarehouseIsLostAfterFilesHaveExpired(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE old (id INT PRIMARY KEY) SELECT 1 id; CREATE TABLE keyless (n INT) SELECT 1 n")
	r := newReplica(t, s)
	r.sync("--file-retention=1s")
	r.await("the first cut has expired", func() bool {
		s.exec("INSERT INTO keyless VALUES (2)")
		r.sync("--file-retention=1s")
		return r.cuts()[0].Number > 1
	})
	s.exec("CREATE TABLE young (id INT PRIMARY KEY); INSERT INTO young VALUES (1); INSERT INTO old VALUES (2)")
	r.sync()
	must(t, os.Remove(r.path(duckdb.FileName)))

	log := r.sync()
	contains(t, log, "cuts that the warehouse needs have expired", `"backfill begins" table=app.old`, `"backfill begins" table=app.keyless`)
	lacks(t, log, "table=app.young")
	for _, query := range []string{"SELECT id FROM app.old", "SELECT n FROM app.keyless", "SELECT id FROM app.young"} {
		r.equal(s, query)
	}
}

func TestDamagedFileIsMendedByAResync(t *testing.T) {
	s := sharedSource(t, true)
	damages := map[string]func(path string, data []byte) error{
		"missing": func(path string, _ []byte) error { return os.Remove(path) },
		"short":   func(path string, data []byte) error { return os.WriteFile(path, data[:len(data)-20], 0o600) },
		"flipped": func(path string, data []byte) error { data[len(data)-18] ^= 1; return os.WriteFile(path, data, 0o600) },
		"sound":   func(string, []byte) error { return nil },
	}
	for name := range damages {
		s.exec("CREATE TABLE %s (id INT PRIMARY KEY)", name)
	}
	r := newReplica(t, s, "--compression=none") // so that only the cut's checksum can tell
	r.sync()
	for name := range damages {
		s.exec("INSERT INTO %s VALUES (1)", name)
	}
	r.sync("--only=capture")
	for _, f := range r.committed() {
		data, err := os.ReadFile(r.path("bucket", f.Name))
		must(t, err)
		must(t, damages[f.Table.Table](r.path("bucket", f.Name), data))
	}
	log := r.try(r.runArgs("--until-caught-up")...).stderr
	if contains(t, log, "could not be loaded: 3"); strings.Count(log, "backfill begins") != 3 || strings.Contains(log, "app.sound") {
		t.Errorf("the wrong tables were resynced:\n%s", log)
	}
	for name := range damages {
		r.equal(s, "SELECT id FROM app."+name)
	}
}

func TestDamagedLatestCutStopsCapture(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := newReplica(t, s)
	r.sync()
	s.exec("INSERT INTO t VALUES (1)")
	r.sync("--only=capture")
	last := r.cuts()[len(r.cuts())-1]
	for _, name := range []string{last.Schemas, change.Layout(change.DefaultPrefix).Cut(last.Number)} {
		data, err := os.ReadFile(r.path("bucket", name))
		must(t, err)
		must(t, os.WriteFile(r.path("bucket", name), []byte(strings.Replace(string(data), `"app"`, `"apq"`, 1)), 0o600))
		contains(t, r.try(r.runArgs("--until-caught-up", "--only=capture")...).stderr, filepath.Base(name), "damaged", "Fix: ")
		must(t, os.WriteFile(r.path("bucket", name), data, 0o600))
	}
	// One that was never merged can be done without.
	must(t, os.Remove(r.path("bucket", change.Layout(change.DefaultPrefix).Cut(last.Number))))
	lacks(t, r.sync(), "backfill")
	r.equal(s, "SELECT id FROM app.t")
}

func TestStatusWarnsBeforeTheLogIsPurged(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	kept := s.rows("SELECT @@global.binlog_expire_logs_seconds")[0][0]
	defer s.exec("SET GLOBAL binlog_expire_logs_seconds = %s", kept)
	s.exec("SET GLOBAL binlog_expire_logs_seconds = 864000")
	r := newReplica(t, s)
	r.sync()
	if status := r.status(); len(status.Trouble) > 0 || time.Until(status.LogExpires).Round(time.Hour) != 240*time.Hour {
		t.Errorf("at first the status is %+v", status)
	}
	// Six days on, a merger finds that capture has not been running.
	clock := r.clock()
	clock(6 * 24 * time.Hour)
	d := r.launch("--only=merge")
	r.await("it runs", func() bool { return r.status().State == "running" })
	if o := r.try("status", "--check"); o.code != 1 || !strings.Contains(o.stdout, "the source may purge log that is not yet captured") {
		t.Errorf("status exits %d:\n%s", o.code, o.stdout)
	}
	d.stop()
	// An idle source is no cause for it.
	r.start()
	r.await("it is healthy", func() bool { return r.status().Healthy })
}

func TestBucketThatIsAwayIsNotBegunAnew(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := newReplica(t, s, "--bucket=disk")
	r.sync()
	root, d := filepath.Join(r.dir, "disk"), r.start()
	must(t, os.RemoveAll(filepath.Join(root, ".uploads")))
	s.exec("INSERT INTO t VALUES (1)")
	r.becomesEqual(s, "SELECT id FROM app.t")

	const away = "the bucket's folder is missing or empty"
	must(t, os.Rename(root, root+".away"))
	s.exec("INSERT INTO t VALUES (2)")
	r.await("both halves say so", func() bool { return strings.Count(strings.Join(r.status().Trouble, ""), away) >= 2 })
	must(t, os.Rename(root+".away", root))
	r.becomesEqual(s, "SELECT id FROM app.t")
	d.stop()

	must(t, errors.Join(os.Rename(root, root+".away"), os.Mkdir(root, 0o700)))
	contains(t, r.try(r.runArgs("--only=capture")...).stderr, away)
	must(t, errors.Join(os.Remove(root), os.Rename(root+".away", root)))
	if r.sync(); strings.Count(r.log.String(), "backfill begins") != 1 {
		t.Error("it took another backfill")
	}
}
