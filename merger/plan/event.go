package plan

import (
	"cmp"
	"fmt"
	"time"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// Missed is the merger's own event for a table after a gap in the cuts. No cut holds it.
const Missed change.EventKind = "missed"

const reasonMissed = "cuts that the warehouse needed had expired, or were missing or damaged"

// event is the state machine of every table.
func (p *planner) event(cut int64, e *change.Event) error {
	t := p.t
	p.noteLag(e)
	if p.takesOver(e) {
		return nil
	}
	switch e.Kind {
	case change.Altered:
		p.altered(e)
	case Missed:
		p.resync(reasonMissed, p.batch.Sequence)
		p.changeSchema(e.Schema)
	case change.SchemaChanged:
		p.changeSchema(e.Schema)
	case change.Started:
		p.restart(restart{origin: t.Source, base: e.Sequence, at: p.timeOf(e), continues: t.Inferred})
	case change.Truncated:
		p.restart(restart{origin: t.Source, base: e.Sequence, at: p.timeOf(e)})
	case change.Removed:
		p.removed(e)
	case change.BackfillBegun:
		p.beginBackfill(cut, e)
	case change.BackfillDone:
		if p.endStored(cut); t.Backfill != nil {
			t.Backfill.Complete, t.Backfill.Ended = true, e.Sequence
			p.finishBackfill()
		} else if t.Resync == nil && !t.Inferred { // or else it began in a gap
			return fmt.Errorf("%s: cut %d ends a backfill that never began", t.Source, cut)
		}
	case change.Excluded:
		p.leave()
	case change.Dropped:
		p.drop(e)
	default:
		return &change.Problem{Cause: fmt.Sprintf("cut %d holds an event of the unknown kind %q", cut, e.Kind), Fix: "upgrade Millrace"}
	}
	return nil
}

// noteLag ends the need of a resync at an event after which the rows so far will not count, and notes if the replica falls behind there.
func (p *planner) noteLag(e *change.Event) {
	t := p.t
	if t.Resync != nil && e.Sequence > t.Resync.Sequence && e.Kind != change.Altered && e.Kind != change.BackfillDone && e.Subset == nil {
		t.Resync = nil
	}
	switch e.Kind {
	case change.Dropped, change.Started, change.Truncated:
		p.caughtUp()
	case change.Excluded:
		t.Behind = change.Earliest(t.Behind, p.batch.Since)
	default:
		t.Behind = change.Earliest(t.Behind, e.Since)
	}
}

// caughtUp notes that the replica lacks nothing, unless it is known to need another backfill.
func (p *planner) caughtUp() {
	if p.t.Resync == nil {
		p.t.Behind = time.Time{}
	}
}

// altered is for an event that begin has not already carried out.
func (p *planner) altered(e *change.Event) {
	switch {
	case p.t.Inferred:
		p.t.Schema, p.t.Phase = e.Schema, state.Following
	case !p.moved:
		p.resync("it was altered, and this merger did not have the rows of "+e.From.String()+" at hand", e.Sequence)
		p.changeSchema(e.Schema)
	}
}

// detach ends the following of the log. An exact table's replica then keeps the columns that it has.
func (p *planner) detach() {
	t := p.t
	t.Phase, t.Backfill = state.Detached, nil
	if t.Inferred {
		return
	}
	p.replica.close(t.Last)
	t.Unmerged = 0
	if t.Exists && t.Frozen == nil {
		t.Frozen = &schema.Layout{Columns: t.Columns, Key: t.Key, Logical: t.Logical, Pinned: t.Pinned}
	}
}

// changeSchema prepares for rows that do not continue the replica's.
func (p *planner) changeSchema(s *change.Table) {
	p.detach()
	if p.t.Inferred {
		p.t.Schema = s
	} else {
		p.evolve(schema.Evolution{Schema: s})
	}
}

// leave is for a table that the stream no longer follows. An append-only table shows the changes that were waiting for its first backfill.
func (p *planner) leave() {
	t := p.t
	if t.Mode == state.AppendOnly && t.Unmerged != 0 {
		p.merge(warehouse.Rows{From: t.Unmerged})
	}
	p.detach()
	t.Unmerged = 0
}

// drop removes the replica. An inferred one may have other tables' rows, so it only loses its own.
func (p *planner) drop(e *change.Event) {
	t := p.t
	p.leave()
	if t.Inferred {
		t.Base = e.Sequence
		p.remove(t.Source, e.Sequence, time.Time{})
		p.restarts = append(p.restarts, restart{origin: t.Source, base: e.Sequence})
		return
	} else if p.outlivesDrop(e) {
		p.remove(t.Source, e.Sequence, p.timeOf(e))
		return
	}
	t.Exists, t.Frozen, t.Retired = false, nil, nil
	p.replica = replica{drop: t.Mode != state.StagingOnly}
}

// restart is a point from which a source table's rows are known anew: a start, a truncation or a backfill.
type restart struct {
	origin change.Name
	base   int64
	at     time.Time
	// backfill is set if that is what it is.
	backfill *state.Backfill
	// continues is true if the rows from before it stay as they are.
	continues bool
}

func (p *planner) restart(r restart) {
	t := p.t
	t.Phase, t.Base, t.Backfill, t.Defaults = state.Following, r.base, nil, nil
	p.restarts = append(p.restarts, r)
	p.replace(r)
}

// replace gives the replica the rows from a restart on, in place of the earlier ones of the same origin.
func (p *planner) replace(r restart) {
	t := p.t
	rows, unmerged := warehouse.Rows{From: r.base}, t.Unmerged
	t.Unmerged = 0
	if !t.Inferred && !p.keepOldRows(state.Removal{Sequence: cmp.Or(unmerged, r.base) - 1, At: r.at}) {
		p.discardRows()
	}
	if p.keepsVersions() {
		p.restartVersions(r, unmerged)
		return
	}
	if unmerged != 0 {
		rows.From = min(rows.From, unmerged)
	}
	replacesAll := !t.Exists && rows.From == r.base
	if r.backfill == nil {
		p.merge(rows)
	} else {
		p.mergeBackfill(r.backfill, rows.From)
	}
	if !r.continues && !replacesAll {
		p.remove(r.origin, r.base, r.at)
	}
}

// followOrigins does to the rows that a transform has sent here what their own tables' events mean for them.
func (p *planner) followOrigins() {
	for _, name := range p.t.Origins {
		if origin := p.others[name]; origin != nil {
			for _, r := range origin.restarts {
				p.replace(r)
			}
		}
	}
}
