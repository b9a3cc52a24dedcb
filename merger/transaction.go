package merger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"millrace/change"
)

// transact commits the work of some tables. Nothing can be taken out of a transaction,
// so it begins again without the pieces that prove unloadable, and without the tables that are refused.
func (b *batch) transact(ctx context.Context, turn Turn, tables []change.Name, entries func() []Entry) error {
	refused := Refusal{}
	for {
		err := b.attempt(ctx, turn, tables, entries(), refused)
		if more, ok := errors.AsType[Refusal](err); ok {
			maps.Copy(refused, more)
		} else if rejection, ok := errors.AsType[*Rejection](err); !ok || !b.reject(rejection, tables) {
			return err
		}
	}
}

func (b *batch) attempt(ctx context.Context, turn Turn, tables []change.Name, entries []Entry, refused Refusal) error {
	tx, err := b.Warehouse.Begin(ctx, turn)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	working, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var works []*work
	// stored are the tables as the commit leaves them.
	var stored []*Target
	for _, name := range tables {
		t, err := b.stopped(name, turn)
		if err != nil {
			return err
		} else if t != nil {
			stored = append(stored, t)
		} else {
			works = append(works, b.newWork(working, tx, b.target(name), refused))
		}
	}
	if err := b.cascade(ctx, works); err != nil {
		return err
	}
	if err := b.move(tx, works); err != nil {
		return err
	}
	var group sync.WaitGroup
	for _, w := range works {
		if b.stagers.Acquire(working, 1) != nil {
			break
		}
		group.Go(func() {
			defer b.stagers.Release(1)
			if err := w.do(); err != nil {
				fail(b.blame(fmt.Errorf("%s: %w", w.Source, err), w.Source))
			}
		})
	}
	if group.Wait(); working.Err() != nil {
		return context.Cause(working)
	}
	damaged := Refusal{}
	for _, w := range works {
		maps.Copy(damaged, w.damaged)
		stored = append(stored, w.result())
	}
	if len(damaged) > 0 {
		return damaged
	}
	for _, t := range stored {
		t.Revision, t.Turn = t.Revision+1, turn.String()
		entries = append(entries, t.entry())
	}
	if err := tx.Commit(entries); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range stored {
		b.logStop(b.next.Tables[t.Source].Stopped, t)
		b.next.Tables[t.Source] = t
	}
	for _, w := range works {
		for _, l := range w.posted {
			b.Log.Warn("dead letter", "table", w.Source, "id", l.ID, "cause", l.summary())
		}
	}
	return nil
}
