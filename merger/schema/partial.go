package schema

import (
	"slices"

	"millrace/avro"
	"millrace/change"
	"millrace/merger/warehouse"
)

// Staging gets one more column with its first partial row. It says which values such a row lacks, and is NULL in any other.

// Missing returns that column of staging's, or nil.
func (l *Layout) Missing() *Column {
	if at := slices.IndexFunc(l.Staged, IsMissing); at >= 0 {
		return &l.Staged[at]
	}
	return nil
}

// IsMissing reports whether a column is that one.
func IsMissing(c Column) bool { return c.Source == change.Missing }

// AddMissing makes sure that staging has it.
func (l *Layout) AddMissing(naming warehouse.Naming) {
	if l.Missing() != nil {
		return
	}
	name := free(change.Missing.Name, naming.Column, func(name string) bool {
		return slices.ContainsFunc(l.Staged, func(c Column) bool { return Fold(c.Name) == Fold(name) })
	})
	l.Staged = append(slices.Clone(l.Staged), Column{Name: name, Source: change.Missing})
}

// For returns the layout of a file's rows.
func (l Layout) For(f *change.File) *Layout {
	if missing := l.Missing(); f.Partial && missing != nil {
		l.Columns = append(slices.Clone(l.Columns), *missing)
	}
	return &l
}

// OriginalKey begins a column's member of a row's originals, up to the quote that opens its text.
func (c Column) OriginalKey() string { return string(avro.OriginalKey(c.Source)) + `"` }
