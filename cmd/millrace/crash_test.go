package main

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestKillDuringStreaming(t *testing.T) {
	bothWays(t, func(t *testing.T, gtids bool) {
		b := newBank(sharedSource(t, gtids), 50)
		r := newReplica(t, b.source)
		r.sync()
		stop := b.run(3)
		for range 10 {
			before := r.status().Cut
			d := r.start()
			r.await("there is a new cut", func() bool { return r.status().Cut > before })
			r.expect(bankTotal, "0")
			time.Sleep(rand.N(150 * time.Millisecond))
			d.kill()
			r.expect(bankTotal, "0")
		}
		b.await(r, 20)
		stop()
		r.sync()

		b.equal(r)
		b.exactlyOnce(r)
		r.committed()
		if got, want := len(r.records()["journal"]), int(b.transfers.Load()); got != want {
			t.Errorf("the files hold %d of %d transfers", got, want)
		}
		if n := strings.Count(r.log.String(), "backfill begins"); n != 3 {
			t.Errorf("three tables took %d backfills", n)
		}
	})
}

// backfilled is how many rows of a table's running backfill the latest cut has.
func (r *replica) backfilled(table string) int64 {
	if cuts := r.cuts(); len(cuts) > 0 {
		for _, p := range cuts[len(cuts)-1].Checkpoint.Pending {
			if p.Table.Table == table && p.Backfill != nil {
				return p.Backfill.Rows
			}
		}
	}
	return 0
}

func TestKillDuringBackfill(t *testing.T) {
	bothWays(t, func(t *testing.T, gtids bool) {
		const accounts = 40_000
		b := newBank(sharedSource(t, gtids), accounts)
		r := newReplica(t, b.source, "--backfill-chunk-rows=300")
		stop := func() {}
		for i := range 5 {
			before := r.backfilled("credit")
			d := r.start("--backfill-rows-per-second=4000")
			r.await("more chunks are in a cut", func() bool { return r.backfilled("credit") > before })
			if i == 0 {
				stop = b.run(2)
			}
			time.Sleep(rand.N(100 * time.Millisecond))
			d.kill()
		}
		if r.backfilled("credit") == 0 {
			t.Fatal("the backfill was over before the last kill")
		}
		contains(t, r.sync(), `"backfill resumes" table=app.credit`)
		stop()
		r.sync()

		b.equal(r)
		b.exactlyOnce(r)
		r.committed()
		for _, table := range []string{"debit", "credit"} {
			r.expect("SELECT count(*) || ' ' || count(DISTINCT id) FROM app_log."+table+"_log WHERE _metadata_read_method LIKE '%backfill%'",
				strconv.Itoa(accounts)+" "+strconv.Itoa(accounts))
		}
	})
}

func TestReconnects(t *testing.T) {
	bothWays(t, func(t *testing.T, gtids bool) {
		s := ownSource(t, gtids)
		b := newBank(s, 20)
		r := newReplica(t, s)
		r.sync()
		d := r.start()

		stop := b.run(2)
		for i := range 3 {
			b.await(r, 30)
			for _, id := range s.rows("SELECT id FROM information_schema.processlist WHERE user = 'millrace'") {
				_ = s.Exec("KILL " + id[0]) // it may have left
			}
			r.awaitLog("following the log", 3+i)
		}
		stop()
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			r.becomesEqual(s, "SELECT count(*) FROM app.journal")
			s.Stop(signal)
			r.await("status shows the trouble", func() bool { return r.status().State == "retrying" })
			if o := r.try("status", "--check"); o.code != 1 {
				t.Errorf("status --check exited %d with the source down", o.code)
			}
			must(t, s.Start())
			stop = b.run(2)
			b.await(r, 30)
			stop()
		}
		r.becomesEqual(s, "SELECT count(*) FROM app.journal")
		r.await("status is healthy", func() bool { return r.status().Healthy })
		d.stop()

		b.equal(r)
		b.exactlyOnce(r)
		if n := strings.Count(r.log.String(), "backfill begins"); n != 3 {
			t.Errorf("three tables took %d backfills", n)
		}
	})
}

func TestStopDeliversWhatWasRead(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := newReplica(t, s)
	r.sync()
	d := r.start("--rotation-interval=1h", "--merge-interval=1h")
	before := r.status().Position
	s.exec("INSERT INTO t VALUES (1)")
	r.await("the insert is read", func() bool { return r.status().Position != before })
	d.stop()
	r.expect("SELECT count(*) FROM app.t", "1")
}

func TestIdleStreamOutlivesPurge(t *testing.T) {
	bothWays(t, func(t *testing.T, gtids bool) {
		s := sharedSource(t, gtids)
		s.exec("CREATE TABLE quiet (id INT PRIMARY KEY); CREATE TABLE busy (id INT PRIMARY KEY)")
		r := newReplica(t, s, "--include=app.quiet")
		r.sync()
		d := r.start()
		s.exec("INSERT INTO busy VALUES (1)")
		file := s.rotate()
		r.await("a cut has the new file", func() bool {
			cuts := r.cuts()
			return strings.HasPrefix(cuts[len(cuts)-1].Checkpoint.Position.Text, file)
		})
		d.kill()
		s.purge(r, file)
		lacks(t, r.sync(), "backfill")
	})
}

func (s source) rotate() (file string) {
	s.exec("FLUSH BINARY LOGS")
	files := s.rows("SHOW BINARY LOGS")
	return files[len(files)-1][0]
}

// purge waits out a dump of a process that has ended, which still holds its file.
func (s source) purge(r *replica, keep string) {
	r.await("the log is purged", func() bool {
		_ = s.Exec("PURGE BINARY LOGS TO '" + keep + "'")
		return s.rows("SHOW BINARY LOGS")[0][0] == keep
	})
}
