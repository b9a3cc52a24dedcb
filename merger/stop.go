package merger

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/change"
	"millrace/merger/dataflow"
	"millrace/merger/deadletter"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// When the warehouse refuses a table's work, the batch commits without it, and the table is stopped.
// The others go on. Its cuts stay in the bucket, and it is tried again until it has caught up: see resume.go.
// TestRefusedTableStopsAlone holds it to that.

// reject leaves some of a commit's tables out of its next attempt. It reports whether any is new.
// Tables that trade rows by a rename are left out together.
func (b *batch) reject(r *warehouse.RejectedTables, tables []change.Name) (news bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// What the warehouse refuses of a combined table is its members' work.
	blamed := slices.DeleteFunc(slices.Clone(tables), func(name change.Name) bool {
		return !slices.Contains(r.Tables, name) && !slices.Contains(r.Tables, b.next.Tables[name].Into)
	})
	for _, name := range b.withRenamed(blamed, tables) {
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
	return b.rejected[name] != nil || t.Stopped != nil && !slices.Contains(b.job.Resume, name) && b.input.separable(t)
}

// stop returns a table that sits out, as a commit is to store it.
func (b *batch) stop(name change.Name, id warehouse.CommitID) (*state.Table, error) {
	b.mu.Lock()
	t, cause := *b.next.Tables[name], b.rejected[name]
	b.mu.Unlock()
	stop := state.Stop{After: b.before.Cut, AsOf: b.since, First: t.Untouched()}
	if t.Stopped != nil {
		stop = *t.Stopped
	}
	if cause != nil {
		stop.Cause = strings.TrimPrefix(cause.Error(), name.String()+": ")
		stop.Blocked = errors.Is(cause, warehouse.ErrBlocked)
	}
	if stop.Through == 0 && cause != nil && b.job.Through > stop.After {
		stop.Through, stop.Commit = b.job.Through, id
	}
	if !b.input.separable(&t) {
		return nil, &change.Problem{
			Cause: fmt.Sprintf("no table can be merged without %s, because the transform or the table name templates can send its rows to other tables", name),
			Err:   errors.New(stop.Cause), Fix: "remove that cause",
		}
	}
	t.Stopped = &stop
	return &t, nil
}

// stopAfterWork is where a table stands once its work has committed. It is nil unless it still lacks cuts.
func (b *batch) stopAfterWork(t *state.Table) *state.Stop {
	switch {
	case t.Stopped == nil:
	case !slices.Contains(b.job.Resume, t.Source):
		stop := *t.Stopped
		stop.First = false
		t.Cut = min(t.Cut, stop.After)
		return &stop
	case b.job.ResumesAfter != nil && b.job.Through < b.before.Cut:
		return &state.Stop{After: b.job.Through, AsOf: b.asOf, SkipTo: t.Stopped.SkipTo}
	}
	return nil
}

// separable reports whether the router's rows for a table can be left out now, and read again later on their own.
func (in *input) separable(t *state.Table) bool {
	own := in.router.Tables[t.Source]
	files := filesOf(own)
	for name, rows := range in.router.Tables {
		shared := slices.ContainsFunc(rows.Parts, func(p *dataflow.Part) bool { return files[p.File.Name] })
		if name != t.Source && (shared || slices.Contains(rows.Origins, t.Source)) {
			return false
		}
	}
	// The rows of another table's letter would be lost when that is closed.
	ofAnother := func(p *dataflow.Part) bool {
		return p.Replays && !slices.ContainsFunc(t.Letters, func(l deadletter.Letter) bool { return l.ID == p.Name })
	}
	return own == nil || len(own.Origins) == 0 && !in.followers[t.Source] && !slices.ContainsFunc(own.Parts, ofAnother)
}

// filesOf names those that a table's rows and letters have come from.
func filesOf(rows *dataflow.TableRows) map[string]bool {
	if rows == nil {
		return nil
	}
	names := map[string]bool{}
	for _, p := range rows.Parts {
		names[p.File.Name] = true
	}
	for _, p := range rows.Letters {
		names[p.Letter.File.Name] = true
	}
	return names
}

func (b *batch) logStop(was *state.Stop, t *state.Table) {
	switch now := t.Stopped; {
	case now == nil && was != nil:
		b.m.Log.Info("table has caught up, and is merged again", "table", t.Source)
	case now != nil && now.Cause != "" && (was == nil || was.Cause == ""):
		b.m.Log.Warn("table cannot be merged, and will be tried again; the others go on", "table", t.Source, "error", now.Cause)
	}
}
