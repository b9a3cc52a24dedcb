package warehouse

import (
	"slices"
	"time"

	"millrace/change"
)

// Step is a Merge, a Carry, a Remove, a Purge, a Deduplicate, a Rewrite, a Rewind, a Reconcile or an Expire.
type Step interface{ step() }

// Merge applies staged rows to the replica, as the replica's Retention says.
// A change never replaces a row that is later in order, so a merge may cover rows that were merged before, unless the table has no key.
//
// With EveryVersion it covers only new changes, partial ones too. Each closes the open version of its key at its own time, and opens
// the next unless it is a delete. The rows of a backfill only give partial rows their values. A Fetch takes the place of the change before it.
type Merge struct {
	Rows Rows
	// Values has one for each of the replica's columns, out of staging's.
	Values []Value
	// Repeats is false if none of the rows can be in the replica.
	Repeats bool
	// Distinct is true if no two of them have one key.
	Distinct bool
	// Originals is for partial rows. It has, for each column, the Key of its member of OriginalColumn. That is empty if it can have none.
	Originals []string
}

// Lossy reports whether a conversion can leave rows out, or give two of them one key.
func (m Merge) Lossy() bool {
	return slices.ContainsFunc(m.Values, func(v Value) bool { return v.Required })
}

// Rows selects from staging, by sequence or by round.
type Rows struct {
	// From and Through enclose the logged changes. Through is 0 if there is no end.
	From, Through int64
	// Backfills are the sequences of the backfills whose rows count too. None is before From.
	Backfills []int64
	// Round, if set, selects the rows that have it in RoundColumn. Those come in any order and any number of
	// times, so a row also loses to a later delete that staging has from an earlier round.
	Round int64
	// FirstRound, if set, adds the rounds from that one on, which earlier commits have staged.
	FirstRound int64
	// Missing, if set, is staging's column that marks partial rows. Those that change a row in place are left out, unless Updates selects only them.
	Missing string
	Updates bool
	// SkipsDeletes leaves out the deletes.
	SkipsDeletes bool
	Origins      Origins
}

// Carry applies partial rows that change a row in place. Each sets the values that it has, if it is later in order than the replica's row.
// One whose row is not there, or is deleted, has no effect.
type Carry struct{ Merge }

// Value says how a column gets its value from a row of another table.
type Value struct {
	// From are columns of that row. The first that is not NULL counts.
	From []Column
	// Constant, if set, stands in for those. It is as row.Vector.Text prints it.
	Constant *string
	// Via are types that the value is converted to in turn, before the column's own. A conversion that fails gives NULL.
	Via []Column
	// Required is true if a row is left out when its value is lost that way.
	Required bool
	// Missing is the name that it has in the mark of a row that lacks it.
	Missing string
}

// Remove deletes the rows whose order is less than Before.
type Remove struct {
	// Before is a number if the replica is ordered by sequence.
	Before string
	// Suffix, if set, limits that to the rows whose order ends with it, or is less than Floor.
	Suffix, Floor string
	// Within, if set, limits it to those rows. Its values have the type of the replica's column, and compare by their bytes.
	Within *change.Subset
	// Mark sets DeletedColumn in place of deleting.
	Mark bool
	// At, if set, closes the open versions at that time, in place of deleting.
	At      time.Time
	Origins Origins
}

// Rewrite gives some rows other values. Those come from the row as it was.
type Rewrite struct {
	Origins Origins
	// Values are by the places of their columns. The others stay.
	Values map[int]Value
	// Originals is as in a Projection.
	Originals []Original
}

// Rewind undoes what the changes from a sequence on have done to the versions.
type Rewind struct {
	From    int64
	Origins Origins
}

// Reconcile makes the open versions those of one backfill, and touches only the ones that differ. The backfill's sequence is Rows.From.
// It passes over each key that has a logged change among the rows, since the backfill may have read it after that.
type Reconcile struct {
	Merge
	// At is the time at which versions are closed and opened.
	At time.Time
	// Within is as in a Remove.
	Within *change.Subset
}

// Purge deletes the rows that have DeletedColumn set.
type Purge struct{}

// Deduplicate keeps, of the rows that have one key with no NULL in it, the last in order.
type Deduplicate struct{}

// Expire deletes the staged rows whose value in a column is no more than Through.
type Expire struct {
	// By is SequenceColumn or RoundColumn.
	By      string
	Through int64
	// Backfills is true if only the rows of backfills go.
	Backfills bool
	// Forget, if set, spares the deletes. They stay as tombstones, with NULL in these columns and in UUIDColumn.
	Forget  []Column
	Origins Origins
}

func (Merge) step()       {}
func (Carry) step()       {}
func (Remove) step()      {}
func (Rewrite) step()     {}
func (Rewind) step()      {}
func (Reconcile) step()   {}
func (Purge) step()       {}
func (Deduplicate) step() {}
func (Expire) step()      {}

// Reshape gives a replica's rows new columns, or replaces them with another replica's.
type Reshape struct {
	Projection
	// Retain, if set, adds the rows of a second table whose keys the result lacks, with DeletedColumn set.
	Retain *Projection
	// Erases is true if the values that it leaves out must not stay in files that readers can open.
	Erases bool
}

// Projection makes rows of the new replica out of those of an old one.
type Projection struct {
	From   Table
	Values []Value
	// Originals rewrites OriginalColumn. It is nil if that stays as it is, and empty if nothing is left of it.
	Originals []Original
}

// Copies reports whether a value cannot be had by renaming its old column, since it has several or an earlier value has taken that.
func (p *Projection) Copies(value int) bool {
	from := p.Values[value].From
	return len(from) > 1 || len(from) == 1 && slices.ContainsFunc(p.Values[:value], func(v Value) bool { return slices.Contains(v.From, from[0]) })
}

// Original is one member of the object in OriginalColumn.
type Original struct {
	// Key begins it, up to the quote that opens its text.
	Key string
	// From names the member whose text it keeps, or is empty for a constant.
	From string
	// Text is that constant, or else follows the text that is kept.
	Text string
}
