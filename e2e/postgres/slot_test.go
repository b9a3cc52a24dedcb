package postgres_test

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/change"
	"millrace/e2e/harness"
	"millrace/internal/pgtest"
)

const receipts = "CREATE TABLE receipt (id int PRIMARY KEY)"

func lsn(s harness.Source) string { return s.Rows("SELECT pg_current_wal_insert_lsn()")[0][0] }

// confirmed reports whether the one slot has reached a place.
func confirmed(s harness.Source, lsn string) bool {
	return s.Rows("SELECT confirmed_flush_lsn >= '" + lsn + "' FROM pg_replication_slots")[0][0] == "t"
}

// awaitReplies waits until the server has had so many more of the reader's status updates.
func awaitReplies(s harness.Source, r *harness.Replica, count int) {
	seen := map[string]bool{}
	r.Await("the reader reports its status", func() bool {
		for _, row := range s.Rows("SELECT reply_time FROM pg_stat_replication") {
			seen[row[0]] = true
		}
		return len(seen) > count
	})
}

// awaitSent returns the end of the log, once the reader has been sent that.
func awaitSent(s harness.Source, r *harness.Replica) string {
	end := lsn(s)
	r.Await("the log is sent", func() bool { return len(s.Rows("SELECT FROM pg_stat_replication WHERE sent_lsn >= '"+end+"'")) > 0 })
	return end
}

func dropSlots(s harness.Source, r *harness.Replica) {
	r.Await("the slots are dropped", func() bool {
		_, err := s.TryRows("SELECT pg_terminate_backend(active_pid, 1000), pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
		return err == nil
	})
}

func TestPostgresConfirmsOnlyCuts(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(receipts)
	r := harness.NewReplica(t, s)
	r.Sync()
	d := r.Start("--rotation-interval=1h")
	s.Exec("INSERT INTO receipt VALUES (1)")
	committed := awaitSent(s, r)
	if awaitReplies(s, r, 2); confirmed(s, committed) {
		t.Fatal("a change was confirmed that is in no cut")
	}
	d.Kill()

	// A cut that cannot be stored is none.
	uploads := r.Path("bucket", "integration", "tutorial", "app_receipt")
	harness.Must(t, os.MkdirAll(r.Path("bucket", "integration", "tutorial"), 0o700))
	harness.Must(t, os.WriteFile(uploads, nil, 0o600))
	sessions := func() int { return strings.Count(s.Postgres.Log(), "starting logical decoding for slot") }
	before := sessions()
	d = r.Launch()
	r.Await("the server has seen capture try again three times", func() bool { return sessions() > before+3 })
	if d.Kill(); confirmed(s, committed) {
		t.Fatal("a change was confirmed whose cut has failed")
	}
	harness.Must(t, os.Remove(uploads))
	r.SyncWithoutBackfill()
	r.Equal(s, "SELECT id FROM app.receipt")
	r.Await("the last cut is confirmed", func() bool { return confirmed(s, committed) })
}

func TestPostgresSlotAdvancesWhileIdle(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	s.Exec(receipts)
	daemon := harness.Serve(t, "--source", s.URL())
	daemon.AwaitRows("default", "SELECT count(*) FROM app.receipt", "0")
	churn := func() string {
		_, err := s.Postgres.RowsIn(pgtest.Root, "DROP TABLE IF EXISTS churn; CREATE TABLE churn AS SELECT n, repeat('w', 500) AS pad FROM generate_series(1, 50000) n")
		harness.Must(t, err)
		reached := lsn(s)
		s.Rows("SELECT pg_switch_wal(); CHECKPOINT")
		return reached
	}
	reached := churn()
	daemon.Await("the slot follows another database's log", func() bool { return confirmed(s, reached) })

	// What a paused stream keeps is shown, with a daemon and without.
	daemon.Do("pause")
	churn()
	daemon.Await("the status shows the log that is kept", func() bool { kept := daemon.Status().LogRetained; return kept != nil && *kept > 25e6 })
	_, metrics := daemon.Call("GET", "/metrics", "")
	harness.Contains(t, metrics, `millrace_log_retained_bytes{stream="default"} `, "e+07")
	harness.Contains(t, daemon.Try("detach", "--source", s.URL()).Stderr, "stop it first")
	daemon.Stop()
	harness.Contains(t, daemon.Do("status", "--source", s.URL()).Stdout, "MiB of the source's log")
	harness.Contains(t, daemon.Do("detach", "--source", s.URL()).Stdout, "dropped the slot", "dropped the publication")
	s.Expect("SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication)", "0")
}

// The server waits for its readers to confirm all before it shuts down.
func TestPostgresCanShutDown(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	s.Exec(receipts)
	r := harness.NewReplica(t, s)
	r.Sync()
	d := r.Start("--rotation-interval=1h")
	s.Exec("INSERT INTO receipt VALUES (1)")
	awaitSent(s, r)
	defer time.AfterFunc(harness.Timeout, func() { t.Error("the server has waited for Millrace"); d.Kill() }).Stop()
	s.Postgres.Stop(syscall.SIGINT)
	d.AwaitOwnState("retrying")
	harness.Must(t, s.Postgres.Start())
	s.Exec("INSERT INTO receipt VALUES (2)")
	d.Stop()
	r.SyncWithoutBackfill()
	r.Equal(s, "SELECT id FROM app.receipt")
}

func TestPostgresLostSlotIsMended(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	s.Exec(receipts)
	r := harness.NewReplica(t, s)
	r.Sync()
	for i, loss := range []struct {
		cause  string
		befall func()
	}{
		{"is gone", func() { dropSlots(s, r) }},
		{"past the latest cut", func() {
			s.Rows("SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots")
		}},
		{"was dropped", func() {
			s.Exec("RESET ROLE; DROP PUBLICATION %s; INSERT INTO receipt VALUES (-1)", s.Rows("SELECT pubname FROM pg_publication")[0][0])
		}},
		{"has invalidated", func() {
			s.Exec("RESET ROLE;\nALTER SYSTEM SET max_slot_wal_keep_size = 0;\nSELECT pg_reload_conf()")
			r.Await("the slot is lost", func() bool {
				return s.Rows("SELECT pg_current_xact_id(), pg_switch_wal(); CHECKPOINT; SELECT wal_status FROM pg_replication_slots")[0][0] == "lost"
			})
			s.Exec("RESET ROLE;\nALTER SYSTEM RESET max_slot_wal_keep_size;\nSELECT pg_reload_conf()")
		}},
	} {
		s.Exec("DELETE FROM receipt; INSERT INTO receipt VALUES (%d)", i)
		loss.befall()
		harness.Contains(t, r.Try("validate", "--source", s.URL()).Stdout, loss.cause)
		events := r.SyncEvents()
		harness.Contains(t, events.Backfills().String(), loss.cause)
		harness.Contains(t, events.Of(change.BackfillDone).String(), "app.receipt")
		r.Equal(s, "SELECT id FROM app.receipt")
		s.Exec("INSERT INTO receipt VALUES (100)")
		r.SyncWithoutBackfill()
		r.Equal(s, "SELECT id FROM app.receipt")
	}

	d := r.Start()
	s.Exec("RESET ROLE; DROP PUBLICATION %s; INSERT INTO receipt VALUES (200)", s.Rows("SELECT pubname FROM pg_publication")[0][0])
	r.BecomesEqual(s, "SELECT id FROM app.receipt")
	d.Stop()
	s.Expect("SELECT count(*) FROM pg_replication_slots", "1")
}

func TestPostgresFailover(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	s.Exec(receipts + "; INSERT INTO receipt VALUES (1)")
	standby, err := s.Postgres.Standby()
	harness.Must(t, err)
	defer standby.Close()
	next := harness.Source{T: t, Postgres: standby}
	refusal := "is a standby"
	if s.Postgres.Version >= 16 { // whose standbys can be read, but not with the default settings
		refusal = "hot_standby_feedback=off"
	}
	harness.NewReplica(t, next).Fails(refusal)
	r := harness.NewReplica(t, s, "--source", strings.Replace(s.URL(), s.Addr(), next.Addr()+","+s.Addr(), 1))
	d := r.Start()
	s.Exec("INSERT INTO receipt VALUES (2)")
	r.BecomesEqual(s, "SELECT id FROM app.receipt")
	s.Postgres.Stop(syscall.SIGQUIT)
	next.Rows("SELECT pg_promote()")
	next.Exec("DELETE FROM receipt WHERE id = 1; INSERT INTO receipt VALUES (3)")
	r.BecomesEqual(next, "SELECT id FROM app.receipt")
	d.Stop()

	other := harness.Postgres(t)
	other.Exec(receipts)
	r.Fails("a different server", "--source", other.URL())
	r.Sync("--source", other.URL(), "--adopt-source")
	r.Equal(other, "SELECT id FROM app.receipt")
}

func TestPostgresSlotOlderThanItsPublication(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE early (id int PRIMARY KEY)")
	s.Rows("SELECT pg_create_logical_replication_slot('s_early', 'pgoutput')")
	s.Exec("INSERT INTO early VALUES (1)")
	r := harness.NewReplica(t, s, "--replication-slot=s_early", "--publication=p_early")
	r.Fails("is older than the publication")
	s.Exec("CREATE PUBLICATION p_early FOR TABLE early")
	if s.Postgres.Version < 18 { // which only warns
		r.Fails("pg_drop_replication_slot('s_early')")
		dropSlots(s, r)
	}
	r.Sync()
	r.Equal(s, "SELECT id FROM app.early")
}
