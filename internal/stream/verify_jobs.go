package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"

	"millrace/change"
	"millrace/internal/verify"
)

// resultsFile has each table's latest result. It is only shown, so its loss is no harm.
const resultsFile = "verify-results.json"

var (
	errCancelled   = errors.New("it was cancelled")
	errInterrupted = errors.New("it was interrupted, since the stream was paused or stopped, or its settings were changed")
)

// VerifyReport is what a stream's verifications are doing, and what they have found.
type VerifyReport struct {
	// Jobs are those that run or wait for their turn, the oldest first.
	Jobs []VerifyJob `json:"jobs,omitempty"`
	// Failure is why the latest did not finish.
	Failure string           `json:"failure,omitempty"`
	Results []*verify.Result `json:"results"`
}

// VerifyJob is one verification.
type VerifyJob struct {
	Include  []string         `json:"include,omitempty"`
	Repair   bool             `json:"repair"`
	Progress *verify.Progress `json:"progress,omitempty"`

	cancel context.CancelCauseFunc
	// detached is true if nobody waits for it.
	detached bool
}

// verifyJobs tracks every verification, whether the console, a command or the schedule has started it.
type verifyJobs struct {
	mu   sync.Mutex
	jobs []*VerifyJob
	// failure is the first among the jobs since there was last none.
	failure  error
	detached sync.WaitGroup
}

// Verify compares the replica with the source, while the stream runs. It waits for another verification to end.
func (s *Stream) Verify(ctx context.Context, v Verification, progress func(verify.Progress)) ([]*verify.Result, error) {
	return s.newVerifyJob(ctx, v, false)(progress)
}

// StartVerify returns at once. The job ends with the stream, and VerifyReport has its outcome.
func (s *Stream) StartVerify(v Verification) {
	run := s.newVerifyJob(context.Background(), v, true)
	s.verifications.detached.Go(func() { _, _ = run(func(verify.Progress) {}) })
}

// CancelVerify ends all verifications.
func (s *Stream) CancelVerify() {
	s.verifications.mu.Lock()
	defer s.verifications.mu.Unlock()
	for _, job := range s.verifications.jobs {
		job.cancel(errCancelled)
	}
}

// newVerifyJob lists a job, and returns the function that runs it.
func (s *Stream) newVerifyJob(ctx context.Context, v Verification, detached bool) func(progress func(verify.Progress)) ([]*verify.Result, error) {
	all := &s.verifications
	ctx, cancel := context.WithCancelCause(ctx)
	job := &VerifyJob{Include: v.Include, Repair: v.Repair, cancel: cancel, detached: detached}
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.jobs) == 0 {
		all.failure = nil
	}
	all.jobs = append(all.jobs, job)
	s.storeResults(nil, errInterrupted) // which stays true if the process is killed

	return func(progress func(verify.Progress)) ([]*verify.Result, error) {
		defer cancel(nil)
		results, err := s.compare(ctx, v, func(p verify.Progress) {
			all.mu.Lock()
			job.Progress = &p
			all.mu.Unlock()
			progress(p)
		})
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		all.mu.Lock()
		defer all.mu.Unlock()
		all.jobs = slices.DeleteFunc(all.jobs, func(other *VerifyJob) bool { return other == job })
		if errors.Is(err, context.Canceled) {
			all.failure = cmp.Or(all.failure, errCancelled)
		} else {
			all.failure = cmp.Or(all.failure, err)
		}
		if len(all.jobs) > 0 {
			s.storeResults(results, errInterrupted)
		} else {
			s.storeResults(results, all.failure)
		}
		return results, err
	}
}

// interruptDetached ends the jobs that nobody else would.
func (all *verifyJobs) interruptDetached() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, job := range all.jobs {
		if job.detached {
			job.cancel(errInterrupted)
		}
	}
}

// VerifyReport has the results in the order of their tables.
func (s *Stream) VerifyReport() VerifyReport {
	s.verifications.mu.Lock()
	defer s.verifications.mu.Unlock()
	report := s.dir.storedResults()
	for _, job := range s.verifications.jobs {
		report.Jobs, report.Failure = append(report.Jobs, *job), ""
	}
	return report
}

func (d DataDir) storedResults() VerifyReport {
	report := VerifyReport{Results: []*verify.Result{}}
	if data, err := os.ReadFile(d.Path(resultsFile)); err == nil {
		_ = json.Unmarshal(data, &report) // what is damaged is forgotten
	}
	return report
}

// storeResults replaces the results of some tables. The caller holds the lock of the jobs.
func (s *Stream) storeResults(results []*verify.Result, failure error) {
	byTable := map[change.Name]*verify.Result{}
	for _, r := range slices.Concat(s.dir.storedResults().Results, results) {
		// A table that could not be checked keeps the keys that were found to differ.
		if old := byTable[r.Name]; old == nil || old.Verdict != verify.Differs || r.Verdict != verify.Unchecked {
			byTable[r.Name] = r
		}
	}
	report := VerifyReport{Results: slices.AppendSeq([]*verify.Result{}, maps.Values(byTable))}
	slices.SortFunc(report.Results, func(a, b *verify.Result) int { return a.Compare(b.Name) })
	if failure != nil {
		report.Failure = failure.Error()
	}
	if err := writeJSON(s.dir.Path(resultsFile), report); err != nil {
		s.Log.Warn("cannot store the results of verify", "error", err)
	}
}
