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
	"regexp"
	"slices"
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

var ghost = regexp.MustCompile(`(?s)^_(.+)_gho$|^_+(.+)_new$`)

// Original is the table that gh-ost or pt-online-schema-change will replace with
// a table of this name. For any other name it is the name itself.
func (n Name) Original() Name {
	if len(n.Table) > 0 && n.Table[0] == '_' {
		if m := ghost.FindStringSubmatch(n.Table); m != nil {
			n.Table = m[1] + m[2]
		}
	}
	return n
}

var companion = regexp.MustCompile(`(?s)^_+(.+)_(gho|ghc|del|new|old)$`)

// Subject is like Original, for every table in which those tools may keep a table's rows.
func (n Name) Subject() Name {
	if len(n.Table) > 0 && n.Table[0] == '_' {
		n.Table = companion.ReplaceAllString(n.Table, "$1")
	}
	return n
}

// Kind is what a column's values are, whatever the source calls its type.
type Kind string

// The kinds. docs/reference/types.md gives the Avro form and warehouse type of each.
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
	Time      Kind = "time" // of day
)

// Type is a kind and, for decimals, its digits.
type Type struct {
	Kind      Kind `json:"kind"`
	Precision int  `json:"precision,omitempty"`
	Scale     int  `json:"scale,omitempty"`
}

// Dated reports whether a value of the kind can be a day that no calendar has.
func (k Kind) Dated() bool { return k == Date || k == DateTime || k == Timestamp }

// Column is one column of a source table.
type Column struct {
	Name string `json:"name"`
	Type
	SourceType string `json:"source_type,omitempty"`
	// Virtual is true if the source computes the value on each read. That can
	// depend on the reader's session, so it does not tell one row from another.
	Virtual bool `json:"virtual,omitempty"`
	// Special is true if the source's type has values that the kind lacks, as a decimal lacks NaN.
	Special bool `json:"special,omitempty"`
	Form    Form `json:"form,omitempty"`
}

// Vanishes reports whether a value can become NULL, and live on in its original.
func (c Column) Vanishes() bool { return c.Kind.Dated() || c.Special }

// HasOriginals reports whether a value can be more than its column holds.
func (c Column) HasOriginals() bool { return c.Vanishes() || c.Kind == Text || c.Kind == JSON }

// Form is the unified type of Datastream's that a column has in the files, where its kind does not say. Package avro has them.
type Form string

// Dialect is the kind of source whose envelope a table's records have.
type Dialect string

// The dialects.
const (
	MySQL      Dialect = ""
	PostgreSQL Dialect = "postgresql"
)

// Table is a table's schema at one point of the log. It is never modified, so
// a pointer to it identifies that version.
type Table struct {
	Name    Name     `json:"name"`
	Columns []Column `json:"columns"`
	// Key indexes the columns that name a row. It is empty if none do.
	Key []int `json:"key,omitempty"`
	// Logical is true if the key is the user's word, not the source's. It may hold NULL.
	Logical    bool        `json:"logical,omitempty"`
	References []Reference `json:"references,omitempty"`
	Dialect    Dialect     `json:"dialect,omitempty"`
	// Unlogged, if set, is why the log lacks some of the table's changes or all, and what would mend that.
	Unlogged string   `json:"unlogged,omitempty"`
	Lineage  *Lineage `json:"lineage,omitempty"`
	// Source is whatever else the source's reader needs to decode the table.
	Source json.RawMessage `json:"source,omitempty"`
}

// Lineage identifies a table, its columns and its partitions, whatever they are called, where the source has a way to.
type Lineage struct {
	Table      string   `json:"table"`
	Columns    []int    `json:"columns"`
	Partitions []string `json:"partitions,omitempty"`
}

// SameShape reports whether two schemas have the same name, dialect, columns and keys.
func (t *Table) SameShape(o *Table) bool {
	return t.Name == o.Name && t.Dialect == o.Dialect && slices.Equal(t.Columns, o.Columns) && slices.Equal(t.Key, o.Key) && t.Logical == o.Logical &&
		slices.EqualFunc(t.References, o.References, func(a, b Reference) bool {
			return a.Parent == b.Parent && a.OnDelete == b.OnDelete && a.OnUpdate == b.OnUpdate && a.Feeds == b.Feeds && slices.Equal(a.Columns, b.Columns)
		})
}

// Reference is a foreign key through which the source changes a table's rows
// and logs nothing. The merger does the same to the replica.
type Reference struct {
	Parent   Name        `json:"parent"`
	Columns  []Referring `json:"columns"`
	OnDelete Action      `json:"on_delete,omitempty"`
	OnUpdate Action      `json:"on_update,omitempty"`
	// Feeds is true if a generated column may rest on one of its columns.
	Feeds bool `json:"feeds,omitempty"`
}

// Referring is one column of a foreign key.
type Referring struct {
	Column int `json:"column"`
	// Parent names the column that it refers to, in any letter case.
	Parent string `json:"parent"`
	Match  Match  `json:"match,omitempty"`
	// Collation is MySQL's, if the column has text that Match does not say all about.
	Collation string `json:"collation,omitempty"`
}

// Action is what becomes of the rows that refer to one that changes. It is empty for nothing.
type Action string

// The actions.
const (
	Cascade Action = "cascade"
	SetNull Action = "set null"
)

// Has reports whether a column is one of those that refer.
func (r *Reference) Has(column int) bool {
	return slices.ContainsFunc(r.Columns, func(c Referring) bool { return c.Column == column })
}

// On is the action for an update, or else for a delete.
func (r *Reference) On(update bool) Action {
	if update {
		return r.OnUpdate
	}
	return r.OnDelete
}

// Match says which values the source takes for equal.
type Match string

const (
	// Exact values are equal if their bytes are.
	Exact Match = ""
	// Padded text is equal apart from spaces at its end.
	Padded Match = "padded"
	// Caseless text is equal apart from letter case, if both sides are printable
	// ASCII with no space at the end. Other text goes by its collation.
	Caseless Match = "caseless"
	// Opaque values go by their collation. If they have none, only the source can compare them.
	Opaque Match = "opaque"
)
