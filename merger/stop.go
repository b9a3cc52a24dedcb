package merger

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/change"
)

// When the warehouse refuses a table's work, the batch commits without it, and the table is stopped.
// The others go on. Its cuts stay in the bucket, and it is tried again until it has caught up: see resume.go.
// TestRefusedTableStopsAlone holds it to that.

// Stop is where a stopped table stands.
type Stop struct {
	// Cause is the refusal. It is empty while the table is catching up.
	Cause string `json:"cause,omitempty"`
	// After is the last cut that it has, and AsOf the source's time at that.
	After int64     `json:"after"`
	AsOf  time.Time `json:"as_of,omitzero"`
	// Through is the last cut of the batch that was refused, if that had cuts, and Turn its transaction.
	// A warehouse may have run some of its DDL, so the same cuts make the next batch.
	Through int64 `json:"through,omitempty"`
	Turn    Turn  `json:"turn,omitzero"`
	// SkipTo is the last cut that it may do without, if the warehouse goes on refusing them.
	SkipTo int64 `json:"skip_to,omitempty"`
	// First is true if no transaction has worked on the table yet.
	First bool `json:"first,omitempty"`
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

func (s *Stop) String() string {
	if s.Cause == "" {
		return "it is catching up after a failure"
	}
	return s.Cause
}

func (t *Target) untouched() bool { return t.Revision == 0 || t.Stopped != nil && t.Stopped.First }

// blame makes a Rejection of an error in some tables' work, if the warehouse would refuse that again.
func (b *batch) blame(err error, tables ...change.Name) error {
	if err == nil || !b.traits.Refuses(err) {
		return err
	}
	return &Rejection{Tables: tables, Err: err}
}

// reject leaves some of a transaction's tables out of its next attempt. It reports whether any is new.
// Tables that trade rows by a rename are left out together.
func (b *batch) reject(r *Rejection, tables []change.Name) (news bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, name := range b.withRenamed(r.Tables, tables) {
		if b.rejected[name] == nil {
			b.rejected[name], news = r.Err, true
		}
	}
	return news
}

// withRenamed adds to some tables those among others that the batch's renames tie them to.
func (b *batch) withRenamed(some, others []change.Name) []change.Name {
	renamed := func(from, to change.Name) bool {
		e := b.firstEvent(to)
		return e.Kind == change.Altered && e.From == from
	}
	all := slices.Clone(some)
	for i := 0; i < len(all); i++ {
		for _, other := range others {
			if (renamed(all[i], other) || renamed(other, all[i])) && !slices.Contains(all, other) {
				all = append(all, other)
			}
		}
	}
	return all
}

// sitsOut reports whether a table's work is left undone in this batch.
// A stopped table still takes the rows that it could not read later on its own.
func (b *batch) sitsOut(name change.Name) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.next.Tables[name]
	return b.rejected[name] != nil || t.Stopped != nil && !slices.Contains(b.Resume, name) && b.intake.separable(t)
}

// stopped returns a table as a transaction is to store it without working on it, or nil if it is to be worked on.
func (b *batch) stopped(name change.Name, turn Turn) (*Target, error) {
	if !b.sitsOut(name) {
		return nil, nil
	}
	b.mu.Lock()
	t, cause := *b.next.Tables[name], b.rejected[name]
	b.mu.Unlock()
	stop := Stop{After: b.Ledger().Cut, AsOf: b.since, First: t.untouched()}
	if t.Stopped != nil {
		stop = *t.Stopped
	}
	if cause != nil {
		stop.Cause = strings.TrimPrefix(cause.Error(), name.String()+": ")
	}
	if stop.Through == 0 && cause != nil && b.Through > stop.After {
		stop.Through, stop.Turn = b.Through, turn
	}
	if !b.intake.separable(&t) {
		return nil, &change.Problem{
			Cause: fmt.Sprintf("no table can be merged without %s, since rows pass between it and others through the transform or the names' templates", name),
			Err:   errors.New(stop.Cause), Fix: "remove that cause",
		}
	}
	t.Stopped = &stop
	return &t, nil
}

// separable reports whether the batch's loose rows for a table can be left out now, and read again later on their own.
func (in *intake) separable(t *Target) bool {
	for _, flow := range in.inflows {
		if slices.Contains(flow.origins, t.Source) {
			return false
		}
	}
	own := in.inflows[t.Source]
	if own == nil {
		return true
	} else if len(own.origins) > 0 || own.prunes != nil && len(t.Origins) > 0 {
		return false
	}
	files := own.files()
	for name, flow := range in.inflows {
		if name != t.Source && slices.ContainsFunc(flow.pieces, func(p piece) bool { return files[p.letter.File.Name] }) {
			return false
		}
	}
	// The rows of another table's letter would be lost when that is closed.
	return len(in.Try) == 0 || !slices.ContainsFunc(own.pieces, func(p piece) bool {
		return !slices.ContainsFunc(t.Letters, func(l Letter) bool { return l.File.Name == p.letter.File.Name })
	})
}

// files names those that an inflow's rows and letters have come from.
func (in *inflow) files() map[string]bool {
	names := map[string]bool{}
	for _, p := range in.pieces {
		names[p.letter.File.Name] = true
	}
	for _, p := range in.letters {
		names[p.File.Name] = true
	}
	return names
}

// result is the table as the commit of its work leaves it.
func (w *work) result() *Target {
	t, b := *w.Target, w.batch
	t.First, t.Stopped = false, nil
	switch {
	case w.Stopped == nil:
	case !slices.Contains(b.Resume, t.Source):
		t.Stopped = new(*w.Stopped)
		t.Stopped.First = false
	case b.Resumes != nil && b.Through < b.next.Cut:
		t.Stopped = &Stop{After: b.Through, AsOf: b.asOf, SkipTo: w.Stopped.SkipTo}
	}
	if t.Following && t.Wants == nil && t.Backfill == nil {
		t.Behind = time.Time{}
	}
	return &t
}

func (b *batch) logStop(was *Stop, t *Target) {
	switch now := t.Stopped; {
	case now == nil && was != nil:
		b.Log.Info("table has caught up, and is merged again", "table", t.Source)
	case now != nil && now.Cause != "" && (was == nil || was.Cause == ""):
		b.Log.Warn("table cannot be merged, and will be tried again; the others go on", "table", t.Source, "error", now.Cause)
	}
}
