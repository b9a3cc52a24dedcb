package bigquery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"millrace/merger/warehouse"

	bq "cloud.google.com/go/bigquery"
	"github.com/cenkalti/backoff/v5"
)

// tries is how often a job is sent before its failure is the caller's.
const tries = 5

// task is work that must take effect at most once.
//
// BigQuery runs one job for an id, and an id whose job has failed is spent. So
// the attempts are numbered, and none is sent until the one before is known to
// have failed. That holds across processes too.
type task struct {
	id string
	// load is true if sending is costly, and counts against the daily loads.
	load bool
	send func(context.Context, bq.JobIDConfig) (*bq.Job, error)
	// fragile is true if a job that fails may have done a part, after which the same text must not be sent again.
	fragile bool
	// timeout bounds send.
	timeout time.Duration
	// intact, if set, reports whether the result of an earlier job is still there.
	// It is not if a table was dropped, or restored from a backup.
	intact func(context.Context) (bool, error)
}

// outcome is a job that is over.
type outcome struct {
	job *bq.Job
	// found is true if the job was there already, and may be another process's.
	found bool
	err   error
}

var errSpent = errors.New("the job's id is spent")

// run returns the job that did a task.
func (w *Warehouse) run(ctx context.Context, t task) (outcome, error) {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.Multiplier = 500*time.Millisecond, 3
	sent, send := map[string]bool{}, t.send
	t.send = func(ctx context.Context, id bq.JobIDConfig) (*bq.Job, error) {
		job, err := send(ctx, id)
		sent[id.JobID] = sent[id.JobID] || !duplicate(err)
		return job, err
	}
	return backoff.Retry(ctx, func() (outcome, error) {
		o, err := w.next(ctx, t, sent)
		if err != nil && (!passing(err) || errors.Is(err, context.DeadlineExceeded) || t.fragile && o.err != nil) {
			err = backoff.Permanent(err)
		}
		return o, err
	}, backoff.WithBackOff(delays), backoff.WithMaxTries(tries), backoff.WithMaxElapsedTime(0))
}

// next passes over the attempts that had failed before, and makes one. It is told which jobs this run may have begun.
func (w *Warehouse) next(ctx context.Context, t task, sent map[string]bool) (outcome, error) {
	for {
		w.mu.Lock()
		attempt := w.attempts[t.id]
		w.mu.Unlock()
		id := fmt.Sprintf("millrace_%s_%s_%d", w.epoch(), t.id, attempt)
		o, err := w.attempt(ctx, t, id)
		if err != nil { // nobody knows what became of it, so its id is used again
			return o, err
		}
		w.mu.Lock()
		if delete(w.attempts, t.id); o.err != nil {
			w.attempts[t.id] = attempt + 1
		}
		w.mu.Unlock()
		if o.err == nil || !o.found || t.fragile && sent[id] {
			return o, w.explain(o.err)
		}
	}
}

func (w *Warehouse) attempt(ctx context.Context, t task, id string) (o outcome, err error) {
	find := func(ctx context.Context) (err error) {
		o.job, err = w.client.JobFromIDLocation(ctx, id, w.jobLocation())
		o.found = err == nil
		return err
	}
	if t.load {
		if err := w.call(ctx, find); err != nil && !notFound(err) {
			return o, err
		}
	}
	if !o.found {
		if t.load {
			w.spend(warehouse.Usage{Loads: 1})
		}
		err = w.callWithin(ctx, callTimeout+t.timeout, func(ctx context.Context) (err error) {
			o.job, err = t.send(ctx, bq.JobIDConfig{JobID: id, Location: w.jobLocation()})
			return err
		})
		if duplicate(err) {
			err = w.call(ctx, find)
		}
		if err != nil {
			return o, err
		}
	}
	status, err := w.await(ctx, o.job)
	if err != nil {
		return o, err
	}
	if status.Statistics != nil {
		if query, ok := status.Statistics.Details.(*bq.QueryStatistics); ok {
			w.spend(warehouse.Usage{Bytes: query.TotalBytesBilled})
		}
	}
	if o.err = status.Err(); o.err == nil && o.found && t.intact != nil {
		var intact bool
		if intact, err = t.intact(ctx); !intact && err == nil {
			o.err = errSpent
		}
	}
	return o, err
}

// await polls, since the client's own Wait can hang on a query that has failed.
func (w *Warehouse) await(ctx context.Context, job *bq.Job) (*bq.JobStatus, error) {
	status := job.LastStatus()
	for delay := 250 * time.Millisecond; status == nil || !status.Done(); delay = min(2*delay, 5*time.Second) {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		err := w.call(ctx, func(ctx context.Context) (err error) {
			status, err = job.Status(ctx)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return status, nil
}

func (w *Warehouse) queryTask(id, sql string, parameters ...bq.QueryParameter) task {
	return w.queryInto(nil, id, sql, parameters)
}

// queryInto keeps the result in a table, unless that is nil.
func (w *Warehouse) queryInto(table *bq.Table, id, sql string, parameters []bq.QueryParameter) task {
	return task{id: id, send: func(ctx context.Context, job bq.JobIDConfig) (*bq.Job, error) {
		q := w.client.Query(sql)
		q.JobIDConfig, q.Parameters, q.Labels = job, parameters, map[string]string{label: w.epoch()}
		if q.DisableQueryCache, q.Dst = true, table; table != nil {
			q.WriteDisposition = bq.WriteTruncate
		}
		return q.Run(ctx)
	}}
}

// query runs SQL that changes nothing.
func (w *Warehouse) query(ctx context.Context, purpose, sql string) (outcome, error) {
	return w.run(ctx, w.queryTask(purpose+"_"+rand.Text(), sql))
}
