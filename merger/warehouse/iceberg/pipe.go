package iceberg

import (
	"cmp"
	"context"
	"sync"

	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// pipeDepth is how many batches may wait to be written.
const pipeDepth = 3

// pipe writes rows in a goroutine of its own, since encoding them costs as much as getting them.
type pipe struct {
	ctx        context.Context
	full, free chan *batch
}

// write copies some rows of some columns, to be written soon.
func (p *pipe) write(columns []row.Vector, rows []int32) error {
	select {
	case b := <-p.free:
		if len(b.columns) != len(columns) {
			b.columns = make([]row.Vector, len(columns))
		}
		for i := range columns {
			b.columns[i].Set(&columns[i])
		}
		b.rows = append(b.rows[:0], rows...)
		p.full <- b
		return nil
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	}
}

// writeTo adds to a draft the rows that some work gives. The observer may be nil.
func writeTo(ctx context.Context, d *lake.Draft, columns []warehouse.Column, observer lake.Observer, work func(*pipe) error) error {
	w, err := d.NewWriter(columns, observer)
	if err != nil {
		return err
	}
	defer w.Abort()
	writing, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	p := &pipe{ctx: writing, full: make(chan *batch, pipeDepth), free: make(chan *batch, pipeDepth)}
	for range pipeDepth {
		p.free <- new(batch)
	}
	var writer sync.WaitGroup
	writer.Go(func() {
		for b := range p.full {
			if err := w.Write(ctx, b.columns, b.rows); err != nil {
				fail(err)
				return
			}
			p.free <- b
		}
	})
	err = work(p)
	close(p.full)
	writer.Wait()
	if err = cmp.Or(context.Cause(writing), err); err != nil {
		return err
	}
	return w.Close(ctx)
}
