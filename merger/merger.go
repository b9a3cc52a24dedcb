// Package merger is the loop that takes cuts from the bucket, has them planned, and commits them to a warehouse.
//
// A table moves from cut to cut in one transaction that also holds its entry in the ledger, so each change takes
// effect once. The tables of a source transaction move together. TestFailureAtEveryStep holds it to that in every
// warehouse, and TestMergerKilledAtEveryStep in e2e/cloud does for a real process.
package merger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/notify"
	"millrace/merger/cuts"
	"millrace/merger/dataflow"
	"millrace/merger/deadletter"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

const (
	// A bucket's own notification of a file comes before the file's cut, so a
	// look that finds nothing is repeated this often, this far apart.
	secondLooks = 3
	secondLook  = 2 * time.Second
)

// Options are a merger's settings and surroundings.
type Options struct {
	Bucket     bucket.Bucket
	Subscriber notify.Subscriber
	Warehouse  warehouse.Warehouse
	Layout     change.Layout
	Names      schema.Templates
	Interval   time.Duration
	// KeepFiles and KeepStaging are how long what is merged stays. 0 is for ever, and KeepStaging may be NoStaging.
	KeepFiles, KeepStaging time.Duration
	Shard                  state.Shard
	// Queue takes what cannot be loaded. A letter is tried again at RetryInterval, up to RetryLimit times.
	Queue         deadletter.Queue
	RetryInterval time.Duration
	RetryLimit    int
	// Mode is that of a table. If it is nil, all are Merged.
	Mode func(change.Name) state.Mode
	// Combine, if set, gives the name that a table shares with others, or none.
	Combine func(change.Name) change.Name
	// Privacy says which columns a history may not keep once its table has lost them.
	Privacy change.Privacy
	Shaping dataflow.Shaping
	// Datastream says how to merge the files of a bucket that has no cuts.
	Datastream dataflow.Files
	// Scratch is a folder for rows on their way to the warehouse.
	Scratch string
	Now     func() time.Time
	Log     *slog.Logger
}

// Merger is used by one goroutine, apart from Ledger, Hurry, Notice, Restage and HoldStaging.
type Merger struct {
	Options
	capabilities warehouse.Capabilities
	cuts         cuts.Store
	ledger       atomic.Pointer[state.Ledger]
	// fresh is false while the warehouse may hold a ledger other than that one.
	fresh bool
	// cleared are the closed letters whose records are gone.
	cleared map[string]bool
	// tried holds, by id, the hash of each record that the latest replays read.
	tried map[string][sha256.Size]byte

	// settled is true once every table that can has followed the settings. unchanged are those that cannot.
	settled   bool
	unchanged map[change.Name]bool

	asked map[change.Name]state.Resync
	hurry chan struct{}
	// holds counts those who need staging to stay. emptied is the latest ledger that had no staged rows to let go.
	holds   atomic.Int32
	emptied *state.Ledger
	// pauses are those of the stopped tables.
	pauses  map[change.Name]pause
	repairs chan repair

	// listed is when the bucket last had no cut beyond the ledger's.
	listed time.Time
	// noted is when this warehouse last left its note in the bucket.
	noted  time.Time
	finder *dataflow.Finder

	// pace has all that was spent, and stored is the ledger's that it last took in.
	pace, stored state.Pace
	unrecorded   int64 // bytes billed that the ledger does not have yet
}

// New returns a merger that has not read its ledger yet.
func New(o Options) *Merger {
	m := &Merger{
		Options: o, capabilities: o.Warehouse.Capabilities(), cuts: cuts.Store{Bucket: o.Bucket, Layout: o.Layout},
		unchanged: map[change.Name]bool{}, tried: map[string][sha256.Size]byte{}, pauses: map[change.Name]pause{}, hurry: make(chan struct{}, 1), repairs: make(chan repair, 1),
	}
	m.finder = &dataflow.Finder{Cuts: m.cuts, Files: o.Datastream, Queue: o.Queue, Now: o.Now, Log: o.Log, Deferred: map[string]change.Name{}}
	return m
}

// Ledger is the state of the warehouse, or nil before it is first read. The result never changes.
func (m *Merger) Ledger() *state.Ledger { return m.ledger.Load() }

// Forget has the ledger read again before the next merge.
func (m *Merger) Forget() { m.fresh = false }

// Load reads the warehouse's progress, and makes sure that it is this bucket's.
func (m *Merger) Load(ctx context.Context) (err error) {
	defer func() { m.fresh = err == nil }()
	ledger, err := state.Read(ctx, m.Warehouse, m.Shard)
	if err != nil {
		return err
	}
	m.ledger.Store(ledger)
	m.listed = time.Time{}
	if ledger.Cut == 0 {
		return nil
	}
	cut, err := m.cuts.Read(ctx, ledger.Cut)
	if cut == nil && err == nil {
		cut, err = m.cuts.FirstSound(ctx, ledger.Cut)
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
		Cause: fmt.Sprintf("the warehouse has merged a cut that was later removed from %s and written again", m.Layout.Cuts()),
		Fix:   "begin again with a new warehouse, which is rebuilt from the bucket",
	}
}

func errOtherStream(layout change.Layout) error {
	return &change.Problem{
		Cause: fmt.Sprintf("the warehouse holds another stream's tables, or this stream's bucket was lost: its cuts are not under %s in this bucket", layout),
		Fix:   "give the --bucket and --prefix that it was built from. If that bucket is lost, see docs/guides/recover.md. If two streams are to share the warehouse, give each its own --prefix",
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
		m.fresh = err == nil
		if !errors.Is(err, warehouse.ErrConflict) {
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
	if err := m.finishJob(ctx); err != nil {
		return err
	}
	if err := m.followSettings(ctx); err != nil {
		return err
	}
	if err := m.drainDatastream(ctx); err != nil {
		return err
	}
	for more := true; more; {
		if m.Ledger().Job == nil && m.Ledger().Letters() >= maxLetters {
			return cmp.Or(m.retryLetters(ctx), errQueueFull)
		}
		if err := m.replayCascades(ctx); err != nil {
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
	for _, chore := range []func(context.Context) error{m.replayCascades, m.revealLate, m.retryLetters, m.askForResyncs, m.repair, m.forgetFolders, m.sweep, m.emptyStaging, m.expire} {
		if err := chore(ctx); err != nil {
			return err
		}
	}
	m.forgetPauses()
	m.renewNote(ctx)
	return nil
}

// finishJob carries out a stored job, unless mergeCuts will.
func (m *Merger) finishJob(ctx context.Context) (err error) {
	job := m.Ledger().Job
	if job == nil || job.Through > 0 && job.ResumesAfter == nil {
		return nil
	}
	b := m.newBatch(new(*job))
	if job.ResumesAfter != nil {
		if b, err = m.catchUp(ctx, b.job); err != nil {
			return err
		}
	}
	if err := m.rest(ctx); err != nil {
		return err
	}
	return b.run(ctx)
}
