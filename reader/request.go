package reader

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"millrace/change"
)

// keptBarriers is how many a checkpoint lists.
const keptBarriers = 8

// Request is something that capture is asked to do.
type Request struct {
	change.Request
	// Done is called once a cut records it.
	Done func() error
}

func (c *Capture) takeRequests() error {
	requests, err := c.opts.Requests()
	if err != nil || len(requests) == 0 {
		return err
	}
	for _, r := range requests {
		c.take(r)
	}
	if err := errors.Join(c.cut(true), c.opts.Sink.Wait()); err != nil {
		return fromSink(err)
	}
	c.report() // so that whoever sees a request done sees its effect
	for _, r := range requests {
		if err := r.Done(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Capture) take(r Request) {
	for _, name := range r.Tables {
		if t := c.Table(name); t != nil && r.Stop {
			c.cancelBackfill(t)
			if t.held = t.owed != ""; t.held {
				t.recovered()
			}
		} else if t != nil && r.Restart {
			c.cancelBackfill(t)
			c.plan(t, r.Reason)
			t.notBefore, t.excused, t.held, t.owed = time.Time{}, true, false, r.Reason
		} else {
			c.Resync(name, cmp.Or(r.Reason, "a request in the bucket names it"))
		}
	}
	for _, rows := range r.Rows {
		if schema := c.Known(rows.Table); schema == nil || len(schema.Key) == 0 || !slices.Equal(schema.KeyColumns(), rows.Columns) {
			c.Resync(rows.Table, r.Reason)
			continue
		}
		for _, key := range rows.Keys {
			c.markStale(c.tables[rows.Table], string(key))
		}
	}
	if r.Barrier == "" {
		return
	}
	// A barrier that is lost with the connection is asked for again.
	c.reach(func() { c.pass(change.Barrier{ID: r.Barrier, Sequence: c.clock.Sequence}) })
}

func (c *Capture) pass(b change.Barrier) {
	c.tasks.Go(func() {
		err := c.opts.Source.Settle(c.ctx)
		c.post(func() error {
			if err == nil {
				c.passed, c.cutNow = append(slices.Clone(c.passed[max(0, len(c.passed)+1-keptBarriers):]), b), true
			}
			return err
		})
	})
}
