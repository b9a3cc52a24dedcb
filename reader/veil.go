package reader

import (
	"fmt"
	"maps"
	"slices"

	"millrace/avro"
	"millrace/change"
)

// The capture reads and remembers a table as the source has it. Only what it
// hands to the sink is veiled: the rows, and the schemas of the events.

// veilsFor decides the veils of a schema, given those that its columns had. Unless the operator
// has excused it, it fails if one of those columns is missing, since it may go by another name now.
func (c *Capture) veilsFor(schema *change.Table, had []change.Veil, excused bool) (veils []change.Veil, _ error) {
	privacy, inherited := c.opts.Privacy, had
	if subject := c.tables[schema.Name.Subject()]; subject != nil {
		inherited = slices.Concat(had, subject.veils)
	}
	for i, column := range schema.Columns {
		name := change.ColumnName{Name: schema.Name, Column: column.Name}
		v := change.Veil{ColumnName: name, Named: name}
		if old := change.VeilOf(inherited, column.Name); old != nil && privacy.Of(old.Named) > privacy.Of(name) {
			v.Named = old.Named
		}
		for _, m := range c.marksOf(schema) {
			if (m.Number == schema.Lineage.Columns[i] || m.Column == column.Name) && privacy.Of(m.Named) > privacy.Of(v.Named) {
				v.Named = m.Named
			}
		}
		switch treatment := privacy.Of(v.Named); {
		case treatment == change.Hashed:
			v.KeyID = privacy.KeyID()
		case treatment == change.Shown:
			continue
		case slices.Contains(schema.Key, i):
			return nil, &change.Problem{Cause: "the settings leave out " + name.String() + ", which is part of the key", Fix: "keep it, or put it in hash_columns instead"}
		}
		veils = append(veils, v)
	}
	if shown, _ := schema.Veiled(veils); len(shown.Columns) == 0 {
		return nil, &change.Problem{Cause: "the settings leave out all its columns", Fix: "exclude the table instead"}
	}
	for _, m := range c.marksOf(schema) {
		if m.Column != "" {
			had = append(slices.Clone(had), change.Veil{ColumnName: change.ColumnName{Column: m.Column}, Named: m.Named})
		}
	}
	for _, v := range had {
		if !excused && change.VeilOf(veils, v.Column) == nil && privacy.Of(v.Named) != change.Shown {
			return nil, &change.Problem{
				Cause: fmt.Sprintf("its private column %s is gone, and may have been renamed", v.Column),
				Fix:   "if it was renamed, put its new name in the settings; then run millrace backfill for the table",
			}
		}
	}
	return veils, nil
}

func (c *Capture) marksOf(t *change.Table) []change.Mark {
	if t.Lineage == nil {
		return nil
	}
	return c.marked[t.Lineage.Table]
}

// mark remembers a table's private columns for when it is renamed, or a partition becomes a table.
func (c *Capture) mark(t *Table) {
	lineage := t.schema.Lineage
	if lineage == nil || len(t.veils) == 0 && t.filter == nil && c.marked[lineage.Table] == nil {
		return
	}
	var own, partition []change.Mark
	for i, column := range t.schema.Columns {
		if v := change.VeilOf(t.veils, column.Name); v != nil {
			own, partition = append(own, change.Mark{Number: lineage.Columns[i], Named: v.Named}), append(partition, change.Mark{Column: column.Name, Named: v.Named})
		}
	}
	if t.filter != nil {
		m := change.Mark{Named: change.ColumnName{Name: t.named}}
		own, partition = append(own, m), append(partition, m)
	}
	c.marked[lineage.Table] = own
	for _, p := range lineage.Partitions {
		c.marked[p] = partition
	}
}

// Unmark forgets the tables and partitions that are gone from the source.
func (c *Capture) Unmark(gone func(table string) bool) {
	maps.DeleteFunc(c.marked, func(table string, marks []change.Mark) bool { return marks == nil || gone(table) })
}

func sameVeils(a, b []change.Veil) bool {
	return slices.EqualFunc(a, b, func(a, b change.Veil) bool { return a.Column == b.Column && a.KeyID == b.KeyID })
}

// carried are the veils that a move's columns bring with them.
func carried(from *Table, m Move) (veils []change.Veil) {
	for i, origin := range m.Origins {
		if origin.Column == change.Added {
			continue
		}
		if v := change.VeilOf(from.veils, from.schema.Columns[origin.Column].Name); v != nil {
			veils = append(veils, change.Veil{ColumnName: change.ColumnName{Name: m.Schema.Name, Column: m.Schema.Columns[i].Name}, KeyID: v.KeyID, Named: v.Named})
		}
	}
	return veils
}

// shownOrigins are a move's origins between the veiled schemas. It is false if
// a column is veiled otherwise than it was, or its hashes would not stay the same.
func shownOrigins(from *Table, m Move, veils []change.Veil) (origins []change.Origin, ok bool) {
	before, was := from.schema.Veiled(from.veils)
	after, places := m.Schema.Veiled(veils)
	for i, at := range places {
		origin, hashed := m.Origins[at], after.Columns[i].SourceType == change.HashType
		if origin.Column == change.Added {
			if hashed && (origin.Value != nil || origin.Original != "") {
				return nil, false
			}
		} else {
			retyped := from.schema.Columns[origin.Column].Type != m.Schema.Columns[at].Type || origin.Original != ""
			if origin.Column = slices.Index(was, origin.Column); origin.Column < 0 || hashed != (before.Columns[origin.Column].SourceType == change.HashType) || hashed && retyped {
				return nil, false
			}
		}
		origins = append(origins, origin)
	}
	return origins, true
}

func (c *Capture) newMask(t *Table) *avro.Mask {
	return avro.NewMask(t.schema, t.veils, c.opts.Privacy)
}

// Private reports whether a table's row images may hold values that no cut may.
func (c *Capture) Private(name change.Name) bool {
	if t := c.tables[name]; t != nil && t.schema != nil {
		return len(t.veils) > 0 || t.filter != nil
	}
	return c.opts.Privacy.Rule != nil || c.opts.Filters != nil
}

// Veiled reports whether a foreign key to a table has a veiled column on either side. The merger cannot follow those.
func (c *Capture) Veiled(parent change.Name) bool {
	if c.opts.Privacy.Rule == nil {
		return false
	}
	if c.veiled == nil {
		c.veiled = map[change.Name]bool{}
		for _, child := range c.Schemas() {
			for _, r := range child.References {
				c.veiled[r.Parent] = c.veiled[r.Parent] || slices.ContainsFunc(r.Columns, func(column change.Referring) bool {
					return c.hides(child.Name, child.Columns[column.Column].Name) || c.hides(r.Parent, column.Parent)
				})
			}
		}
	}
	return c.veiled[parent]
}

func (c *Capture) hides(table change.Name, column string) bool {
	t := c.tables[table]
	return t != nil && change.VeilOf(t.veils, column) != nil || c.opts.Privacy.Of(change.ColumnName{Name: table, Column: column}) != change.Shown
}
