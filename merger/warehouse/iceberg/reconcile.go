package iceberg

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// reconciler has the rules of warehouse.Reconcile. It groups the backfill's rows, the logged changes and the open
// versions by identity. An entry's order is the hash of its row's values, and its history is true for a logged change.
type reconciler struct {
	key, content *identity
	groups       *grouper
	// files are staging's and then, from firstStored on, the replica's. differing has the rows of each that the other side lacks.
	files       []*lake.File
	firstStored int
	differing   []*roaring.Bitmap
}

func (e *editor) reconcile(ctx context.Context, step warehouse.Reconcile) error {
	t, s := &e.change.Replica, e.selection(step.Merge)
	r := &reconciler{key: newIdentity(t, e.owner), content: newIdentity(new(t.ByValues()), e.owner), groups: &grouper{folder: e.w.Cache}, files: s.files(nil)}
	defer r.groups.close()
	r.firstStored, r.files = len(r.files), append(r.files, e.replica.Files()...)
	closedBy, stored := t.Index(warehouse.ClosedByColumn), project(e.replica, t.All())
	within := func([]row.Vector, int) bool { return true }
	if step.Within != nil {
		within = inSubset(t, step.Within)
	}
	for i := range r.files {
		from, selects := s.projection, func(columns []row.Vector, at int, e *entry) bool {
			e.history = !isBackfilled(&columns[s.method], at)
			return s.covers(columns, at) && (!e.history || len(t.Key) > 0)
		}
		if i >= r.firstStored {
			from, selects = stored, func(columns []row.Vector, at int, _ *entry) bool {
				return columns[closedBy].Ints[at] == 0 && s.origins.holds(columns, at) && within(columns, at)
			}
		}
		r.differing = append(r.differing, roaring.New())
		if err := r.read(ctx, i, from, s.places(), selects); err != nil {
			return err
		}
	}
	if err := r.groups.each(r.compare); err != nil {
		return err
	}
	opened, closed := *s.projection, stored.closed(func(uint32) end { return end{step.Rows.From, step.At.UnixMicro()} })
	opened.values[t.Index(warehouse.ValidFromColumn)] = warehouse.Value{Constant: new(step.At.UTC().Format(row.TimeLayout(change.Timestamp)))}
	return e.writeReplica(ctx, func(to *pipe) error {
		for i, f := range r.files {
			from := &opened
			if i >= r.firstStored {
				from = closed
			}
			if err := from.copy(ctx, f, r.differing[i], to); err != nil {
				return err
			}
			for at := range roaring.Values(r.differing[i]) {
				if i >= r.firstStored {
					f.Delete(at)
				}
			}
		}
		return nil
	})
}

func (r *reconciler) read(ctx context.Context, file int, from *projection, more []int, selects func([]row.Vector, int, *entry) bool) error {
	f, e := r.files[file], new(entry)
	return from.read(ctx, f, f.Live(), slices.Concat(r.key.places(), r.content.places(), more), func(b *batch) error {
		for at, position := range b.positions {
			if *e = (entry{ref: ref{uint32(file), position}, order: e.order[:0]}); !selects(b.columns, at, e) {
				continue
			}
			values := r.content.hash(b.columns, at)
			e.hash, e.order = r.key.hash(b.columns, at), binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(e.order, values.high), values.low)
			if err := r.groups.add(*e); err != nil {
				return err
			}
		}
		return nil
	})
}

// compare pairs the rows that have the same values. Of those, the backfill's come first.
func (r *reconciler) compare(groups []group) error {
	for _, g := range groups {
		if slices.ContainsFunc(g.changes, func(e entry) bool { return e.history }) {
			continue
		}
		for rest := g.changes; len(rest) > 0; {
			alike, read := 0, 0
			for ; alike < len(rest) && bytes.Equal(rest[alike].order, rest[0].order); alike++ {
				if int(rest[alike].file) < r.firstStored {
					read++
				}
			}
			pairs := min(read, alike-read)
			for _, e := range rest[pairs : alike-pairs] {
				r.differing[e.file].Add(e.position)
			}
			rest = rest[alike:]
		}
	}
	return nil
}
