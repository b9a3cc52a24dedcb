package stream

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"millrace/change"
	"millrace/merger/state"
	"millrace/reader"
)

// tableView is what capture and the merger say of one table.
type tableView struct {
	view     *View
	pending  change.Pending
	unlogged string
	// target is nil unless this process merges the table. It is empty until the merger has heard of it.
	target *state.Table
}

// tables are in the order of their names.
func (v *View) tables() []tableView {
	tables := map[change.Name]tableView{}
	if v.ledger != nil {
		for name, t := range v.ledger.Tables {
			if t.Inferred && t.Schema == nil && t.Staged != nil || t.Stopped != nil { // which capture need not know of
				tables[name] = tableView{}
			}
		}
	}
	if v.progress != nil {
		for _, t := range v.progress.Schemas {
			tables[t.Name] = tableView{unlogged: t.Unlogged}
		}
		for _, p := range v.progress.Checkpoint.Pending {
			tables[p.Table] = tableView{pending: p, unlogged: tables[p.Table].unlogged}
		}
	}
	all, unheard := make([]tableView, 0, len(tables)), new(state.Table)
	for _, name := range slices.SortedFunc(maps.Keys(tables), change.Name.Compare) {
		t := tables[name]
		t.view, t.pending.Table = v, name
		if v.ledger != nil && v.ledger.Shard.Has(name) {
			t.target = cmp.Or(v.ledger.Tables[name], unheard)
		}
		all = append(all, t)
	}
	return all
}

func (t tableView) elsewhere() bool { return t.view.ledger != nil && t.target == nil }

// since is the source's time from which the table lacks changes that the stream has passed, or zero if it lacks none.
func (t tableView) since() time.Time {
	if t.pending.Excluded || t.elsewhere() {
		return time.Time{}
	}
	since := t.pending.Since
	if b := t.pending.Backfill; b != nil {
		since = change.Earliest(since, b.Since)
	}
	if t.target == nil {
		return since
	}
	since = change.Earliest(since, t.target.Behind)
	if stop := t.target.Stopped; stop != nil {
		since = change.Earliest(since, stop.AsOf)
	}
	if since.IsZero() && (!t.target.Following() || t.target.Resync != nil) { // cuts and ledgers need not have the time
		return t.target.Merged
	}
	return since
}

// first reports whether the table has yet to be replicated for the first time.
func (t tableView) first() bool {
	if t.target != nil && (t.target.Base == 0 && !t.target.Following() || !t.target.Exists && t.target.Mode != state.StagingOnly) {
		return true
	}
	return t.reason() == reader.ReasonNew
}

// reason is why the table is being backfilled.
func (t tableView) reason() string {
	switch p := t.pending; {
	case p.Backfill != nil:
		return p.Backfill.Reason
	case p.Owed != "":
		return p.Owed
	case t.target != nil && t.target.Resync != nil:
		return t.target.Resync.Reason
	}
	return "its backfill is read, and is being merged"
}

// isRequested reports whether the operator has asked for a backfill that capture has not begun.
func (t tableView) isRequested() bool {
	return t.view.requested[t.pending.Table] && t.pending.Backfill == nil
}

func (t tableView) trouble() string {
	if t.target != nil && t.target.Stopped != nil {
		return cmp.Or(t.pending.Trouble, t.target.Stopped.String())
	}
	return t.pending.Trouble
}

func (t tableView) status() TableStatus {
	v, p := t.view, t.pending
	s := TableStatus{Name: p.Table, State: t.state(), Lag: Behind(v.now, t.since()), Trouble: t.trouble(), Unlogged: t.unlogged}
	if !p.Excluded {
		s.Alarm = v.alarms[p.Table]
	}
	if target := t.target; target != nil {
		s.DeadLetters, s.Changes, s.Merged = len(target.OpenLetters()), target.Changes, target.Merged
		if target.Exists {
			s.Replica = &target.Replica
		}
		proof := v.proofs[p.Table]
		s.Verified = proof.Equal
		if (target.Base <= proof.Sequence || proof.Staging) && !p.Excluded { // or else its rows have been replaced since
			s.Drift = proof.Drift
		}
	}
	switch b := p.Backfill; {
	case p.Excluded:
	case t.isRequested():
		s.Backfill = &BackfillStatus{Reason: change.ReasonAsked, WaitsFor: "capture to begin it"}
	case p.Held:
		s.Backfill = &BackfillStatus{Reason: "its backfill was stopped"}
	case b != nil:
		s.Backfill = &BackfillStatus{Reason: b.Reason, Rows: b.Rows, Estimate: b.Estimate, WaitsFor: p.WaitsFor}
	case p.Owed != "":
		s.Backfill = &BackfillStatus{Reason: p.Owed, WaitsFor: p.WaitsFor}
	case t.target != nil && t.target.Resync != nil:
		s.Backfill = &BackfillStatus{Reason: t.target.Resync.Reason, WaitsFor: "capture to take up the merger's request"}
	}
	if s.Backfill != nil && s.State != "stopped" && !v.flowing {
		s.Backfill.WaitsFor = "the stream to run"
	}
	return s
}

func (t tableView) state() string {
	v, p := t.view, t.pending
	switch {
	case t.trouble() != "":
		return "failing"
	case p.Excluded:
		return "excluded"
	case t.isRequested():
		return "waiting"
	case p.Held:
		return "stopped"
	case p.Backfill != nil && v.flowing:
		return "backfilling"
	case p.Backfill != nil || p.Owed != "" || t.target != nil && t.target.Resync != nil:
		return "waiting"
	case t.elsewhere():
		return "elsewhere"
	case v.state == Paused || v.state == Draining:
		return "paused"
	case !v.flowing:
		return "offline"
	case t.target != nil && (!t.target.Following() || t.target.Backfill != nil):
		return "merging"
	case t.unlogged != "":
		return "copied"
	}
	return "streaming"
}
