package merger_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/merger"
	"millrace/writer"
)

// failing is a warehouse that fails at one step of its transactions, before or after doing it.
type failing struct {
	merger.Warehouse
	left  *atomic.Int32
	after bool
	// commitsOnly is for a warehouse that does nothing before the commit.
	commitsOnly bool
}

type failingTx struct {
	merger.Tx
	*failing
}

var errInjected = errors.New("injected")

func (f failingTx) step(commit bool, do func() error) error {
	if f.commitsOnly && !commit || f.left.Add(-1) != 0 {
		return do()
	} else if f.after {
		return errors.Join(do(), errInjected)
	}
	return errInjected
}

func (f *failing) Begin(ctx context.Context, turn merger.Turn) (merger.Tx, error) {
	tx, err := f.Warehouse.Begin(ctx, turn)
	return failingTx{tx, f}, err
}

func (f failingTx) Alter(t *merger.Target, a merger.Alteration) error {
	return f.step(false, func() error { return f.Tx.Alter(t, a) })
}

func (f failingTx) Stage(t *merger.Target, piece string, next func(*avro.Batch) error) error {
	return f.step(false, func() error { return f.Tx.Stage(t, piece, next) })
}

func (f failingTx) Merge(t *merger.Target, from int64) error {
	return f.step(false, func() error { return f.Tx.Merge(t, from) })
}

func (f failingTx) Rebuild(t *merger.Target) error {
	return f.step(false, func() error { return f.Tx.Rebuild(t) })
}

func (f failingTx) Commit(entries []merger.Entry) error {
	return f.step(true, func() error { return f.Tx.Commit(entries) })
}

func TestFailureAtEveryStep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		open  func(*testing.T) *rig
		steps int32
	}{"duckdb": {newDuckDB, 10}, "bigquery": {newBigQueryEvenIfShort, 3}} {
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

	var left atomic.Int32
	left.Store(step)
	r.wrap = func(w merger.Warehouse) merger.Warehouse { return &failing{w, &left, after, r.duck == nil} }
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

// Few keys and values, so that rows meet within a batch and across batches.
func TestRandomChangesAgreeWithAModel(t *testing.T) {
	eachWarehouseEvenIfShort(t, func(r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		keyed, keyless := pair("a", change.Int32, 0), pair("b", change.Int32)
		rows, copies := map[int]int{}, [][2]any{}
		r.start(keyed, keyless)
		for range 4 {
			for range 60 {
				k, v := random.IntN(12), random.IntN(100)
				if _, ok := rows[k]; ok && v < 40 {
					r.log(keyed, change.Delete, k, rows[k])
					delete(rows, k)
				} else {
					r.log(keyed, change.UpdateInsert, k, v)
					rows[k] = v
				}
				if i := random.IntN(len(copies) + 1); i < len(copies) && v < 45 {
					r.log(keyless, change.Delete, copies[i][:]...)
					copies = slices.Delete(copies, i, i+1)
				} else {
					copies = append(copies, [2]any{k % 3, []any{nil, 0}[v%2]})
					r.log(keyless, change.Insert, copies[len(copies)-1][:]...)
				}
			}
			r.cut()
			r.drain()
			var a, b []string
			for k, v := range rows {
				a = append(a, fmt.Sprint(k, ":", v))
			}
			for _, row := range copies {
				b = append(b, fmt.Sprintf("%v:%v", row[0], row[1]))
			}
			r.expect("SELECT k, v FROM replica.a", strings.Join(slices.Sorted(slices.Values(a)), " "))
			r.expect("SELECT k, v FROM replica.b", strings.Join(slices.Sorted(slices.Values(b)), " "))
		}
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
		if cut, schemas, err := writer.Latest(r.Context(), r.options.Bucket, layout, 0); err != nil || cut.Number != 4 || len(schemas) != 1 || len(left) != 2 {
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
		turn := func(shards ...merger.Shard) {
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
		half := merger.Shard{Index: 1, Count: 2}
		if owned := slices.DeleteFunc(slices.Clone(tables), func(t *change.Table) bool { return !half.Has(t.Name) }); len(owned) == 0 || len(owned) == len(tables) {
			r.Fatal("one shard has all the tables")
		}
		turn(half)
		turn(half, half) // the files stay for the shard that has not begun
		turn(merger.Shard{Index: 2, Count: 2})
		turn(merger.Whole, merger.Whole)
		for i, name := range []string{"users", "users_2", "users_3", "users_4"} {
			r.expect("SELECT k, v FROM replica."+name, fmt.Sprintf("%[1]d:1 %[1]d:2 %[1]d:3 %[1]d:4", i))
		}
		if r.drain().Expired == 0 {
			r.Error("no file has expired")
		}
	})
}
