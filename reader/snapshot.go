package reader

import (
	"millrace/avro"
	"millrace/change"
)

// Pin gives a snapshot its rank in the log, in one of two ways.
type Pin struct {
	capture *Capture
	table   *Table
	run     *backfill
	ranked  chan avro.Header
}

// At is for a snapshot that is exactly at a point. It must be called before the table can change again.
func (p *Pin) At(head Head) { p.rankIf(head, func() bool { return true }) }

// Try needs no lock. It has open take a snapshot and return the end of the log after that.
// It reports whether the snapshot has a rank, which it has if the log shows no change to the table meanwhile.
func (p *Pin) Try(open func() (Head, error)) (bool, error) {
	b := p.run
	before := b.changes.Load()
	if err := p.capture.opts.Source.Settle(b.ctx); err != nil {
		return false, err
	}
	head, err := open()
	if err != nil {
		return false, err
	}
	verdict := make(chan bool, 1)
	p.rankIf(head, func() bool {
		undisturbed := b.changes.Load() == before
		verdict <- undisturbed
		return undisturbed
	})
	select {
	case undisturbed := <-verdict:
		return undisturbed, nil
	case <-b.ctx.Done():
		return false, b.ctx.Err()
	}
}

func (p *Pin) rankIf(head Head, holds func() bool) {
	c := p.capture
	c.post(func() error {
		c.when(head.Point, func() error {
			if p.table.run != p.run || !holds() {
				return nil
			}
			err := c.rank(p.table, head)
			p.ranked <- p.run.header()
			return err
		})
		return nil
	})
}

// disturb notes that the log has changed the table's rows, or may have.
func (t *Table) disturb() {
	if t.run != nil {
		t.run.changes.Add(1)
	}
}

// snapshot reads a table in one piece. Its rows wait until the log has reached the snapshot's point, which is when their rank is known.
func (c *Capture) snapshot(t *Table, b *backfill, schema *change.Table, w *chunkWriter) error {
	pin := &Pin{capture: c, table: t, run: b, ranked: make(chan avro.Header, 1)}
	awaitRank := func() error {
		if w.header.Sequence == 0 {
			select {
			case w.header = <-pin.ranked:
			case <-b.ctx.Done():
				return b.ctx.Err()
			}
		}
		return nil
	}
	err := c.opts.Source.Snapshot(b.ctx, schema, w.chunk.Within, pin, func(row *avro.Row) error {
		if err := awaitRank(); err != nil {
			return err
		}
		return w.write(row)
	})
	if err != nil {
		return err
	}
	return awaitRank()
}

// Pinned reports whether a table will be Whole at this point of the log, once its running backfill has all its rows.
func (c *Capture) Pinned(t *Table) bool {
	return t.run != nil && t.run.Snapshot && t.owed == "" && !c.blurred(t) && !c.lacksValues(t)
}

// Retake is Resync for a cause that would spoil every backfill whose chunks are of different times. The table is read from one snapshot.
func (c *Capture) Retake(name change.Name, reason string) {
	c.Resync(name, reason)
	if t := c.Table(name); t != nil {
		if t.snapshot = true; t.run != nil && !t.run.Snapshot {
			c.cancelBackfill(t)
		}
	}
}
