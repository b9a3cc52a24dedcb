package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
)

// In each of these, a change cascades through a to b, which refers to a column of a.
var tiedTables = map[string]struct{ tables, change, referred string }{
	"circle": {`CREATE TABLE a (id INT PRIMARY KEY, parent INT); CREATE TABLE b (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES a (id) ON DELETE CASCADE);
			ALTER TABLE a ADD FOREIGN KEY (parent) REFERENCES b (id) ON DELETE CASCADE; CREATE TABLE root (id INT PRIMARY KEY);
			INSERT INTO a SELECT 2000 + n, NULL FROM %[1]s; INSERT INTO b SELECT n, 2000 + n FROM %[1]s; INSERT INTO a SELECT n, n FROM %[1]s`,
		"DELETE FROM app.a WHERE id = 2000 + %d; DO SLEEP(0.02)", "id"},
	"keys": {`CREATE TABLE root (id INT PRIMARY KEY, code INT UNIQUE);
			CREATE TABLE a (id INT PRIMARY KEY, parent INT UNIQUE, FOREIGN KEY (parent) REFERENCES root (code) ON UPDATE CASCADE);
			CREATE TABLE b (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES a (parent) ON UPDATE CASCADE);
			INSERT INTO root SELECT n, n FROM %[1]s; INSERT INTO a SELECT n, n FROM %[1]s; INSERT INTO b SELECT n, n FROM %[1]s`,
		"UPDATE app.root SET code = code + 10000 WHERE id = %d", "parent"},
}

// Each cascade passes through two tables that are being backfilled, and the operator's backfill of the second meets them too.
func TestBackfillsThatCascadesTieTogetherEnd(t *testing.T) {
	t.Parallel()
	for name, c := range tiedTables {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.EachWarehouse(t, func(t *testing.T, newReplica harness.NewFunc) {
				s := harness.MySQL(t, true)
				s.Exec(c.tables, harness.Numbers(2000))
				w := harness.Workload{Script: func(int) string { return fmt.Sprintf(c.change, 1+rand.IntN(2000)) }}
				r := newReplica(t, s, "--backfill-chunk-rows=100")
				stop := w.Run(s, 1)
				for round := range 2 {
					d := r.Start("--backfill-rows-per-second=6000")
					if round > 0 {
						done := len(r.Events().Of(change.BackfillDone))
						r.Do("backfill", "app.b")
						r.AwaitEvents(change.BackfillDone, done+1)
					}
					d.AwaitStatus("the backfills have ended", func(st harness.Status) bool {
						return st.Table("app.a").State == "streaming" && st.Table("app.b").State == "streaming"
					})
					before := len(r.Events().Backfills())
					w.AwaitMore(r, 30)
					d.Kill()
					r.ExpectBackfills(before)
				}
				stop()
				r.SyncWithoutBackfill()
				r.Equal(s, "SELECT id, coalesce(parent, 0) FROM app.a")
				r.Equal(s, "SELECT id, parent FROM app.b")
				// Each table is tried in chunks and then read from a snapshot, in each round.
				if all := r.Events().Backfills(); len(all) > 8 {
					t.Errorf("there were %d backfills:\n%s", len(all), all)
				}
			})
		})
	}
}

// backfillBoth has a and b read from one snapshot while cascades pass through them. Those end before the snapshot does.
func backfillBoth(s harness.Source, r *harness.Replica, script string, args ...string) {
	d := r.Start(append(args, "--backfill-rows-per-second=1500")...)
	begun, done := len(r.Events().Backfills()), len(r.Events().Of(change.BackfillDone))
	r.Do("backfill", "app.b")
	r.AwaitEvents(change.BackfillBegun, begun+1)
	w := harness.Workload{Script: func(int) string { return fmt.Sprintf(script, 1+rand.IntN(2000)) }}
	stop := w.Run(s, 1)
	r.AwaitEvents(change.BackfillBegun, begun+3)
	w.AwaitMore(r, 10)
	stop()
	r.AwaitEvents(change.BackfillDone, done+2)
	d.Stop()
}

// The cascades cannot be played on one table of a snapshot without the other.
func TestHalfOfASnapshotIsNotTrusted(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	for name, c := range tiedTables {
		start := func(t *testing.T, newReplica harness.NewFunc) (harness.Source, *harness.Replica) {
			t.Parallel()
			s := harness.MySQL(t, true)
			if s.LogsCascades() {
				t.Skip("this server logs its cascades")
			}
			s.Exec(c.tables, harness.Numbers(2000))
			r := newReplica(t, s, "--backfill-chunk-rows=100")
			r.Sync()
			return s, r
		}
		check := func(s harness.Source, r *harness.Replica) {
			r.Sync()
			r.Equal(s, "SELECT id, coalesce(parent, 0) FROM app.a")
			r.Equal(s, "SELECT id, parent FROM app.b")
		}
		t.Run(name+"/file is lost", func(t *testing.T) {
			s, r := start(t, harness.NewReplica)
			backfillBoth(s, r, c.change, "--only=capture")
			var last string
			for _, f := range r.CommittedFiles() {
				if f.Backfill && f.Table.Table == map[string]string{"keys": "a", "circle": "b"}[name] {
					last = r.Path("bucket", f.Name)
				}
			}
			harness.Must(t, os.Rename(last, r.Path("kept")))
			r.Try(r.RunArgs("--until-caught-up")...)
			harness.Must(t, os.Rename(r.Path("kept"), last))
			r.Do("dlq", "replay", "--all")
			check(s, r)
		})
		t.Run(name+"/table is refused", func(t *testing.T) {
			s, r := start(t, harness.NewPostgresReplica)
			r.InWarehouse("ALTER TABLE app.b ADD CONSTRAINT mine CHECK (id < 0) NOT VALID")
			backfillBoth(s, r, c.change)
			r.InWarehouse("ALTER TABLE app.b DROP CONSTRAINT mine")
			check(s, r)
		})
	}
}

// A snapshot does not outlive its process, so the next one reads both tables again.
func TestKillInTheMiddleOfASharedSnapshot(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	for name, c := range tiedTables {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.MySQL(t, true)
			if s.LogsCascades() {
				t.Skip("this server logs its cascades")
			}
			s.Exec(c.tables, harness.Numbers(2000))
			r := harness.NewReplica(t, s, "--backfill-chunk-rows=100")
			r.Sync()
			w := harness.Workload{Script: func(int) string { return fmt.Sprintf(c.change, 1+rand.IntN(2000)) }}
			d := r.Start("--backfill-rows-per-second=500")
			begun, done := len(r.Events().Backfills()), len(r.Events().Of(change.BackfillDone))
			r.Do("backfill", "app.b")
			r.AwaitEvents(change.BackfillBegun, begun+1)
			stop := w.Run(s, 1)
			r.AwaitEvents(change.BackfillBegun, begun+3)
			w.AwaitMore(r, 10)
			d.Kill()
			if len(r.Events().Of(change.BackfillDone)) > done+1 {
				t.Fatal("the snapshot was over too soon")
			}
			r.Sync()
			r.KillOften(1, func() {
				r.Expect("SELECT count(*) FROM app.b WHERE parent NOT IN (SELECT "+c.referred+" FROM app.a)", "0")
			})
			stop()
			r.SyncWithoutBackfill()
			r.Equal(s, "SELECT id, coalesce(parent, 0) FROM app.a")
			r.Equal(s, "SELECT id, parent FROM app.b")
		})
	}
}
