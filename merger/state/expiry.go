package state

import "time"

// Expirable is the last sequence, up to a limit, that a table's staging can do without.
func (l *Ledger) Expirable(t *Table, through int64) int64 {
	if t.Mode == StagingOnly {
		return 0
	}
	through = min(through, t.Last, t.needed()-1)
	for _, name := range t.Origins {
		if origin := l.Tables[name]; origin != nil && (origin.Backfill != nil || origin.LacksRows()) {
			through = min(through, origin.needed()-1)
		}
	}
	return through
}

// needed is the first sequence that an unfinished backfill will build from, or that a letter's replay merges again.
func (t *Table) needed() int64 {
	first := int64(1<<63 - 1)
	if t.Backfill != nil {
		first = t.Backfill.Sequence
	}
	if t.Unmerged != 0 {
		first = min(first, t.Unmerged)
	}
	for _, l := range t.OpenLetters() {
		if l.Cut == 0 || t.Superseded(l) {
			continue
		}
		first = min(first, l.File.First)
		if len(t.Key) == 0 && t.Rebuildable() {
			first = min(first, t.Base)
		}
	}
	return first
}

// ExpirableRound is the last round, up to a limit, that its staging can do without.
func (t *Table) ExpirableRound(through int64) int64 {
	if !t.Inferred || t.Mode == StagingOnly || t.HeldRound > 0 {
		return 0
	}
	return min(through, t.Round)
}

// ReplacedBy returns the table's first few stored backfills, which later ones had replaced by some time.
func (t *Table) ReplacedBy(at time.Time) []StoredBackfill {
	n := 0
	for n < len(t.Backfills) && !t.Backfills[n].Replaced.IsZero() && !t.Backfills[n].Replaced.After(at) {
		n++
	}
	return t.Backfills[:n]
}

// Vacant reports whether the warehouse holds nothing of a table once staging has expired up to a sequence, and awaits nothing either.
func (l *Ledger) Vacant(t *Table, through int64) bool {
	awaited := t.Backfill != nil || t.Stopped != nil || len(t.Letters) > 0 || t.Inferred || t.Mode == StagingOnly
	return t.Phase == Detached && !t.Exists && !awaited && max(t.Expired, l.Expirable(t, through)) >= t.Last
}

// KeepsOnlyRows reports whether a table has no use for a backfill that another has replaced. Otherwise that is part of its history.
func (t *Table) KeepsOnlyRows() bool {
	return t.Mode != StagingOnly && t.Mode != AppendOnly && len(t.Origins) == 0
}
