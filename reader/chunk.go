package reader

import (
	"context"
	"errors"

	"golang.org/x/time/rate"

	"millrace/avro"
	"millrace/change"
)

// ThrottleRows is how many rows pass between two looks at the limit and the clock.
const ThrottleRows = 64

// BackfillOptions say whether to backfill, and how hard to press the source.
type BackfillOptions struct {
	// Automatic backfills the tables that exist when they join the stream.
	Automatic bool
	// Except, if set, are the tables that it leaves out.
	Except func(change.Name) bool
	// Workers is the most queries that read tables at once.
	Workers   int
	ChunkRows int64
	// RowsPerSecond limits all workers together, unless it is 0.
	RowsPerSecond int64
}

// Covers reports whether a table is backfilled when it joins the stream.
func (o BackfillOptions) Covers(name change.Name) bool {
	return o.Automatic && (o.Except == nil || !o.Except(name))
}

// Limiter holds all who share it to the limit.
func (o BackfillOptions) Limiter() *rate.Limiter {
	if o.RowsPerSecond == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(o.RowsPerSecond), max(ThrottleRows, int(o.RowsPerSecond/20)))
}

// Chunk is the rows of one. It keeps a throttled chunk near a second, since its query holds up DDL.
func (o BackfillOptions) Chunk() int64 {
	if o.RowsPerSecond == 0 {
		return o.ChunkRows
	}
	return min(o.ChunkRows, max(1, o.RowsPerSecond/int64(o.Workers)))
}

// read starts a worker on a chunk.
func (c *Capture) read(t *Table, b *backfill, ch *chunk) {
	ch.reading = true
	ch.rows.Store(0)
	c.workers++
	schema, out := t.schema, c.opts.Sink.Chunk(t.mask.Schema)
	w := &chunkWriter{
		capture: c, ctx: b.ctx, chunk: ch, out: out, mask: c.newMask(t),
		envelope: avro.NewEnvelope(t.mask.Schema, c.opts.Stream, true),
		header:   b.header(),
	}
	c.tasks.Go(func() {
		var err error
		if !b.Snapshot {
			err = c.opts.Source.Scan(b.ctx, schema, ch.Range, w.write)
		} else {
			err = c.snapshot(t, b, schema, w)
		}
		var head Head
		if err = errors.Join(err, out.Close(), w.throttle(int(ch.rows.Load()%ThrottleRows))); err == nil {
			head, err = c.opts.Source.Head(b.ctx)
		}
		// If the capture ends first, the result below is never looked at.
		unclaimed := context.AfterFunc(b.ctx, out.Discard)
		c.post(func() error {
			c.workers--
			ch.reading = false
			switch {
			case !unclaimed():
			case err == nil:
				c.keep(t, b, ch, out, head)
			default:
				out.Discard()
				if b.Snapshot {
					c.cancelBackfill(t)
				}
				c.fail(t, err)
			}
			return nil
		})
	})
}

func (b *backfill) header() avro.Header {
	return avro.Header{Op: change.Insert, Sequence: b.Sequence, Stamp: change.Stamp{Second: b.Second}}
}

// chunkWriter writes the rows of one chunk, no faster than the limit.
type chunkWriter struct {
	capture  *Capture
	ctx      context.Context
	chunk    *chunk
	out      change.Chunk
	mask     *avro.Mask
	envelope *avro.Envelope
	header   avro.Header
}

func (w *chunkWriter) write(row *avro.Row) error {
	switch w.chunk.rows.Add(1) % ThrottleRows {
	case 0:
		if err := w.throttle(ThrottleRows); err != nil {
			return err
		}
	case 1:
		w.header.ReadMillis = w.capture.opts.Now().UnixMilli()
	}
	return w.envelope.Write(w.out, &w.header, w.mask.Apply(row))
}

func (w *chunkWriter) throttle(rows int) error { return w.capture.limiter.WaitN(w.ctx, rows) }
