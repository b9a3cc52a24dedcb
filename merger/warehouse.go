package merger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"millrace/avro"
	"millrace/change"
)

// Warehouse holds staging, the replica and the merger's ledger.
type Warehouse interface {
	Keeper
	Traits() Traits
	Begin(ctx context.Context, turn Turn) (Tx, error)
	// Heritage returns the columns of a new target's tables, where the Dataflow template has made those. Each is nil otherwise.
	Heritage(ctx context.Context, t *Target) (replica, staging []change.Column, err error)
	// Read gives rows as of one moment, in any order. They have the types that it holds. A batch is good only during its visit.
	Read(ctx context.Context, s Selection, visit func(*avro.Batch) error) error
}

// Traits are the ways in which warehouses differ.
type Traits struct {
	// ID tells this warehouse from another that reads the same bucket.
	ID     string
	Naming Naming
	// BatchBytes ends a batch: it takes whole cuts until their files are that large.
	BatchBytes int64
	// RowBytes is the size of the largest row that it takes, or 0. RowJSON is the same for the row as JSON.
	RowBytes, RowJSON int
	// ParsesJSON is true if a replica may hold JSON as values, and give it back in another spelling.
	ParsesJSON bool
	// Share is the part of one transaction that a table with these columns fills.
	Share func(columns []change.Column) float64
	// Refuses reports whether an error is its refusal of a statement, which it would refuse again, and not an outage.
	Refuses func(error) bool
	// Hold, if set, makes new readers wait until the release. A batch that takes several transactions holds them off.
	Hold func(context.Context) (release func(), err error)
	// Remote is nil if a transaction ends with its process, and can be overfilled to keep linked tables together.
	Remote *Remote
}

// Remote describes a warehouse whose transactions are jobs of a service. A job
// can commit after its process has gone, so the merger stores the plan of a
// batch before it acts, and whoever finds the plan takes the same turns.
type Remote struct {
	// TableFiles ends a batch once a table has that many files in it.
	TableFiles int
	// Transactions is how many may be open at once, and Stagers how many tables may be staged at once.
	Transactions, Stagers int
	// Spent returns what was used since the last call, and Daily is what a day allows.
	Spent func() Usage
	Daily Usage
}

// Usage counts what a service limits or bills.
type Usage struct {
	Loads int64 `json:"loads"`
	Bytes int64 `json:"bytes"`
	// Pause is how long the service wants to be left alone.
	Pause time.Duration `json:"-"`
}

// Turn names a transaction. Of all that take one turn, at most one commits.
type Turn struct {
	Shard    Shard `json:"shard"`
	Revision int64 `json:"revision"`
	// Group counts the groups of a plan from 1. It is 0 for the turn that stores the shard's progress.
	Group int `json:"group"`
	// Unfinished is true while a table is stopped, so that what an earlier turn has prepared for it must stay.
	Unfinished bool `json:"-"`
}

// Tx is a transaction of the warehouse. That of a Remote may be used for several tables at once.
type Tx interface {
	// Move comes first, if at all. Each move reads its replica as it was before any of them.
	Move(moves []Move) error
	// Alter makes a target's staging table fit for its schema.
	Alter(t *Target, a Alteration) error
	// Stage adds to staging the batches that next fills, until it returns io.EOF.
	// The piece names them in a Refusal. The target's Last does not count them yet.
	Stage(t *Target, piece string, next func(*avro.Batch) error) error
	// Merge applies to the replica the staged, logged changes from a sequence on.
	// In a table with a key, a change leaves a newer row alone.
	Merge(t *Target, from int64) error
	// Rebuild replaces the replica with the backfill that it is based on, and the
	// logged changes after it. Where the target KeepsDeletes, the other rows stay, marked as deleted.
	Rebuild(t *Target) error
	// Reconcile applies to a loose table's replica the staged rows of the target's Round. Of those
	// of one key it takes the last in order, unless the replica's row or a staged delete is later still.
	Reconcile(t *Target, r Reconciliation) error
	// Drop removes the replica, and leaves staging.
	Drop(t *Target) error
	// Expire removes staged rows up to the sequence in Expired. Of a loose table it removes
	// those up to the round in Cleared, but keeps the keys of the deletes that Reconcile needs.
	Expire(t *Target) error
	// Unstage removes the staged rows that came from the files of a part. It comes before any Stage of the table.
	Unstage(t *Target, p Part) error
	// Commit stores entries with the rest. It fails with ErrMoved if the ledger
	// has the revision of one already, or a later one. The first is a new revision.
	// It fails with a Rejection if it refuses the work of some tables.
	Commit(entries []Entry) error
	// Rollback does nothing once the transaction is over.
	Rollback()
}

// Entry is one record of the ledger. Revision 0 never fails a commit, and never
// replaces another. An entry with no State is checked, and not stored.
type Entry struct {
	Name     string
	Revision int64
	State    string
}

// Removed is the State of an entry that the commit takes out of the ledger.
const Removed = "null"

// ErrMoved means that the ledger must be read again.
var ErrMoved = errors.New("the warehouse has moved on since its ledger was read")

// Refusal fails a commit some of whose pieces cannot be loaded. It gives the cause for each.
type Refusal map[string]string

func (r Refusal) Error() string { return fmt.Sprintf("%d files cannot be loaded", len(r)) }

// Rejection fails a transaction because of some of its tables. It may commit without them.
type Rejection struct {
	Tables []change.Name
	Err    error
}

func (r *Rejection) Error() string { return r.Err.Error() }

func (r *Rejection) Unwrap() error { return r.Err }
