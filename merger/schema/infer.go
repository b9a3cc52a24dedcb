package schema

import (
	"slices"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

// An inferred table has every column that its rows have had, each in a type that holds all its values.

// The columns that an inferred table has of its own.
var (
	Order = change.Column{Name: warehouse.OrderColumn, Type: change.Type{Kind: change.Text}}
	Round = change.Column{Name: warehouse.RoundColumn, Type: change.Type{Kind: change.Int64}}
)

// Observed is what a batch's rows say of their table.
type Observed struct {
	Columns []change.Column
	// Key is that of the latest row, and KeyOrder that row's order. KeyGiven is true for a logical key.
	Key      []string
	KeyOrder string
	KeyGiven bool
	// Rewritten names the fields that a transform has changed.
	Rewritten []string
}

// Add takes in what some more rows say.
func (o *Observed) Add(more *Observed) {
	for _, c := range more.Columns {
		if at := slices.IndexFunc(o.Columns, func(old change.Column) bool { return old.Name == c.Name }); at >= 0 {
			o.Columns[at] = join(o.Columns[at], c)
		} else {
			o.Columns = append(o.Columns, c)
		}
	}
	if more.KeyOrder > o.KeyOrder {
		o.Key, o.KeyOrder, o.KeyGiven = more.Key, more.KeyOrder, more.KeyGiven
	}
	for _, name := range more.Rewritten {
		if !slices.Contains(o.Rewritten, name) {
			o.Rewritten = append(o.Rewritten, name)
		}
	}
}

// join keeps a native type only if both columns have it.
func join(a, b change.Column) change.Column {
	joined := row.Join(a, b)
	if a.SourceType != row.Unknown && b.SourceType != row.Unknown && Native(joined) != "" && Native(a) != Native(b) {
		joined.SourceType, joined.Form = string(joined.Kind), ""
	}
	return joined
}

// Find returns the place of the column that takes a field, or -1.
func Find(columns []Column, field string) int {
	if i := slices.IndexFunc(columns, func(c Column) bool { return c.Source.Name == field }); i >= 0 {
		return i
	}
	name := Fold(avro.Identifier(field))
	return slices.IndexFunc(columns, func(c Column) bool { return c.Pinned.Kind != "" && Fold(c.Name) == name })
}

// Draft is an inferred table's next schema, while it is being worked out.
type Draft struct {
	Columns []Column
	// Origins has an entry for each column.
	Origins []change.Origin
}

// NewDraft begins with the columns that a table has.
func NewDraft(l *Layout) *Draft {
	return &Draft{Columns: slices.Clone(l.Columns), Origins: change.Unmoved(len(l.Columns))}
}

// Include adds a column, or widens the one that has its name.
func (d *Draft) Include(c change.Column) {
	at := Find(d.Columns, c.Name)
	if at < 0 {
		d.Columns = append(d.Columns, Column{Source: c})
		d.Origins = append(d.Origins, change.Origin{Column: change.Added})
		return
	}
	old := &d.Columns[at]
	if old.Pinned.Kind != "" {
		return
	}
	if old.Source.SourceType == row.Unknown && c.Type != old.Source.Type { // it has held only NULL
		d.Origins[at].Column = change.Added
	}
	old.Source = join(old.Source, c)
}

// Remove drops a column.
func (d *Draft) Remove(at int) {
	d.Columns, d.Origins = slices.Delete(d.Columns, at, at+1), slices.Delete(d.Origins, at, at+1)
}

// Schema has the draft's columns and no key.
func (d *Draft) Schema(name change.Name) *change.Table {
	schema := &change.Table{Name: name, Logical: true}
	for _, c := range d.Columns {
		c.Source.Type = c.Type()
		schema.Columns = append(schema.Columns, c.Source)
	}
	return schema
}

// Fit moves a batch's values to the columns of an inferred table. The batch has some fields, of which several may be for one column.
// hexBytes says how bytes are spelt if their column is text.
func (l *Layout) Fit(b *row.Batch, fields []change.Column, hexBytes bool) {
	sources := make([][]int, len(l.Columns))
	for i, f := range fields {
		if at := Find(l.Columns, f.Name); at >= 0 {
			sources[at] = append(sources[at], i)
		}
	}
	fitted := make([]row.Vector, len(l.Columns))
	for at, c := range l.Columns {
		from := sources[at]
		if len(from) == 1 && sameVector(fields[from[0]].Type, c.Type()) {
			fitted[at] = b.Payload[from[0]]
			continue
		}
		for r := range b.Rows {
			if i := slices.IndexFunc(from, func(i int) bool { return !b.Payload[i].Null[r] }); i >= 0 {
				c.add(&fitted[at], &b.Payload[from[i]], r, fields[from[i]].Type, hexBytes)
			}
			fitted[at].Pad(r + 1)
		}
	}
	b.Payload = fitted
}

func sameVector(from, to change.Type) bool {
	return from == to || from.Kind == change.Int32 && to.Kind == change.Int64
}

// add appends a value that the column is known to hold.
func (c Column) add(to, from *row.Vector, at int, of change.Type, hexBytes bool) {
	if sameVector(of, c.Type()) {
		to.AddFrom(from, at)
		return
	}
	text := from.Text(at, of)
	// A float is widened exactly, as the warehouse widens the rows that it has.
	if of.Kind != change.Float || c.Source.Kind != change.Double || c.Pinned.Kind != "" {
		text, _ = row.Recast(text, of, c.Type(), hexBytes)
	}
	_ = to.AddText(text, c.Type())
}
