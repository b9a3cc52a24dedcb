package reader

import (
	"millrace/avro"
)

// Pin gives a snapshot its rank in the log, in one of two ways.
type Pin struct {
	capture *Capture
	// writers has one for each table of the snapshot.
	writers []*chunkWriter
	ranked  chan struct{}
}

// At is for a snapshot that is exactly at a point. It must be called before the table can change again.
func (p *Pin) At(head Head) { p.rankIf(head, func() bool { return true }) }

// Try needs no lock. It has open take a snapshot and return the end of the log after that.
// It reports whether the snapshot has a rank, which it has if the log shows no change to the table meanwhile.
func (p *Pin) Try(open func() (Head, error)) (bool, error) {
	ctx, before := p.writers[0].run.ctx, p.changes()
	if err := p.capture.opts.Source.Settle(ctx); err != nil {
		return false, err
	}
	head, err := open()
	if err != nil {
		return false, err
	}
	verdict := make(chan bool, 1)
	p.rankIf(head, func() bool {
		undisturbed := p.changes() == before
		verdict <- undisturbed
		return undisturbed
	})
	select {
	case undisturbed := <-verdict:
		return undisturbed, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (p *Pin) changes() (count int64) {
	for _, w := range p.writers {
		count += w.run.changes.Load()
	}
	return count
}

func (p *Pin) rankIf(head Head, holds func() bool) {
	c, first := p.capture, p.writers[0]
	c.post(func() error {
		c.when(head.Point, func() error {
			if first.table.run != first.run || !holds() {
				return nil
			}
			if f := first.run.family; len(f.tables) > 1 {
				f.sequence = c.clock.Sequence + 1
			}
			for _, w := range p.writers {
				if err := c.rank(w.table, head); err != nil {
					return err
				}
				w.header = w.run.header()
			}
			close(p.ranked)
			return nil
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

// snapshot reads some tables in one piece. Their rows wait until the log has reached the snapshot's point, which is when their rank is known.
func (c *Capture) snapshot(writers []*chunkWriter) error {
	pin := &Pin{capture: c, writers: writers, ranked: make(chan struct{})}
	ctx, waiting := writers[0].run.ctx, true
	awaitRank := func() error {
		if waiting {
			select {
			case <-pin.ranked:
				waiting = false
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}
	parts := make([]Part, len(writers))
	for i, w := range writers {
		parts[i] = Part{Table: w.schema, Within: w.chunk.Within, Emit: func(row *avro.Row) error {
			if err := awaitRank(); err != nil {
				return err
			}
			return w.write(row)
		}}
	}
	var err error
	if len(parts) == 1 {
		err = c.opts.Source.Snapshot(ctx, parts[0].Table, parts[0].Within, pin, parts[0].Emit)
	} else {
		err = c.opts.Source.(FamilyScanner).SnapshotAll(ctx, parts, pin)
	}
	if err != nil {
		return err
	}
	return awaitRank()
}

// Pinned reports whether a table will be Whole at this point of the log, once its running backfill has all its rows.
func (c *Capture) Pinned(t *Table) bool {
	return t.run != nil && t.run.Snapshot && t.owed == "" && !c.blurred(t) && !c.lacksValues(t)
}
