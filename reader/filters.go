package reader

import (
	"fmt"
	"slices"
	"strings"

	"millrace/avro"
	"millrace/change"
	"millrace/reader/filter"
)

// A row that fails its table's filter reaches no file and no cut. The sources judge the rows of the log, since only
// they have both sides of an update. The rows that are read from a table are judged here.

// Filters give a table's condition, or nil.
type Filters func(change.Name) *filter.Condition

// Comparer is a source whose rows can be filtered.
type Comparer interface {
	// Comparisons has one for each of a table's columns.
	Comparisons(t *change.Table) ([]filter.Comparison, error)
}

// Bind returns the filter that the settings give a name, for a table's schema. That is nil if they give none. It refuses what could not be kept exact.
func (of Filters) Bind(source Comparer, named change.Name, d Description) (*filter.Filter, error) {
	own, t := of(named), d.Table
	for _, r := range t.References {
		if parent := of(r.Parent); parent != nil && r.OnDelete != "" && !own.SameAs(parent, referring(t, r)) {
			return nil, &change.Problem{
				Cause: fmt.Sprintf("deletes cascade to it through %s from %s, whose row_filter hides some of them", t.Columns[r.Columns[0].Column].Name, r.Parent),
				Fix:   "give both tables the same condition on the columns of that foreign key, or leave " + r.Parent.String() + " unfiltered, or exclude one of the two",
			}
		}
	}
	if own == nil {
		return nil, nil
	}
	comparisons, err := source.Comparisons(t)
	if err != nil {
		return nil, err
	}
	f, err := own.Bind(t, comparisons)
	if err != nil {
		return nil, err
	}
	for _, place := range f.Columns {
		if err := d.Unfiltered[place]; err != nil {
			return nil, err
		}
		if slices.ContainsFunc(t.References, func(r change.Reference) bool { return r.OnDelete == change.SetNull && r.Has(place) }) {
			return nil, &change.Problem{
				Cause: "its row_filter names " + t.Columns[place].Name + ", which a foreign key can set to NULL without the change being logged", Fix: "filter by another column",
			}
		}
	}
	return f, nil
}

// referring gives the name of the column that refers to one of a parent's, or none.
func referring(t *change.Table, r change.Reference) func(parent string) string {
	return func(parent string) string {
		if i := slices.IndexFunc(r.Columns, func(c change.Referring) bool { return strings.EqualFold(c.Parent, parent) }); i >= 0 {
			return t.Columns[r.Columns[i].Column].Name
		}
		return ""
	}
}

// filtering is a table's filter, and the name by which the settings give it. It keeps that when it is renamed.
type filtering struct {
	filter *filter.Matcher
	named  change.Name
	// digest is its condition's. It stays while the table has no schema to bind that to.
	digest string
}

// Filter is nil if all the table's rows are taken. It is good until Version changes.
func (t *Table) Filter() *filter.Matcher { return t.filter }

// Filtered reports whether a table has a filter.
func (c *Capture) Filtered(name change.Name) bool {
	return c.tables[name] != nil && c.tables[name].filter != nil
}

func (f filtering) bound() *filter.Filter {
	if f.filter == nil {
		return nil
	}
	return f.filter.Filter
}

// filterFor decides the filter of a schema, given the name by which its rows had one.
func (c *Capture) filterFor(d Description, had change.Name) (filtering, error) {
	if c.opts.Filters == nil {
		return filtering{}, nil
	}
	names := []change.Name{d.Table.Name, had}
	for _, m := range c.marksOf(d.Table) {
		if m.Named.Column == "" {
			names = append(names, m.Named.Name)
		}
	}
	named := names[max(0, slices.IndexFunc(names, func(name change.Name) bool { return name.Table != "" && c.opts.Filters(name) != nil }))]
	f, err := Filters(c.filterOf).Bind(c.opts.Source.(Comparer), named, d)
	if c.opts.Filters(named) == nil {
		return filtering{}, err
	}
	return filtering{f.NewMatcher(), named, c.opts.Filters(named).Digest()}, err
}

// filterOf allows for the tables that have been renamed.
func (c *Capture) filterOf(name change.Name) *filter.Condition {
	if t := c.tables[name]; t != nil && t.named.Table != "" && c.opts.Filters(name) == nil {
		name = t.named
	}
	return c.opts.Filters(name)
}

// keepsRows reports whether a move leaves a table with just the rows that pass its filter.
func keepsRows(from *Table, m Move, next filtering) bool {
	before, after := from.bound(), next.bound()
	return before.Agrees(after) && (before == nil || slices.EqualFunc(before.Columns, after.Columns, func(was, is int) bool {
		return m.Origins[is] == change.Origin{Column: was}
	}))
}

// restoreFilter reports whether a table's files so far were written with the filter that it has now.
func (c *Capture) restoreFilter(t *Table, schema *change.Table, stored change.Filtered) bool {
	f, err := c.filterFor(Description{Table: schema}, stored.Named)
	t.filtering = f
	return err == nil && f.digest == stored.Digest
}

// hidesBounds reports whether the bounds of a backfill's chunks could give away a row that no file may have. Whole numbers are only places.
func (t *Table) hidesBounds() bool {
	return t.filter != nil && slices.ContainsFunc(t.schema.KeyColumns(), func(c change.Column) bool {
		return c.Kind != change.Int32 && c.Kind != change.Int64 && c.Kind != change.Uint64
	})
}

// Leave writes the delete of a row that an update has taken out of the filter. If the table has a key, that is all that it holds.
func (r *Rows) Leave(at change.Stamp, before *avro.Row) error {
	schema := r.table.schema
	if len(schema.Key) == 0 {
		return r.Write(change.Delete, at, before)
	}
	values, key := before.Values(schema.Columns, nil), avro.Values{}
	for _, place := range schema.Key {
		key = append(key, values[place])
	}
	row := keyOnly(schema, key)
	if err := r.Write(change.Delete, at, row); err != nil {
		return err
	}
	if schema.Logical { // another row may have had that key too
		r.Stale(row)
	}
	return nil
}
