package state

import (
	"slices"

	"millrace/merger/schema"
)

// PastColumns are those in which a replica with every version may have values that the table's logged changes no longer bring.
// Stored is the table itself, or the combined one that it is a member of.
func (t *Table) PastColumns(stored *Table) (columns []schema.Column) {
	if t.Mode != History || !t.Exists {
		return nil
	}
	if t.Frozen != nil {
		columns = slices.Clone(t.Frozen.Columns)
	}
	for _, c := range stored.Columns {
		if stored.Combines && !schema.IsOrigin(c) && schema.Named(t.ReplicaLayout().Columns, c.Source.Name) < 0 {
			columns = append(columns, c)
		}
	}
	return append(columns, stored.Retired...)
}

// Stores returns the table that has another's rows: its combined table, or else itself.
func (l *Ledger) Stores(t *Table) *Table {
	if shared := l.Combined[t.Into]; shared != nil {
		return shared
	}
	return t
}
