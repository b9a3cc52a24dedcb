package merger

import (
	"context"

	"millrace/change"
	"millrace/merger/state"
)

// The warehouse may never accept what a stopped table lacks. The table gives those cuts up only once the operator
// has backfilled or excluded it, or its replica is to be dropped, and only if they are then refused again.

// allowSkips notes how far each stopped table may skip for the events in some cuts. It returns the tables that this changes.
func (b *batch) allowSkips(cuts []*change.Cut) (changed []change.Name) {
	for _, cut := range cuts {
		for _, e := range cut.Events {
			t := b.next.Tables[e.Table]
			if t == nil || t.Stopped == nil || !b.m.Shard.Has(e.Table) {
				continue
			}
			stop := *t.Stopped
			switch {
			case stop.Blocked && e.Kind != change.Excluded:
				continue
			case e.Kind == change.BackfillBegun && e.Reason == change.ReasonAsked:
				stop.SkipTo = cut.Number - 1
			case e.Kind == change.Excluded, e.Kind == change.Dropped && t.Mode != state.AppendOnly && t.Mode != state.StagingOnly:
				stop.SkipTo = cut.Number
			default:
				continue
			}
			t = new(*t)
			t.Stopped, b.next.Tables[e.Table] = &stop, t
			delete(b.m.pauses, e.Table)
			changed = append(changed, e.Table)
		}
	}
	return changed
}

// skip takes a table that has just been refused past the cuts that it may do without. It reports whether that has worked.
func (m *Merger) skip(ctx context.Context, name change.Name) (bool, error) {
	stop := m.Ledger().Tables[name].Stopped
	if stop == nil || stop.SkipTo <= stop.After {
		return false, nil
	}
	only := []change.Name{name}
	b, err := m.catchUp(ctx, &state.Job{ResumesAfter: &stop.After, Through: stop.SkipTo, SkipsGap: true, Resume: only, Groups: [][]change.Name{only}})
	if err == nil {
		err = b.run(ctx)
	}
	if err != nil || len(b.rejected) > 0 {
		return false, err
	}
	m.Log.Warn("table has skipped the cuts that the warehouse refuses; staging lacks their changes", "table", name, "first", stop.After+1, "last", b.job.Through)
	return true, nil
}
