package lease

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"
)

// In each term a holder adds this many notes, and one that waits looks this often.
const (
	renewals = 4
	looks    = 10
)

// Tenure is the time for which a process holds the lease.
type Tenure struct {
	// Before is the note that it began after.
	Before Note

	lease   *Lease
	held    context.Context
	end     context.CancelCauseFunc
	keeping sync.WaitGroup

	mu      sync.Mutex
	number  int64
	renewed time.Time // when the newest note was begun
}

func (t *Tenure) keep() {
	t.held, t.end = context.WithCancelCause(context.Background())
	t.keeping.Go(func() {
		for {
			select {
			case <-time.After(t.lease.Note().Term / renewals):
				_ = t.renew(t.held, 0) // an outage shows in Check
			case <-t.held.Done():
				return
			}
		}
	})
}

// Over reports whether the lease is known to be lost, or was released.
func (t *Tenure) Over() bool { return t.held.Err() != nil }

// During returns a context that also ends with the tenure.
func (t *Tenure) During(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(t.held, cancel)
	return ctx, func() { stop(); cancel() }
}

// Check succeeds only if nobody else can take the lease for half a term.
func (t *Tenure) Check(ctx context.Context) error { return t.renew(ctx, t.lease.Note().Term/2) }

// renew adds a note, unless the newest is younger than some age.
func (t *Tenure) renew(ctx context.Context, age time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Over() {
		return ErrLost
	} else if time.Since(t.renewed) < age {
		return nil
	}
	err := t.add(ctx, t.lease.Note())
	if errors.Is(err, ErrLost) {
		t.end(err)
	} else if err != nil {
		return fmt.Errorf("renew the lease: %w", err)
	}
	return err
}

func (t *Tenure) add(ctx context.Context, note Note) error {
	own := t.lease.Note()
	ctx, cancel := context.WithTimeout(ctx, own.Term)
	defer cancel()
	for note.Cut = max(note.Cut, t.Before.Cut); ; {
		began := time.Now()
		err := t.lease.add(ctx, t.number+1, note)
		if err == nil {
			t.number, t.renewed = t.number+1, began
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		// It may be our own, whose reply was lost.
		number, newest, err := t.lease.Newest(ctx)
		if err != nil {
			return err
		} else if newest.Holder != own.Holder {
			return ErrLost
		}
		t.number = number
	}
}

// Release lets another process take the lease at once. If that fails, it waits out the term.
func (t *Tenure) Release() {
	over := t.Over()
	t.end(nil)
	t.keeping.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	if own := t.lease.Note(); !over {
		ctx, cancel := context.WithTimeout(context.Background(), own.Term/renewals)
		defer cancel()
		_ = t.add(ctx, Note{Cut: own.Cut})
	}
}
