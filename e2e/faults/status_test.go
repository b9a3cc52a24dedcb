package faults_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/change"
	"millrace/e2e/harness"
)

func isHealthy(s harness.Status) bool { return s.Healthy }

func TestLagCountsATableThatWaitsForItsResync(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, v DECIMAL(10,4)); INSERT INTO t SELECT n, 1.2345 FROM %s", harness.Numbers(5000))
	r := harness.NewReplica(t, s)
	r.Sync()
	slow := "--backfill-rows-per-second=20"
	d := r.Start(slow)
	s.Exec("ALTER TABLE t MODIFY v DECIMAL(12,2)")
	r.AwaitEvents(change.BackfillBegun, 2)
	altered := time.Now()
	expectBehind := func() {
		t.Helper()
		// The source's log has its times in whole seconds.
		least := time.Since(altered).Seconds() - 1
		if status := r.Status(); status.Healthy || *status.Lag < least || r.Try("status", "--check").Code != 1 {
			t.Fatalf("%.1f s after the table was frozen, the lag is %v and healthy is %v", least+1, *status.Lag, status.Healthy)
		}
	}
	time.Sleep(3 * time.Second)
	expectBehind()
	d.Stop()
	d = r.Start(slow)
	expectBehind()
	harness.Contains(t, r.Do("status").Stdout, "behind", "app.t will be current only after a resync")
	d.Stop()

	d = r.Start()
	d.AwaitStatus("it is healthy", isHealthy)
	r.Equal(s, "SELECT id, v FROM app.t")

	// The replica follows the log during a backfill that nothing has forced.
	d.Stop()
	d = r.Start(slow)
	r.Do("backfill", "app.t")
	if status := d.AwaitStatus("it backfills", func(s harness.Status) bool { return s.Table("app.t").State == "backfilling" }); !status.Healthy {
		t.Errorf("during a backfill that was asked for, the status is %+v", status)
	}
}

func TestResyncThatRecursIsAnAlarm(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1)")
	r := harness.NewReplica(t, s)
	r.Sync()
	for i, kind := range []string{"CHAR(1)", "INT", "CHAR(1)"} {
		s.Exec("ALTER TABLE t MODIFY v %s", kind)
		if r.Sync(); i == 1 {
			d := r.Start()
			d.AwaitStatus("two are no alarm", isHealthy)
			d.Stop()
		}
	}
	r.ExpectBackfills(4)
	d := r.Start()
	status := d.AwaitStatus("it streams", func(s harness.Status) bool { return s.Table("app.t").State == "streaming" && len(s.Waiting) == 0 })
	if harness.Contains(t, status.Table("app.t").Alarm, "resynced 3 times", "ALTER TABLE"); status.Healthy {
		t.Error("the stream is healthy")
	}
	r.Do("backfill", "app.t")
	d.AwaitStatus("the operator's backfill has ended the alarm", isHealthy)
}

func TestHaltedStreamSaysSo(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := harness.NewReplica(t, s)
	r.Sync()
	expect := func(stream, table, words string) {
		t.Helper()
		if status := r.Status(); status.State != stream || status.Table("app.t").State != table {
			t.Fatalf("the stream is %s and its table %s, want %s and %s", status.State, status.Table("app.t").State, stream, table)
		}
		harness.Contains(t, r.Do("status").Stdout, words)
	}
	expect("stopped", "offline", "it had caught up")
	d := r.Start()
	r.Do("pause")
	expect("paused", "paused", "")
	d.Stop()
	expect("stopped", "offline", "it was told to stop")
	r.Do("resume")
	r.Start().Kill()
	expect("stopped", "offline", "it was killed")
	if o := r.Try(r.RunArgs("--source=mysql://millrace:hunter2@" + s.Address)...); o.Code != 1 {
		t.Fatalf("with a wrong password it exited %d", o.Code)
	}
	expect("stopped", "offline", "refused the user or password")
	harness.Lacks(t, r.Do("status", "--json").Stdout, "hunter2")
}

func TestFirstStartNamesTheTransactionThatItWaitsFor(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE t (id int PRIMARY KEY)")
	open, prepared := s.Session(), s.Session()
	open("SET application_name = 'nightly report'; BEGIN; INSERT INTO t VALUES (1)")
	prepared("BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION 'forgotten'")
	t.Cleanup(func() { _ = s.TryExec("ROLLBACK PREPARED 'forgotten'") }) // unless it is committed
	process := s.Rows("SELECT pid FROM pg_stat_activity WHERE application_name = 'nightly report'")[0][0]
	r := harness.NewReplica(t, s)
	d := r.Launch()
	awaitWait := func(words string) string {
		status := d.AwaitStatus("it waits for "+words, func(s harness.Status) bool { return strings.Contains(strings.Join(s.Waiting, ""), words) })
		if status.Healthy {
			t.Error("it is healthy while it waits")
		}
		return status.Waiting[0]
	}
	harness.Contains(t, awaitWait("nightly report"), "replication slot", "process "+process)
	open("COMMIT")
	awaitWait("prepared as 'forgotten'")
	prepared("COMMIT PREPARED 'forgotten'")
	r.BecomesEqual(s, "SELECT id FROM app.t")
	d.AwaitStatus("it is healthy", isHealthy)
}

func TestStatusSumsUpSeveralStreams(t *testing.T) {
	t.Parallel()
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	file := filepath.Join(t.TempDir(), "millrace.yaml")
	harness.Must(t, os.WriteFile(file, []byte("streams:\n  other:\n    source: "+db.URL()+"\n"), 0o600))
	s := harness.Serve(t, "--config", file, "--source", db.URL())
	s.AwaitRows("other", "SELECT id FROM app.t", "1")
	s.AwaitStatus("both are healthy", isHealthy)

	s.Do("pause", "--stream", "other")
	o := s.Try("status", "--check")
	if harness.Contains(t, o.Stdout, "1 of 2 healthy", "default", "other", "paused"); o.Code != 1 {
		t.Errorf("with one stream paused, status --check exited %d", o.Code)
	}
	harness.Contains(t, s.Do("status", "--check", "--stream", "default").Stdout, "app.t")
	s.Stop()
	var sum struct {
		State   string
		Streams []struct {
			ID string
			harness.Status
		}
	}
	harness.Must(t, json.Unmarshal([]byte(s.Do("status", "--json").Stdout), &sum))
	if sum.State != "stopped" || len(sum.Streams) != 2 || sum.Streams[1].ID != "other" || len(sum.Streams[1].Tables) != 1 {
		t.Errorf("with no daemon the sum is %+v", sum)
	}
}
