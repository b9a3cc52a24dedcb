package reader

import (
	"context"
	"errors"
	"slices"

	"millrace/avro"
	"millrace/change"
)

// A cascade that passes through several tables needs the rows of each as they were at that moment. So tables
// that cascades tie together are read from one snapshot, and the merger plays the cascades on all of them at once.

// FamilyScanner is a source whose tables can have References.
type FamilyScanner interface {
	// SnapshotAll is Snapshot for several whole tables.
	SnapshotAll(ctx context.Context, parts []Part, pin *Pin) error
}

// Part is one table of a snapshot.
type Part struct {
	Table  *change.Table
	Within *change.Subset
	Emit   func(*avro.Row) error
}

// PartError is a failure of a snapshot that is due to one of its tables.
type PartError struct {
	Table change.Name
	Err   error
}

func (e *PartError) Error() string { return e.Err.Error() }
func (e *PartError) Unwrap() error { return e.Err }

// culprit is the table that an error of a table's read is due to.
func (c *Capture) culprit(t *Table, err error) *Table {
	if part, ok := errors.AsType[*PartError](err); ok && c.tables[part.Table] != nil {
		return c.tables[part.Table]
	}
	return t
}

// family is the tables of one snapshot. Their backfills begin together, end together and are cancelled together.
type family struct {
	tables []*Table
	// sequence is the first of their ranks. It is 0 for a table that is alone.
	sequence int64
}

// Together reports whether two tables are Pinned to one snapshot.
func (c *Capture) Together(a, b change.Name) bool {
	x, y := c.tables[a], c.tables[b]
	return x != nil && y != nil && c.Pinned(x) && c.Pinned(y) && x.run.family == y.run.family
}

// Retake is Resync for a cause that would spoil every backfill whose chunks are of different times. The tables are read from one snapshot.
func (c *Capture) Retake(names []change.Name, reason string) {
	var tables []*Table
	for _, name := range names {
		c.Resync(name, reason)
		if t := c.Table(name); t != nil && !t.held && !t.hopeless {
			tables = append(tables, t)
		}
	}
	if slices.ContainsFunc(tables, func(t *Table) bool { return !t.snapshot }) {
		for _, t := range tables {
			t.snapshot = true
			t.epoch++ // a description that is on its way would let it begin alone
		}
	}
	if slices.ContainsFunc(tables, func(t *Table) bool { return t.run == nil || !t.run.Snapshot || t.run.family != tables[0].run.family }) {
		for _, t := range tables {
			c.cancelBackfill(t)
		}
	}
}

// kin returns a table, and those of its relatives that are to be read from one snapshot with it and that pass a test.
func (c *Capture) kin(t *Table, passes func(*Table) bool) []*Table {
	joins := func(t *Table) bool {
		return t.snapshot && !t.hopeless && t.schema != nil && len(t.schema.References) > 0
	}
	found := []*Table{t}
	if !joins(t) {
		return found
	}
	related := c.related(t.name)
	for _, other := range c.pending {
		if other != t && related[other.name] && joins(other) && passes(other) {
			found = append(found, other)
		}
	}
	return found
}

// related returns the tables that references tie to one, in either direction and through any others.
func (c *Capture) related(name change.Name) map[change.Name]bool {
	neighbours := map[change.Name][]change.Name{}
	for _, s := range c.Schemas() {
		for _, r := range s.References {
			neighbours[s.Name], neighbours[r.Parent] = append(neighbours[s.Name], r.Parent), append(neighbours[r.Parent], s.Name)
		}
	}
	found := map[change.Name]bool{}
	for queue := []change.Name{name}; len(queue) > 0; queue = queue[1:] {
		if !found[queue[0]] {
			found[queue[0]], queue = true, append(queue, neighbours[queue[0]]...)
		}
	}
	return found
}

// awaitsBackfill reports whether one is owed, and could begin.
func (t *Table) awaitsBackfill() bool { return t.run == nil && !t.steady() && !t.held }

// mayBegin reports whether it is time for a table's backfill, and for those of its kin.
func (c *Capture) mayBegin(t *Table) bool {
	now := c.opts.Now()
	resting := func(t *Table) bool { return now.Before(t.notBefore) }
	return t.awaitsBackfill() && !resting(t) && !slices.ContainsFunc(c.kin(t, (*Table).awaitsBackfill), resting) && !c.awaitsParent(t)
}

// awaitsParent reports whether a resync must wait for that of a table that it or its kin
// refer to. Until that one is whole, each cascade through it would ask for another.
func (c *Capture) awaitsParent(t *Table) bool {
	if t.schema == nil || len(t.schema.References) == 0 {
		return false
	}
	kin := c.kin(t, (*Table).awaitsBackfill)
	isKin := func(t *Table) bool { return slices.Contains(kin, t) }
	return slices.ContainsFunc(c.ancestors(kin...), func(p *Table) bool {
		return !p.steady() && !p.hopeless && !p.held && (p.run != nil || !slices.ContainsFunc(c.ancestors(p), isKin))
	})
}

// ancestors returns the other tables from which a cascade can come to some.
func (c *Capture) ancestors(tables ...*Table) []*Table {
	found := slices.Clone(tables)
	for i := 0; i < len(found); i++ {
		if found[i].schema == nil {
			continue
		}
		for _, r := range found[i].schema.References {
			if p := c.tables[r.Parent]; p != nil && !slices.Contains(found, p) {
				found = append(found, p)
			}
		}
	}
	return found[len(tables):]
}
