// Package change is the vocabulary that capture and merge share: tables, the
// order of changes, and the cut that commits them.
//
// The JSON form of these types is the stored format, so it only ever gains
// fields. TestClockOrdersAsSequenceDoes holds the order to its promise.
package change

import (
	"cmp"
	"encoding/json"
	"log/slog"
)

// Name identifies a source table.
type Name struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

func (n Name) String() string { return n.Schema + "." + n.Table }

// LogValue makes a name one string in every log format.
func (n Name) LogValue() slog.Value { return slog.StringValue(n.String()) }

// Compare orders names by schema, then table.
func (n Name) Compare(o Name) int {
	return cmp.Or(cmp.Compare(n.Schema, o.Schema), cmp.Compare(n.Table, o.Table))
}

// Kind is what a column's values are, whatever the source calls its type.
type Kind string

// The kinds. docs/types.md gives the Avro form and warehouse type of each.
const (
	Bool      Kind = "bool"
	Int32     Kind = "int32"
	Int64     Kind = "int64"
	Uint64    Kind = "uint64"
	Bits64    Kind = "bits64" // unsigned, but carried in the bits of a signed long
	Float     Kind = "float"
	Double    Kind = "double"
	Decimal   Kind = "decimal"
	Text      Kind = "text"
	JSON      Kind = "json"
	Bytes     Kind = "bytes"
	Date      Kind = "date"
	DateTime  Kind = "datetime"  // a wall clock
	Timestamp Kind = "timestamp" // an instant
	Duration  Kind = "duration"
)

// Type is a kind and, for decimals, its digits.
type Type struct {
	Kind      Kind `json:"kind"`
	Precision int  `json:"precision,omitempty"`
	Scale     int  `json:"scale,omitempty"`
}

// Column is one column of a source table.
type Column struct {
	Name string `json:"name"`
	Type
	SourceType string `json:"source_type,omitempty"`
	// Virtual is true if the source computes the value on each read. That can
	// depend on the reader's session, so it does not tell one row from another.
	Virtual bool `json:"virtual,omitempty"`
}

// Table is a table's schema at one point of the log. It is never modified, so
// a pointer to it identifies that version.
type Table struct {
	Name    Name     `json:"name"`
	Columns []Column `json:"columns"`
	// Key indexes the columns that name a row. It is empty if none do.
	Key []int `json:"key,omitempty"`
	// Source is whatever else the source's reader needs to decode the table.
	Source json.RawMessage `json:"source,omitempty"`
}
