package state

import (
	"encoding/json"

	"millrace/change"
	"millrace/merger/schema"
)

// firstFormat is the oldest that a release has written. Its tables are migrated as they are read, and stored anew when they next change.
const firstFormat = 2

// migrate takes the table's state from the flags of format 2.
func (t *Table) migrate(entry []byte) error {
	var flags struct{ Following, Inherited, Missed, Withheld bool }
	if err := json.Unmarshal(entry, &flags); err != nil {
		return err
	}
	switch {
	case flags.Following:
		t.Phase = Following
	case flags.Inherited:
		t.Phase = Inherited
	default:
		t.Phase = Detached
	}
	if t.Backfill != nil {
		t.Backfill.Complete, t.Backfill.MissedCascades = flags.Withheld, flags.Missed
	}
	return nil
}

// migrateSequences is for the inferred tables of format 2, which did not note how far their staging reaches.
func (l *Ledger) migrateSequences() {
	for _, t := range l.Tables {
		if t.Inferred && t.Last == 0 && t.Staged != nil && (t.Schema != nil || t.Origins != nil) {
			t.Last = l.Sequence
		}
	}
}

// LacksFrozen reports whether the replica's rows are to outlast a backfill, and format 2 has not noted its columns.
func (t *Table) LacksFrozen() bool {
	return t.Mode == SoftDelete && t.Phase == Detached && t.Exists && t.Frozen == nil && !t.Inferred
}

// Freeze makes up for that with the columns that the warehouse finds. The key is taken to be the one that the table has now.
func (t *Table) Freeze(columns []change.Column) {
	t.Frozen = &schema.Layout{Logical: t.Logical}
	for _, c := range columns {
		column := schema.Column{Name: c.Name, Source: c}
		at := schema.Index(t.Columns, c.Name)
		if at >= 0 && t.Columns[at].Type() == c.Type {
			column = t.Columns[at]
		}
		t.Frozen.Columns = append(t.Frozen.Columns, column)
	}
	for _, i := range t.Key {
		if at := schema.Index(t.Frozen.Columns, t.Columns[i].Name); at >= 0 {
			t.Frozen.Key = append(t.Frozen.Key, at)
		}
	}
}
