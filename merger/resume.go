package merger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"millrace/change"
	"millrace/merger/cuts"
	"millrace/merger/state"
)

const (
	// A stopped table is tried again at once, and then after pauses that double from the first to the longest.
	firstPause, longestPause = 5 * time.Second, 5 * time.Minute
	// resumeTables is how many are tried in one batch. Each has a transaction of its own.
	resumeTables = 16
)

// pause is the wait after a stopped table's latest attempt.
type pause struct {
	began  time.Time
	length time.Duration
}

// due returns the stopped tables that are to be tried now.
func (m *Merger) due() (tables []*state.Table) {
	l := m.Ledger()
	if !l.HasStopped() {
		return nil
	}
	for _, t := range l.Own() {
		// After a change in the number of shards, a table can be ahead of its new one.
		if t.Stopped == nil || max(t.Stopped.After, t.Stopped.Through) > l.Cut {
			continue
		}
		if p := m.pauses[t.Source]; t.Stopped.Cause == "" || m.Now().Sub(p.began).Abs() >= p.length {
			tables = append(tables, t)
		}
	}
	return tables
}

// hasUntried reports whether a table has just been stopped. Its refusal may have been another's of the same transaction.
func (m *Merger) hasUntried() bool {
	return m.Ledger().Cut > 0 && len(m.pauses) < resumeTables && slices.ContainsFunc(m.due(), func(t *state.Table) bool { return m.pauses[t.Source].length == 0 })
}

// attempted begins the pause of some tables.
func (m *Merger) attempted(tables []change.Name) {
	for _, name := range tables {
		m.pauses[name] = pause{m.Now(), min(max(firstPause, 2*m.pauses[name].length), longestPause)}
	}
}

// forgetPauses is for the tables that have come through all of a drain.
func (m *Merger) forgetPauses() {
	maps.DeleteFunc(m.pauses, func(name change.Name, _ pause) bool {
		t := m.Ledger().Tables[name]
		return t == nil || t.Stopped == nil
	})
}

// resume gives some stopped tables one batch of the cuts that they lack. It reports whether any has come further.
func (m *Merger) resume(ctx context.Context) (advanced bool, _ error) {
	due := m.due()
	if len(due) == 0 || m.Ledger().Job != nil || m.Ledger().Cut == 0 { // before the first cut, drainDatastream resumes them
		return false, nil
	}
	// The one that has waited longest decides which cuts.
	slices.SortStableFunc(due, func(a, b *state.Table) int { return m.pauses[a.Source].began.Compare(m.pauses[b.Source].began) })
	stop := due[0].Stopped
	alike := func(t *state.Table) bool {
		return t.Stopped != nil && t.Stopped.After == stop.After && t.Stopped.Through == stop.Through
	}
	job := &state.Job{ResumesAfter: &stop.After, Through: stop.Through, Resume: namesOf(m.Ledger().Own(), alike)}
	b, err := m.catchUp(ctx, job)
	if err != nil {
		return false, err
	}
	chosen := namesOf(due, alike)
	var resumed []change.Name
	for _, name := range chosen[:min(len(chosen), resumeTables)] {
		if !slices.Contains(resumed, name) {
			group := b.withRenamed([]change.Name{name}, job.Resume)
			job.Groups, resumed = append(job.Groups, group), append(resumed, group...)
		}
	}
	job.Resume = resumed
	maps.DeleteFunc(b.items, func(name change.Name, _ []cuts.Item) bool { return !slices.Contains(resumed, name) })
	if err = m.rest(ctx); err == nil {
		err = b.run(ctx)
	}
	if err != nil {
		return false, fmt.Errorf("catch up after cut %d: %w", stop.After, err)
	}
	m.attempted(resumed)
	advanced = len(b.rejected) < len(resumed)
	for name := range b.rejected {
		skipped, err := m.skip(ctx, name)
		if err != nil {
			return false, fmt.Errorf("skip the cuts that %s cannot take: %w", name, err)
		}
		advanced = advanced || skipped
	}
	return advanced, nil
}

func namesOf(tables []*state.Table, keep func(*state.Table) bool) (names []change.Name) {
	for _, t := range tables {
		if keep(t) {
			names = append(names, t.Source)
		}
	}
	return names
}

// catchUp makes the batch of a job that resumes tables. If that does not say through which cut, this decides.
func (m *Merger) catchUp(ctx context.Context, job *state.Job) (*batch, error) {
	l, first := m.Ledger(), *job.ResumesAfter+1
	var cuts []*change.Cut
	var err error
	if !job.SkipsGap {
		if cuts, _, err = m.readBatch(ctx, first, cmp.Or(job.Through, l.Cut), job.Through > 0); err != nil {
			return nil, err
		}
	}
	next := first + int64(len(cuts))
	if job.SkipsGap || l.Job == nil && (len(cuts) == 0 && first <= l.Cut || next <= job.Through) {
		// Cuts are gone, so the tables are backfilled. What was refused no longer matters.
		job.SkipsGap = true
		if cuts, err = m.skipTo(ctx, cmp.Or(job.Through, first)); err != nil {
			return nil, err
		}
	} else if next <= job.Through {
		return nil, m.errMissingCut(next)
	}
	b := m.newBatch(job)
	job.Through = *job.ResumesAfter
	if len(cuts) > 0 {
		job.Through = cuts[len(cuts)-1].Number
	}
	for _, name := range job.Resume {
		if stop := l.Tables[name].Stopped; stop != nil {
			b.since = change.Earliest(b.since, stop.AsOf)
		}
	}
	b.take(cuts)
	return b, nil
}

// skipTo returns one cut that stands for all up to the first sound one from a number on.
func (m *Merger) skipTo(ctx context.Context, number int64) ([]*change.Cut, error) {
	cut, err := m.cuts.FirstSound(ctx, number)
	if cut == nil {
		return nil, cmp.Or(err, m.errMissingCut(number))
	}
	cut, schemas, err := m.cuts.FirstDescribed(ctx, cut)
	if err != nil {
		return nil, err
	}
	cut = afterGap(m.Ledger(), cut, schemas)
	cut.Files = nil // they may be what was refused
	return []*change.Cut{cut}, nil
}
