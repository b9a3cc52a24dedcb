package daemon

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	pb "cloud.google.com/go/datastream/apiv1/datastreampb"
	"google.golang.org/protobuf/proto"

	"millrace/internal/config"
	"millrace/internal/stream"
)

// retryAfter is how long a stream that cannot be opened rests. What it needs may have been mended by then.
const retryAfter = 15 * time.Second

// deletedFolder takes a deleted stream's data directory when another stream needs its place.
const deletedFolder = "deleted-streams"

// Unit is one of a daemon's streams, whatever its state.
type Unit struct {
	Name string
	// Fixed is true if the settings describe it, so that the API changes only its state.
	Fixed  bool
	daemon *Daemon

	// users keeps the stream open under a request.
	users sync.RWMutex

	mu     sync.Mutex
	record record
	// cfg is nil if the record does not come to valid settings.
	cfg *config.Config
	// fingerprint is that of cfg when it was given. It belongs to whoever holds the daemon's changing.
	fingerprint config.Fingerprint
	// stream is nil until it is opened. It stays open while it is paused, so it can be queried.
	stream  *stream.Stream
	held    context.Context
	release context.CancelFunc
	closing func() error

	// done is nil unless it runs. It is closed once halt has had its effect.
	done     chan struct{}
	halt     context.CancelFunc
	draining bool
	// launches counts how often it was run or paused.
	launches int
	failure  error
	failedAt time.Time
	samples  []Sample
}

// ID is what commands call it.
func (u *Unit) ID() string { return ID(u.Name) }

// Config is nil if the stream's definition is not valid.
func (u *Unit) Config() *config.Config {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.cfg
}

// Dir is its data directory.
func (u *Unit) Dir() stream.DataDir {
	if u.ID() == config.DefaultStream {
		return stream.DataDir(u.daemon.Config.DataDir)
	}
	return u.daemon.dirOf(u.ID())
}

// wish is the state that the operator wants.
func (u *Unit) wish() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case !u.Fixed && !u.record.Started:
		return stream.NotStarted
	case u.Dir().IsPaused() && !u.daemon.Borrowed:
		return stream.Paused
	}
	return stream.Running
}

// sole reports whether the daemon has just been started for this stream alone.
func (u *Unit) sole() bool {
	u.mu.Lock()
	first := u.launches <= 1
	u.mu.Unlock()
	return first && u.daemon.alone(u)
}

func (u *Unit) open() error {
	u.mu.Lock()
	o, opened, invalid := u.daemon.Options.Options, u.stream != nil, u.failure
	o.Config, o.Log, o.Locked = u.cfg, u.daemon.logOf(u.Name), u.ID() == config.DefaultStream
	o.AdoptSource, o.Started = o.AdoptSource && u.held == nil, func() { u.fail(nil); u.daemon.Started() }
	o.Sole = u.sole
	u.mu.Unlock()
	if opened {
		return nil
	} else if o.Config == nil {
		return invalid
	}
	if moved, err := u.Dir().MakeWay(o.Config, filepath.Join(u.daemon.Config.DataDir, deletedFolder), o.Now()); err != nil {
		return err
	} else if moved != "" {
		o.Log.Info("the data of a deleted stream of this name has been moved", "to", moved)
	}
	s, err := stream.Open(u.daemon.life, o)
	if err != nil {
		return err
	}
	closing, err := u.daemon.Opened(u)
	if err != nil {
		return errors.Join(err, s.Close())
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.stream, u.closing = s, closing
	u.held, u.release = context.WithCancel(context.Background())
	return nil
}

// close is for a stream that is not running.
func (u *Unit) close() error {
	u.mu.Lock()
	s, closing, release := u.stream, u.closing, u.release
	u.stream = nil
	u.mu.Unlock()
	if s == nil {
		return nil
	}
	release()
	u.users.Lock()
	defer u.users.Unlock()
	return errors.Join(closing(), s.Close())
}

// ErrClosed refuses a request that needs the stream's bucket or warehouse.
var ErrClosed = errors.New("the stream has not started")

// Use keeps the stream open while work goes on. Its context ends if the stream is to be closed.
func (u *Unit) Use(ctx context.Context, work func(context.Context, *stream.Stream) error) error {
	u.users.RLock()
	defer u.users.RUnlock()
	u.mu.Lock()
	s, held := u.stream, u.held
	u.mu.Unlock()
	if s == nil {
		return ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(held, cancel)()
	return work(ctx, s)
}

// launch opens the stream, and runs it unless it is paused.
func (u *Unit) launch() {
	d, paused := u.daemon, u.wish() == stream.Paused
	ctx, halt := context.WithCancel(d.life)
	done := make(chan struct{})
	u.mu.Lock()
	u.done, u.halt, u.launches = done, halt, u.launches+1
	u.mu.Unlock()
	go func() {
		defer close(done)
		defer halt()
		for {
			err := u.open()
			if err == nil && !paused {
				err = u.Use(ctx, func(ctx context.Context, s *stream.Stream) error { return s.Run(ctx) })
			} else if err == nil && !d.UntilCaughtUp {
				_ = u.Use(ctx, func(ctx context.Context, s *stream.Stream) error { s.Guard(ctx); return nil }) // or it is closed
			}
			// Unless it was halted, a run ends only for a fault that its supervisor has found fatal.
			if u.fail(err); err != nil && ctx.Err() == nil && u.sole() {
				d.stop(err)
			}
			if err == nil || ctx.Err() != nil || d.UntilCaughtUp {
				return
			}
			select {
			case <-time.After(retryAfter):
			case <-ctx.Done():
				return
			}
		}
	}()
}

func (u *Unit) fail(err error) {
	u.mu.Lock()
	news := err != nil && (u.failure == nil || u.failure.Error() != err.Error())
	if u.failure = err; news {
		u.failedAt = u.daemon.Now()
	}
	u.mu.Unlock()
	if news && !u.daemon.alone(u) && !u.daemon.UntilCaughtUp {
		u.daemon.logOf(u.Name).Error("the stream has failed, and will be tried again", "error", err)
	}
}

// wait returns how its run has ended.
func (u *Unit) wait() error {
	u.mu.Lock()
	done := u.done
	u.mu.Unlock()
	if done == nil {
		return nil
	}
	<-done
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.failure
}

// drain stops its run, which commits and merges what it has read.
func (u *Unit) drain() {
	u.mu.Lock()
	halt := u.halt
	u.draining = true
	u.mu.Unlock()
	if halt != nil {
		halt()
	}
	_ = u.wait() // it stays in failure
	u.mu.Lock()
	defer u.mu.Unlock()
	u.done, u.halt, u.draining = nil, nil, false
}

// State is one of the stream package's. Its error is set if that is Failed.
func (u *Unit) State() (state string, since time.Time, _ error) {
	state = u.wish()
	u.mu.Lock()
	s, draining, failure, since := u.stream, u.draining, u.failure, u.failedAt
	u.mu.Unlock()
	switch {
	case draining:
		return stream.Draining, since, nil
	case state != stream.Running:
		return state, since, nil
	case failure != nil:
		return stream.Failed, since, failure
	case s == nil:
		return stream.Starting, since, nil
	}
	return s.State()
}

// Status is the stream's own, with what only the daemon knows.
func (u *Unit) Status(ctx context.Context) *stream.Status {
	state, _, _ := u.State()
	u.mu.Lock()
	failure := u.failure
	u.mu.Unlock()
	status := stream.NewStatus(state)
	_ = u.Use(ctx, func(ctx context.Context, s *stream.Stream) error { // or it has none
		view := s.View(ctx)
		if failure != nil || state == stream.Paused || state == stream.Draining {
			view.Halted(state)
		}
		status = view.Status()
		return nil
	})
	if failure != nil && state == stream.Failed {
		status.Trouble = append(status.Trouble, failure.Error())
	}
	return status
}

// Definition is the stream as the API has it, without its state.
func (u *Unit) Definition() *pb.Stream {
	u.mu.Lock()
	defer u.mu.Unlock()
	return proto.CloneOf(u.record.Stream)
}

// Sample is a stream at one moment. Its lags are in seconds, and nil if they are not known.
type Sample struct {
	Time       time.Time `json:"time"`
	Rows       int64     `json:"rows"`
	Bytes      int64     `json:"bytes"`
	CaptureLag *float64  `json:"capture_lag_seconds"`
	Lag        *float64  `json:"lag_seconds"`
}

func (u *Unit) sample() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.stream != nil {
		p, now := u.stream.Pulse(), u.daemon.Now()
		u.samples = append(u.samples[max(0, len(u.samples)+1-keptSamples):], Sample{now.UTC(), p.Logged + p.Backfilled, p.Bytes, stream.Behind(now, p.Read), stream.Behind(now, p.Merged)})
	}
}

// Samples returns those after a time. Their counts are since the stream was opened.
func (u *Unit) Samples(after time.Time) []Sample {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.DeleteFunc(append([]Sample{}, u.samples...), func(s Sample) bool { return !s.Time.After(after) })
}
