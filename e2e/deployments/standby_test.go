package deployments_test

import (
	"strings"
	"syscall"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/pgtest"
)

// pair is PostgreSQL 18, with a standby that keeps a copy of its slots.
func pair(t *testing.T) (primary, standby harness.Source) {
	t.Setenv("POSTGRES", installed(t, "postgres", "18"))
	primary = harness.OwnPostgres(t)
	primary.Rows("SELECT pg_create_physical_replication_slot('standby', true)")
	server, err := primary.Postgres.Standby("primary_slot_name=standby", "hot_standby_feedback=on", "sync_replication_slots=on",
		"primary_conninfo="+primary.Postgres.RootURL(pgtest.Root))
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, server.Close()) })
	return primary, harness.Source{T: t, Postgres: server}
}

func both(primary, standby harness.Source) string {
	return strings.Replace(primary.URL(), primary.Addr(), primary.Addr()+","+standby.Addr(), 1)
}

func awaitSyncedSlot(r *harness.Replica, primary, standby harness.Source) {
	r.Await("the standby has the slot", func() bool {
		primary.Rows("SELECT pg_log_standby_snapshot()")
		return len(standby.Rows("SELECT 1 FROM pg_replication_slots WHERE synced AND NOT temporary")) > 0
	})
}

func TestPromotionCostsNoBackfill(t *testing.T) {
	primary, standby := pair(t)
	primary.Rows("ALTER SYSTEM SET synchronized_standby_slots = 'standby'")
	primary.Rows("SELECT pg_reload_conf()")
	b := harness.NewBank(primary, 200)
	r := harness.NewReplica(t, primary, "--source", both(primary, standby))
	r.Sync()
	events := r.EventsDuring(func() {
		d, done := r.Start(), make(chan struct{})
		go func() {
			defer close(done)
			for err := error(nil); err == nil; { // until the primary is gone
				err = primary.TryExec(b.Script(0))
			}
		}()
		awaitSyncedSlot(r, primary, standby)
		cut := r.Status().Cut
		d.AwaitStatus("transfers flow", func(st harness.Status) bool { return st.Cut > cut+3 })
		primary.Postgres.Stop(syscall.SIGQUIT)
		<-done
		standby.Rows("SELECT pg_promote()")
		b.Source = standby
		stop := b.Run(2)
		b.AwaitMore(r, 200)
		stop()
		r.BecomesEqual(standby, "SELECT id, balance, version FROM app.debit")
		d.Stop()
		r.Sync()
	})
	if backfills := events.Backfills(); len(backfills) > 0 {
		t.Errorf("there were backfills: %s", backfills)
	}
	b.Equal(r)
	r.Expect("SELECT count(*) FROM app_log.debit_log WHERE _metadata_read_method = '"+standby.LogMethod()+"'", standby.Rows("SELECT sum(version) FROM app.debit")[0][0])
}

func TestPromotionThatLosesWhatWasDeliveredIsResynced(t *testing.T) {
	primary, standby := pair(t)
	primary.Exec(one)
	r := harness.NewReplica(t, primary, "--source", both(primary, standby))
	d := r.Start()
	awaitSyncedSlot(r, primary, standby)
	standby.Rows("SELECT pg_promote()")
	primary.Exec("INSERT INTO t VALUES (2)")
	r.BecomesEqual(primary, "SELECT id FROM app.t")
	d.Stop()
	primary.Postgres.Stop(syscall.SIGQUIT)
	standby.Exec("INSERT INTO t SELECT generate_series(10, 5000)") // so that its log is the longer
	r.Sync()
	r.Equal(standby, "SELECT id FROM app.t")
}

func TestCaptureFromAStandby(t *testing.T) {
	primary, standby := pair(t)
	b := harness.NewBank(primary, 500)
	replayed := func() {
		lsn := primary.Rows("SELECT pg_log_standby_snapshot()")[0][0]
		(&harness.Replica{T: t}).Await("the standby has it", func() bool { return standby.Rows("SELECT pg_last_wal_replay_lsn() >= '" + lsn + "'")[0][0] == "t" })
	}
	replayed()
	r := harness.NewReplica(t, standby, "--backfill-chunk-rows=50")
	r.Fails("on the primary, run CREATE PUBLICATION")
	primary.Exec("CREATE PUBLICATION millrace FOR TABLE debit, credit, journal")
	replayed()
	fast := b.Script
	b.Script = func(client int) string { return fast(client) + "; SELECT pg_sleep(0.02)" }
	stop, d := b.Run(2), r.Launch()
	r.Await("the slot is made", func() bool {
		replayed()
		return len(standby.Rows("SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn IS NOT NULL")) > 0
	})
	primary.Exec(one + "; ALTER PUBLICATION millrace ADD TABLE t; ALTER TABLE debit ADD note INT")
	r.BecomesEqual(primary, "SELECT id FROM app.t")
	d.AwaitStatus("all tables stream", func(st harness.Status) bool { return st.Healthy && st.Table("app.journal").State == "streaming" })
	r.Do("verify", "--source", standby.URL())
	stop()
	replayed()

	events := r.EventsDuring(func() {
		standby.Rows("SELECT pg_promote()")
		b.Source = standby
		standby.Exec("%s", fast(0))
		r.BecomesEqual(standby, "SELECT id, balance, version FROM app.debit")
		d.Stop()
		r.Sync()
	})
	if b.Equal(r); len(events.Backfills()) > 0 {
		t.Errorf("its promotion has cost backfills: %s", events.Backfills())
	}
}
