package stream

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/change"
	"millrace/reader"
)

const (
	// patience is how long a job fails before a stream that runs until caught up gives up, and before a start is over.
	patience = time.Minute
	// A job is tried again after pauses that grow from the first to the longest. One that needs the operator always has the longest.
	firstPause, longestPause = 100 * time.Millisecond, 10 * time.Second
)

// The names of a stream's jobs.
const (
	captureJob      = "capture"
	mergeJob        = "merge"
	subscriptionJob = "subscription"
	verifyJob       = "verify"
)

// job is something that a running stream keeps doing.
type job struct {
	name string
	// run calls working whenever it is past the last attempt's trouble.
	run func(ctx context.Context, working func()) error
	// record is nil for a job that the replica does not depend on.
	record func() record
}

// record is what speaks for a job's settings.
type record struct {
	// worked is true if they have served in this process.
	worked bool
	// reached is true if what they name has answered before, in any process.
	reached bool
}

// fault is a job's failure, and all that its outcome depends on.
type fault struct {
	err error
	// optional is true if the replica does not depend on the job.
	optional bool
	record
	// lasted is how long the job has been failing.
	lasted time.Duration
	// awaited is true if a command waits for the run to end, and sole if the process has been started for this stream alone.
	awaited, sole bool
}

// needsOperator is false if waiting may be enough.
func (f fault) needsOperator() bool {
	problem, ok := errors.AsType[*change.Problem](f.err)
	if !ok || f.optional {
		return false
	}
	excused := f.worked || f.reached && !f.awaited
	return !problem.Outage || !excused
}

// fatal decides whether a fault ends the run, and with it the process. Nothing else does.
//
// A command that waits for the run gets its answer soon. A daemon ends only if it cannot start with its settings.
// After that it stays up whatever fails, since the other jobs, the replica and the console are still of use.
func (f fault) fatal() bool {
	switch {
	case f.optional:
		return false
	case f.awaited:
		return f.needsOperator() || errors.As(f.err, new(*reader.Incomplete)) || f.lasted > patience
	}
	return f.sole && f.needsOperator() && !f.worked && f.lasted <= patience
}

// supervise runs a job until it succeeds, the context ends or its fault is fatal.
func (s *Stream) supervise(ctx context.Context, j job) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = firstPause, longestPause
	var since time.Time
	working := func() {
		if s.monitor.setTrouble(j.name, trouble{}) {
			s.Log.Info(j.name + " has recovered")
		}
		since = time.Time{}
		pauses.Reset()
	}
	for {
		err := Explain(s.Config, j.run(ctx, working))
		// A job that was failing anyway has nothing to finish, so its attempt may end in any way.
		if ctx.Err() != nil && (errors.Is(err, context.Canceled) || !since.IsZero()) {
			return nil
		} else if err == nil || ctx.Err() != nil {
			return err
		}
		if since.IsZero() {
			since = s.Now()
		}
		f := fault{err: err, optional: j.record == nil, lasted: s.Now().Sub(since), awaited: s.UntilCaughtUp || s.Borrowed, sole: s.Sole == nil || s.Sole()}
		if !f.optional {
			f.record = j.record()
		}
		if f.fatal() {
			return err
		}
		pause := pauses.NextBackOff()
		if f.needsOperator() {
			pause = longestPause
		}
		s.report(j.name, trouble{err: err, failed: f.needsOperator(), since: since})
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// report shows a job's trouble, and logs it if it is news.
func (s *Stream) report(job string, t trouble) {
	switch news := s.monitor.setTrouble(job, t); {
	case news && t.failed:
		s.Log.Error(job+" has failed, and will be tried again", "error", t.err)
	case news:
		s.Log.Warn(job+" was interrupted, and will be tried again", "error", t.err)
	}
	if job == captureJob {
		if t.failed {
			s.resign() // a standby may fare better
		}
		s.started()
	}
}

// mergeRecord takes a warehouse that cannot be read for one that is down, since Open has refused one that is wrong.
func (s *Stream) mergeRecord() record {
	ledger := s.merger.Ledger()
	if ledger == nil {
		return record{worked: s.resumes, reached: s.ranBefore}
	}
	return record{worked: s.resumes || ledger.Revision > 0, reached: true}
}
