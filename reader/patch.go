package reader

import (
	"millrace/change"
)

// Patcher is a source that can tell which of a table's rows have not changed unseen.
type Patcher interface {
	// Unsure returns the rows that the log may not account for, between two schemas of one shape. It is nil for all.
	Unsure(was, now *change.Table) *change.Subset
}

// Patch is Resync for a table of which only some partitions have changed. The backfill reads only their rows, if it can.
func (c *Capture) Patch(name change.Name, reason string) {
	t := c.Table(name)
	if t == nil {
		return
	}
	patch := !t.owesAll() && c.opts.Carried != nil && c.opts.Carried(name)
	if !patch {
		c.Resync(name, reason)
		return
	}
	c.owe(t, reason)
	t.patch = true
}

// owesAll reports whether a backfill that is yet to rank will read every row.
func (t *Table) owesAll() bool { return t.owed != "" && !t.patch }

// unsure returns the rows that a table's next backfill is to read, or nil for all.
func (c *Capture) unsure(t *Table, now *change.Table) *change.Subset {
	source, ok := c.opts.Source.(Patcher)
	if !ok || !t.patch {
		return nil
	} else if s := source.Unsure(t.schema, now); s != nil && t.shownSubset(*s) != nil {
		return s
	}
	return nil
}

// rankPatch makes the event that begins such a backfill.
func (c *Capture) rankPatch(t *Table, within *change.Subset, head Head) error {
	c.opts.Log.Info("backfill of some partitions begins", "table", t.name, "reason", t.run.Reason)
	c.clock.Next() // for its mark
	return c.emit(t, change.Event{Kind: change.BackfillBegun, Reason: t.run.Reason, Since: t.behind, Subset: t.shownSubset(*within), Time: head.Time.UTC()})
}
