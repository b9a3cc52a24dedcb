package stream

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"millrace/change"
)

// stallLimit is how long the backfills of a healthy stream may read no row.
const stallLimit = time.Minute

// Status is what the view comes to. TestStatusTellsTheTruth has its cases.
func (v *View) Status() *Status {
	s := NewStatus(v.state)
	s.Stop, s.Cut, s.Trouble = v.stop, v.cut, append(s.Trouble, v.trouble...)
	if v.retained != nil {
		s.LogRetained, s.Trouble = &v.retained.Bytes, append(s.Trouble, v.retained.Idle...)
	}
	if v.stop != nil && v.stop.Failed {
		s.Trouble = slices.Insert(s.Trouble, 0, v.stop.Cause)
	}
	if v.progress != nil {
		position := v.progress.Checkpoint.Position
		s.Position, s.CaptureLag = position.Text, Behind(v.now, position.AsOf)
	}
	if v.ledger != nil {
		v.addMerging(s)
	}
	if v.committed.Kept > 0 {
		s.LogExpires = v.committed.AsOf.Add(time.Duration(v.committed.Kept) * time.Second).Truncate(time.Second)
	}
	if v.committed.Margin(v.now) < 0.5 {
		s.Trouble = append(s.Trouble, "from "+s.LogExpires.Format(time.RFC3339)+
			" the source may purge log that is not yet captured, which costs a backfill of every table; get capture going, or keep the log for longer: binlog_expire_logs_seconds, or on RDS binlog retention hours")
	}
	tables := v.tables()
	for _, t := range tables {
		s.Tables = append(s.Tables, t.status())
	}
	v.addWaits(s, tables)
	s.Healthy = (s.State == Running || s.State == Standby) && len(s.Trouble)+len(s.Waiting) == 0 && !slices.ContainsFunc(s.Tables, TableStatus.Alarming)
	return s
}

func (v *View) addMerging(s *Status) {
	l := v.ledger
	s.MergedCut, s.DeadLetters, s.InBatch, s.Lag = l.Cut, l.Letters(), l.Job != nil, Behind(v.now, v.replicaAsOf())
	s.MergeLag = Behind(v.now, v.mergedAsOf())
	if s.DeadLetters > 0 {
		s.Trouble = append(s.Trouble, lettersTrouble(s.DeadLetters).Error())
	}
	if allowed := l.Allowed(v.now); allowed.After(v.now) {
		s.PacedUntil = allowed
	}
	if v.billed {
		s.BytesBilled = &l.Billed
	}
}

// mergedAsOf is the source's time up to which the log is merged, for the tables that follow it.
func (v *View) mergedAsOf() time.Time {
	if v.asOf.After(v.ledger.AsOf) {
		return v.asOf
	}
	return v.ledger.AsOf
}

// replicaAsOf is the source's time up to which every table is merged, or zero if that is not known.
func (v *View) replicaAsOf() time.Time {
	if v.ledger == nil {
		return time.Time{}
	}
	asOf := v.mergedAsOf()
	for _, t := range v.tables() {
		asOf = change.Earliest(asOf, t.since())
	}
	return asOf
}

// addWaits says what a running stream is waiting for.
func (v *View) addWaits(s *Status, tables []tableView) {
	switch {
	case v.wait != "":
		s.Waiting = append(s.Waiting, v.wait)
	case v.state == Starting:
		s.Waiting = append(s.Waiting, "capture is connecting to the source, checking it and finding its place in the log")
	case v.flowing && v.live && !v.progress.Listed:
		s.Waiting = append(s.Waiting, "the source has yet to list its tables")
	}
	if !v.flowing {
		return
	}
	var resyncing, first []tableView
	for _, t := range tables {
		switch {
		case t.since().IsZero() || t.unlogged != "" || t.trouble() != "" || t.pending.Held:
		case !t.first():
			resyncing = append(resyncing, t)
		case t.pending.Owed != "" || t.pending.Backfill != nil:
			first = append(first, t)
		}
	}
	if len(resyncing) > 0 {
		s.Waiting = append(s.Waiting, some(resyncing)+" will be current only after a resync: "+resyncing[0].reason())
	}
	if stalled := v.now.Sub(v.advanced); len(first) > 0 && v.live && stalled > stallLimit {
		s.Waiting = append(s.Waiting, fmt.Sprintf("the first backfill of %s has read no row for %v; it waits for %s",
			some(first), stalled.Round(time.Second), cmp.Or(first[0].pending.WaitsFor, "the source's answer")))
	}
	// Without capture at hand, an old cut may only mean a source at rest. One that is not merged is late all the same.
	if !v.live {
		if !v.unmerged.IsZero() && v.now.Sub(v.unmerged) > v.maxLag {
			s.Waiting = append(s.Waiting, toMerge(v.now.Sub(v.unmerged)))
		}
		return
	}
	if read := v.progress.Checkpoint.Position.AsOf; !read.IsZero() && v.now.Sub(read) > v.maxLag {
		s.Waiting = append(s.Waiting, fmt.Sprintf("capture has %v of the log still to read", v.now.Sub(read).Round(time.Second)))
	} else if v.ledger != nil && !v.mergedAsOf().IsZero() && v.now.Sub(v.mergedAsOf()) > v.maxLag {
		s.Waiting = append(s.Waiting, toMerge(v.now.Sub(v.mergedAsOf())))
	}
}

func toMerge(lag time.Duration) string {
	return fmt.Sprintf("the warehouse has the changes of %v still to merge", lag.Round(time.Second))
}

func some(tables []tableView) string {
	if len(tables) == 1 {
		return tables[0].pending.Table.String()
	}
	return fmt.Sprintf("%s and %d more", tables[0].pending.Table, len(tables)-1)
}
