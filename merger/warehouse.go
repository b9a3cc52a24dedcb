package merger

import (
	"context"
	"time"

	"millrace/avro"
	"millrace/change"
)

// Warehouse holds staging, the replica and the merger's ledger.
type Warehouse interface {
	Ledger(ctx context.Context) (*Ledger, error)
	Begin(ctx context.Context) (Tx, error)
	// Reserved reports whether a dataset's name is not free for tables.
	Reserved(dataset string) bool
}

// Tx is a transaction of the warehouse.
type Tx interface {
	// Alter makes a target's staging table fit for its schema.
	Alter(t *Target, a Alteration) error
	// Stage adds to staging the batches that next fills, until it returns io.EOF.
	Stage(t *Target, next func(*avro.Batch) error) error
	// Merge applies to the replica the staged, logged changes from a sequence on.
	Merge(t *Target, from int64) error
	// Rebuild replaces the replica with the backfill of a sequence, and the
	// logged changes after it.
	Rebuild(t *Target, backfill int64) error
	// Drop removes the replica, and leaves staging.
	Drop(t *Target) error
	// Expire removes staged rows up to a sequence.
	Expire(t *Target, through int64) error
	// Commit fails unless the stored progress is the revision before this one.
	Commit(p *Progress, changed []*Target) error
	// Rollback does nothing once the transaction is over.
	Rollback()
}

// Ledger is what the merger stores in the warehouse. Its JSON form only ever gains fields.
type Ledger struct {
	Progress
	Tables map[change.Name]*Target
}

// Progress is how far the warehouse has come.
type Progress struct {
	Format int `json:"format"`
	// Revision counts the commits.
	Revision int64  `json:"revision"`
	Stream   string `json:"stream"`
	Cut      int64  `json:"cut"`
	Sequence int64  `json:"sequence"`
	// AsOf is the source's time at that cut.
	AsOf time.Time `json:"as_of"`

	// Expired is the last cut that was removed from the bucket.
	Expired      int64  `json:"expired,omitempty"`
	FileMarks    []Mark `json:"file_marks,omitempty"`
	StagingMarks []Mark `json:"staging_marks,omitempty"`
}

// Target is a source table's place in the warehouse.
type Target struct {
	Source  change.Name `json:"source"`
	Replica change.Name `json:"replica"`
	Staging change.Name `json:"staging"`

	// Columns and Key describe the rows that are being staged now.
	Columns []Column `json:"columns"`
	Key     []int    `json:"key,omitempty"`
	// Staged is every column of staging that has held a source column.
	Staged []Column `json:"staged"`

	// Exists is true if there is a replica, and Following if logged changes continue it.
	Exists    bool `json:"exists"`
	Following bool `json:"following"`
	// Backfill is where an unfinished backfill began.
	Backfill *Mark `json:"backfill,omitempty"`

	Changes int64     `json:"changes"`
	Merged  time.Time `json:"merged,omitzero"`
}

// Column is a column of the warehouse, and the source's column that it holds.
type Column struct {
	Name   string        `json:"name"`
	Source change.Column `json:"source"`
}

// Metadata is a column that staging and the replica have besides the source's.
type Metadata struct {
	Name string
	Kind change.Kind
	// Values picks it from a batch.
	Values func(*avro.Batch) *avro.Vector
}

// The metadata columns that statements refer to.
const (
	SequenceColumn   = "_metadata_sequence"
	DeletedColumn    = "_metadata_deleted"
	OriginalColumn   = "_metadata_original"
	ReadMethodColumn = "_metadata_read_method"
)

// MetadataColumns are the Dataflow template's, then Millrace's own two.
func MetadataColumns() []Metadata {
	return []Metadata{
		{"_metadata_timestamp", change.Timestamp, func(b *avro.Batch) *avro.Vector { return &b.SourceTime }},
		{"_metadata_read_timestamp", change.Timestamp, func(b *avro.Batch) *avro.Vector { return &b.ReadTime }},
		{"_metadata_dataflow_timestamp", change.Text, func(b *avro.Batch) *avro.Vector { return &b.StagedAt }},
		{ReadMethodColumn, change.Text, func(b *avro.Batch) *avro.Vector { return &b.ReadMethod }},
		{"_metadata_source_type", change.Text, func(b *avro.Batch) *avro.Vector { return &b.SourceType }},
		{DeletedColumn, change.Bool, func(b *avro.Batch) *avro.Vector { return &b.Deleted }},
		{"_metadata_change_type", change.Text, func(b *avro.Batch) *avro.Vector { return &b.ChangeType }},
		{"_metadata_uuid", change.Text, func(b *avro.Batch) *avro.Vector { return &b.UUID }},
		{"_metadata_log_file", change.Text, func(b *avro.Batch) *avro.Vector { return &b.LogFile }},
		{"_metadata_log_position", change.Int64, func(b *avro.Batch) *avro.Vector { return &b.LogPosition }},
		{SequenceColumn, change.Int64, func(b *avro.Batch) *avro.Vector { return &b.Sequence }},
		{OriginalColumn, change.JSON, func(b *avro.Batch) *avro.Vector { return &b.Original }},
	}
}
