package merger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/change"
	"millrace/merger/plan"
	"millrace/merger/state"
)

// A gap is one or more cuts that the warehouse needs, and that have expired or
// are missing or damaged. Nobody knows which tables they changed. So the merger skips to
// the first cut after it, takes the schemas from there, and asks for a backfill of every
// table. A later cut that begins one anyway ends that need before it is asked for.

// gapLook is how often the cuts are listed, since a gap looks like the end of the stream.
const gapLook = 5 * time.Minute

// skipGap returns a cut that stands for all up to the first after a gap. It is nil if the ledger's next cut is only yet to come.
func (m *Merger) skipGap(ctx context.Context) (*change.Cut, error) {
	l := m.Ledger()
	if l.Job == nil && m.Now().Sub(m.listed).Abs() < gapLook {
		if following, err := m.cuts.Read(ctx, l.Cut+2); following == nil {
			return nil, err
		}
	}
	first := l.Cut + 1
	if l.Job != nil {
		first = l.Job.Through
	}
	cut, err := m.cuts.FirstSound(ctx, first)
	if err != nil {
		return nil, err
	} else if l.Job != nil && (cut == nil || cut.Number != l.Job.Through) {
		return nil, m.errMissingCut(l.Job.Through)
	} else if cut == nil {
		m.listed = m.Now()
	}
	if cut == nil || cut.Number == l.Cut+1 {
		return cut, nil
	}
	cut, schemas, err := m.cuts.FirstDescribed(ctx, cut)
	if err != nil {
		return nil, err
	}
	m.Log.Warn("cuts that the warehouse needs have expired, or are missing or damaged; their changes will be missing from staging, and every table is resynced",
		"first", l.Cut+1, "last", cut.Number-1)
	return afterGap(l, cut, schemas), nil
}

// afterGap has events that give each table the state that it has at a cut, and those of the cut's files that fit that.
func afterGap(l *state.Ledger, cut *change.Cut, schemas []*change.Table) *change.Cut {
	skip := *cut
	skip.Events, skip.Links, skip.Reached, skip.Previous = nil, nil, nil, 0
	kinds := map[change.Name]change.EventKind{}
	for _, p := range cut.Checkpoint.Pending { // it is on the source, and its replica stays
		kinds[p.Table] = change.Excluded
	}
	for _, t := range schemas {
		kinds[t.Name] = plan.Missed
		skip.Events = append(skip.Events, change.Event{Kind: plan.Missed, Table: t.Name, Schema: t})
	}
	skip.Files = slices.DeleteFunc(slices.Clone(cut.Files), func(f change.File) bool {
		return kinds[f.Table] != plan.Missed || slices.ContainsFunc(cut.Events, func(e change.Event) bool { return e.Table == f.Table })
	})
	for _, t := range l.Own() {
		kind, known := kinds[t.Source]
		if !known && t.Inferred && t.Schema == nil { // it is no table of capture's
			continue
		} else if !known {
			kind = change.Dropped
		}
		if kind != plan.Missed && (t.Exists || t.Backfill != nil || t.Resync != nil) {
			skip.Events = append(skip.Events, change.Event{Kind: kind, Table: t.Source, Sequence: cut.Checkpoint.Clock.Sequence + 1})
		}
	}
	return &skip
}

func (m *Merger) errMissingCut(number int64) error {
	return &change.Problem{
		Cause: fmt.Sprintf("the warehouse has an unfinished batch that needs %s, which is missing or damaged", m.Layout.Cut(number)),
		Fix:   "restore it from a backup, or begin again with a new warehouse",
	}
}
