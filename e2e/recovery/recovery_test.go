package recovery_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/change"
	"millrace/e2e/harness"
)

func TestDataDirectoryIsLost(t *testing.T) {
	t.Parallel()
	b := harness.NewBank(harness.MySQL(t, true), 50)
	r := harness.NewReplica(t, b.Source, "--bucket=kept", "--takeover-after=2s")
	r.Sync()
	d, stop := r.Start(), b.Run(2)
	b.AwaitMore(r, 100)
	d.Kill()
	harness.Must(t, os.RemoveAll(r.Path()))
	b.AwaitMore(r, 10)
	stop()
	r.SyncWithoutBackfill()
	b.Equal(r)
	b.ExactlyOnce(r)
}

func TestWarehouseIsLostAfterFilesHaveExpired(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE old (id INT PRIMARY KEY) SELECT 1 id; CREATE TABLE keyless (n INT) SELECT 1 n")
	r := harness.NewReplica(t, s)
	r.Sync("--file-retention=1s")
	r.Await("the first cut has expired", func() bool {
		s.Exec("INSERT INTO keyless VALUES (2)")
		r.Sync("--file-retention=1s")
		return r.Cuts()[0].Number > 1
	})
	s.Exec("CREATE TABLE young (id INT PRIMARY KEY); INSERT INTO young VALUES (1); INSERT INTO old VALUES (2)")
	r.Sync()
	harness.Must(t, os.Remove(r.Path(harness.WarehouseFile)))

	backfills := r.SyncEvents().Backfills()
	harness.Contains(t, backfills.String(), "cuts that the warehouse needed had expired")
	if !slices.Equal(backfills.Tables(), []string{"app.keyless", "app.old"}) {
		t.Errorf("the wrong tables were resynced:\n%s", backfills)
	}
	for _, query := range []string{"SELECT id FROM app.old", "SELECT n FROM app.keyless", "SELECT id FROM app.young"} {
		r.Equal(s, query)
	}
}

func TestDamagedFileIsMendedByAResync(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	damages := map[string]func(path string, data []byte) error{
		"missing": func(path string, _ []byte) error { return os.Remove(path) },
		"short":   func(path string, data []byte) error { return os.WriteFile(path, data[:len(data)-20], 0o600) },
		"flipped": func(path string, data []byte) error { data[len(data)-18] ^= 1; return os.WriteFile(path, data, 0o600) },
		"sound":   func(string, []byte) error { return nil },
	}
	for name := range damages {
		s.Exec("CREATE TABLE %s (id INT PRIMARY KEY)", name)
	}
	r := harness.NewReplica(t, s, "--compression=none") // so that only the cut's checksum can tell
	r.Sync()
	for name := range damages {
		s.Exec("INSERT INTO %s VALUES (1)", name)
	}
	r.Sync("--only=capture")
	for _, f := range r.CommittedFiles() {
		data, err := os.ReadFile(r.Path("bucket", f.Name))
		harness.Must(t, err)
		harness.Must(t, damages[f.Table.Table](r.Path("bucket", f.Name), data))
	}
	backfills := r.EventsDuring(func() { r.Fails("could not be loaded: 3") }).Backfills()
	if !slices.Equal(backfills.Tables(), []string{"app.flipped", "app.missing", "app.short"}) {
		t.Errorf("the wrong tables were resynced:\n%s", backfills)
	}
	for name := range damages {
		r.Equal(s, "SELECT id FROM app."+name)
	}
}

func TestDamagedLatestCutStopsCapture(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec("INSERT INTO t VALUES (1)")
	r.Sync("--only=capture")
	last := r.Cuts()[len(r.Cuts())-1]
	for _, name := range []string{last.Schemas, change.Layout(change.DefaultPrefix).Cut(last.Number)} {
		data, err := os.ReadFile(r.Path("bucket", name))
		harness.Must(t, err)
		harness.Must(t, os.WriteFile(r.Path("bucket", name), []byte(strings.Replace(string(data), `"app"`, `"apq"`, 1)), 0o600))
		harness.Contains(t, r.Try(r.RunArgs("--until-caught-up", "--only=capture")...).Stderr, filepath.Base(name), "damaged", "Fix: ")
		harness.Must(t, os.WriteFile(r.Path("bucket", name), data, 0o600))
	}
	// One that was never merged can be done without.
	harness.Must(t, os.Remove(r.Path("bucket", change.Layout(change.DefaultPrefix).Cut(last.Number))))
	r.SyncWithoutBackfill()
	r.Equal(s, "SELECT id FROM app.t")
}

func TestStatusWarnsBeforeTheLogIsPurged(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	kept := s.Rows("SELECT @@global.binlog_expire_logs_seconds")[0][0]
	defer s.Exec("SET GLOBAL binlog_expire_logs_seconds = %s", kept)
	s.Exec("SET GLOBAL binlog_expire_logs_seconds = 864000")
	r := harness.NewReplica(t, s)
	r.Sync()
	if status := r.Status(); len(status.Trouble) > 0 || time.Until(status.LogExpires).Round(time.Hour) != 240*time.Hour {
		t.Errorf("at first the status is %+v", status)
	}
	// Six days on, a merger finds that capture has not been running.
	clock := r.Clock()
	clock(6 * 24 * time.Hour)
	d := r.Launch("--only=merge")
	r.Await("it runs", func() bool { return r.Status().State == "running" })
	if o := r.Try("status", "--check"); o.Code != 1 || !strings.Contains(o.Stdout, "the source may purge log that is not yet captured") {
		t.Errorf("status exits %d:\n%s", o.Code, o.Stdout)
	}
	d.Stop()
	// An idle source is no cause for it.
	r.Start()
	r.Await("it is healthy", func() bool { return r.Status().Healthy })
}

func TestBucketThatIsAwayIsNotBegunAnew(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := harness.NewReplica(t, s, "--bucket=disk")
	r.Sync()
	root, d := filepath.Join(r.Dir, "disk"), r.Start()
	harness.Must(t, os.RemoveAll(filepath.Join(root, ".uploads")))
	s.Exec("INSERT INTO t VALUES (1)")
	r.BecomesEqual(s, "SELECT id FROM app.t")

	const away = "the bucket's folder has gone missing"
	harness.Must(t, os.Rename(root, root+".away"))
	s.Exec("INSERT INTO t VALUES (2)")
	r.Await("both halves say so", func() bool { return strings.Count(strings.Join(r.Status().Trouble, ""), away) >= 2 })
	harness.Must(t, os.Rename(root+".away", root))
	r.BecomesEqual(s, "SELECT id FROM app.t")
	d.Stop()

	harness.Must(t, errors.Join(os.Rename(root, root+".away"), os.Mkdir(root, 0o700)))
	harness.Contains(t, r.Try(r.RunArgs("--only=capture")...).Stderr, away)
	harness.Must(t, errors.Join(os.Remove(root), os.Rename(root+".away", root)))
	r.Sync()
	r.ExpectBackfills(1)
}
