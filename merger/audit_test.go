package merger_test

import (
	"context"
	"os"
	"testing"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/internal/notify"
	"millrace/merger"
	"millrace/merger/warehouse"
)

// drainSpoilt cuts, and merges that with damage.
func (r *rig) drainSpoilt(spoil func(*row.Batch)) {
	r.cut()
	r.eachLoad(func(_ change.Name, l *warehouse.Load) {
		read := l.Read
		l.Read = func(ctx context.Context, stage func(func(*row.Batch) error) error) error {
			return read(ctx, func(next func(*row.Batch) error) error {
				return stage(func(b *row.Batch) error {
					err := next(b)
					if err == nil {
						spoil(b)
					}
					return err
				})
			})
		}
	})
	r.drain()
	r.wrap = nil
}

func packValues(columns []change.Column) func(*row.Batch, int) []byte {
	return func(b *row.Batch, i int) []byte {
		var row avro.Row
		row.Load(b, i, columns)
		return row.Payload()
	}
}

// audit asserts how many rows are compared and how many parts are damaged, and repairs those.
func (r *rig) audit(table *change.Table, rows int64, damaged int) {
	r.Helper()
	r.options.Subscriber, r.options.Interval = notify.NewLocal(), time.Hour
	m := r.merger()
	must(r.T, m.Drain(r.Context()))
	audits, err := m.Auditor(packValues).Audit(r.Context(), []change.Name{table.Name})
	must(r.T, err)
	audit := audits[table.Name]
	if audit.Err != nil || audit.Rows != rows || len(audit.Damaged) != damaged {
		r.Fatalf("the audit gives %+v, want %d rows and %d damaged parts", audit, rows, damaged)
	}
	last, done := make(chan struct{}), make(chan error)
	go func() { done <- m.Run(r.Context(), last, func() {}) }()
	for _, part := range audit.Damaged {
		must(r.T, m.Restage(r.Context(), part))
	}
	close(last)
	must(r.T, <-done)
}

func TestAuditFindsAndRepairsDamage(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		a, renamed, retyped := pair("a", change.Int32, 0), pair("a", change.Int64, 0), pair("a", change.Text, 0)
		renamed.Columns[1].Name, retyped.Columns[1].Name = "w", "w"
		rank := r.event(a, change.SchemaChanged, change.BackfillBegun)
		r.backfill(a, rank, 1, 10)
		r.drainSpoilt(func(b *row.Batch) { b.Payload[1].Ints[0] = 11 })
		r.backfill(a, rank, 2, 20)
		r.event(a, change.BackfillDone)
		r.log(a, change.Insert, 3, 30)
		r.cut()
		r.drain()

		r.alter(a, renamed, change.Unmoved(2)...)
		r.log(renamed, change.Insert, 4, 1<<40)
		r.log(renamed, change.Insert, 5, 50)
		r.drainSpoilt(func(b *row.Batch) { // one is doubled and one is gone
			b.Sequence.Ints[1], b.Payload[0].Ints[1], b.Payload[1].Ints[1] = b.Sequence.Ints[0], b.Payload[0].Ints[0], b.Payload[1].Ints[0]
		})

		r.backfill(retyped, r.event(retyped, change.SchemaChanged, change.BackfillBegun), 6, "six")
		r.event(retyped, change.BackfillDone)
		r.cut()
		r.drain()
		r.log(retyped, change.Delete, 6, "six")
		r.log(retyped, change.Insert, 7, "seven")
		r.drainSpoilt(func(b *row.Batch) { b.LogPosition.Ints[1]++ })

		r.audit(a, 8, 3)
		r.audit(a, 8, 0)
		r.expect("SELECT k, w__old, w FROM staging.a", "1:10:<nil> 2:20:<nil> 3:30:<nil> 4:1099511627776:<nil> 5:50:<nil> 6:<nil>:six 6:<nil>:six 7:<nil>:seven")
		r.expect("SELECT k, w FROM replica.a", "7:seven")
	})
}

func TestAuditGoesAsFarBackAsBothSidesReach(t *testing.T) {
	t.Parallel()
	for name, keep := range map[string]func(*merger.Options){
		"files": func(o *merger.Options) { o.KeepFiles = time.Hour }, "staging": func(o *merger.Options) { o.KeepStaging = time.Hour },
	} {
		t.Run(name, func(t *testing.T) {
			r := newDuckDB(t)
			keep(&r.options)
			a, renamed := pair("a", change.Int32, 0), pair("a", change.Int32, 0)
			renamed.Columns[1].Name = "w"
			r.start(a)
			r.log(a, change.Insert, 1, 1)
			r.cut()
			r.alter(a, renamed, change.Unmoved(2)...)
			r.log(renamed, change.Insert, 2, 2)
			r.cut()
			r.drain()
			r.now = r.now.Add(2 * time.Hour)
			r.drain()
			r.log(renamed, change.Insert, 3, 3)
			r.drainSpoilt(func(b *row.Batch) { b.Payload[1].Ints[0] = 0 })
			r.audit(a, 1, 1)
			r.audit(a, 1, 0)
			r.expect("SELECT w FROM staging.a WHERE k = 3", "3")
		})
	}
}

func TestAuditNeverRemovesRowsWhoseFileIsLost(t *testing.T) {
	t.Parallel()
	r := newDuckDB(t)
	a := pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	r.drain()
	must(t, os.Remove(r.object(r.last.Files[0].Name)))
	r.log(a, change.Insert, 2, 2)
	r.drainSpoilt(func(b *row.Batch) { b.Payload[1].Ints[0] = 0 })
	r.audit(a, 1, 1)
	r.expect("SELECT k, v FROM staging.a", "1:1 2:2")
}
