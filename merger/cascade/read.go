package cascade

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// readCauses reads the logged deletes and updates of a table that others refer to.
func (b *Batch) readCauses(ctx context.Context, s *simulator, parent change.Name) error {
	files, t := b.Files[parent], b.Table(parent)
	captured := t != nil && (t.Following() || t.Backfill != nil)
	// Staging has a captured parent's deletes, its own cascades' too. Only the files say which of its updates have cascaded.
	if b.Missed && (!captured || slices.ContainsFunc(s.tables, func(t *table) bool { return t.followsUpdates(parent) })) {
		var err error
		if files, err = b.filesSince(ctx, parent, s.tables[0].Backfill.Cut); err != nil {
			return err
		}
	}
	for _, f := range files {
		if !f.Cascades || f.Last+1 < s.from || f.First > s.until {
			continue
		}
		if err := b.Cuts.Scan(ctx, f, nil, func(rows *row.Batch, columns []change.Column) error { return s.addCauses(parent, rows, columns) }); err != nil {
			return err
		}
	}
	if !b.Missed {
		return nil
	} else if captured {
		s.causes = slices.DeleteFunc(s.causes, func(c *parentChange) bool { return c.table == parent && c.op == change.Delete.String() })
	}
	from := s.tables[0].Backfill.Sequence
	if t != nil && t.Stopped != nil {
		return errUnreadable
	} else if t == nil || t.Staged == nil {
		return nil
	} else if t.Inferred || t.Expired >= from && t.Last > from {
		return errUnreadable
	}
	return state.Selection{Table: t, Staged: max(from, s.from), Through: s.until, Deletes: true}.Scan(ctx, b.Warehouse, func(rows *row.Batch) error {
		return s.addCauses(parent, rows, t.SourceColumns())
	})
}

func (t *table) followsUpdates(parent change.Name) bool {
	return slices.ContainsFunc(t.References, func(r change.Reference) bool { return r.Parent == parent && r.OnUpdate != "" })
}

// filesSince returns a table's files that cascade, from a cut to the last that is merged.
func (b *Batch) filesSince(ctx context.Context, name change.Name, first int64) (files []*change.File, err error) {
	for number := first; number <= b.Cut; number++ {
		cut, err := b.Cuts.Read(ctx, number)
		if cut == nil {
			return nil, cmp.Or(err, errUnreadable)
		}
		for i, f := range cut.Files {
			if f.Cascades && f.Table == name {
				files = append(files, &cut.Files[i])
			}
		}
	}
	return files, nil
}

// readRows reads, as they were and as the batch changes them, the rows of a table that the simulation needs.
func (b *Batch) readRows(ctx context.Context, s *simulator, t *table) error {
	add := func(rows *row.Batch) error { return s.addRows(t, rows) }
	// Of a row's identity the replica has nothing more to say, unless a change takes values from it.
	if t.moreKeys || b.Missed || t.partial && len(t.identities) > 0 {
		s.forget(t, 0)
		err := t.selection(b.Missed).Scan(ctx, b.Warehouse, add)
		if t.stored = len(t.history); err != nil {
			return err
		}
	}
	s.forget(t, t.stored)
	for _, f := range b.Files[t.Source] {
		// Rows after the last move matter only to cascades. They may be of a later schema.
		if f.Backfill || f.Copies || f.First > t.lastMove && (len(s.causes) == 0 || len(t.References) == 0) {
			continue
		}
		columns := t.columns
		if f.Partial {
			columns = append(slices.Clone(columns), change.Missing)
		}
		err := b.Cuts.Scan(ctx, f, columns, func(rows *row.Batch, _ []change.Column) error { return add(rows) })
		if err != nil {
			return err
		}
	}
	return t.earlier.each(add)
}

// selection is of the replica's rows that the simulation needs, or else those staged since the backfill began.
// It has all rows if a query could not name so many.
func (t *table) selection(staged bool) state.Selection {
	s := state.Selection{Table: t.Table, Any: []warehouse.Filter{}}
	size := 0
	for i, r := range t.References {
		if len(t.keys[i]) == 0 {
			continue
		}
		filter := warehouse.Filter{}
		for c, column := range r.Columns {
			if column.Match == change.Opaque {
				continue
			}
			values := map[string]bool{}
			for _, parts := range t.keys[i] {
				values[sought(parts[c], column)], size = true, size+len(parts[c])+probeOverhead
			}
			filter = append(filter, warehouse.Among{Column: column.Column, Values: slices.Sorted(maps.Keys(values)), Match: column.Match})
		}
		s.Any = append(s.Any, filter)
	}
	if staged {
		s.Staged, s.Marked = t.Backfill.Sequence, true
	}
	if (staged || t.partial) && len(t.identities) > 0 {
		s.Any = append(s.Any, t.KeyFilter(slices.Collect(maps.Values(t.identities))))
		for identity := range t.identities {
			size += len(identity) + probeOverhead*len(t.Key)
		}
	}
	if size > maxProbe {
		s.Any = nil
	}
	return s
}
