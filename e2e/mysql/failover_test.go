package mysql_test

import (
	"syscall"
	"testing"

	"millrace/e2e/harness"
)

func listOf(servers ...harness.Source) string {
	url := servers[0].URL()
	for _, s := range servers[1:] {
		url += "," + s.Address
	}
	return "--source=" + url
}

// The stream moves twice under load: to the next of a list, from a primary that lives on; and behind one address, from one that has died.
func TestFailover(t *testing.T) {
	t.Parallel()
	first := harness.OwnMySQL(t, true, "--server-id=1")
	b := harness.NewBank(first, 200)
	second := first.Follower(2)
	r := harness.NewReplica(t, first, listOf(second, first))
	r.Sync()
	d := r.Start()
	transfers := func(on harness.Source) {
		b.Source = on
		defer b.Run(3)()
		for range 3 {
			b.AwaitMore(r, 60)
			r.Expect(harness.BankTotal, "0")
		}
	}
	transfers(first)
	firstServer := r.LatestCut().Checkpoint.Position.Source
	harness.Must(t, first.Server.Exec("SET GLOBAL read_only = ON"))
	second.CatchUp(first)
	second.Promote()
	transfers(second)
	r.Await("a cut is of another server", func() bool { return r.LatestCut().Checkpoint.Position.Source != firstServer })
	checkOn(b, r)

	// The stream is behind when this one dies.
	third := second.Follower(3)
	d.Kill()
	transfers(second)
	third.CatchUp(second)
	third.Promote()
	second.Stop(syscall.SIGKILL)
	third.Stop(syscall.SIGTERM)
	third.Address = second.Address
	harness.Must(t, third.Start())
	r.Args = []string{listOf(third)}
	d = r.Start()
	transfers(third)
	d.Kill()
	r.Sync()
	checkOn(b, r)
	r.ExpectBackfills(3)
	r.Do("verify", listOf(third))
}

// checkOn waits for the replica to be the source, with each transfer staged once.
func checkOn(b *harness.Bank, r *harness.Replica) {
	r.T.Helper()
	r.BecomesEqual(b.Source, "SELECT id, balance, version FROM app.debit UNION ALL SELECT id, balance, version FROM app.credit UNION ALL SELECT amount, 0, 0 FROM app.journal")
	b.ExactlyOnce(r)
}

func TestFailoverThatLosesTransactions(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	first := harness.OwnMySQL(t, true, "--server-id=1")
	first.Exec("CREATE TABLE note (id INT PRIMARY KEY); INSERT INTO note VALUES (1)")
	second := first.Follower(2)

	// A replica can be the source, and be left for its primary.
	r := harness.NewReplica(t, second)
	r.Sync()
	first.Exec("INSERT INTO note VALUES (2)")
	second.CatchUp(first)
	r.SyncWithoutBackfill()
	r.Equal(first, "SELECT id FROM app.note")
	harness.Must(t, second.Server.Exec("STOP REPLICA"))
	first.Exec("INSERT INTO note VALUES (3)")
	r.Args = []string{listOf(first)}
	r.SyncWithoutBackfill()
	r.Equal(first, "SELECT id FROM app.note")

	first.Stop(syscall.SIGKILL)
	second.Promote()
	second.Exec("INSERT INTO note VALUES (4), (5); INSERT INTO note VALUES (6)")
	r.Args = []string{listOf(first, second)}
	harness.Contains(t, r.SyncEvents().Backfills().String(), "app.note", "lacks transactions that the stream had delivered")
	r.Equal(second, "SELECT id FROM app.note")
}
