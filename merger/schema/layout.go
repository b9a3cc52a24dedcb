// Package schema decides the names and types that a source's tables and columns have in the warehouse. It does no I/O.
//
// Staging never loses a column or a value, whatever becomes of the source's table. The contract test in
// package warehousetest holds it to that.
package schema

import (
	"cmp"
	"slices"

	"millrace/change"
	"millrace/merger/warehouse"
)

// Column is a column of the warehouse, and the source's column that it holds.
type Column struct {
	Name   string        `json:"name"`
	Source change.Column `json:"source"`
	// Pinned is the type that it had when its table was adopted, if it still has that.
	Pinned change.Type `json:"held,omitzero"`
	// Became is set in a retired column whose values have been converted too. It is the source's name for the column that has those.
	Became string `json:"became,omitempty"`
}

// Type is the one that the warehouse holds the column as.
func (c Column) Type() change.Type { return cmp.Or(c.Pinned, c.Source.Type) }

// InStaging is the column as staging has it.
func (c Column) InStaging() warehouse.Column {
	return warehouse.Column{Name: c.Name, Type: c.Type(), Checked: true, SourceName: c.Source.Name, Virtual: c.Source.Virtual}
}

// InReplica is the column as a replica has it.
func (c Column) InReplica() warehouse.Column {
	column := c.InStaging()
	column.Checked = false
	if c.Type() == c.Source.Type {
		column.Native = Native(c.Source)
	}
	return column
}

// InStaging converts a list of columns.
func InStaging(columns []Column) []warehouse.Column { return convert(columns, Column.InStaging) }

// InReplica converts a list of columns.
func InReplica(columns []Column) []warehouse.Column { return convert(columns, Column.InReplica) }

func convert(columns []Column, one func(Column) warehouse.Column) (converted []warehouse.Column) {
	for _, c := range columns {
		converted = append(converted, one(c))
	}
	return converted
}

// Layout is a table's columns in the warehouse. Its lists are replaced and never changed, so a copy is safe to keep.
type Layout struct {
	// Columns and Key describe the rows that are being staged now.
	Columns []Column `json:"columns"`
	Key     []int    `json:"key,omitempty"`
	// Logical is true if the key may hold NULL.
	Logical    bool               `json:"logical,omitempty"`
	References []change.Reference `json:"references,omitempty"`
	// Staged is every column that staging has. A column keeps its place in this list for good.
	Staged []Column `json:"staged"`
	// Pinned has, by folded name, the types that columns had when the table was adopted.
	Pinned map[string]change.Type `json:"kept,omitempty"`
}

// SourceColumns are the columns as the source has them.
func (l *Layout) SourceColumns() []change.Column {
	columns := make([]change.Column, len(l.Columns))
	for i, c := range l.Columns {
		columns[i] = c.Source
	}
	return columns
}

// KeyParts say what tells one row of a table with a key from another.
func (l *Layout) KeyParts() (parts []warehouse.KeyPart) {
	for _, i := range l.Key {
		c := l.Columns[i].Source
		original := c.HasOriginals() && c.Name != warehouse.OrderColumn && !IsOrigin(l.Columns[i])
		parts = append(parts, warehouse.KeyPart{Index: i, Nullable: c.Vanishes() || l.Logical, Original: original})
	}
	return parts
}

// Identity lists the columns that tell a row from others: its key, or else all that are stored.
func (l *Layout) Identity() (places []int) {
	if len(l.Key) > 0 {
		return l.Key
	}
	for i, c := range l.Columns {
		if !c.Source.Virtual {
			places = append(places, i)
		}
	}
	return places
}

// Index is the place of the column that has a name in the warehouse, or -1.
func Index(columns []Column, name string) int {
	return slices.IndexFunc(columns, func(c Column) bool { return c.Name == name })
}

// Alter says in s how staging comes from one list of its columns to a later one.
func Alter(s *warehouse.Staging, before, after []Column) {
	s.Columns = InStaging(after)
	if before == nil {
		s.Create = after != nil
		return
	}
	for i, was := range InStaging(before) {
		is := s.Columns[i]
		if was.Name != is.Name {
			s.Rename = append(s.Rename, warehouse.Rename{From: was.Name, To: is.Name})
		}
		if was.Name = is.Name; was.Type != is.Type {
			s.Widen = append(s.Widen, warehouse.Retype{From: was, To: is})
		}
	}
	s.Add = s.Columns[len(before):]
}
