package warehouse

import (
	"slices"

	"millrace/change"
	"millrace/change/row"
)

// Column is a column of staging or of a replica.
type Column struct {
	Name string
	change.Type
	// Native, if set, is a closer type for a replica's column, by its name in PostgreSQL. A warehouse may ignore it.
	Native string
	// Checked is true in staging, whose values are known to fit the Native of the replica's column.
	Checked bool
	// SourceName is what OriginalColumn and the settings call it. It is empty for the metadata.
	SourceName string
	// Virtual is true if the column does not tell one row from another.
	Virtual bool
	// Retired is true if it only keeps, in earlier versions, the values of a column that the source has lost.
	Retired bool
}

// Table is a replica.
type Table struct {
	Name change.Name
	// Columns leave out the metadata.
	Columns []Column
	// Key is empty if rows are told apart only by their values. Each delete then cancels the oldest copy of its row.
	Key []KeyPart
	// NullKeysAreDistinct is true if each row whose whole key is NULL is a row of its own.
	NullKeysAreDistinct bool
	// OrderBy is SequenceColumn or OrderColumn. A NULL there is first in order.
	OrderBy   string
	Retention Retention
	// Adopted is true if the Dataflow template has made the table. Spare are its columns that no longer get values.
	Adopted bool
	Spare   []Column
}

// Retention says which rows a replica holds.
type Retention uint8

const (
	// LiveRows are the last version of each row that is not deleted.
	LiveRows Retention = iota
	// DeletedRowsToo adds the deleted ones. Where a delete has NULL, such a row keeps the value that it had last.
	DeletedRowsToo
	// EveryChange has each staged row once. The key is OrderColumn.
	EveryChange
	// EveryVersion has each row as it has been at any time. Its last columns are Versions, and at most one version of a key is open.
	EveryVersion
)

// Versions are the columns that say when a version held. None of them tells one row from another.
var Versions = []Column{
	{Name: ValidFromColumn, Type: change.Type{Kind: change.Timestamp}, Virtual: true},
	{Name: ValidToColumn, Type: change.Type{Kind: change.Timestamp}, Virtual: true},
	{Name: ClosedByColumn, Type: change.Type{Kind: change.Int64}, Virtual: true},
}

// Origins limits something to the rows of some of the source tables that share a replica, by SchemaColumn and TableColumn. It is nil for all.
type Origins []change.Name

// KeyPart is a column of a key.
type KeyPart struct {
	// Index is its place among the columns.
	Index    int
	Nullable bool
	// Original is true if two values can differ in their member of OriginalColumn alone.
	Original bool
}

// All returns the columns and then the metadata.
func (t *Table) All() []Column { return WithMetadata(t.Columns) }

// ByValues is a table with every version as if it had no key, and the source's virtual columns told its rows apart too.
func (t Table) ByValues() Table {
	t.Key, t.Columns = nil, slices.Clone(t.Columns)
	for i := range len(t.Columns) - len(Versions) {
		t.Columns[i].Virtual = t.Columns[i].Retired
	}
	return t
}

// Index is a column's place in All, or -1.
func (t *Table) Index(name string) int {
	return slices.IndexFunc(t.All(), func(c Column) bool { return c.Name == name })
}

// The metadata columns, which staging and the replica both have.
const (
	TimeColumn       = "_metadata_timestamp"
	ReadTimeColumn   = "_metadata_read_timestamp"
	StagedAtColumn   = "_metadata_dataflow_timestamp"
	ReadMethodColumn = "_metadata_read_method"
	SourceTypeColumn = "_metadata_source_type"
	DeletedColumn    = "_metadata_deleted"
	ChangeTypeColumn = "_metadata_change_type"
	UUIDColumn       = "_metadata_uuid"
	LogFileColumn    = "_metadata_log_file"
	PositionColumn   = "_metadata_log_position"
	SequenceColumn   = "_metadata_sequence"
	OriginalColumn   = "_metadata_original"
)

// Only some tables have these, among their own columns.
const (
	// OrderColumn is text, and the greater bytes are the later.
	OrderColumn = "_metadata_order"
	RoundColumn = "_metadata_batch"
	LSNColumn   = "_metadata_lsn"
	RowIDColumn = "_metadata_row_id"
	SCNColumn   = "_metadata_scn"
	RSIDColumn  = "_metadata_rs_id"
	SSNColumn   = "_metadata_ssn"

	SchemaColumn = "_metadata_schema"
	TableColumn  = "_metadata_table"

	// An open version has NULL in ValidToColumn, and 0 in ClosedByColumn. In any other, that is the sequence of what has ended it.
	ValidFromColumn = "_metadata_valid_from"
	ValidToColumn   = "_metadata_valid_to"
	ClosedByColumn  = "_metadata_closed_by"
)

// The widths to which the parts of OrderColumn are padded with zeros. An adopted table's own rows are given theirs in SQL.
const (
	SecondWidth = 12
	NumberWidth = 20
	LSNWidth    = 8
)

func metadata(name string, kind change.Kind) Column {
	return Column{Name: name, Type: change.Type{Kind: kind}}
}

// Metadata returns the Dataflow template's columns, and then Millrace's own two. The list must not be changed.
func Metadata() []Column { return metadataColumns }

var metadataColumns = []Column{
	metadata(TimeColumn, change.Timestamp), metadata(ReadTimeColumn, change.Timestamp), metadata(StagedAtColumn, change.Text),
	metadata(ReadMethodColumn, change.Text), metadata(SourceTypeColumn, change.Text), metadata(DeletedColumn, change.Bool),
	metadata(ChangeTypeColumn, change.Text), metadata(UUIDColumn, change.Text), metadata(LogFileColumn, change.Text),
	metadata(PositionColumn, change.Int64), metadata(SequenceColumn, change.Int64), metadata(OriginalColumn, change.JSON),
}

// MetadataVectors are in the order of Metadata.
func MetadataVectors(b *row.Batch) []*row.Vector {
	return []*row.Vector{
		&b.SourceTime, &b.ReadTime, &b.StagedAt, &b.ReadMethod, &b.SourceType, &b.Deleted,
		&b.ChangeType, &b.UUID, &b.LogFile, &b.LogPosition, &b.Sequence, &b.Original,
	}
}

// MetadataIndex is a name's place in Metadata, or -1.
func MetadataIndex(name string) int {
	return slices.IndexFunc(Metadata(), func(c Column) bool { return c.Name == name })
}

// WithMetadata returns some columns and then the metadata.
func WithMetadata(columns []Column) []Column { return slices.Concat(columns, Metadata()) }

// Vectors are a batch's values, in the order of WithMetadata.
func Vectors(b *row.Batch) []*row.Vector {
	var vectors []*row.Vector
	for i := range b.Payload {
		vectors = append(vectors, &b.Payload[i])
	}
	return append(vectors, MetadataVectors(b)...)
}
