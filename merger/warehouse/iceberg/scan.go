package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"regexp"
	"slices"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

// Scan implements warehouse.Warehouse.
func (w *Warehouse) Scan(ctx context.Context, q warehouse.Query, visit func(*row.Batch) error) error {
	var stopped error
	err := w.scan(ctx, &q, func(b *row.Batch) error {
		stopped = visit(b)
		return stopped
	})
	return cmp.Or(stopped, w.explain(err))
}

func (w *Warehouse) scan(ctx context.Context, q *warehouse.Query, visit func(*row.Batch) error) error {
	if owner := w.owner.Load(); owner == nil || *owner == "" {
		if _, err := w.Entries(ctx); err != nil {
			return err
		}
	}
	d, err := w.lake.Draft(ctx, q.Table, *w.owner.Load(), "")
	if err != nil {
		return err
	} else if !d.Exists() {
		return errDropped(q.Table)
	}
	tested, selected := project(d, warehouse.WithMetadata(q.Columns)), project(d, q.Selected())
	places, conditions := conditionsOf(q, tested.to)
	passes := func(columns []row.Vector, at int) bool {
		return !slices.ContainsFunc(conditions, func(meets condition) bool { return !meets(columns, at) })
	}
	var out row.Batch
	out.Reset(len(q.Columns))
	for _, f := range d.Files() {
		if q.From+q.Through != 0 && !d.MayHold(f, warehouse.SequenceColumn, q.From, cmp.Or(q.Through, math.MaxInt64)) {
			continue
		}
		rows := f.Live()
		if conditions != nil {
			if rows, err = tested.find(ctx, f, places, passes); err != nil {
				return err
			}
		}
		err := selected.read(ctx, f, rows, nil, func(b *batch) error {
			for i, v := range q.Vectors(&out) {
				v.Set(&b.columns[i])
			}
			out.Rows = len(b.positions)
			return visit(&out)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// conditionsOf also gives the places of the columns that they read.
func conditionsOf(q *warehouse.Query, columns []warehouse.Column) (places []int, conditions []condition) {
	places = []int{}
	require := func(name string, meets func(v *row.Vector, at int) bool) {
		i := place(columns, name)
		places, conditions = append(places, i), append(conditions, func(columns []row.Vector, at int) bool { return meets(&columns[i], at) })
	}
	if q.From+q.Through != 0 {
		require(warehouse.SequenceColumn, func(v *row.Vector, at int) bool { return between(v, at, q.From, cmp.Or(q.Through, math.MaxInt64)) })
	}
	if q.From != 0 {
		require(warehouse.ChangeTypeColumn, func(v *row.Vector, at int) bool { return !isMark(v, at) })
	}
	if q.Live {
		require(warehouse.DeletedColumn, func(v *row.Vector, at int) bool { return v.Ints[at] == 0 })
	}
	if q.Deletes {
		require(warehouse.ChangeTypeColumn, func(v *row.Vector, at int) bool { return string(v.Bytes(at)) == change.Delete.String() })
	}
	if q.Any == nil {
		return places, conditions
	}
	filters := make([][]condition, len(q.Any))
	for i, filter := range q.Any {
		for _, a := range filter {
			places, filters[i] = append(places, a.Column), append(filters[i], passes(a, columns[a.Column].Type))
		}
	}
	return places, append(conditions, func(columns []row.Vector, at int) bool {
		return slices.ContainsFunc(filters, func(filter []condition) bool {
			return !slices.ContainsFunc(filter, func(meets condition) bool { return !meets(columns, at) })
		})
	})
}

var incomparable = regexp.MustCompile(warehouse.Incomparable)

func passes(a warehouse.Among, t change.Type) condition {
	holds := among(a.Values, nil, t)
	var folded row.Vector
	return func(columns []row.Vector, at int) bool {
		v := &columns[a.Column]
		if v.Null[at] || a.Match != change.Padded && a.Match != change.Caseless {
			return holds(v, at)
		}
		if folded.Reset(); a.Match == change.Padded {
			folded.AddBytes(bytes.TrimRight(v.Bytes(at), " "))
		} else {
			folded.AddBytes(bytes.ToLower(v.Bytes(at)))
		}
		return holds(&folded, 0) || a.Match == change.Caseless && incomparable.Match(v.Bytes(at))
	}
}
