package merger_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"millrace/avro"
	"millrace/change"
	"millrace/merger"
)

// The first batch and the later ones reach the replica in different ways, and both on several threads.
func TestLargeBatches(t *testing.T) {
	t.Parallel()
	const keys = 130_000
	r, a := newDuckDB(t), pair("a", change.Int32, 0)
	r.start(a)
	r.cut()
	r.drain()
	envelope := avro.NewEnvelope(a, "", false)
	for round := int64(1); round <= 2; round++ {
		var row avro.Row
		var count, sum int64
		for i := range int64(2 * keys) {
			op, k := change.UpdateInsert, i%keys
			if i >= keys && k%(2+round) == 0 {
				op = change.Delete
			} else if i >= keys {
				count, sum = count+1, sum+k*i*round
			}
			row.Reset()
			row.Long(k)
			row.Long(i * round)
			must(t, envelope.Write(r.writer.Output(a, 0, false), &avro.Header{Op: op, Sequence: r.clock.Next()}, &row))
		}
		r.cut()
		r.drain()
		r.expect("SELECT count(*), sum(k::BIGINT * v) FROM replica.a", fmt.Sprint(count, ":", sum))
		r.expect("SELECT count(*), count(DISTINCT _metadata_sequence) FROM staging.a", fmt.Sprint(round*2*keys, ":", round*2*keys))
	}
}

// DuckDB cannot spill the first rows that a transaction gives to a table.
func TestMoreTablesThanFitInMemory(t *testing.T) {
	t.Parallel()
	const count = 130
	for _, linked := range []bool{false, true} {
		r := newDuckDBWith(t, 128e6)
		var tables []*change.Table
		var scans []string
		for i := range count {
			tables, scans = append(tables, pair(fmt.Sprint("t", i), change.Text, 0)), append(scans, fmt.Sprint("FROM replica.t", i))
		}
		all := "SELECT count(*) FROM (" + strings.Join(scans, " UNION ALL ") + ")"
		r.start(tables...)
		r.cut()
		r.drain()
		for i, table := range tables {
			if r.log(table, change.Insert, 1, "a"); linked && i > 0 {
				r.writer.Link(tables[0].Name, table.Name)
			}
		}
		r.cut()

		// The second commit fails. If the tables are split, it is the first after the plan's.
		var left atomic.Int32
		left.Store(2)
		r.wrap = func(w merger.Warehouse) merger.Warehouse { return &failing{w, &left, false, true} }
		if err := r.merger().Drain(t.Context()); linked && err != nil || !linked && !errors.Is(err, errInjected) {
			t.Fatalf("linked is %v, and the merge gave %v", linked, err)
		}
		if got := r.query(all); got == "0" || (got == fmt.Sprint(count)) != linked {
			t.Errorf("linked is %v, and %s tables have their row", linked, got)
		}
		r.drain()
		r.expect(all, fmt.Sprint(count))
		r.expect(strings.ReplaceAll(all, "replica.", "staging."), fmt.Sprint(count))
	}
}
