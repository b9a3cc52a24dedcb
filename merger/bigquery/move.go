package bigquery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
	"millrace/merger"
)

// move is a merger.Move, and what Commit finds out about it.
//
// Its DDL comes before the transaction, and must bear being cut short and repeated.
// Adding, dropping and renaming columns does, if no name is used twice. For all else
// the rows are first copied to a scratch table, from which the replica is then rebuilt.
type move struct {
	merger.Move
	// copy is the scratch table, unless the replica is altered in place.
	copy change.Name
	// from is the shape of the table to copy, or nil once the copy is there.
	from *shape
	// staged are the names that From's staging has for its columns by the end of the batch.
	staged []merger.Column
}

// movedMark follows the revision in the name of such a copy.
const movedMark = "moved_"

// Move implements merger.Tx.
func (tx *tx) Move(moves []merger.Move) error {
	for _, m := range moves {
		t := tx.table(m.Target)
		t.move, t.created, t.renames = &move{Move: m}, m.Staging.Create, m.Staging.Rename

	}
	return nil
}

// moves reports whether the replica's rows are to be moved, and not replaced by what follows.
func (t *table) moves() bool {
	return t.move != nil && t.move.Rewrites() && t.action != rebuilding && t.action != dropping
}

func hasColumn(columns []merger.Column, name string) bool {
	return slices.ContainsFunc(columns, func(c merger.Column) bool { return strings.EqualFold(c.Name, name) })
}

// inPlace reports whether ALTER TABLE can make the move.
func (m *move) inPlace(old *shape) bool {
	if m.Renames() || old == nil {
		return false
	}
	for i, origin := range m.Origins {
		c := m.To.Columns[i]
		if origin.Column == change.Added {
			if hasColumn(m.From.Columns, c.Name) {
				return false
			}
			continue
		}
		was := m.From.Columns[origin.Column]
		if fieldType(was.Type()) != fieldType(c.Type()) || was.Name != c.Name && (hasColumn(m.From.Columns, c.Name) || hasColumn(m.To.Columns, was.Name)) {
			return false
		}
	}
	// BigQuery neither drops nor renames a column that the table is laid out by.
	return !slices.ContainsFunc(append([]string{old.Partition}, old.Cluster...), func(name string) bool { return name != "" && !hasColumn(m.To.AllColumns(), name) })
}

func (tx *tx) prepareMove(ctx context.Context, t *table, force bool) error {
	w, m := tx.warehouse, t.move
	turn := tx.turn
	if t.Stopped != nil && t.Stopped.Through > 0 { // the replica may have been rebuilt from that turn's copy already
		turn = t.Stopped.Turn
	}
	scratch := change.Name{Schema: w.Dataset, Table: fmt.Sprintf("%s%d_%s%s", w.scratchPrefix(turn.Shard), turn.Revision, movedMark, digest(w.owner(t.Target)))}
	copied, err := w.lookUp(ctx, scratch)
	if err != nil {
		return err
	}
	if copied == nil && !force && m.inPlace(t.replica) {
		if !slices.ContainsFunc(t.replica.schema, func(f *bq.FieldSchema) bool { return !hasColumn(m.To.AllColumns(), f.Name) }) {
			return nil
		}
		guarded, err := w.hasRowPolicies(ctx, t.Replica)
		if guarded {
			return errGuarded("a column of " + t.Replica.String() + " must be dropped or renamed, which BigQuery does not allow under row access policies")
		}
		return err
	}
	w.littered.Store(true)
	if m.copy = scratch; t.replica != nil && (force || !w.wanted(&m.To).alterable(t.replica)) {
		if err := w.markForReplacement(ctx, t); err != nil {
			return err
		}
	}
	if copied != nil {
		return nil
	}
	meta, err := w.lookUpOwn(ctx, &m.From, m.From.Replica)
	if m.from = shapeOf(meta); meta == nil {
		return cmp.Or(err, errGone(m.From.Replica))
	}
	guarded := m.from.tagged()
	if !guarded {
		guarded, err = w.hasRowPolicies(ctx, m.From.Replica)
	}
	if guarded {
		return errGuarded("the rows of " + m.From.Replica.String() + " must be copied, and the copy would not have its policy tags or row access policies")
	}
	return err
}

func errGuarded(cause string) error {
	return &change.Problem{Cause: cause, Fix: "close the datasets to their readers, remove the policies, wait until the table is merged again, and then put them back"}
}

// addMove leaves t.replica as the shape that a merge will meet.
func (w *Warehouse) addMove(s *script, t *table) error {
	m, wanted := t.move, w.wanted(&t.move.To)
	if m.copy == (change.Name{}) {
		t.replica = m.alter(s, t.replica, wanted)
		return nil
	}
	if m.from != nil {
		s.copies = append(s.copies, fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s AS SELECT %s FROM %s r", quoteTable(m.copy), m.values(wanted), quoteTable(m.From.Replica)))
	}
	err := w.addRebuild(s, t, replica{segment: &segment{target: m.To, columns: m.To.AllColumns()}, shape: wanted, rows: "SELECT * FROM " + quoteTable(m.copy)})
	t.replica = wanted
	return err
}

// alter makes the move in place, and returns the shape after it.
func (m *move) alter(s *script, old, wanted *shape) *shape {
	now, after := &shape{schema: slices.Clone(old.schema)}, &shape{schema: slices.Clone(wanted.schema), Design: old.Design}
	var sets, renames []string
	for i, origin := range m.Origins {
		name := m.To.Columns[i].Name
		if origin.Column == change.Added {
			if origin.Value != nil {
				sets = append(sets, "r."+quoteName(name)+" = "+m.value(i, old, after))
			}
			continue
		}
		was := m.From.Columns[origin.Column].Name
		if at := slices.Index(now.schema, now.field(was)); at >= 0 && was != name {
			now.schema[at] = &bq.FieldSchema{Name: name, Type: now.schema[at].Type}
			renames = append(renames, renameColumn(m.To.Replica, merger.Rename{From: was, To: name}))
		}
		after.schema[i] = cmp.Or(now.field(name), after.schema[i]) // it may be JSON or STRING by an earlier setting
	}
	s.ddl = slices.Concat(s.ddl, renames, replica{segment: &segment{target: m.To}, shape: after}.alter(now))

	members, where := m.Originals(), " WHERE TRUE"
	if sets == nil && !slices.ContainsFunc(members, func(o merger.Original) bool { return o.From == "" }) {
		where = " WHERE " + merger.OriginalColumn + " IS NOT NULL"
	}
	if members != nil {
		sets = append(sets, merger.OriginalColumn+" = "+originals(members))
	}
	if sets != nil {
		s.dml = append(s.dml, "UPDATE "+quoteTable(m.To.Replica)+" r SET "+strings.Join(sets, ", ")+where)
	}
	return after
}

// values lists a row's new values, by their new names.
func (m *move) values(to *shape) string {
	return join(m.To.AllColumns(), func(i int, c merger.Column) string {
		value := "r." + c.Name
		if members := m.Originals(); i < len(m.Origins) {
			value = m.value(i, m.from, to)
		} else if c.Name == merger.OriginalColumn && members != nil {
			value = originals(members)
		}
		return value + " AS " + quoteName(c.Name)
	})
}

func (m *move) value(i int, from, to *shape) string {
	origin, c := m.Origins[i], m.To.Columns[i]
	value, has, wants := "NULL", bq.FieldType(""), to.schema[i].Type
	if origin.Value != nil {
		value, has = fromText(quoteText(*origin.Value), c.Type()), fieldType(c.Type())
	} else if origin.Column != change.Added {
		// An attempt in place may have got as far as renaming it.
		f := cmp.Or(from.field(m.From.Columns[origin.Column].Name), &bq.FieldSchema{Name: c.Name, Type: wants})
		value, has = "r."+quoteName(f.Name), f.Type
	}
	switch {
	case has == wants:
		return value
	case has == bq.BytesFieldType:
		return "TO_BASE64(" + value + ")"
	case has == bq.JSONFieldType:
		return "IF(" + value + " IS NULL, NULL, TO_JSON_STRING(" + value + "))"
	case has != "" && wants == bq.JSONFieldType:
		return parseJSON(value)
	}
	return "CAST(" + value + " AS " + sqlType(wants) + ")"
}

func originals(members []merger.Original) string {
	parts := []string{"CAST(NULL AS STRING)"}
	for _, o := range members {
		kept := "''"
		if o.From != "" {
			kept = originalOf("r."+merger.OriginalColumn, o.From)
		}
		parts = append(parts, quoteText(o.Key)+" || "+kept+" || "+quoteText(o.Text+`"`))
	}
	return "NULLIF('{' || IFNULL(ARRAY_TO_STRING([" + strings.Join(parts, ", ") + "], ','), '') || '}', '{}')"
}

// history copies a renamed table's staging.
func (m *move) history(to *merger.Target) string {
	count := len(m.From.Staged)
	from, columns := (&merger.Target{Columns: m.staged[:count]}).AllColumns(), (&merger.Target{Columns: to.Staged[:count]}).AllColumns()
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s g WHERE g.%s <= %d", quoteTable(to.Staging),
		join(columns, func(_ int, c merger.Column) string { return quoteName(c.Name) }),
		join(from, func(_ int, c merger.Column) string { return "g." + quoteName(c.Name) }), quoteTable(m.From.Staging), merger.SequenceColumn, m.From.Last)
}
