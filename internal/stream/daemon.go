// Package stream wires a reader, a writer and a merger together and keeps them running.
//
// An error that may pass is retried from the latest cut; one that needs the
// operator stops the stream with nothing lost. The tests of cmd/millrace hold
// it to that, on real servers.
package stream

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/internal/notify"
	"millrace/merger"
	"millrace/merger/duckdb"
	"millrace/reader"
)

const (
	// patience is how long a stream that runs until caught up keeps retrying.
	patience = time.Minute
	// lastMerge is how long a stopping stream spends on merging its last cut.
	lastMerge = 5 * time.Second
)

// Options say how to run a stream.
type Options struct {
	Config        *config.Config
	UntilCaughtUp bool
	// AdoptSource accepts a server other than the one that the stream was read from.
	AdoptSource bool
	Now         func() time.Time
	Log         *slog.Logger
}

// Stream is a stream that holds its data directory.
type Stream struct {
	Options
	dir       DataDir
	unlock    func() error
	bucket    *bucket.Directory
	notices   notify.Local
	warehouse *duckdb.Warehouse
	merger    *merger.Merger
	monitor   monitor
}

// Open takes the data directory, and opens the bucket and the warehouse.
func Open(ctx context.Context, o Options) (_ *Stream, err error) {
	cfg := o.Config
	s := &Stream{Options: o, dir: DataDir(cfg.DataDir), bucket: bucket.NewDirectory(cfg.Bucket), notices: notify.NewLocal()}
	if s.unlock, err = s.dir.lock(ctx); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()
	if cfg.Capture {
		if err := checkBucket(s.bucket, cfg.Bucket); err != nil {
			return nil, err
		}
	}
	if cfg.Merge {
		if s.warehouse, err = createWarehouse(ctx, cfg); err != nil {
			return nil, err
		}
		if s.merger, err = merger.New(ctx, s.mergerOptions()); err != nil {
			return nil, err
		}
	}
	return s, s.dir.remember(cfg)
}

func (s *Stream) mergerOptions() merger.Options {
	cfg := s.Config
	return merger.Options{
		Bucket: s.bucket, Subscriber: s.notices, Warehouse: s.warehouse, Layout: cfg.Prefix, Names: cfg.Names,
		Interval: cfg.MergeInterval, KeepFiles: cfg.FileRetention, KeepStaging: cfg.StagingRetention, Now: s.Now, Log: s.Log,
	}
}

// Warehouse is nil if the stream only captures.
func (s *Stream) Warehouse() *duckdb.Warehouse { return s.warehouse }

// Close lets go of the data directory.
func (s *Stream) Close() error {
	err := s.bucket.Close()
	if s.warehouse != nil {
		err = errors.Join(err, s.warehouse.Close())
	}
	return errors.Join(err, s.unlock())
}

// Run replicates until the context ends, it has caught up if asked to, or the
// operator is needed.
func (s *Stream) Run(ctx context.Context) error {
	// A merge that is under way when capture ends is let finish, within a limit.
	merging, stopMerging := context.WithCancel(context.WithoutCancel(ctx))
	defer stopMerging()
	group, capturing := errgroup.WithContext(ctx)
	defer context.AfterFunc(capturing, func() { time.AfterFunc(lastMerge, stopMerging) })()
	captured := make(chan struct{})

	var incomplete error
	group.Go(func() (err error) {
		defer close(captured)
		if s.Config.Capture {
			err = s.supervise(capturing, "capture", (&capture{Stream: s}).session)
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
			return s.supervise(merging, "merge", func(ctx context.Context, working func()) error {
				return s.merger.Run(ctx, captured, working)
			})
		})
	}
	if err := errors.Join(group.Wait(), incomplete); err != nil || !s.UntilCaughtUp || ctx.Err() == nil {
		return err
	}
	return errors.New("stopped before it had caught up")
}

// supervise runs one half until it succeeds, the context ends or it needs the
// operator. The work calls working whenever it is past the last attempt's trouble.
func (s *Stream) supervise(ctx context.Context, half string, work func(ctx context.Context, working func()) error) error {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = 100*time.Millisecond, 10*time.Second
	var since time.Time
	for {
		err := work(ctx, func() {
			if s.monitor.setTrouble(half, "") {
				s.Log.Info(half + " has recovered")
			}
			since = time.Time{}
			delays.Reset()
		})
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		if since.IsZero() {
			since = s.Now()
		}
		if err == nil || ctx.Err() != nil || change.IsProblem(err) || errors.As(err, new(*reader.Incomplete)) ||
			s.UntilCaughtUp && s.Now().Sub(since) > patience {
			return err
		}
		if s.monitor.setTrouble(half, err.Error()) {
			s.Log.Warn(half+" was interrupted, and will be tried again", "error", err)
		}
		select {
		case <-time.After(delays.NextBackOff()):
		case <-ctx.Done():
			return nil
		}
	}
}
