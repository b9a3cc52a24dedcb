package reader

import (
	"slices"
	"time"

	"millrace/change"
)

// Progress is the state of a capture. It shares nothing with the capture.
type Progress struct {
	Checkpoint change.Checkpoint
	Schemas    []*change.Table
	// Listed is true once the source has said which tables it has.
	Listed bool
}

func (c *Capture) report() {
	c.opts.Report(Progress{Checkpoint: c.checkpoint(true), Schemas: c.Schemas(), Listed: c.listed})
}

// asOf is the source's time up to which the log has been read. After a gap that is where the gap begins, until the first boundary.
func (c *Capture) asOf() time.Time {
	if c.at == (Point{}) && c.opts.Resume != nil {
		return c.opts.Resume.Position.AsOf
	}
	return c.opts.Source.Position().AsOf
}

// fallBehind notes that the cuts lack changes to a table from here on.
func (c *Capture) fallBehind(t *Table) {
	if t.behind.IsZero() {
		t.behind = c.asOf()
	}
}

// explain adds to a table's state what only a report has.
func (c *Capture) explain(t *Table, p *change.Pending) {
	p.WaitsFor = c.waitsFor(t)
	if t.failures > 0 && len(t.stale)+len(t.lacks) > 0 { // its rows cannot be read again
		p.Since = change.Earliest(p.Since, t.failing)
	}
}

// waitsFor is empty unless the table has a backfill to make, and no row of it is being read.
func (c *Capture) waitsFor(t *Table) string {
	b := t.run
	switch {
	case t.steady() || t.held:
		return ""
	case c.opts.Now().Before(t.notBefore) && t.failures > 0:
		return "its next attempt"
	case c.opts.Now().Before(t.notBefore):
		return "the pause after its last backfill"
	case b == nil && c.awaitsParent(t):
		return "the backfill of a table that it refers to"
	case b == nil:
		return "its schema to be read from the source, and the log to reach that point"
	case b.ending:
		return "the log to be read up to the time of its last row"
	case !b.settled:
		return "the source's queries to see all that its log has sent"
	case !b.splitting && !slices.ContainsFunc(b.chunks, func(ch *chunk) bool { return ch.reading }):
		return "one of the backfill_workers"
	}
	return ""
}
