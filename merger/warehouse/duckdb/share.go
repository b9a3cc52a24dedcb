package duckdb

import (
	"context"
	"errors"
	"sync"

	"millrace/change"
	"millrace/merger/warehouse"
)

// columnMemory is what a transaction cannot spill, for each column of the tables that it changes.
const columnMemory = 100 << 10

// share keeps that to two thirds of the memory.
func (w *Warehouse) share(columns int) float64 {
	return float64((columns+len(warehouse.Metadata()))*columnMemory) * 1.5 / float64(w.memory)
}

// admit is called before the transaction changes a table's rows.
func (tx *tx) admit(t *warehouse.Staging) error {
	if _, ok := tx.staged[t.Name]; ok {
		return nil
	}
	tx.staged[t.Name] = amount{}
	share := tx.w.share(len(t.Columns))
	tx.w.firstRows.add(t.Name, share)
	columns := int64(len(t.Columns) + len(warehouse.Metadata()))
	wider := columns > tx.w.columns.Load()
	if wider {
		tx.w.columns.Store(columns)
	}
	if tx.filled += share; tx.filled <= 1 && !wider {
		return nil
	}
	if err := tx.endFeed(); err != nil {
		return err
	}
	return tx.w.limitMemory(tx.conn, tx.filled)
}

// admitAnew is admit for a replica that is made anew, and may or may not get rows.
func (tx *tx) admitAnew(t *warehouse.Staging) error {
	first := &tx.w.firstRows
	first.emptied(t.Name)
	first.add(t.Name, tx.w.share(len(t.Columns)))
	defer first.emptied(t.Name)
	return tx.admit(t)
}

// firstRows accounts for the tables that may have been empty. What could not be
// spilled in their transaction stays so after it, until a checkpoint.
type firstRows struct {
	mu     sync.Mutex
	past   map[change.Name]bool // the tables that have had theirs
	filled float64
}

func (f *firstRows) add(staging change.Name, share float64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.past[staging] {
		f.past[staging], f.filled = true, f.filled+share
	}
}

// emptied says that a staging table or its replica may have no rows again.
func (f *firstRows) emptied(staging change.Name) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.past, staging)
}

func (f *firstRows) share() float64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.filled
}

func (f *firstRows) checkpointed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.filled = 0
}

// freeFirstRows makes a checkpoint if they would crowd a transaction.
// A reader can prevent that, and the result is then the share that they take.
func (w *Warehouse) freeFirstRows(c *conn) (crowding float64, _ error) {
	share := w.firstRows.share()
	if share <= 0.25 {
		return 0, nil
	}
	err := w.checkpoint(c)
	if errors.Is(err, errCheckpointLater) {
		return share, nil
	}
	return 0, err
}

// hold implements warehouse.Capabilities.BlockReaders. The release may be called again.
func (w *Warehouse) hold(ctx context.Context) (release func(), err error) {
	return sync.OnceFunc(func() { w.whole.Release(1) }), w.whole.Acquire(ctx, 1)
}

// beginReading opens a reader's snapshot, between two batches.
func (w *Warehouse) beginReading(c *conn) error {
	release, err := w.hold(c.ctx)
	if err != nil {
		return err
	}
	defer release()
	return c.exec("BEGIN TRANSACTION READ ONLY", "FROM _millrace.sizes") // it is taken at the first read
}
