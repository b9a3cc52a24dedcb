package merger_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/avro"
	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/duckdb"
)

// The first batch and the later ones reach the replica in different ways, and both on
// several threads. With little memory, each is merged in slices.
func TestLargeBatches(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		memory     int64
		backfilled bool
		key        []int
	}{
		"whole":                   {1e9, false, []int{0}},
		"sliced, with a backfill": {128e6, true, []int{0}},
		"sliced, without a key":   {128e6, true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			const keys = 260_000
			r, a := newDuckDBWith(t, c.memory), pair("a", change.Int32, c.key...)
			if r.start(a); !c.backfilled {
				r.cut()
				r.drain()
			}
			envelope, values, changes := avro.NewEnvelope(a, "", false), map[int64]int64{}, 0
			var row avro.Row
			write := func(op change.Op, k, v int64) {
				row.Reset()
				row.Long(k)
				row.Long(v)
				must(t, envelope.Write(r.writer.Output(a, change.File{}), &avro.Header{Op: op, Sequence: r.clock.Next()}, &row))
				changes++
			}
			for round := int64(1); round <= 2; round++ {
				for i := range int64(2 * keys) {
					k := i % keys
					old, exists := values[k]
					gone := i >= keys && k%(2+round) == 0
					if delete(values, k); gone || exists && c.key == nil {
						write(change.Delete, k, old)
					}
					if !gone {
						values[k] = i * round
						write(change.UpdateInsert, k, i*round)
					}
				}
				var sum int64
				for k, v := range values {
					sum += k * v
				}
				r.cut()
				r.drain()
				r.expect("SELECT count(*), sum(k::BIGINT * v) FROM replica.a", fmt.Sprint(len(values), ":", sum))
				r.expect("SELECT count(*), count(DISTINCT _metadata_sequence) FROM staging.a", fmt.Sprint(changes, ":", changes))
			}
		})
	}
}

// manyTables gives a row to each of more tables than fit in one transaction, since DuckDB
// cannot spill a table's first rows. It returns a query that counts them in the replicas.
func manyTables(t *testing.T, linked bool) (r *rig, count, all string) {
	t.Parallel()
	r = newDuckDBWith(t, 128e6)
	var tables []*change.Table
	var scans []string
	for i := range 130 {
		tables, scans = append(tables, pair(fmt.Sprint("t", i), change.Text, 0)), append(scans, fmt.Sprint("FROM s.t", i))
	}
	r.start(tables...)
	r.cut()
	r.drain()
	for i, table := range tables {
		if r.log(table, change.Insert, 1, "a"); linked && i > 0 {
			r.writer.Link(tables[0].Name, table.Name)
		}
	}
	r.cut()
	return r, "SELECT count(*) FROM (" + strings.Join(scans, " UNION ALL ") + ")", fmt.Sprint(len(tables))
}

func (r *rig) beforeSecondGroup(do func() error) {
	r.intercept(func(c *warehouse.Commit) error {
		if c.ID.Group == 2 {
			return do()
		}
		return nil
	})
}

func TestLinkedTablesShareATransactionThatTheyOverfill(t *testing.T) {
	r, count, all := manyTables(t, true)
	r.beforeSecondGroup(func() error { return errInjected })
	r.drain()
	r.expect(count, all)
}

func TestReadersWaitForABatchOfSeveralTransactions(t *testing.T) {
	r, count, all := manyTables(t, false)
	var seen collected
	var reader errgroup.Group
	r.beforeSecondGroup(func() error {
		reader.Go(func() error { return r.duck.Query(t.Context(), count, &seen) })
		time.Sleep(200 * time.Millisecond) // so that a reader that does not wait is caught
		return nil
	})
	r.drain()
	if must(t, reader.Wait()); len(seen) != 1 || seen[0][0] != all {
		t.Errorf("the reader saw %v rows of %s", seen, all)
	}
}

func TestBatchOfSeveralTransactionsIsCutShort(t *testing.T) {
	r, count, all := manyTables(t, false)
	r.beforeSecondGroup(func() error { return errInjected })
	if err := r.merger().Drain(t.Context()); !errors.Is(err, errInjected) {
		t.Fatalf("the merge gave %v", err)
	}
	export := func() error { return r.duck.Snapshot(t.Context(), func(*duckdb.Snapshot) error { return nil }) }
	if err := export(); !change.IsProblem(err) {
		t.Errorf("an export gave %v", err)
	}
	r.wrap = nil
	r.drain()
	must(t, export())
	r.expect(count, all)
	r.expect(strings.ReplaceAll(count, "FROM s.", "FROM s_log."), all)
}

func TestTablesNamedLikeTheMergesOwn(t *testing.T) {
	t.Parallel()
	r := newDuckDB(t)
	r.options.Names.ReplicaDataset = "main"
	keyed, keyless := pair("latest", change.Int32, 0), pair("survivors", change.Int32)
	r.start(keyed, keyless)
	for k := range 2 {
		r.log(keyed, change.Insert, k, 1)
		r.log(keyless, change.Insert, k, 2)
		r.cut()
		r.drain()
	}
	r.expect("SELECT k, v FROM main.latest UNION ALL SELECT k, v FROM main.survivors", "0:1 0:2 1:1 1:2")
}

func TestMergesGoOnDuringAnExport(t *testing.T) {
	r, count, all := manyTables(t, false)
	must(t, r.duck.Snapshot(t.Context(), func(s *duckdb.Snapshot) error {
		r.drain()
		r.start(pair("t0", change.Int64, 0)) // which drops a table that the export can see
		for i := 1; i < 60; i++ {
			r.event(pair(fmt.Sprint("t", i), change.Text, 0), change.Truncated)
		}
		r.cut()
		r.drain()
		var rows collected
		if err := s.Rows(s.Tables[len(s.Tables)-1], &rows); err != nil || len(rows) > 0 {
			t.Errorf("the export has %v, %v", rows, err)
		}
		return nil
	}))
	r.expect("SELECT 60 + ("+count+")", all)
}

func TestWarehouseOfAnotherFormatIsRefused(t *testing.T) {
	for header, fix := range map[string]string{`{"format": 99}`: "upgrade Millrace", `{"format": 1}`: "begin again"} {
		r := newDuckDB(t)
		must(t, r.duck.Apply(t.Context(), &warehouse.Commit{Entries: func() ([]warehouse.Entry, error) {
			return []warehouse.Entry{{Name: "warehouse", Revision: 1, State: header}}, nil
		}}))
		if err := r.merger().Load(t.Context()); !change.IsProblem(err) || !strings.Contains(err.Error(), fix) {
			t.Errorf("%s gave %v", header, err)
		}
	}
}
