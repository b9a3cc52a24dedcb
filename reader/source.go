// Package reader turns a source's log and tables into ordered changes.
//
// It holds the rules that every source shares. Rows are decoded only with a
// schema known to be theirs; whatever cannot be applied exactly leads to a new
// backfill of that table; and a backfill ranks at a point of the log that the
// source's readers can already see. This package's tests hold it to that with a
// fake source, and the cases in testdata/ on real servers.
package reader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"millrace/avro"
	"millrace/change"
)

// Point is a place in the log of the server that is connected now.
type Point struct{ Segment, Offset uint64 }

// Before reports whether p comes earlier than q.
func (p Point) Before(q Point) bool {
	return p.Segment < q.Segment || p.Segment == q.Segment && p.Offset < q.Offset
}

// Head is the end of the log, and the server's time when it was.
type Head struct {
	Point
	Time time.Time
}

// Description is what a source says of a table now.
type Description struct {
	// Table is nil if there is no such table.
	Table *change.Table
	// Rows is an estimate.
	Rows int64
	// Hidden are the columns that the account cannot see, as far as the settings name them.
	Hidden []string
	// Unfiltered has, by their places, why some columns cannot be in a row filter.
	Unfiltered map[int]error
	// Related are the other tables whose definitions went into it.
	Related []change.Name
}

// ErrChanged is returned by a read of a table that no longer has the given schema.
var ErrChanged = errors.New("its definition changed while it was being read")

// Catalog answers questions about a source. It may be used concurrently.
type Catalog interface {
	Tables(ctx context.Context) ([]change.Name, error)
	Describe(ctx context.Context, name change.Name) (Description, error)
	Head(ctx context.Context) (Head, error)
	// Settle returns once queries see all that the log had delivered at the call.
	Settle(ctx context.Context) error
}

// Scanner reads a source's tables. It may be used concurrently.
type Scanner interface {
	// Split returns a bound up to about that many rows after another, or
	// nothing if the table ends first.
	Split(ctx context.Context, t *change.Table, after change.Bound, rows int64) (change.Bound, error)
	// Scan reads one range of a table as it is at one moment, without a lock.
	Scan(ctx context.Context, t *change.Table, r change.Range, emit func(*avro.Row) error) error
	// Fetch reads the rows that have some keys. It may give others too. The columns that are not wanted are NULL, unless that list is nil.
	Fetch(ctx context.Context, t *change.Table, keys []avro.Values, wanted []int, emit func(*avro.Row) error) error
	// Snapshot reads a whole table, or a subset that the source has asked for, exactly as it is at one point of the log. It pins that before its first row.
	Snapshot(ctx context.Context, t *change.Table, within *change.Subset, pin *Pin, emit func(*avro.Row) error) error
}

// Log is a source's change log, from some position on.
type Log interface {
	// Follow feeds the log to c until there is an error. It calls c.Boundary
	// before and after each transaction, and when c.Wake fires between them.
	Follow(ctx context.Context, c *Capture) error
	// Position is the latest boundary. It is called on Follow's goroutine.
	Position() change.Position
}

// Source is one connection's worth of a database server.
type Source interface {
	Catalog
	Scanner
	Log
}

// Check is one thing that must hold of a server.
type Check struct {
	Name string
	Run  func(context.Context) error
}

// Discovered is a column as the catalog has it.
type Discovered struct {
	Name, Type, Collation    string
	Length, Precision, Scale int64
	Key, Nullable            bool
}

// Server is a Source with all that it takes to check it and to find a place in its log.
type Server interface {
	Source
	Comparer
	// Checks returns what capture needs of the server and the account.
	Checks() []Check
	// CheckTable tells whether a table can be captured, and what is unusual about how.
	CheckTable(ctx context.Context, name change.Name) (note string, _ error)
	// Advice says what does not keep a stream from running, and may do harm all the same.
	Advice(ctx context.Context, at change.Position) ([]string, error)
	// MaxWorkers is how many tables may be read at once, within the account's limit on connections.
	MaxWorkers() int
	// Discover returns, in order, the columns of a table, or of all a schema's tables if its name is empty.
	Discover(ctx context.Context, name change.Name) (map[change.Name][]Discovered, error)
	// Start places a new stream.
	Start(ctx context.Context) error
	// Resume places the source at a stored position, and changes nothing on the server.
	// If the log no longer continues from there, it returns why.
	Resume(ctx context.Context, at change.Position, adopt bool) (gap string, _ error)
	Address() string
	Version() string
	Close()
}

// Limited is a server whose catalog hides the tables that the account may not read, though its log has them.
type Limited interface {
	// SeesAll reports whether the account may read every table.
	SeesAll(ctx context.Context) (bool, error)
}

// Seeker is a server on which a new stream can begin anywhere.
type Seeker interface {
	// StartAt follows Start, and takes from the survey what does not hold there.
	StartAt(ctx context.Context, position string, s *Survey) error
}

// Keeper is a server that keeps its log until the stream lets go of it. The position of a stream with no cut is empty.
type Keeper interface {
	// Confirm is told of each position that a cut has committed.
	Confirm(at change.Position)
	// Retained says what it keeps, for the stream and for those that nobody reads.
	Retained(ctx context.Context, at change.Position) (Retention, error)
	// Unbounded is a warning if the server would keep its log until the disk is full.
	Unbounded() string
	// Promoted reports whether Resume has found the log to continue on a server that was a standby.
	Promoted() bool
	// Guard keeps what the stream has made on the server from failing the application's writes, until the context ends.
	Guard(ctx context.Context, at change.Position) error
	// Detach removes what the stream has made on the server, and says what it did.
	Detach(ctx context.Context, at change.Position) (done []string, _ error)
}

// Retention is the log that a Keeper holds back.
type Retention struct {
	// Bytes are for the stream.
	Bytes int64
	// Idle has an alarm for each other stream that is not reading.
	Idle []string
}

// Sink takes what capture produces. The writer is one.
type Sink interface {
	// Output is for files that have the partition and the flags of one.
	Output(t *change.Table, kind change.File) change.Output
	Chunk(t *change.Table) change.Chunk
	Event(e change.Event) error
	Link(a, b change.Name)
	Reach(name change.Name)
	Holds(name change.Name) bool
	Dirty() bool
	Cut(ctx context.Context, checkpoint change.Checkpoint, schemas []*change.Table) error
	// Rest is called in place of a Cut that would hold nothing.
	Rest(ctx context.Context) error
	Wait() error
}

// Retraction ends a capture whose log has taken back rows that were already
// written. They reach no cut, and the next capture backfills their tables.
type Retraction struct {
	Tables []change.Name
}

func (r *Retraction) Error() string {
	return fmt.Sprintf("the source logged a large transaction on %v and then rolled it back", r.Tables)
}
