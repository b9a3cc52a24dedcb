package postgres

import (
	"fmt"
	"slices"
	"time"

	"millrace/reader"
)

// A table whose changes are not all in the log is copied when the server's statistics show others.

// copyAnyway is how many intervals it goes without a copy, where those statistics may be off.
const copyAnyway = 60

// lastCopy is that of such a table.
type lastCopy struct {
	at     time.Time
	writes string
}

func (s *Source) copyIfDue(c *reader.Capture, f finding) {
	e := f.entry
	was, _ := definitionOf(f.was) // it has been read
	now, _ := definitionOf(f.now)
	writes := fmt.Sprint(e.OID)
	for _, l := range e.Leaves {
		writes += fmt.Sprint(" ", l.Node, l.Writes)
	}
	last, copied := s.watch.copies[e.OID]
	since := time.Since(last.at)
	changed, counted := !copied || writes != last.writes || s.server.standby, false // which counts none of its primary's writes
	// A run that ends cannot wait for the statistics, which lag.
	if was.Inserts && now.Inserts && now.Counted != "" && !c.Once() && !s.server.standby {
		changed, counted = now.changedSince(was), s.server.version >= 15_00_00 // version 14 may drop some
	}
	if s.watch.copies == nil {
		s.watch.copies = map[uint32]lastCopy{}
	}
	switch {
	case copied && since < s.cfg.CopyInterval:
		return
	case !copied && c.Fresh(e.Name): // that backfill may be older than these statistics
		writes = ""
	case changed || !counted && copied && since >= copyAnyway*s.cfg.CopyInterval:
		c.Resync(e.Name, reader.ReasonCopy)
	case copied || counted:
		return
	}
	s.watch.copies[e.OID] = lastCopy{time.Now(), writes}
}

// changedSince reports whether a table whose Inserts are logged may have had an update or a delete.
func (def *definition) changedSince(was *definition) bool {
	return def.Counted != was.Counted || slices.ContainsFunc(def.Stores, func(s store) bool { return s.Changes != was.store(s.OID).Changes })
}

// store is empty if it has none with that oid.
func (def *definition) store(oid uint32) store {
	if i := slices.IndexFunc(def.Stores, func(s store) bool { return s.OID == oid }); i >= 0 {
		return def.Stores[i]
	}
	return store{}
}

// keepCounts leaves a table's as they were at its last backfill.
func (f *finding) keepCounts() {
	if f.now == nil {
		return
	}
	was, _ := definitionOf(f.was) // both have been read
	now, _ := definitionOf(f.now)
	if !was.Inserts || !now.Inserts {
		return
	}
	now.Counted = was.Counted
	for i, s := range now.Stores {
		now.Stores[i].Changes = was.store(s.OID).Changes
	}
	f.now = now.with(f.now)
}
