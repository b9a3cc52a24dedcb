package change

// Op is what a change does to its row.
type Op uint8

// An update that keeps its key is one UpdateInsert. Any other is an
// UpdateDelete of the old row, then an UpdateInsert of the new.
const (
	Insert Op = iota
	UpdateInsert
	UpdateDelete
	Delete
	// Update and Fetch are only for partial rows. Each sets the values that it has in the row of its key, and leaves the others.
	// An Update is in the log. A Fetch is read from the source, with the values that the log has left out.
	Update
	Fetch
)

// String is Datastream's change_type.
func (o Op) String() string {
	return [...]string{"INSERT", "UPDATE-INSERT", "UPDATE-DELETE", "DELETE", "UPDATE", "FETCH"}[o]
}

// Deletes reports whether the row is gone after the change.
func (o Op) Deletes() bool { return o == UpdateDelete || o == Delete }

// Stamp is the order as Datastream's consumers see it: they compare the
// second, then the file as text, then the position.
type Stamp struct {
	Second   int64  `json:"second"`
	File     string `json:"file"`
	Position int64  `json:"position"`
	// Millis are those within the second, and Transaction its number, where the log has them.
	Millis      int64 `json:"millis,omitempty"`
	Transaction int64 `json:"-"`
}

// Clock hands out sequences, and stamps that order each table's changes as
// their sequences do. A stamp is the change's true time and place unless that
// would tie or run backwards.
type Clock struct {
	Sequence int64 `json:"sequence"`
	Last     Stamp `json:"last"`
	// Ceiling is the latest second that a backfill was given.
	Ceiling int64 `json:"ceiling"`
}

// Next returns a new sequence.
func (c *Clock) Next() int64 {
	c.Sequence++
	return c.Sequence
}

// Stamp orders a logged change. The floor is the second of the table's latest
// backfill, which the change must not sort before.
func (c *Clock) Stamp(at Stamp, floor int64) Stamp {
	if at.Second < c.Last.Second || at.Second == c.Last.Second && at.Millis < c.Last.Millis {
		at.Second, at.Millis = c.Last.Second, c.Last.Millis
	}
	switch {
	case at.File == c.Last.File:
		at.Position = max(at.Position, c.Last.Position+1)
	case at.File < c.Last.File:
		at.Second = max(at.Second, c.Last.Second+1, c.Ceiling+1)
	}
	c.Last = at
	if c.Last.Transaction = 0; at.Second < floor {
		at.Second, at.Millis = floor, 0
	}
	return at
}

// Backfill returns the second for a backfill that begins now, which is the
// table's new floor. Backfilled rows have no file, so they lose to every
// logged change of their own second and must lie beyond all earlier ones.
func (c *Clock) Backfill(now, floor int64) int64 {
	second := max(now, c.Last.Second+1, floor+1)
	c.Ceiling = max(c.Ceiling, second)
	return second
}

// Rewind prepares for a log whose positions start again.
func (c *Clock) Rewind() {
	c.Last = Stamp{Second: max(c.Last.Second, c.Ceiling) + 1}
}

// These are the change types of staging's marks, which have no values. All the rows before one are gone, or those of a partition.
const (
	TruncateMark  = "TRUNCATE"
	PartitionMark = "TRUNCATE-PARTITION"
)
