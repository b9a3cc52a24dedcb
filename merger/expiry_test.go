package merger_test

import (
	"os"
	"testing"
	"time"

	"millrace/change"
)

// wait lets time pass, with a merge before and after.
func (r *rig) wait(d time.Duration) {
	r.drain()
	r.now = r.now.Add(d)
	r.drain()
}

func TestDroppedTableIsLetGo(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		r.options.KeepStaging = time.Hour
		gone, awaited := pair("gone", change.Int32, 0), pair("awaited", change.Int32, 0)
		r.start(gone)
		r.log(gone, change.Insert, 1, 1)
		r.event(gone, change.Dropped)
		r.event(awaited, change.SchemaChanged)
		r.cut()
		r.wait(time.Minute)
		r.expect("SELECT k FROM staging.gone", "1")

		r.wait(time.Hour)
		if l := r.drain(); l.Tables[gone.Name] != nil || l.Tables[awaited.Name] == nil {
			r.Fatalf("the ledger has %v", l.Tables)
		}
		// Its staging table would be in the way of one with other columns.
		again := pair("gone", change.Text, 0)
		r.start(again)
		r.log(again, change.Insert, 2, "x")
		r.cut()
		r.drain()
		r.expect("SELECT k, v FROM staging.gone", "2:x")
		r.expect("SELECT k, v FROM replica.gone", "2:x")
	})
}

func TestStagingExpiresAfterAHold(t *testing.T) {
	r, table := newDuckDB(t), pair("t", change.Int32, 0)
	r.options.KeepStaging = time.Hour
	r.start(table)
	r.log(table, change.Insert, 1, 1)
	r.cut()
	r.wait(time.Minute)
	r.now = r.now.Add(time.Hour)
	held := r.merger()
	held.HoldStaging()
	must(t, held.Drain(t.Context()))
	r.expect("SELECT count(*) FROM staging.t", "1")
	r.drain()
	r.expect("SELECT count(*) FROM staging.t", "0")
}

func TestReplacedBackfillsExpire(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		r.options.KeepFiles, r.options.KeepStaging = 7*24*time.Hour, 7*24*time.Hour
		table := pair("t", change.Int32)
		r.event(table, change.SchemaChanged)
		var files []string
		for n := range 3 {
			r.backfill(table, r.event(table, change.BackfillBegun), 1, n)
			r.event(table, change.BackfillDone)
			r.log(table, change.Insert, 2, n)
			r.cut()
			for _, f := range r.last.Files {
				if f.Backfill {
					files = append(files, f.Name)
				}
			}
		}
		r.wait(time.Minute)
		r.expect("SELECT v FROM staging.t WHERE k = 1", "0 1 2")
		r.wait(time.Hour)
		r.expect("SELECT k, v FROM staging.t", "1:2 2:0 2:1 2:2")
		for i, name := range files {
			if _, err := os.Stat(r.object(name)); (err == nil) != (i == 2) {
				r.Errorf("the file of backfill %d: %v", i, err)
			}
		}
		r.audit(table, 4, 0)

		// A warehouse that comes later does without them.
		late := newDuckDB(r.T)
		late.options.Bucket = r.options.Bucket
		if l := late.drain(); l.Letters()+l.Resyncs() > 0 {
			r.Errorf("it has %d dead letters and %d resyncs", l.Letters(), l.Resyncs())
		}
		late.expect("SELECT k, v FROM replica.t", "1:2 2:2")
		late.audit(table, 4, 0)
	})
}
