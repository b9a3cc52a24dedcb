package schema

import (
	"cmp"
	"slices"
	"strings"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

// Evolution is a new schema for a table.
type Evolution struct {
	Schema *change.Table
	// Origins, if set, say which of the layout's columns each of the schema's continues.
	Origins []change.Origin
	Naming  warehouse.Naming
	// Inferred is true if the schema comes from rows, so that a type can change in any way.
	Inferred bool
	// Inherited is true if the layout's columns are another tool's, whose names and types are to be kept.
	Inherited bool
}

// Evolve gives the layout a new schema. No column of staging is dropped, and none of its values changes.
func (l *Layout) Evolve(e Evolution) {
	before := l.Columns
	l.Columns = nameColumns(l.pin(e), e.Naming)
	l.Key, l.Logical, l.References = e.Schema.Key, e.Schema.Logical, e.Schema.References

	s := staging{columns: slices.Clone(l.Staged), places: map[string]int{}, current: reservedNames()}
	for i, c := range s.columns {
		s.places[Fold(c.Name)] = i
	}
	for _, c := range l.Columns {
		s.current[Fold(c.Name)] = true
	}
	for i, origin := range e.Origins {
		if origin.Column != change.Added {
			s.follow(before[origin.Column], l.Columns[i], e.Inferred || l.Pinned != nil)
		}
	}
	for _, c := range l.Columns {
		s.provide(c, e.Naming)
	}
	l.Staged = s.columns
}

func reservedNames() map[string]bool {
	names := map[string]bool{}
	for _, m := range warehouse.Metadata() {
		names[m.Name] = true
	}
	return names
}

// nameColumns lets each column that can have its own name have it, before the others get the nearest that is free.
func nameColumns(columns []Column, naming warehouse.Naming) []Column {
	taken := reservedNames()
	for i := range columns {
		c := &columns[i]
		name := cmp.Or(c.Name, c.Source.Name)
		c.Name = ""
		if naming.Column(name) == name && !taken[Fold(name)] {
			c.Name = name
			taken[Fold(name)] = true
		}
	}
	for i := range columns {
		if c := &columns[i]; c.Name == "" {
			c.Name = free(c.Source.Name, naming.Column, func(name string) bool { return taken[Fold(name)] })
			taken[Fold(c.Name)] = true
		}
	}
	return columns
}

// staging is its list of columns during an evolution.
type staging struct {
	columns []Column
	// places finds them by their folded names. It keeps a name that a column has just given up.
	places map[string]int
	// current are the folded names of the new schema's columns, and of the metadata.
	current map[string]bool
}

// follow renames and widens a column along with the source's, unless its old or new name has another use.
func (s *staging) follow(was, is Column, numbersOnly bool) {
	if numbersOnly && was.Type() != is.Type() && (!row.Numeric(was.Type()) || !row.Numeric(is.Type())) {
		return // not every warehouse can widen it
	}
	_, used := s.places[Fold(is.Name)]
	if Fold(was.Name) != Fold(is.Name) && (used || s.current[Fold(was.Name)]) {
		return
	}
	at := s.places[Fold(was.Name)]
	s.columns[at] = is
	s.places[Fold(is.Name)] = at
}

// provide makes sure that staging has a column. One that has its name, and another type or meaning, is moved aside.
func (s *staging) provide(c Column, naming warehouse.Naming) {
	at, found := s.places[Fold(c.Name)]
	if found {
		old := &s.columns[at]
		if old.Type() == c.Type() && !IsMissing(*old) && (c.Pinned.Kind != "" || strings.EqualFold(old.Source.Name, c.Source.Name)) {
			if old.Name != c.Name { // but in letter case
				*old = c
			}
			return
		}
		old.Name = free(old.Name+"__old", naming.Column, func(name string) bool {
			_, used := s.places[Fold(name)]
			return used || s.current[Fold(name)]
		})
		s.places[Fold(old.Name)] = at
	}
	s.columns = append(s.columns, c)
}
