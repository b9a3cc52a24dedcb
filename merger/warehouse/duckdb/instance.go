package duckdb

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	duck "github.com/duckdb/duckdb-go-bindings"
)

// instance is one opening of the file.
//
// DuckDB does not undo an append that fails halfway through a commit. The rows stay in the
// table's columns, in memory. The next commit counts them as its own, and writes them to the file
// in place of its last rows. So an instance is discarded as soon as a commit, a rollback or a
// checkpoint fails, and never writes again. The file and its write-ahead log are whole at that point.
type instance struct {
	db duck.Database
	// file is for changing the lock that DuckDB has taken. Closing it would release that lock.
	file *os.File
	// life ends when the instance is discarded, and its cause is the reason.
	life    context.Context
	discard context.CancelCauseFunc
}

const (
	allUsers = math.MaxInt32
	// leavingTime is how long the users of a discarded instance are waited for.
	leavingTime = 10 * time.Second
)

var errClosed = errors.New("DuckDB is closed")

func newInstance() *instance {
	in := new(instance)
	in.life, in.discard = context.WithCancelCause(context.Background())
	return in
}

func (in *instance) usable() bool { return in != nil && in.life.Err() == nil }

// close may be called again.
func (in *instance) close() {
	in.discard(errClosed)
	duck.Close(&in.db)
	in.db.Ptr = nil
	if in.file != nil {
		_ = in.file.Close() // nothing was written through it
		in.file = nil
	}
}

// enter keeps the instance open until leave is called. The context that it returns ends if the instance is discarded.
func (w *Warehouse) enter(ctx context.Context) (_ context.Context, _ *instance, leave func(), _ error) {
	if err := w.reopen(ctx); err != nil {
		return nil, nil, nil, err
	}
	if err := w.users.Acquire(ctx, 1); err != nil {
		return nil, nil, nil, err
	}
	in := w.instance.Load()
	if !in.usable() {
		w.users.Release(1)
		return nil, nil, nil, context.Cause(in.life)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(in.life, func() { cancel(context.Cause(in.life)) })
	return ctx, in, func() {
		stop()
		cancel(nil)
		w.users.Release(1)
	}, nil
}

// reopen opens the file, unless there is an instance that can be used.
func (w *Warehouse) reopen(ctx context.Context) error {
	if w.instance.Load().usable() {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, leavingTime)
	defer cancel()
	for !w.users.TryAcquire(allUsers) {
		select {
		case <-time.After(poll):
		case <-waiting.Done():
			return errors.Join(ctx.Err(), fmt.Errorf("%s is waiting to be opened", w.path))
		}
		if w.instance.Load().usable() {
			return nil
		}
	}
	defer w.users.Release(allUsers)
	if old := w.instance.Load(); old.usable() {
		return nil
	} else if old != nil {
		old.close()
	}
	in, err := w.open(ctx)
	if err != nil {
		return err
	}
	w.instance.Store(in)
	return nil
}
