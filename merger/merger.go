// Package merger stages the files that cuts name, or else Datastream's, and merges them into the replica.
//
// A table moves from cut to cut in one warehouse transaction that also holds its
// entry in the ledger, so each change takes effect once. The tables of a source
// transaction move together. TestFailureAtEveryStep holds it to that in every
// warehouse, and TestMergerKilledAtEveryStep in e2e/cloud does for a real process.
package merger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/notify"
)

const (
	// A batch takes whole cuts until it has this many, or this many files.
	batchCuts  = 1000
	batchFiles = 200_000
	// A bucket's own notification of a file comes before the file's cut, so a
	// look that finds nothing is repeated this often, this far apart.
	secondLooks = 3
	secondLook  = 2 * time.Second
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
	Shard                  Shard
	// Queue takes what cannot be loaded. A letter is tried again at RetryInterval, up to RetryLimit times.
	Queue         Queue
	RetryInterval time.Duration
	RetryLimit    int
	// Mode is that of a table that is new to the warehouse. If it is nil, all are Merged.
	Mode    func(change.Name) Mode
	Shaping Shaping
	Foreign Foreign
	// Scratch is a folder for loose rows on their way to the warehouse.
	Scratch string
	Now     func() time.Time
	Log     *slog.Logger
}

// Merger is used by one goroutine, apart from Ledger, Hurry, Notice, Audit and Restage.
type Merger struct {
	Options
	traits  Traits
	stagers *semaphore.Weighted
	ledger  atomic.Pointer[Ledger]
	// fresh is false while the warehouse may hold a ledger other than that one.
	fresh bool
	// cleared are the closed letters whose records are gone.
	cleared map[string]bool
	// tried holds, by id, the hash of each record that the latest replays read.
	tried sync.Map

	asked map[change.Name]Want
	hurry chan struct{}
	// pauses are those of the stopped tables.
	pauses  map[change.Name]pause
	repairs chan repair

	// listed is when the bucket last had no cut beyond the ledger's.
	listed time.Time
	search search

	// pace has all that was spent, and stored is the ledger's that it last took in.
	pace, stored Pace
	unrecorded   int64 // bytes billed that the ledger does not have yet
}

// New returns a merger that has not read its ledger yet.
func New(o Options) *Merger {
	m := &Merger{Options: o, traits: o.Warehouse.Traits(), stagers: semaphore.NewWeighted(1), hurry: make(chan struct{}, 1)}
	m.pauses, m.repairs, m.search.deferred = map[change.Name]pause{}, make(chan repair, 1), map[string]change.Name{}
	if remote := m.traits.Remote; remote != nil {
		m.stagers = semaphore.NewWeighted(int64(remote.Stagers))
	}
	return m
}

// Ledger is the state of the warehouse, or nil before it is first read. The result never changes.
func (m *Merger) Ledger() *Ledger { return m.ledger.Load() }

// Forget has the ledger read again before the next merge.
func (m *Merger) Forget() { m.fresh = false }

// Load reads the warehouse's progress, and makes sure that it is this bucket's.
func (m *Merger) Load(ctx context.Context) (err error) {
	defer func() { m.fresh = err == nil }()
	ledger, err := ReadLedger(ctx, m.Warehouse, m.Shard)
	if err != nil {
		return err
	}
	m.ledger.Store(ledger)
	if m.listed = (time.Time{}); ledger.Cut == 0 {
		return nil
	}
	cut, err := m.readCut(ctx, ledger.Cut)
	if cut == nil && err == nil {
		cut, err = m.firstSound(ctx, ledger.Cut)
	}
	if err == nil && (cut == nil || cut.Stream != ledger.Stream) {
		return errOtherStream(m.Layout)
	} else if err == nil && cut.Number == ledger.Cut {
		return m.follows(ledger.Sum, cut.Sum)
	}
	return err
}

// follows compares the checksums that the warehouse and the bucket have for one cut.
func (m *Merger) follows(merged, stored uint32) error {
	if merged == stored || merged == 0 || stored == 0 {
		return nil
	}
	return &change.Problem{
		Cause: fmt.Sprintf("the warehouse has merged a cut that was later removed from %s and made anew", m.Layout.Cuts()),
		Fix:   "begin again with a new warehouse, which is rebuilt from the bucket",
	}
}

func errOtherStream(layout change.Layout) error {
	return &change.Problem{
		Cause: fmt.Sprintf("the warehouse was built from a stream that is not under %s in this bucket", layout),
		Fix:   "give the --bucket and --prefix that it was built from, or use a new warehouse",
	}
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
	for looks := 0; ; {
		final := waiting.Err() != nil
		var err error
		if looks, err = m.round(ctx, waiting, looks, working); err != nil || final {
			return err
		}
	}
}

// Hurry has Run look at the bucket without waiting out its interval.
func (m *Merger) Hurry() {
	select {
	case m.hurry <- struct{}{}:
	default:
	}
}

// round merges, and then waits out the interval or, if there was nothing to
// merge, for a notification. It counts down the looks that the last one has earned.
func (m *Merger) round(ctx, waiting context.Context, looks int, working func()) (int, error) {
	rest, cancel := context.WithTimeout(waiting, m.Interval)
	var listener sync.WaitGroup
	defer listener.Wait()
	defer cancel()
	before := m.Ledger()
	if err := cmp.Or(ctx.Err(), m.Drain(ctx)); err != nil {
		return 0, err
	}
	working()
	listener.Go(func() {
		select {
		case <-m.hurry:
			cancel()
		case <-rest.Done():
		}
	})
	if before == nil || m.Ledger().Sequence != before.Sequence || m.Ledger().Round != before.Round {
		<-rest.Done()
		return 0, nil
	}
	if looks > 0 {
		select {
		case <-rest.Done():
		case <-time.After(secondLook):
		}
		return looks - 1, nil
	}
	if err := m.Subscriber.Wait(rest); rest.Err() == nil {
		return secondLooks, err
	}
	return 0, nil
}

// Drain merges all the cuts that the bucket has, tries the dead letters that
// are due, and removes what has expired.
func (m *Merger) Drain(ctx context.Context) error {
	for {
		if !m.fresh {
			if err := m.Load(ctx); err != nil {
				return err
			}
		}
		before := m.Ledger()
		err := m.drain(ctx)
		// A commit that failed may have worked all the same, and only the warehouse knows.
		if m.fresh = err == nil; !errors.Is(err, ErrMoved) {
			return err
		}
		if err := m.Load(ctx); err != nil {
			return err
		}
		if reflect.DeepEqual(before, m.Ledger()) {
			return err
		}
	}
}

func (m *Merger) drain(ctx context.Context) error {
	if err := m.finishPlan(ctx); err != nil {
		return err
	}
	if err := m.drainForeign(ctx); err != nil {
		return err
	}
	for more := true; more; {
		if m.Ledger().Plan == nil && m.Ledger().Letters() >= maxLetters {
			return cmp.Or(m.retry(ctx), errQueueFull)
		}
		if err := m.redo(ctx); err != nil {
			return err
		}
		// A stopped table may be what holds up the others, so it goes first.
		resumed, err := m.resume(ctx)
		if err != nil {
			return err
		}
		if more, err = m.mergeCuts(ctx); err != nil {
			return err
		}
		more = more || resumed || m.hasUntried()
	}
	for _, job := range []func(context.Context) error{m.redo, m.retry, m.ask, m.repair, m.forgetFolders, m.expire} {
		if err := job(ctx); err != nil {
			return err
		}
	}
	m.forgetPauses()
	return nil
}

// finishPlan carries out a stored plan, unless mergeCuts will.
func (m *Merger) finishPlan(ctx context.Context) (err error) {
	plan := m.Ledger().Plan
	if plan == nil || plan.Through > 0 && plan.Resumes == nil {
		return nil
	}
	b := m.newBatch(plan)
	if plan.Resumes != nil {
		if b, err = m.catchUp(ctx, new(*plan)); err != nil {
			return err
		}
	}
	if err := m.rest(ctx); err != nil {
		return err
	}
	return b.run(ctx)
}

// mergeCuts merges one batch, and reports whether there may be another.
func (m *Merger) mergeCuts(ctx context.Context) (more bool, err error) {
	if err := m.rest(ctx); err != nil {
		return false, err
	}
	began := m.Now()
	cuts, more, err := m.nextCuts(ctx)
	if len(cuts) == 0 || err != nil {
		return false, err
	}
	b, err := m.batchOf(cuts)
	if err == nil {
		err = b.run(ctx)
	}
	if err != nil {
		return false, fmt.Errorf("merge cuts %d to %d: %w", cuts[0].Number, cuts[len(cuts)-1].Number, err)
	}
	m.Log.Debug("merged", "cut", b.Through, "tables", len(b.steps), "took", m.Now().Sub(began))
	return more, nil
}

// nextCuts returns the cuts of the stored plan, or else as many as make a batch.
func (m *Merger) nextCuts(ctx context.Context) (cuts []*change.Cut, more bool, err error) {
	l := m.Ledger()
	first, last := l.Cut+1, int64(math.MaxInt64)
	if l.Plan != nil {
		last = l.Plan.Through
	}
	if l.Plan == nil || !l.Plan.Leap {
		cuts, more, err = m.readBatch(ctx, first, last, l.Plan != nil)
	}
	if len(cuts) == 0 && err == nil && (l.Plan == nil || l.Plan.Leap) {
		cut, err := m.leap(ctx)
		if cut == nil {
			return nil, false, err
		}
		return []*change.Cut{cut}, true, nil
	}
	if next := first + int64(len(cuts)); err == nil && l.Plan != nil && next <= last {
		return nil, false, m.errMissingCut(next)
	}
	return cuts, more || l.Plan != nil, err
}

// readBatch reads cuts from the first to the last, and stops at one that is missing.
// Unless all are wanted, it also stops once they make a batch, and reports that.
func (m *Merger) readBatch(ctx context.Context, first, last int64, all bool) (cuts []*change.Cut, full bool, _ error) {
	var files, size int64
	var batch joining
	perTable, crowded := map[change.Name]int{}, false
	for number := first; number <= last; number++ {
		if !all && (len(cuts) == batchCuts || crowded || files >= batchFiles || size >= m.traits.BatchBytes) {
			return cuts, true, nil
		}
		cut, err := m.readCut(ctx, number)
		if cut == nil {
			return cuts, false, err
		} else if !batch.join(cut) && !all {
			return cuts, true, nil
		}
		cuts, files = append(cuts, cut), files+int64(len(cut.Files))
		for _, f := range cut.Files {
			if m.Shard.Has(f.Table) {
				size += f.Size
				perTable[f.Table]++
				crowded = crowded || m.traits.Remote != nil && perTable[f.Table] >= m.traits.Remote.TableFiles
			}
		}
	}
	return cuts, false, nil
}
