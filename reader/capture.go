package reader

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"millrace/change"
)

const (
	// pulse is how often capture looks at retries, requests and progress.
	pulse = 100 * time.Millisecond
	// idleCut is how often a position that moved is committed with no changes.
	idleCut = time.Minute
	// minPatience is the least time that a cut waits for stale rows, so that it holds whole transactions.
	minPatience = time.Second
	// stopGrace is how long the last cut may take once capture is told to stop.
	stopGrace = 20 * time.Second
)

// Options are a capture's settings and surroundings.
type Options struct {
	Source Source
	Sink   Sink
	// Stream is the stream_name of every record.
	Stream   string
	Selected func(change.Name) bool
	Privacy  change.Privacy
	// Filters is nil if no table has one. Otherwise Source is a Comparer.
	Filters Filters
	// Carried, if set, are the tables whose replicas can carry unchanged values forward. Of any other, a partial row is read from the source.
	Carried func(change.Name) bool
	// TrueTimes, if set, are the tables whose changes keep their times at the start of a backfill. Those of any other
	// are put off to the next second, for those who order the files by their times.
	TrueTimes func(change.Name) bool
	// Copies is true if others may read the files, and need those rows whole as well.
	Copies   bool
	Interval time.Duration
	Backfill BackfillOptions
	// UntilCaughtUp ends the capture once all that the source held at its start is in a cut.
	UntilCaughtUp bool

	// Resume and Schemas come from the latest cut. Resume is nil for a new stream.
	Resume  *change.Checkpoint
	Schemas []*change.Table
	// Survey is for a new stream without a backfill.
	Survey Survey
	// Gap, if set, is why the log does not continue from Resume.
	Gap string
	// Failover is true if the log continues on another server.
	Failover bool
	// Retracted are the tables of the Retractions that ended the captures just before.
	Retracted []change.Name

	// Requests returns those that wait.
	Requests func() ([]Request, error)
	// Report is told of progress several times a second.
	Report func(Progress)
	Now    func() time.Time
	Log    *slog.Logger
}

// Capture is one run over a source's log, from a cut until it stops or fails.
// All its state belongs to the goroutine that follows the log. Slow work runs
// in tasks, whose results are applied between transactions.
type Capture struct {
	opts   Options
	ctx    context.Context // of the tasks
	commit context.Context // outlives a stop, for the last cut
	tasks  sync.WaitGroup

	attention atomic.Bool
	wake      chan struct{}
	cutDue    atomic.Bool
	pulseDue  atomic.Bool
	mu        sync.Mutex
	inbox     []func() error

	clock  change.Clock
	at     Point
	marks  []mark // by point
	midway bool   // rows of an unfinished transaction are in the sink
	links  links
	passed []change.Barrier
	// retracted is a point after all that Options.Retracted is about.
	retracted Point
	// cascaded is true if the next cut has a file that cascades, and cutNow if it must not get one.
	cascaded, cutNow bool
	overdue          time.Time // since when a cut has been waiting for stale rows
	staleness        staleness
	// cuts counts those that this capture has made.
	cuts int

	tables  map[change.Name]*Table
	places  int      // how many of them count against MaxTables
	pending []*Table // those that are not simply being followed
	schemas []*change.Table
	version int                  // counts changes to the schemas
	veiled  map[change.Name]bool // what Veiled has found of them
	marked  map[string][]change.Mark

	// listed is true once the source has said which tables it has.
	listed bool

	relist, listing, describing, settling bool
	altered                               map[change.Name]bool // since the descriptions on their way were asked for
	listAfter                             time.Time
	workers                               int
	limiter                               *rate.Limiter
	caughtUp                              bool
	saved                                 saved
	inspection                            inspection
}

// mark is something to do when the log reaches a point.
type mark struct {
	at Point
	do func() error
}

var errFinished = errors.New("caught up")

// Run captures until the context ends or, if asked, it has caught up, and
// returns nil in both cases. What it read whole is committed however it ends.
func Run(ctx context.Context, o Options) error {
	tasks, stopTasks := context.WithCancel(ctx)
	commit, stopCommit := context.WithCancel(context.WithoutCancel(ctx))
	defer stopCommit()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, stopCommit) })()
	c := &Capture{
		opts: o, ctx: tasks, commit: commit, wake: make(chan struct{}, 1),
		tables: map[change.Name]*Table{}, altered: map[change.Name]bool{}, marked: map[string][]change.Mark{}, relist: true, limiter: o.Backfill.Limiter(),
	}
	defer func() {
		stopTasks()
		c.tasks.Wait()
		for _, t := range c.pending {
			c.cancelBackfill(t)
		}
	}()

	if err := c.begin(); err != nil {
		return err
	}
	c.tasks.Go(c.tick)
	err := o.Source.Follow(ctx, c)
	if errors.Is(err, errFinished) {
		err = c.stuck()
	} else if ctx.Err() != nil {
		err = nil
	}
	var broken sinkError
	if errors.As(err, &broken) {
		return broken.error
	}
	if !c.midway {
		err = errors.Join(err, c.cut(true))
	}
	return errors.Join(err, o.Sink.Wait())
}

// sinkError marks a failure after which the sink's contents cannot be trusted.
type sinkError struct{ error }

func fromSink(err error) error {
	if err == nil {
		return nil
	}
	return sinkError{err}
}

func (c *Capture) begin() error {
	if err := c.restore(); err != nil {
		return err
	}
	if err := c.takeRequests(); err != nil {
		return err
	}
	c.pulseDue.Store(true)
	c.attention.Store(true)
	head, err := c.opts.Source.Head(c.ctx)
	if err != nil {
		return err
	}
	if c.retracted = head.Point; c.opts.UntilCaughtUp {
		c.reach(func() { c.caughtUp, c.staleness.caughtUp = true, c.staleness.round })
	}
	return nil
}

func (c *Capture) tick() {
	cuts, pulses := time.NewTicker(c.opts.Interval), time.NewTicker(pulse)
	defer cuts.Stop()
	defer pulses.Stop()
	for {
		select {
		case <-cuts.C:
			c.cutDue.Store(true)
		case <-pulses.C:
			c.pulseDue.Store(true)
		case <-c.ctx.Done():
			return
		}
		c.alert()
	}
}

func (c *Capture) alert() {
	c.attention.Store(true)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Wake fires when there is work for Boundary.
func (c *Capture) Wake() <-chan struct{} { return c.wake }

// post hands a task's result to the capture's goroutine.
func (c *Capture) post(result func() error) {
	c.mu.Lock()
	c.inbox = append(c.inbox, result)
	c.mu.Unlock()
	c.alert()
}

// when arranges for do to run at the first boundary that is not before a point.
func (c *Capture) when(at Point, do func() error) {
	i := len(c.marks)
	for i > 0 && at.Before(c.marks[i-1].at) {
		i--
	}
	c.marks = slices.Insert(c.marks, i, mark{at, do})
}

func (c *Capture) markDue() bool { return len(c.marks) > 0 && !c.at.Before(c.marks[0].at) }

// Boundary tells the capture that the log is between transactions at a point.
func (c *Capture) Boundary(at Point) error {
	c.at, c.midway, c.links.first = at, false, nil
	if !c.attention.Load() && !c.markDue() {
		return nil
	}
	c.attention.Store(false)
	c.mu.Lock()
	results := c.inbox
	c.inbox = nil
	c.mu.Unlock()
	for _, apply := range results {
		if err := apply(); err != nil {
			return err
		}
	}
	if c.markDue() { // marks make events
		if err := c.Define(); err != nil {
			return err
		}
	}
	for c.markDue() {
		next := c.marks[0]
		c.marks = c.marks[1:]
		if err := next.do(); err != nil {
			return err
		}
	}
	c.links.first = nil
	return c.advance()
}

// advance starts the work that is now possible, and cuts if it is time.
func (c *Capture) advance() error {
	if c.pulseDue.Swap(false) {
		if err := c.takeRequests(); err != nil {
			return err
		}
		c.report()
	}
	busy := slices.ContainsFunc(c.pending, func(t *Table) bool { return t.backfilled })
	c.pending = slices.DeleteFunc(c.pending, func(t *Table) bool {
		t.listed = !t.steady() || c.blurred(t) || len(t.lacks) > 0 || c.lacksValues(t)
		if !t.listed {
			t.urgent, t.backfilled = false, false
		}
		return !t.listed
	})
	c.list()
	c.inspectOften()
	c.describe()
	c.schedule()
	c.refresh()
	// While a row's move is awaited, the log comes first. A query for each transaction would let the source get
	// further ahead, so that every query missed a row and the run never ended.
	if c.caughtUp && !slices.ContainsFunc(c.pending, c.awaitsMove) {
		if err := c.readLacks(c.pending); err != nil {
			return err
		}
	}
	if c.caughtUp && !c.relist && !c.listing && !slices.ContainsFunc(c.pending, c.awaited) {
		return errFinished
	}
	due, err := c.due()
	if err != nil {
		return err
	}
	// The end of the last backfill is worth a cut: readers are waiting for it.
	if c.cutNow || due || busy && len(c.pending) == 0 {
		return fromSink(c.cut(false))
	}
	return nil
}

// due reports whether the interval asks for a cut. That waits a while for the
// rows and values that are being read again, which belong with their transactions.
func (c *Capture) due() (bool, error) {
	if c.cutDue.Swap(false) && c.overdue.IsZero() {
		c.overdue = c.opts.Now()
	}
	switch {
	case c.overdue.IsZero():
		return false, nil
	case c.opts.Now().Sub(c.overdue) >= max(c.opts.Interval, minPatience):
		return true, nil
	case slices.ContainsFunc(c.pending, c.blurred) || slices.ContainsFunc(c.pending, c.awaitsMove):
		return false, nil
	}
	err := c.readLacks(c.pending)
	return !slices.ContainsFunc(c.pending, c.awaitsMove), err
}

// settledHead is the end of the log, once queries see all that it had delivered at the call.
func (c *Capture) settledHead() (Head, error) {
	if err := c.opts.Source.Settle(c.ctx); err != nil {
		return Head{}, err
	}
	return c.opts.Source.Head(c.ctx)
}
