package merger_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"millrace/avro"
	"millrace/change"
	"millrace/merger/state"
)

func (r *rig) alter(from, to *change.Table, origins ...change.Origin) {
	must(r.T, r.writer.Event(change.Event{Kind: change.Altered, Table: to.Name, Sequence: r.clock.Next(), Schema: to, From: from.Name, Origins: origins}))
	r.schemas = []*change.Table{to}
}

// shuffle has two tables trade places, renames a third, and gives a fourth a renamed, a dropped and a new column.
func shuffle(r *rig) (check func()) {
	a, b, c, d := pair("a", change.Int32, 0), pair("b", change.Text), pair("c", change.Int32, 0), pair("d", change.Int32)
	r.start(a, b, c, d)
	r.log(a, change.Insert, 1, 1)
	r.log(b, change.Insert, 2, "two")
	r.log(c, change.Insert, 3, 3)
	r.log(d, change.Insert, 4, 4)
	r.log(d, change.Insert, 4, 5)
	r.cut()
	r.drain()

	newA, newB, e, newD := pair("a", change.Text), pair("b", change.Int32, 0), pair("e", change.Int32, 0), pair("d", change.Int32)
	newD.Columns[0].Name, newD.Columns[1].Name = "n", "w"
	r.alter(b, newA, change.Unmoved(2)...)
	r.alter(a, newB, change.Unmoved(2)...)
	r.alter(c, e, change.Unmoved(2)...)
	r.event(c, change.Dropped)
	r.alter(d, newD, change.Origin{Column: 0}, change.Origin{Column: change.Added, Value: new("7")})
	r.log(newA, change.Insert, 2, "two")
	r.log(newB, change.UpdateInsert, 1, 10)
	r.log(e, change.Insert, 30, 30)
	r.log(newD, change.Delete, 4, 7)
	r.cut()
	return func() {
		r.expect("SELECT k, v FROM replica.a", "2:two 2:two")
		r.expect("SELECT k, v FROM replica.b UNION ALL SELECT k, v FROM replica.e UNION ALL SELECT n, w FROM replica.d", "1:10 30:30 3:3 4:7")
		r.expect("SELECT k FROM staging.e UNION ALL SELECT n FROM staging.d", "3 30 4 4 4")
	}
}

func TestMoves(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		check := shuffle(r)
		if r.drain().Resyncs() > 0 {
			r.Error("a resync was asked for")
		}
		check()
	})
}

// BigQuery's DDL is outside the transaction. Each attempt gets one statement further, and then its process dies.
func TestMovesThatAreCutShort(t *testing.T) {
	r := newBigQuery(t)
	check := shuffle(r)
	cuts := 0
	for reached := 2; ; reached++ {
		whole := false
		ctx, crash := context.WithCancel(t.Context())
		r.proxy.Play(func(c *call, next forward) *reply {
			ddl, _, _ := strings.Cut(c.SQL(), ";\nBEGIN TRANSACTION")
			if statements := strings.Split(ddl, ";\n"); strings.HasPrefix(ddl, "ASSERT") {
				if whole = reached > len(statements); !whole {
					cuts++
					defer crash()
					c.Rewrite(c.SQL(), strings.Join(statements[:reached], ";\n")+";\nASSERT FALSE")
				}
			}
			return next()
		})
		err := r.merger().Drain(ctx)
		if crash(); (err == nil) != whole {
			t.Fatalf("with %d statements the merge gives %v", reached, err)
		} else if whole {
			break
		}
	}
	if check(); cuts < 4 {
		t.Errorf("it was cut short only %d times", cuts)
	}
}

// A merger that lacks the rows that an event needs asks capture for them.
func TestRenameAcrossShardsAsksForAResync(t *testing.T) {
	r := newDuckDB(t)
	r.options.Shard = state.Shard{Index: 1, Count: 2}
	tables := map[bool]*change.Table{}
	for i := 0; len(tables) < 2; i++ {
		table := pair(fmt.Sprint("t", i), change.Int32, 0)
		tables[r.options.Shard.Has(table.Name)] = table
	}
	from, to := tables[false], tables[true]
	r.start(from)
	r.log(from, change.Insert, 1, 1)
	r.cut()
	r.alter(from, to, change.Unmoved(2)...)
	r.event(from, change.Dropped)
	r.cut()
	wanting := r.drain().Resyncs()
	if requests, err := r.options.Bucket.List(r.Context(), layout.Requests(), ""); err != nil || len(requests) != 1 || wanting != 1 {
		t.Fatalf("%d tables want a resync, and the requests are %v, %v", wanting, requests, err)
	}
	r.backfill(to, r.event(to, change.BackfillBegun), 1, 1)
	r.event(to, change.BackfillDone)
	r.cut()
	if r.drain().Resyncs() > 0 {
		t.Error("the resync is still wanted")
	}
	r.expect("SELECT k, v FROM replica."+to.Name.Table, "1:1")
}

// A chunk that was read before a delete can reach its cut after it.
func TestCascadeMeetsTheRowsOfABackfill(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		parent, child := pair("parent", change.Int32, 0), pair("child", change.Int32, 0)
		child.References = []change.Reference{{Parent: parent.Name, Columns: []change.Referring{{Column: 1, Parent: "k"}}, OnDelete: change.Cascade}}
		r.start(parent)
		rank := r.event(child, change.SchemaChanged, change.BackfillBegun)
		r.cut()
		r.drain()
		r.put(r.writer.Output(parent, change.File{Cascades: true}), parent, false, avro.Header{Op: change.Delete, Sequence: r.clock.Next()}, []any{1, 0})
		r.writer.Reach(child.Name)
		r.log(child, change.Insert, 12, 1)
		r.cut()
		r.drain()
		for key, refers := range map[int]int{10: 1, 12: 1, 20: 2} {
			r.backfill(child, rank, key, refers)
		}
		r.event(child, change.BackfillDone)
		r.cut()
		r.drain()
		r.expect("SELECT k, v FROM replica.child", "12:1 20:2")
	})
}
