package dataflow

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// route gathers one file's rows for one table.
type route struct {
	table    *state.Table
	observed schema.Observed
	// seen has, for each field so far, its column's place in the table, or -1.
	seen map[change.Column]int

	// The batch has a vector for each name and type that a field has come with.
	batch    row.Batch
	fields   []change.Column
	vectors  map[change.Column]int
	hexBytes bool
	sections []*section
}

func newRoute(t *state.Table) *route {
	return &route{table: t, seen: map[change.Column]int{}, vectors: map[change.Column]int{}}
}

func (r *route) flush(s *spool) {
	if r.batch.Rows > 0 {
		r.sections = append(r.sections, s.write(&r.batch, slices.Clone(r.fields), r.hexBytes))
		r.batch.Reset(len(r.fields))
	}
}

// vector returns the one for a field, with a NULL for each row before the current one.
func (r *route) vector(c change.Column) *row.Vector {
	at, ok := r.vectors[c]
	if !ok {
		at = len(r.fields)
		r.vectors[c], r.fields = at, append(r.fields, c)
		r.batch.Payload = append(r.batch.Payload, row.Vector{})
		r.batch.Payload[at].Pad(r.batch.Rows)
	}
	return &r.batch.Payload[at]
}

// column is the table's for a field, or nil.
func (r *route) column(field change.Column) *schema.Column {
	at, ok := r.seen[field]
	if !ok {
		at = schema.Find(r.table.Columns, field.Name)
		r.seen[field] = at
	}
	if at < 0 {
		return nil
	}
	return &r.table.Columns[at]
}

// add appends a row to a route, and returns its size.
func (f *fileRouter) add(r *route, event *flat, key []string) (size int, _ error) {
	hexBytes := event.hexBytes()
	values, metadata, err := f.typeFields(r, event, key, hexBytes)
	if err != nil {
		return 0, err
	}
	if hexBytes != r.hexBytes {
		r.flush(f.router.spool)
		r.hexBytes = hexBytes
	}
	b, known := &r.batch, len(r.fields)
	r.vector(schema.Order).AddBytes([]byte(event.order))
	if f.letter.Cut == 0 {
		r.vector(schema.Round).AddInt(f.router.Round)
	}
	for i := range values {
		size += len(values[i].Text)
		addField(r.vector(values[i].Column), &values[i], b.Rows)
	}
	vectors := warehouse.MetadataVectors(b)
	for i := range metadata {
		addField(vectors[warehouse.MetadataIndex(metadata[i].Name)], &metadata[i], b.Rows)
	}
	b.Rows++
	for _, v := range warehouse.Vectors(b) {
		if v != &b.StagedAt {
			v.Pad(b.Rows)
		}
	}
	r.observed.Add(&schema.Observed{Columns: r.fields[known:], Rewritten: event.rewritten})
	if f.router.CheckRows == nil {
		return size, nil
	}
	if refuses := f.router.CheckRows(r.fields, b); refuses != nil {
		if cause := refuses(b.Rows - 1); cause != "" {
			b.Remove(b.Rows - 1)
			return 0, failRow("%s", cause)
		}
	}
	return size, nil
}

// addField appends a value that is known to be of its type, unless an equal name has given the row one.
func addField(v *row.Vector, f *avro.Field, at int) {
	switch {
	case f.Null || len(v.Null) > at:
	case f.Column.Kind == change.Text || f.Column.Kind == change.JSON:
		v.AddBytes([]byte(f.Text))
	default:
		_ = v.AddText(f.Text, f.Column.Type)
	}
}

// typeFields gives the fields that become columns, and those of the metadata, the types that they are staged with.
func (f *fileRouter) typeFields(r *route, event *flat, key []string, hexBytes bool) (values, metadata avro.Fields, _ error) {
	for _, declared := range event.misfits {
		// A column that was widened before the declared type counted keeps taking such values.
		if c := r.column(declared); !f.router.ignored[declared.Name] && (c == nil || c.Pinned.Kind == "" && c.Type() == declared.Type) {
			return nil, nil, rowFailure{misfit(schema.Column{Name: declared.Name, Source: declared}), throwWeight}
		}
	}
	values = make(avro.Fields, 0, len(event.Fields))
	for _, field := range event.Fields {
		inKey := slices.Contains(key, field.Column.Name)
		switch {
		case strings.HasPrefix(field.Name, "_metadata_") && reserved(field.Name):
			if staged, err := typeMetadata(&field); err != nil {
				return nil, nil, err
			} else if staged {
				metadata = append(metadata, field)
			}
			continue
		case f.router.ignored[field.Name] && !inKey:
			continue
		case field.Column.Name == "" || strings.ContainsRune(field.Column.Name, 0):
			return nil, nil, failRow("a field's name is empty, or holds a zero byte: %q", field.Name)
		}
		if c := r.column(field.Column); c != nil {
			if inKey && hexBytes && f.letter.Cut == 0 && c.Pinned.Kind == change.Bytes {
				return nil, nil, failRow("the template has stored wrong bytes in the key's column %s, so no row can be found;"+
					" only Millrace's capture can continue the table, with a backfill", field.Name)
			} else if !field.Null && !fit(&field, c, hexBytes) {
				return nil, nil, rowFailure{misfit(*c), 1}
			}
		}
		values = append(values, field)
	}
	return values, metadata, nil
}

type misfit schema.Column

func (m misfit) Error() string { return schema.Column(m).CannotHold() }

// fit gives a value the type of its column if that was adopted, or if a schema gave it and none gave the value's.
// It reports false if that type does not hold the value.
func fit(f *avro.Field, c *schema.Column, hexBytes bool) bool {
	declared := c.Source.SourceType != row.Guessed && c.Source.SourceType != row.Unknown
	if c.Pinned.Kind == "" && (f.Column.SourceType != row.Guessed || !declared) {
		return true
	}
	text, ok := row.Recast(f.Text, f.Column.Type, c.Type(), hexBytes)
	if f.Nested != "" && c.Pinned.Kind == change.Text {
		text = f.Nested
	}
	f.Text, f.Column.Type, f.Column.SourceType, f.Column.Form = text, c.Type(), c.Source.SourceType, c.Source.Form
	return ok && schema.FitsNative(f.Column, text)
}

// typeMetadata gives a field the type of its column of the metadata. It reports false if the field is not staged.
func typeMetadata(f *avro.Field) (staged bool, _ error) {
	at := warehouse.MetadataIndex(f.Name)
	if at < 0 || f.Name == warehouse.StagedAtColumn || f.Null && f.Name != warehouse.DeletedColumn {
		return false, nil
	}
	f.Column.Type = warehouse.Metadata()[at].Type
	if seconds, err := strconv.ParseInt(f.Text, 10, 64); err == nil && f.Column.Kind == change.Timestamp {
		f.Text = time.Unix(seconds, 0).UTC().Format(time.RFC3339)
	} else if f.Null {
		f.Text, f.Null = "false", false
	}
	var ok bool
	if f.Text, ok = row.Coerce(f.Text, f.Column.Type, false); !ok {
		return false, failRow("the row's %s is not of that column's type", f.Name)
	}
	return true, nil
}
