package state

import (
	"slices"
	"time"

	"millrace/change"
	"millrace/merger/deadletter"
	"millrace/merger/schema"
	"millrace/merger/warehouse"
)

// Mode says what a table's replica holds.
type Mode string

const (
	// Merged holds the source's rows.
	Merged Mode = ""
	// SoftDelete also keeps those that the source has deleted, and marks them. A table needs a key for that.
	SoftDelete Mode = "soft-delete"
	// History holds every version of each row, with the times between which it held.
	History Mode = "history"
	// AppendOnly holds every change.
	AppendOnly Mode = "append-only"
	// StagingOnly has no replica.
	StagingOnly Mode = "staging-only"
)

// Phase says how a replica stands to the log.
type Phase string

const (
	// Detached is a table whose logged changes do not continue its replica. It waits for a backfill, or is dropped or excluded.
	Detached Phase = "detached"
	// Following is one whose logged changes do.
	Following Phase = "following"
	// Inherited is one whose rows another tool has put there. A start with no backfill continues them.
	Inherited Phase = "inherited"
)

// Table is a source table's place in the warehouse, and its state.
type Table struct {
	Source   change.Name `json:"source"`
	Replica  change.Name `json:"replica"`
	Staging  change.Name `json:"staging"`
	Mode     Mode        `json:"mode,omitempty"`
	Revision int64       `json:"revision"`
	// CommitID is that of the last commit that stored the table, and Cut the last cut that it has.
	CommitID string `json:"turn,omitempty"`
	Cut      int64  `json:"cut"`

	schema.Layout
	// Frozen is the replica's layout while the table is detached, since staging's may move on.
	Frozen *schema.Layout `json:"frozen,omitempty"`
	// Retired are the columns that a replica with every version has besides, for the values of those that its table has lost.
	Retired []schema.Column `json:"retired,omitempty"`
	// Erased are the names of the source's columns whose past values it has let go, since they are private.
	Erased []string `json:"erased,omitempty"`
	// Into is the name of the combined table whose staging and replica it shares, if it does. Its own layout is then in no warehouse.
	Into change.Name `json:"into,omitzero"`
	// Shared is the layout of that table.
	Shared *schema.Layout `json:"-"`
	// Combines is true for a combined table itself. It has no phase, backfill or letters: its members have those.
	Combines bool `json:"combines,omitempty"`
	// Adopted is true if its tables were the Dataflow template's.
	Adopted bool `json:"adopted,omitempty"`
	Inference

	Phase Phase `json:"phase"`
	// Exists is true if there is a replica.
	Exists bool `json:"exists"`
	// Staging holds the sequences after Expired, up to Last.
	Expired int64 `json:"expired,omitempty"`
	Last    int64 `json:"last,omitempty"`
	// Base is the sequence of the backfill or the event that the replica was built from.
	Base int64 `json:"base,omitempty"`
	// Altered is that of the last event that changed its rows or its key in place.
	Altered int64 `json:"altered,omitempty"`
	// Partial is the sequence of the last partial row.
	Partial int64 `json:"partial,omitempty"`
	// Unmerged is the first logged change that waits in staging for a backfill, if the replica will want it then.
	Unmerged int64 `json:"unmerged,omitempty"`

	// Backfills are the whole ones that the bucket and staging have. Staging has none up to the sequence Swept.
	Backfills []StoredBackfill `json:"backfills,omitempty"`
	Swept     int64            `json:"swept,omitempty"`

	// MissedFamily is the Family of its latest backfill that a cascade has reached.
	MissedFamily int64 `json:"missed_family,omitempty"`

	Backfill *Backfill           `json:"backfill,omitempty"`
	Resync   *Resync             `json:"wants,omitempty"`
	Letters  []deadletter.Letter `json:"letters,omitempty"`
	// Behind is the source's time from which the replica lacks changes, while it waits for a backfill.
	Behind time.Time `json:"behind,omitzero"`
	// Stopped is set from the warehouse's refusal of its work until it has caught up again.
	Stopped *Stop `json:"stopped,omitempty"`

	Changes int64     `json:"changes"`
	Merged  time.Time `json:"merged,omitzero"`
}

// Inference is the state of a table whose columns come from its rows. Those are Datastream's, pass through a transform, or are all kept.
type Inference struct {
	Inferred bool `json:"loose,omitempty"`
	// Round is the last that staged rows of Datastream's, and ExpiredRound the last that staging has let go of.
	Round        int64 `json:"round,omitempty"`
	ExpiredRound int64 `json:"cleared,omitempty"`
	// HeldRound is the first whose rows wait in staging for the end of a backlog.
	HeldRound int64 `json:"held_round,omitempty"`
	// KeyOrder is the order of the row that its key was taken from. KeyGiven is true if that is a logical key.
	KeyOrder string `json:"key_order,omitempty"`
	KeyGiven bool   `json:"key_given,omitempty"`
	// Origins are the other tables whose rows a transform has sent to it.
	Origins []change.Name `json:"origins,omitempty"`
	// Schema is capture's for the table, if it has one.
	Schema *change.Table `json:"schema,omitempty"`
	// Defaults are what the source gave its rows in new columns, by name. They wait for the transform to let such a column through.
	Defaults map[string]string `json:"defaults,omitempty"`
}

// Backfill is one that the replica does not have yet.
type Backfill struct {
	// It began in that cut, at that sequence.
	Cut      int64 `json:"cut"`
	Sequence int64 `json:"sequence"`
	// After is the last sequence that staging had before it, and At the source's time at its beginning. Ended is the sequence of its end.
	After int64     `json:"after,omitempty"`
	At    time.Time `json:"at,omitzero"`
	Ended int64     `json:"ended,omitempty"`
	// Complete is true if all its rows have come. It then waits for a dead letter, or for the cascades that it has missed.
	Complete       bool `json:"complete,omitempty"`
	MissedCascades bool `json:"missed_cascades,omitempty"`
	// Family, if set, is the same in the backfills that have one snapshot. Their cascades are played together.
	Family int64 `json:"family,omitempty"`
	// Subset is set if it replaces only those rows.
	Subset *change.Subset `json:"subset,omitempty"`
	// Removals have happened since it began.
	Removals []Removal `json:"removals,omitempty"`
}

// Removal is the loss of a subset's rows at a sequence.
type Removal struct {
	Sequence int64          `json:"sequence"`
	Subset   *change.Subset `json:"subset"`
	At       time.Time      `json:"at,omitzero"`
}

// StoredBackfill is where a backfill's files are. Replaced is when a later one became the replica's.
type StoredBackfill struct {
	Sequence int64     `json:"sequence"`
	Cut      int64     `json:"cut"`
	LastCut  int64     `json:"last_cut,omitempty"`
	Replaced time.Time `json:"replaced,omitzero"`
}

// Resync is a replica's need of a backfill, which the merger has found and capture
// does not know of. It stays in the ledger until one begins after its sequence.
type Resync struct {
	Reason   string `json:"reason"`
	Sequence int64  `json:"sequence"`
}

// Following reports whether logged changes continue the replica.
func (t *Table) Following() bool { return t.Phase == Following }

// Untouched reports whether no transaction has worked on the table yet.
func (t *Table) Untouched() bool { return t.Revision == 0 || t.Stopped != nil && t.Stopped.First }

// Rebuildable reports whether staging still holds all that the replica was made of.
func (t *Table) Rebuildable() bool { return t.Expired < t.Base && t.Altered < t.Base }

// SourceSchema is capture's for the table, or nil.
func (t *Table) SourceSchema() *change.Table {
	if t.Inferred || t.Staged == nil {
		return t.Schema
	}
	return &change.Table{Name: t.Source, Columns: t.SourceColumns(), Key: t.Key, Logical: t.Logical, References: t.References}
}

// ReplicaLayout is the one that the replica has now.
func (t *Table) ReplicaLayout() *schema.Layout {
	if t.Frozen != nil {
		return t.Frozen
	}
	return &t.Layout
}

// ReplicaTable describes the replica to a warehouse. This is where modes end.
func (t *Table) ReplicaTable() warehouse.Table {
	l := t.ReplicaLayout()
	table := warehouse.Table{
		Name: t.Replica, Columns: schema.InReplica(l.Columns), Key: l.KeyParts(), OrderBy: warehouse.SequenceColumn, Adopted: t.Adopted, Spare: l.Spare(),
	}
	if t.Inferred && schema.Index(l.Columns, warehouse.OrderColumn) >= 0 {
		table.OrderBy = warehouse.OrderColumn
	}
	switch {
	case t.Inferred && len(l.Key) == 1 && l.Columns[l.Key[0]].Name == warehouse.OrderColumn:
		table.Retention = warehouse.EveryChange
		return table
	case t.Mode == History && !t.Inferred:
		table.Retention = warehouse.EveryVersion
		for _, c := range schema.InReplica(t.Retired) {
			c.Virtual, c.Retired, c.SourceName = true, true, c.Name
			table.Columns = append(table.Columns, c)
		}
		table.Columns = append(table.Columns, warehouse.Versions...)
	case t.Mode == SoftDelete && len(l.Key) > 0:
		table.Retention = warehouse.DeletedRowsToo
	}
	// Such a row is from before Datastream's table had that key.
	table.NullKeysAreDistinct = t.Inferred && t.Schema == nil && !t.KeyGiven
	return table
}

// Retention says which rows the replica holds.
func (t *Table) Retention() warehouse.Retention { return t.ReplicaTable().Retention }

// OpenLetters returns those that are not closed.
func (t *Table) OpenLetters() []deadletter.Letter {
	return slices.DeleteFunc(slices.Clone(t.Letters), func(l deadletter.Letter) bool { return l.Closed })
}

// Superseded reports whether the replica has no use for a letter, which then is only history.
func (t *Table) Superseded(l deadletter.Letter) bool {
	if t.Inferred || l.Flat {
		return l.Cut > 0 && l.File.Last < t.Base
	}
	running := t.Backfill != nil && l.File.First >= t.Backfill.Sequence
	return !running && (!t.Following() || l.File.First < t.Base || l.File.Backfill && l.File.First != t.Base)
}

// LacksRows reports whether the replica needs one of the table's letters.
func (t *Table) LacksRows() bool {
	return slices.ContainsFunc(t.OpenLetters(), func(l deadletter.Letter) bool { return !t.Superseded(l) })
}

// Post adds a letter, and completes it with its id. It reports false if the letter is open already, as when its file was read again.
func (t *Table) Post(l *deadletter.Letter, warehouseID string, now time.Time) bool {
	l.ID, l.Attempts, l.Tried = l.NewID(warehouseID), 1, now
	at := slices.IndexFunc(t.Letters, func(old deadletter.Letter) bool { return old.ID == l.ID })
	switch {
	case at < 0:
		t.Letters = append(t.Letters, *l)
	case t.Letters[at].Closed:
		t.Letters[at] = *l
	default:
		return false
	}
	return true
}
