// Package stream wires a reader, a writer and a merger together and keeps them running.
//
// Each of its jobs is retried from the latest cut, whatever has failed, while the others go on. Only
// a start with wrong settings ends a daemon. TestWhatIsFatal and the tests in e2e/faults hold it to that.
package stream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/internal/lease"
	"millrace/internal/notify"
	"millrace/internal/query"
	"millrace/merger"
	"millrace/merger/dataflow"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/duckdb"
	"millrace/merger/warehouse/iceberg"
	"millrace/reader"
)

const (
	// maxRounds is how often a stream that runs until caught up goes back to capture for the merger.
	maxRounds = 20
	// lastMerge is how long a stopping stream spends on merging its last cut.
	lastMerge = 5 * time.Second
)

// Options say how to run a stream.
type Options struct {
	Config        *config.Config
	UntilCaughtUp bool
	// AdoptSource accepts a server other than the one that the stream was read from.
	AdoptSource bool
	// Started, if set, is called when a run follows the log, stands by, has only to merge, or has begun to retry.
	Started func()
	// Sole reports whether the process has just been started for this stream alone. If it is nil, it has.
	Sole func() bool
	// Borrowed is true if the run is another command's, whose settings are not to be remembered.
	Borrowed bool
	// Locked is true if the caller holds the data directory.
	Locked bool
	Now    func() time.Time
	Log    *slog.Logger
}

// Stream is a stream that holds its data directory.
type Stream struct {
	Options
	dir       DataDir
	unlock    func() error
	bucket    bucket.Store
	queue     bucket.Store
	transform dataflow.Transform
	notices   notify.Local
	pubsub    *pubsub.Client
	topic     *notify.Topic
	publisher notify.Publisher
	lease     *lease.Lease
	tenure    atomic.Pointer[lease.Tenure]
	warehouse warehouse.Warehouse
	merger    *merger.Merger
	queries   *query.Pool // nil unless it merges into DuckDB
	monitor   monitor
	journal   journal
	retention retention
	// asked is true if this process has left a request in the bucket.
	asked atomic.Bool
	// asks counts those requests, and answered is one more than the count at which the bucket was last seen to have none.
	asks, answered atomic.Int64
	verifying      *semaphore.Weighted
	verifications  verifyJobs
	// ranBefore is true if a stream had been run in the data directory when this one was opened.
	ranBefore bool
	// resumes is true for a daemon whose capture had begun by then. No fault of the warehouse's may keep it from going on.
	resumes bool
	// ending is why the stream stops, if that is a failure.
	ending error
}

// Open takes the data directory, and opens the bucket and the warehouse.
func Open(ctx context.Context, o Options) (_ *Stream, err error) {
	cfg := o.Config
	s := &Stream{Options: o, dir: DataDir(cfg.DataDir), notices: notify.NewLocal(), verifying: semaphore.NewWeighted(1)}
	if err := cfg.CheckKey(); err != nil {
		return nil, err
	}
	for _, note := range cfg.Notes {
		s.Log.Info(note)
	}
	if s.unlock = func() error { return nil }; !o.Locked {
		if s.unlock, err = s.dir.Lock(ctx); err != nil {
			return nil, err
		}
	}
	s.journal.load(s.dir)
	defer func() {
		if err != nil {
			s.ending = Explain(cfg, err)
			err = errors.Join(s.ending, s.Close())
		}
	}()
	if s.ranBefore = s.dir.HasRun(); !o.Borrowed {
		if err := s.dir.noteStart(); err != nil {
			return nil, err
		}
	}
	s.resumes = cfg.Capture && s.dir.hasCaptured(cfg) && !o.UntilCaughtUp && !o.Borrowed
	if err := s.dir.share(cfg); err != nil {
		return nil, err
	} else if s.bucket, err = OpenBucket(ctx, cfg); err != nil {
		return nil, err
	}
	if folder, ok := s.bucket.(*bucket.Directory); ok && s.dir.hasBegun(cfg) {
		folder.Expect()
	}
	if s.publisher, s.lease = s, s.newLease(); cfg.Capture {
		if err := checkUploads(s.bucket, cfg); err != nil {
			return nil, err
		}
	}
	if err := s.openNotices(ctx); err != nil {
		return nil, err
	}
	if cfg.Merge {
		if err := s.openMerger(ctx); err != nil {
			return nil, err
		}
	}
	if o.Borrowed {
		return s, nil
	}
	return s, s.dir.remember(cfg)
}

// openMerger finds a warehouse of another stream before capture can begin a new one.
// An outage does not keep capture from beginning: the merger tries again.
func (s *Stream) openMerger(ctx context.Context) error {
	cfg := s.Config
	var err error
	if cfg.DLQBucket != "" {
		if s.queue, err = OpenQueue(ctx, cfg); err != nil {
			return err
		}
	}
	if s.transform, err = openTransform(ctx, cfg, s.Now, s.Log); err != nil {
		return err
	}
	w, err := newWarehouse(ctx, cfg, s.Log)
	if err != nil {
		return err
	}
	s.warehouse, s.merger = w, s.newMerger(w)
	if embedded, ok := w.(*duckdb.Warehouse); ok {
		s.queries = query.NewPool(embedded)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if tables, ok := w.(*iceberg.Warehouse); ok {
		err = tables.Check(ctx)
	}
	f := fault{err: Explain(cfg, cmp.Or(err, s.merger.Load(ctx))), record: record{reached: s.ranBefore}, awaited: s.UntilCaughtUp || s.Borrowed}
	if f.needsOperator() && !s.resumes {
		return f.err
	}
	return nil
}

func (s *Stream) newMerger(w warehouse.Warehouse) *merger.Merger {
	cfg := s.Config
	return merger.New(merger.Options{
		Bucket: s.bucket, Subscriber: s.notices, Warehouse: w, Layout: cfg.Prefix, Names: cfg.Names, Shard: cfg.Shard,
		Interval: cfg.MergeInterval, KeepFiles: cfg.FileRetention, KeepStaging: cfg.StagingRetention, Now: s.Now, Log: s.Log,
		Queue: s.Queue(), RetryInterval: cfg.RetryInterval, RetryLimit: cfg.RetryLimit,
		Mode: cfg.ModeOf, Combine: cfg.Combine.Of, Scratch: cfg.DataDir, Privacy: cfg.Privacy(), Shaping: shaping(cfg, s.transform), Datastream: datastreamFiles(cfg),
	})
}

// runsJobs reports whether the warehouse is a service that runs and bills jobs.
func (s *Stream) runsJobs() bool { return s.warehouse != nil && s.warehouse.Capabilities().Jobs != nil }

// Answer runs a user's query or export.
func (s *Stream) Answer(ctx context.Context, r query.Request, out io.Writer) error {
	if !s.Config.Warehouse.Embedded() {
		return errNotEmbedded(s.Config)
	} else if s.queries == nil {
		return &change.Problem{Cause: "this stream has no embedded warehouse", Fix: "ask the Millrace that merges it"}
	} else if err := s.dir.CheckReplica(); err != nil {
		return err
	}
	return s.queries.Run(ctx, r, out)
}

// Close lets go of the data directory.
func (s *Stream) Close() (err error) {
	s.verifications.interruptDetached()
	s.verifications.detached.Wait()
	s.resign()
	if s.topic != nil {
		s.topic.Close()
	}
	if s.pubsub != nil {
		err = s.pubsub.Close()
	}
	for _, c := range []io.Closer{s.bucket, s.queue, s.warehouse} {
		if c != nil {
			err = errors.Join(err, c.Close())
		}
	}
	if !s.Borrowed {
		s.noteStop(errors.Join(s.ending, err))
	}
	return errors.Join(err, s.unlock())
}

// Run replicates until the context ends, it has caught up if asked to, or a fault is fatal.
func (s *Stream) Run(ctx context.Context) (err error) {
	s.monitor.begin()
	defer func() {
		s.verifications.interruptDetached()
		s.monitor.end()
		s.ending = err
	}()
	if !s.Config.Capture {
		if err := s.dir.noteContinued(); err != nil {
			return err
		}
		s.started()
	}
	for round := 1; ; round++ {
		// What the merger asks for at the end is part of catching up.
		err := s.run(ctx)
		caughtUp := err == nil || errors.Is(err, ErrLetters)
		if !caughtUp || !s.UntilCaughtUp || !s.Config.Capture || s.merger == nil || s.Ledger().Resyncs() == 0 {
			return err
		} else if round == maxRounds {
			return errors.New("some tables keep needing another resync; millrace status names them")
		}
	}
}

func (s *Stream) run(ctx context.Context) error {
	// A merge that is under way when capture ends is let finish, within a limit.
	merging, stopMerging := context.WithCancel(context.WithoutCancel(ctx))
	defer stopMerging()
	group, capturing := errgroup.WithContext(ctx)
	grace := lastMerge
	if s.runsJobs() { // whose merges take longer, and whose jobs go on without us
		grace = 0
	}
	defer context.AfterFunc(capturing, func() { time.AfterFunc(grace, stopMerging) })()
	if subscribes(s.Config) && !s.UntilCaughtUp {
		group.Go(func() error { return s.supervise(capturing, job{name: subscriptionJob, run: s.listen}) })
	}
	if s.Config.VerifyInterval > 0 && s.merger != nil && !s.UntilCaughtUp {
		group.Go(func() error { return s.supervise(capturing, job{name: verifyJob, run: (&schedule{Stream: s}).run}) })
	}
	captured := make(chan struct{})

	var incomplete error
	group.Go(func() (err error) {
		defer close(captured)
		if s.Config.Capture {
			c := &capture{Stream: s}
			err = s.supervise(capturing, job{name: captureJob, run: c.turn, record: c.record})
		} else if !s.UntilCaughtUp {
			<-capturing.Done()
		}
		if errors.As(err, new(*reader.Incomplete)) { // the other tables are still to be merged
			incomplete, err = err, nil
		}
		return err
	})
	if s.merger != nil {
		group.Go(func() error {
			merge := func(ctx context.Context, working func()) error { return s.merge(ctx, captured, working) }
			return s.supervise(merging, job{name: mergeJob, run: merge, record: s.mergeRecord})
		})
	}
	if err := group.Wait(); err != nil || !s.UntilCaughtUp {
		return errors.Join(err, incomplete)
	} else if ctx.Err() != nil && incomplete == nil {
		return errors.New("stopped before it had caught up")
	}
	if s.merger == nil {
		return incomplete
	} else if refusals := s.Ledger().Refusals(); refusals != nil {
		return errors.Join(incomplete, reader.NewIncomplete(refusals))
	} else if letters := s.Ledger().Letters(); letters > 0 && incomplete == nil {
		return lettersTrouble(letters)
	}
	return incomplete
}
