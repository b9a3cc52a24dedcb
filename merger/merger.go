// Package merger stages the files that cuts name and merges them into the replica.
//
// It moves from cut to cut in one warehouse transaction that also holds its own
// progress, so each change takes effect once and a reader sees no half of a
// source transaction. TestFailureAtEveryStep in merger/duckdb holds it to that.
package merger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/notify"
)

// One transaction takes whole cuts until it has this many, or this many bytes of files.
const (
	batchCuts  = 1000
	batchBytes = 256 << 20
)

// Options are a merger's settings and surroundings.
type Options struct {
	Bucket     bucket.Bucket
	Subscriber notify.Subscriber
	Warehouse  Warehouse
	Layout     change.Layout
	Names      Templates
	Interval   time.Duration
	// KeepFiles and KeepStaging are how long what is merged stays. 0 is for ever.
	KeepFiles, KeepStaging time.Duration
	Now                    func() time.Time
	Log                    *slog.Logger
}

// Merger is used by one goroutine, apart from Ledger.
type Merger struct {
	Options
	ledger atomic.Pointer[Ledger]
}

// New reads the warehouse's progress, and makes sure that it is this bucket's.
func New(ctx context.Context, o Options) (*Merger, error) {
	m := &Merger{Options: o}
	return m, m.load(ctx)
}

// Ledger is the state of the warehouse. The result never changes.
func (m *Merger) Ledger() *Ledger { return m.ledger.Load() }

func (m *Merger) load(ctx context.Context) error {
	ledger, err := m.Warehouse.Ledger(ctx)
	if err != nil {
		return err
	}
	m.ledger.Store(ledger)
	if ledger.Cut > 0 {
		cut, err := m.readCut(ctx, ledger.Cut)
		if err == nil && (cut == nil || cut.Stream != ledger.Stream) {
			return errOtherStream(m.Layout)
		}
		if err != nil {
			return err
		}
	}
	// A cut that is missing would otherwise look like the end of the stream.
	names, err := m.Bucket.List(ctx, m.Layout.Cuts())
	next := ledger.Cut + 1
	for _, name := range names {
		if number, ok := m.Layout.CutNumber(name); ok && number == next {
			next++
		} else if ok && number > next {
			if cut, err := m.readCut(ctx, next); cut != nil || err != nil { // it came during the listing
				return err
			}
			return &change.Problem{
				Cause: fmt.Sprintf("the warehouse needs %s, which the bucket no longer has", m.Layout.Cut(next)),
				Fix:   "restore it or the warehouse from a backup, or begin again with a new data directory and bucket",
			}
		}
	}
	return err
}

func errOtherStream(layout change.Layout) error {
	return &change.Problem{
		Cause: fmt.Sprintf("the warehouse was built from a stream that is not under %s in this bucket", layout),
		Fix:   "give the --bucket and --prefix that it was built from, or use a new --data-dir",
	}
}

// readCut returns nil if there is no such cut.
func (m *Merger) readCut(ctx context.Context, number int64) (*change.Cut, error) {
	name := m.Layout.Cut(number)
	data, err := bucket.Read(ctx, m.Bucket, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return change.DecodeCut(name, data)
}

// Run merges at most once in each interval, and calls working after each look
// at the bucket. Once last is closed it merges what is left at once, and returns.
func (m *Merger) Run(ctx context.Context, last <-chan struct{}, working func()) error {
	waiting, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		select {
		case <-last:
			stop()
		case <-waiting.Done():
		}
	})
	for {
		final := waiting.Err() != nil
		if err := m.round(ctx, waiting, working); err != nil || final {
			return err
		}
	}
}

// round merges, and then waits out the interval or, if there was nothing to
// merge, for a notification.
func (m *Merger) round(ctx, waiting context.Context, working func()) error {
	rest, cancel := context.WithTimeout(waiting, m.Interval)
	defer cancel()
	before := m.Ledger().Sequence
	if err := cmp.Or(ctx.Err(), m.Drain(ctx)); err != nil {
		return err
	}
	working()
	if m.Ledger().Sequence != before {
		<-rest.Done()
	} else if err := m.Subscriber.Wait(rest); rest.Err() == nil {
		return err
	}
	return nil
}

// Drain merges all the cuts that the bucket has, and removes what has expired.
func (m *Merger) Drain(ctx context.Context) error {
	for more := true; more; {
		var cuts []*change.Cut
		var err error
		if cuts, more, err = m.nextCuts(ctx); err != nil {
			return err
		}
		if len(cuts) > 0 {
			if err := m.transact(ctx, func(b *batch) error { return b.apply(cuts) }); err != nil {
				return fmt.Errorf("merge cuts %d to %d: %w", cuts[0].Number, cuts[len(cuts)-1].Number, err)
			}
		}
	}
	return m.expire(ctx)
}

func (m *Merger) nextCuts(ctx context.Context) (cuts []*change.Cut, more bool, err error) {
	for size := int64(0); len(cuts) < batchCuts && size < batchBytes; {
		cut, err := m.readCut(ctx, m.Ledger().Cut+int64(len(cuts))+1)
		if cut == nil {
			return cuts, false, err
		}
		cuts = append(cuts, cut)
		for _, f := range cut.Files {
			size += f.Size
		}
	}
	return cuts, true, nil
}

// transact commits some work together with the ledger that it leaves.
func (m *Merger) transact(ctx context.Context, work func(*batch) error) error {
	tx, err := m.Warehouse.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	ledger := *m.Ledger()
	ledger.Format, ledger.Revision, ledger.Tables = change.Format, ledger.Revision+1, maps.Clone(ledger.Tables)
	b := &batch{Merger: m, ctx: ctx, tx: tx, next: &ledger, tables: map[change.Name]*tableWork{}}
	if err := work(b); err != nil {
		return err
	}
	if err := tx.Commit(&ledger.Progress, b.changed()); err != nil {
		// It may have worked all the same, and only the warehouse knows.
		tx.Rollback()
		if stored, readErr := m.Warehouse.Ledger(context.WithoutCancel(ctx)); readErr == nil {
			m.ledger.Store(stored)
		}
		return err
	}
	m.ledger.Store(&ledger)
	m.Log.Debug("merged", "cut", ledger.Cut, "tables", len(b.tables))
	return nil
}
