package deadletter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/schema"
	"millrace/merger/warehouse"
)

// Record is a letter as the queue's folder holds it, where a user may edit it. It has a file or a message.
type Record struct {
	Table change.Name `json:"table"`
	Cause string      `json:"error_message"`
	File  string      `json:"file,omitempty"`
	// Message is the row, by the warehouse's names for its columns.
	Message json.RawMessage `json:"message,omitempty"`
	// Columns are the types of a flat row's fields. Its message is as a transform gets it.
	Columns map[string]change.Column `json:"columns,omitempty"`
}

// Encode gives the record as it is stored.
func (r Record) Encode() []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(r) // its message is JSON that we wrote
	return out.Bytes()
}

// OfRow returns the record for a row of a batch that has a layout's columns, in the source's types.
func OfRow(table change.Name, l *schema.Layout, b *row.Batch, at int, cause string) Record {
	var message bytes.Buffer
	vectors, separator := warehouse.Vectors(b), "{"
	for i, c := range fields(l) {
		if c.Name != warehouse.StagedAtColumn {
			fmt.Fprintf(&message, "%s%s:", separator, row.Quote(c.Name))
			vectors[i].WriteJSON(&message, at, c.Type)
			separator = ","
		}
	}
	return Record{Table: table, Cause: cause, Message: append(message.Bytes(), '}')}
}

// fields are a message's: the warehouse's names, and the source's types.
func fields(l *schema.Layout) []warehouse.Column {
	columns := warehouse.WithMetadata(schema.InStaging(l.Columns))
	for i, c := range l.Columns {
		columns[i].Type = c.Source.Type
	}
	return columns
}

// Decode reads the record of a table's letter. Its errors are for whoever has edited it.
func Decode(data []byte, table change.Name, l Letter) (r Record, err error) {
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil || !utf8.Valid(data) {
		return r, errors.New("the record is not in UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&r)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return r, fmt.Errorf("the record is not valid JSON in line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	} else if err != nil {
		return r, fmt.Errorf("the record is not as millrace dlq show prints it: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return r, errors.New("the record has more after its closing brace")
	} else if r.Table != table {
		return r, fmt.Errorf("the record must be of the table %s", table)
	} else if l.Row == 0 && !fs.ValidPath(r.File) {
		return r, errors.New("the record's file must be the name of an object in the bucket")
	}
	return r, nil
}

// ErrNoObject refuses a message.
var ErrNoObject = errors.New("the record's message must be an object")

// Row undoes OfRow.
func (r Record) Row(layout *schema.Layout, l Letter) (*row.Batch, error) {
	var values map[string]json.RawMessage
	if json.Unmarshal(r.Message, &values) != nil {
		return nil, ErrNoObject
	}
	b := new(row.Batch)
	b.Reset(len(layout.Columns))
	b.Rows = 1
	vectors := warehouse.Vectors(b)
	for i, c := range fields(layout) {
		if c.Name == warehouse.StagedAtColumn {
			continue
		}
		value, ok := values[c.Name]
		if !ok {
			return nil, fmt.Errorf("the message lacks the column %s", c.Name)
		}
		if err := vectors[i].AddJSON(value, c.Type); err != nil {
			return nil, fmt.Errorf("the message's %s %w", c.Name, err)
		}
		delete(values, c.Name)
	}
	if unknown := slices.Sorted(maps.Keys(values)); len(unknown) > 0 {
		return nil, fmt.Errorf("the message has %s, which is not a column of the table", strconv.Quote(unknown[0]))
	}
	return b, checkRow(b, layout, l)
}

func checkRow(b *row.Batch, layout *schema.Layout, l Letter) error {
	// These give the row its place and its meaning.
	if b.Sequence.Ints[0] != l.File.First || !avro.IsMethod(string(b.ReadMethod.Data), l.File.Backfill) ||
		b.Deleted.Null[0] || l.File.Backfill && b.Deleted.Ints[0] != 0 || len(b.UUID.Data) == 0 {
		return fmt.Errorf("the message must keep its %s and %s, and have a fitting %s and a %s",
			warehouse.SequenceColumn, warehouse.ReadMethodColumn, warehouse.DeletedColumn, warehouse.UUIDColumn)
	}
	for _, part := range layout.KeyParts() {
		if b.Payload[part.Index].Null[0] && !part.Nullable {
			return fmt.Errorf("the message's %s is part of the key, and cannot be null", layout.Columns[part.Index].Name)
		}
	}
	for i, c := range layout.Columns {
		if v := &b.Payload[i]; !v.Null[0] && !schema.FitsNative(c.Source, v.Text(0, c.Source.Type)) {
			return fmt.Errorf("the message's %s must be of the type %s", c.Name, schema.Describe(c.Source))
		}
	}
	return nil
}
