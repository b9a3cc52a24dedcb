package merger_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"millrace/change"
	"millrace/internal/faults"
	"millrace/merger/state"
	"millrace/merger/warehouse"
	"millrace/writer"
)

var errInjected = errors.New("injected")

// failAtStep has the warehouse fail at one step of its commits, before or after doing it.
// With commitsOnly, the steps within a commit do not count.
func (r *rig) failAtStep(step int32, after, commitsOnly bool) {
	var steps atomic.Int32
	hook := func(name string, do func() error) error {
		if name == "entries" || commitsOnly && name != "commit" || steps.Add(1) != step {
			return do()
		} else if after {
			return errors.Join(do(), errInjected)
		}
		return errInjected
	}
	r.wrap = func(w warehouse.Warehouse) warehouse.Warehouse { return faults.Warehouse{Warehouse: w, Hook: hook} }
}

func TestFailureAtEveryStep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		open  func(*testing.T) *rig
		steps int32
	}{"duckdb": {newDuckDB, 6}, "postgres": {newPostgres, 7}, "bigquery": {newBigQueryEvenIfShort, 3}} {
		for step := range 2 * c.steps {
			if name == "bigquery" && testing.Short() && step != 3 {
				continue
			}
			t.Run(fmt.Sprint(name, "/", step), func(t *testing.T) { failAt(c.open(t), step/2+1, step%2 == 1) })
		}
	}
}

func failAt(r *rig, step int32, after bool) {
	keyed, keyless, wider := pair("a", change.Int32, 0), pair("b", change.Int32), pair("a", change.Int64, 0)
	r.start(keyed, keyless)
	r.log(keyed, change.Insert, 1, 1)
	r.log(keyless, change.Insert, 1, 1)
	r.cut()
	r.drain()

	// One batch merges into a replica, alters its staging, and replaces it.
	r.log(keyed, change.UpdateInsert, 1, 2)
	r.log(keyless, change.Insert, 1, 1)
	rank := r.event(wider, change.SchemaChanged, change.BackfillBegun)
	r.log(wider, change.Delete, 2, 0)
	r.cut()
	r.backfill(wider, rank, 1, 1<<40)
	r.backfill(wider, rank, 2, 0)
	r.event(wider, change.BackfillDone)
	r.cut()

	r.failAtStep(step, after, r.cloud != nil)
	m := r.merger()
	if err := m.Drain(r.Context()); !errors.Is(err, errInjected) {
		r.Fatalf("the merge gave %v", err)
	}
	const both = "SELECT k, v FROM replica.a UNION ALL SELECT k, v FROM replica.b"
	if got := r.query(both); got != "1:1 1:1" && got != "1:1 1:1 1:1099511627776" {
		r.Errorf("meanwhile the replicas hold %s", got)
	}
	r.log(keyless, change.Insert, 2, 2) // so that a batch begun anew is not the same
	r.cut()
	must(r.T, m.Drain(r.Context()))
	r.expect(both, "1:1 1:1 1:1099511627776 2:2")
	r.expect("SELECT count(v__old), count(v) FROM staging.a", "2:3")
	r.expect("SELECT count(*) FROM staging.b", "3")
}

func TestMergeThenDropInOneTransaction(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		a := pair("a", change.Int32, 0)
		r.start(a)
		r.log(a, change.Insert, 1, 1)
		r.log(a, change.Insert, 2, 1)
		r.cut()
		r.drain()
		r.log(a, change.Delete, 1, 1)
		r.log(a, change.UpdateInsert, 2, 2)
		r.event(pair("a", change.Int64, 0), change.SchemaChanged, change.BackfillBegun, change.Dropped)
		r.event(a, change.SchemaChanged, change.BackfillBegun, change.BackfillDone)
		r.log(a, change.Insert, 3, 3)
		r.cut()
		r.drain()
		r.expect("SELECT k, v FROM replica.a", "3:3")
		r.expect("SELECT count(v__old), count(v) FROM staging.a", "4:1")
	})
}

func TestRetentionSparesWhatIsUnmerged(t *testing.T) {
	const week = 7 * 24 * time.Hour
	eachWarehouse(t, func(r *rig) {
		a := pair("a", change.Int32, 0)
		r.options.KeepFiles, r.options.KeepStaging = week, week
		files := func(want int) {
			r.Helper()
			if found, _ := filepath.Glob(filepath.Join(r.dir, "bucket/p/*/*/*/*/*/*/*.avro")); len(found) != want {
				r.Errorf("the bucket has %d files, want %d", len(found), want)
			}
		}
		pass := func(d time.Duration) {
			r.drain()
			r.now = r.now.Add(d)
			r.drain()
		}
		r.start(a)
		r.log(a, change.Insert, 1, 1)
		r.cut()
		rank := r.event(a, change.SchemaChanged, change.BackfillBegun)
		r.backfill(a, rank, 1, 2)
		r.cut()
		r.cut()

		// Age counts from the merge, however late that is.
		r.now = r.now.Add(10 * week)
		pass(week - time.Second)
		files(2)
		r.expect("SELECT v FROM staging.a", "1 2")

		// A backfill that has not ended is not merged.
		pass(time.Second)
		files(1)
		r.expect("SELECT v FROM staging.a", "2")

		r.event(a, change.BackfillDone)
		r.cut()
		pass(week)
		files(0)
		r.expect("SELECT v FROM staging.a", "")
		r.expect("SELECT k, v FROM replica.a", "1:2")
		left, _ := filepath.Glob(filepath.Join(r.dir, "bucket/p.millrace/*/*"))
		if cut, schemas, err := writer.Latest(r.Context(), r.options.Bucket, layout, 0); err != nil || cut.Number != 4 || len(schemas) != 1 || len(left) != 3 {
			r.Errorf("capture would resume from %v, %v, with %v left", cut, err, left)
		}
	})
}

// The first has read its ledger and stands still while the second works.
func TestSecondMergerRepeatsNothing(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		b := pair("b", change.Int32)
		r.start(b)
		r.cut()
		first := r.merger()
		must(r.T, first.Drain(r.Context()))
		r.log(b, change.Insert, 1, 1)
		r.cut()
		r.drain()
		r.log(b, change.Insert, 2, 2)
		r.cut()
		must(r.T, first.Drain(r.Context()))
		r.expect("SELECT k FROM replica.b UNION ALL SELECT k FROM staging.b", "1 1 2 2")
	})
}

// The tables have one name in different schemas, and the datasets are fixed.
func TestShardsSplitTheTablesAndCanChange(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		r.options.KeepFiles = time.Hour
		var tables []*change.Table
		for _, schema := range []string{"a", "d", "e", "f"} {
			table := pair("users", change.Int32)
			table.Name.Schema = schema
			tables = append(tables, table)
		}
		r.start(tables...)
		round := 0
		turn := func(shards ...state.Shard) {
			round++
			for i, table := range tables {
				r.log(table, change.Insert, i, round)
			}
			r.cut()
			for _, r.options.Shard = range shards {
				r.drain()
				r.now = r.now.Add(2 * time.Hour)
			}
		}
		half := state.Shard{Index: 1, Count: 2}
		if owned := slices.DeleteFunc(slices.Clone(tables), func(t *change.Table) bool { return !half.Has(t.Name) }); len(owned) == 0 || len(owned) == len(tables) {
			r.Fatal("one shard has all the tables")
		}
		turn(half)
		turn(half, half) // the files stay for the shard that has not begun
		turn(state.Shard{Index: 2, Count: 2})
		turn(state.Whole, state.Whole)
		for i, name := range []string{"users", "users_2", "users_3", "users_4"} {
			r.expect("SELECT k, v FROM replica."+name, fmt.Sprintf("%[1]d:1 %[1]d:2 %[1]d:3 %[1]d:4", i))
		}
		if r.drain().Expired == 0 {
			r.Error("no file has expired")
		}
	})
}

func TestRetentionWaitsForTheSlowestWarehouse(t *testing.T) {
	t.Parallel()
	fast, slow, a := newDuckDB(t), newPostgres(t), pair("a", change.Int32, 0)
	fast.options.KeepFiles = time.Hour
	slow.options = fast.options
	pass := func(d time.Duration, rigs ...*rig) {
		for range 2 {
			for _, r := range rigs {
				r.drain()
			}
			fast.now = fast.now.Add(d)
		}
	}
	fast.start(a)
	for k := range 4 {
		fast.log(a, change.Insert, k, k)
		if fast.cut(); k == 0 {
			slow.drain()
		}
	}
	if pass(3*time.Hour, fast); fast.drain().Expired > 0 {
		t.Fatal("cuts have expired that another warehouse lacks")
	}
	if pass(3*time.Hour, slow); slow.drain().Expired != 3 || slow.drain().Resyncs() > 0 {
		t.Errorf("the slow one has come to %+v", slow.drain().Progress)
	}
	slow.expect("SELECT k FROM replica.a", "0 1 2 3")

	// One that has gone is forgotten in the end.
	fast.cut()
	if pass(31*24*time.Hour, fast); fast.drain().Expired != 4 {
		t.Errorf("cuts have expired up to %d", fast.drain().Expired)
	}
}
