package iceberg

import (
	"bytes"
	"context"
	"slices"

	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// merge has the rules of warehouse.Merge, which sqlplan renders for the other warehouses.
func (e *editor) merge(ctx context.Context, m warehouse.Merge) error {
	t, s := &e.change.Replica, e.selection(m)
	r, files := rule{selects: func(columns []row.Vector, at int, _ *entry) bool { return s.covers(columns, at) }, places: s.places()}, s.files(nil)
	switch {
	case len(t.Key) == 0:
		r.seeks, r.decide, r.settle = hasDelete, cancelCopies, cancelOldest
	case t.Retention == warehouse.EveryChange && m.Rows.Round == 0 && !m.Repeats:
		return e.appendAll(ctx, s)
	case t.Retention == warehouse.EveryChange:
		r.seeks, r.decide = func(*group) bool { return m.Repeats }, appendOnce
	case t.Retention == warehouse.DeletedRowsToo:
		r.decide, r.settle = keepLast, fillDelete
	default:
		r.decide, r.settle = replaceEarlier, replaceIfLater
	}
	if m.Rows.Round > 0 && t.Retention != warehouse.EveryChange && len(t.Key) > 0 {
		r, files = withHistory(r, s, t)
	}
	return e.join(ctx, s.projection, files, r)
}

// withHistory is for rows that come in any order. The deletes of earlier rounds have a say, and where
// deleted rows are kept so do all earlier rows, but for the deletes that have expired and lost their values.
func withHistory(r rule, s *selection, t *warehouse.Table) (rule, []*lake.File) {
	all, uuid, decide := t.Retention == warehouse.DeletedRowsToo, t.Index(warehouse.UUIDColumn), r.decide
	if all {
		r.places = append(r.places, uuid)
	}
	r.selects = func(columns []row.Vector, at int, e *entry) bool {
		if e.history = !s.covers(columns, at); all {
			return !e.history || !e.deleted || !columns[uuid].Null[at]
		}
		return !e.history || e.deleted && columns[s.round].Ints[at] < s.Round
	}
	r.seeks = func(g *group) bool { return slices.ContainsFunc(g.changes, func(e entry) bool { return !e.history }) }
	r.decide = func(j *join, g *group) {
		if r.seeks(g) {
			decide(j, g)
		}
	}
	return r, s.files(func(f *lake.File) bool { return all || s.projection.from.MayHold(f, warehouse.DeletedColumn, 1, 1) })
}

func (g *group) last() *entry { return &g.changes[len(g.changes)-1] }

// isNews reports whether a change is surely later than the replica's row.
func (g *group) isNews(e *entry) bool {
	return len(g.stored) == 0 || bytes.Compare(e.order, g.newest) > 0
}

// replaceEarlier gives a key its last change, unless the replica's row or a tombstone is later.
func replaceEarlier(j *join, g *group) {
	switch last := g.last(); {
	case last.history:
	case !g.isNews(last):
		j.dispute(g, 0, last.ref)
	case last.deleted:
		j.delete(g.stored...)
	default:
		j.delete(g.stored...)
		j.take(last.ref)
	}
}

func replaceIfLater(j *join, d *dispute, f *fetched) {
	if last := d.changes[0]; f.compare(last, d.stored[0]) > 0 {
		if j.delete(d.stored...); !f.isDeleted(last) {
			j.take(last)
		}
	}
}

// keepLast is replaceEarlier for a replica that keeps deleted rows.
func keepLast(j *join, g *group) {
	last := g.last()
	if !last.deleted && g.isNews(last) {
		j.delete(g.stored...)
		j.take(last.ref)
		return
	}
	for _, e := range slices.Backward(g.changes[:len(g.changes)-1]) {
		if last.deleted && !e.deleted {
			j.dispute(g, 0, e.ref, last.ref)
			return
		}
	}
	j.dispute(g, 0, last.ref)
}

// fillDelete keeps a key's last row. If that is a delete, its NULLs are filled from the key's last row that is none, or else from the replica's.
func fillDelete(j *join, d *dispute, f *fetched) {
	rows := slices.Concat(d.stored, d.changes)
	slices.SortStableFunc(rows, f.compare)
	last, fullest := rows[len(rows)-1], d.first()
	if len(d.stored) == 0 {
		fullest = last
	}
	for _, r := range rows {
		if !f.isDeleted(r) {
			fullest = r
		}
	}
	if slices.Contains(d.stored, last) && (last == fullest || !f.isDeleted(last)) {
		return
	}
	j.delete(d.stored...)
	for c := range f.made {
		switch {
		case !f.isDeleted(last):
			f.give(c, last)
		case c == f.id.original && !f.isNull(c, fullest), c < len(f.id.table.Columns) && f.isNull(c, last): // a delete's originals may cover only its key
			f.give(c, fullest)
		default:
			f.give(c, last)
		}
	}
}

func appendOnce(j *join, g *group) {
	if len(g.stored) == 0 {
		j.take(g.last().ref)
	}
}

// appendAll is for rows that are known to differ from each other and from the replica's.
func (e *editor) appendAll(ctx context.Context, s *selection) error {
	var rows []int32
	return e.writeReplica(ctx, func(to *pipe) error {
		for _, f := range s.files(nil) {
			err := s.projection.read(ctx, f, f.Live(), nil, func(b *batch) error {
				rows = slices.DeleteFunc(append(rows[:0], b.rows...), func(at int32) bool { return !s.covers(b.columns, int(at)) })
				return to.write(b.columns, rows)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func hasDelete(g *group) bool {
	return slices.ContainsFunc(g.changes, func(e entry) bool { return e.deleted })
}

// cancelCopies adds the new copies of a row that has no key. Each delete cancels the oldest copy.
func cancelCopies(j *join, g *group) {
	deletes := 0
	for _, e := range g.changes {
		if e.deleted {
			deletes++
		}
	}
	if 0 < deletes && deletes < len(g.stored) {
		j.dispute(g, deletes)
	} else if deletes > 0 {
		j.delete(g.stored...)
	}
	deletes -= len(g.stored)
	for _, e := range g.changes {
		if !e.deleted {
			if deletes--; deletes < 0 {
				j.take(e.ref)
			}
		}
	}
}

func cancelOldest(j *join, d *dispute, f *fetched) {
	slices.SortFunc(d.stored, f.compare)
	j.delete(d.stored[:d.count]...)
}

// deduplicate tells the rows of one backfill apart by their uuids.
func (e *editor) deduplicate(ctx context.Context) error {
	t := &e.change.Replica
	uuid := t.Index(warehouse.UUIDColumn)
	return e.join(ctx, project(e.replica, t.All()), e.replica.Files(), rule{
		selects: func(columns []row.Vector, at int, _ *entry) bool {
			return !slices.ContainsFunc(t.Key, func(part warehouse.KeyPart) bool { return columns[part.Index].Null[at] })
		},
		seeks: func(*group) bool { return false },
		decide: func(j *join, g *group) {
			var tied []ref
			for _, e := range g.changes {
				if bytes.Equal(e.order, g.last().order) {
					tied = append(tied, e.ref)
				} else {
					j.delete(e.ref)
				}
			}
			if len(tied) > 1 {
				j.dispute(g, 0, tied...)
			}
		},
		settle: func(j *join, d *dispute, f *fetched) {
			slices.SortFunc(d.changes, func(a, b ref) int {
				return bytes.Compare(f.columns[uuid].Bytes(f.places[a]), f.columns[uuid].Bytes(f.places[b]))
			})
			j.delete(d.changes[:len(d.changes)-1]...)
		},
	})
}
