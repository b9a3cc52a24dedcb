package bigquery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
	"millrace/merger/warehouse"
)

// The DDL of a reshape comes before the transaction, and must bear being cut short and repeated.
// Adding, dropping and renaming columns does, if no name is used twice. For all else
// the rows are first copied to a scratch table, from which the replica is then rebuilt.

// copying is a reshape of that second kind.
type copying struct {
	scratch change.Name
	// from is the shape of the table to copy, or nil once the copy is there.
	from *shape
}

// movedMark follows the revision in the name of such a copy.
const movedMark = "moved_"

func hasColumn(columns []warehouse.Column, name string) bool {
	return slices.ContainsFunc(columns, func(c warehouse.Column) bool { return strings.EqualFold(c.Name, name) })
}

// inPlace reports whether ALTER TABLE can make the reshape.
func (t *table) inPlace() bool {
	from, to := &t.Reshape.From, &t.Replica
	if from.Name != to.Name || t.replica == nil || t.Reshape.Retain != nil {
		return false
	}
	for i, v := range t.Reshape.Values {
		c := to.Columns[i]
		if v.Via != nil || t.Reshape.Copies(i) || v.From == nil && hasColumn(from.Columns, c.Name) {
			return false
		}
		for _, was := range v.From {
			if fieldType(was.Type) != fieldType(c.Type) || was.Name != c.Name && (hasColumn(from.Columns, c.Name) || hasColumn(to.Columns, was.Name)) {
				return false
			}
		}
	}
	// BigQuery neither drops nor renames a column that the table is laid out by.
	return !slices.ContainsFunc(append([]string{t.replica.Partition}, t.replica.Cluster...), func(name string) bool { return name != "" && !hasColumn(to.All(), name) })
}

func (tx *tx) prepareReshape(ctx context.Context, t *table, mustCopy bool) error {
	w, id := tx.w, cmp.Or(t.Retries, tx.ID) // the replica may have been rebuilt from the earlier commit's copy already
	scratch := change.Name{Schema: w.Dataset, Table: fmt.Sprintf("%s%d_%s%s", w.scratchPrefix(id), id.Revision, movedMark, digest(w.owner(t.Source)))}
	copied, err := w.lookUp(ctx, scratch)
	if err != nil {
		return err
	}
	if copied == nil && !mustCopy && t.inPlace() {
		if !slices.ContainsFunc(t.replica.schema, func(f *bq.FieldSchema) bool { return !hasColumn(t.Replica.All(), f.Name) }) {
			return nil
		}
		guarded, err := w.hasRowPolicies(ctx, t.Replica.Name)
		if guarded {
			return errGuarded("a column of " + t.Replica.Name.String() + " must be dropped or renamed, which BigQuery does not allow under row access policies")
		}
		return err
	}
	w.littered.Store(true)
	t.copying = &copying{scratch: scratch}
	if t.replica != nil && (mustCopy || !w.wanted(t.Source, &t.Replica).alterable(t.replica)) {
		if err := w.markForReplacement(ctx, t); err != nil {
			return err
		}
	}
	if copied != nil {
		return nil
	}
	from := t.Reshape.From.Name
	meta, err := w.lookUp(ctx, from)
	if meta == nil {
		return cmp.Or(err, errGone(from))
	}
	t.copying.from = shapeOf(meta)
	guarded := t.copying.from.tagged()
	if !guarded {
		guarded, err = w.hasRowPolicies(ctx, from)
	}
	if guarded {
		return errGuarded("the rows of " + from.String() + " must be copied, and the copy would not have its policy tags or row access policies")
	}
	return err
}

func errGuarded(cause string) error {
	return &change.Problem{Cause: cause, Fix: "revoke read access to the datasets, remove the policies, and wait until the table is merged again. Then restore the policies and the access"}
}

// addReshape leaves t.replica as the shape that a merge will meet.
func (w *Warehouse) addReshape(s *script, t *table, wanted *shape) error {
	c := t.copying
	if c == nil {
		t.replica = t.alterInPlace(s, wanted)
		return nil
	}
	if c.from != nil {
		reshape := &warehouse.Reshape{Projection: t.found(t.Reshape.Projection, c.from)}
		if t.Reshape.Retain != nil && t.replica != nil {
			reshape.Retain = new(t.found(*t.Reshape.Retain, t.replica))
		}
		s.copies = append(s.copies, "CREATE TABLE IF NOT EXISTS "+quoteTable(c.scratch)+" AS "+t.renderer(wanted).Reshaped(reshape))
	}
	err := w.addRebuild(s, t, wanted, "SELECT * FROM "+quoteTable(c.scratch))
	t.replica = wanted
	return err
}

// found gives a projection the columns as its table has them. An attempt in place may have got as far as renaming one.
func (t *table) found(p warehouse.Projection, from *shape) warehouse.Projection {
	p.Values = slices.Clone(p.Values)
	for i := range p.Values {
		v := &p.Values[i]
		v.From = slices.Clone(v.From)
		if len(v.From) == 1 && from.field(v.From[0].Name) == nil {
			v.From[0].Name = t.Replica.Columns[i].Name
		}
		v.From = from.typed(v.From)
	}
	return p
}

// alterInPlace returns the shape after it.
func (t *table) alterInPlace(s *script, wanted *shape) *shape {
	name, values := t.Replica.Name, t.Reshape.Values
	now, after := &shape{schema: slices.Clone(t.replica.schema)}, &shape{schema: slices.Clone(wanted.schema), Design: t.replica.Design}
	for i, v := range values {
		is := t.Replica.Columns[i].Name
		for _, was := range v.From {
			if at := slices.Index(now.schema, now.field(was.Name)); at >= 0 && was.Name != is {
				now.schema[at] = &bq.FieldSchema{Name: is, Type: now.schema[at].Type}
				s.ddl, s.renames = append(s.ddl, renameColumn(name, warehouse.Rename{From: was.Name, To: is})), true
			}
			after.schema[i] = cmp.Or(now.field(is), after.schema[i]) // it may be JSON or STRING by an earlier setting
		}
	}
	s.ddl = append(s.ddl, alterColumns(name, now, after)...)
	if update := t.renderer(after).Update(&t.Reshape.Projection, true); update != "" {
		s.dml = append(s.dml, update)
	}
	return after
}
