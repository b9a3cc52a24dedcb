package state

import (
	"errors"
	"fmt"
	"time"

	"millrace/merger/warehouse"
)

// Stop is where a table stands whose work the warehouse has refused.
type Stop struct {
	// Cause is the refusal. It is empty while the table is catching up.
	Cause string `json:"cause,omitempty"`
	// Blocked is true if the cause is a warehouse.ErrBlocked, which giving up cuts would not remove.
	Blocked bool `json:"blocked,omitempty"`
	// After is the last cut that it has, and AsOf the source's time at that.
	After int64     `json:"after"`
	AsOf  time.Time `json:"as_of,omitzero"`
	// Through is the last cut of the batch that was refused, if that had cuts, and Commit the one that was refused.
	// A warehouse may have run some of its DDL, so the same cuts make the next batch.
	Through int64              `json:"through,omitempty"`
	Commit  warehouse.CommitID `json:"commit,omitzero"`
	// SkipTo is the last cut that it may do without, if the warehouse goes on refusing them.
	SkipTo int64 `json:"skip_to,omitempty"`
	// First is true if no transaction has worked on the table yet.
	First bool `json:"first,omitempty"`
}

func (s *Stop) String() string {
	if s.Cause == "" {
		return "it is catching up after a failure"
	}
	return s.Cause
}

// HasStopped reports whether one of the shard's tables is stopped.
func (l *Ledger) HasStopped() bool {
	for _, t := range l.Tables {
		if t.Stopped != nil && l.Shard.Has(t.Source) {
			return true
		}
	}
	return false
}

// Refusals has an error for each of the shard's stopped tables, or is nil.
func (l *Ledger) Refusals() (all error) {
	for _, t := range l.Own() {
		if t.Stopped != nil {
			all = errors.Join(all, fmt.Errorf("%s is not merged: %s", t.Source, t.Stopped))
		}
	}
	return all
}

// Resyncs counts the shard's tables that wait for a backfill that it has asked for.
func (l *Ledger) Resyncs() (count int) {
	for _, t := range l.Tables {
		if t.Resync != nil && t.Stopped == nil && l.Shard.Has(t.Source) {
			count++
		}
	}
	return count
}

// Letters counts the shard's open letters.
func (l *Ledger) Letters() (count int) {
	for _, t := range l.Tables {
		if len(t.Letters) > 0 && l.Shard.Has(t.Source) {
			count += len(t.OpenLetters())
		}
	}
	return count
}
