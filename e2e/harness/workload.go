package harness

import (
	"context"
	"database/sql/driver"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/pgtest"
)

// Workload is an application that writes to a source beside the test.
type Workload struct {
	// Setting, if set, is what each connection runs first.
	Setting string
	// Script returns a client's next statements, which must succeed.
	Script func(client int) string
	// Done counts the scripts that have run.
	Done atomic.Int64
}

// scriptInterval limits each client's rate. On a disk in memory the source would otherwise
// outrun a daemon that is killed often, and each restart would have more to catch up.
func scriptInterval() time.Duration {
	if testing.Short() {
		return 20 * time.Millisecond
	}
	return 5 * time.Millisecond
}

// Run runs scripts on some connections until stop is called.
func (w *Workload) Run(s Source, clients int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for client := range clients {
		exec, leave := s.connect()
		if w.Setting != "" {
			Must(s.T, exec(w.Setting))
		}
		running.Go(func() {
			defer leave()
			for pace := time.Tick(scriptInterval()); ctx.Err() == nil; <-pace {
				script := w.Script(client)
				if err := exec(script); err != nil {
					s.T.Errorf("%s: %v", script, err)
					return
				}
				w.Done.Add(1)
			}
		})
	}
	stop = func() { cancel(); running.Wait() }
	s.T.Cleanup(stop)
	return stop
}

// AwaitMore waits until so many more scripts have run.
func (w *Workload) AwaitMore(r *Replica, more int64) {
	goal := w.Done.Load() + more
	r.Await("the workload goes on", func() bool { return w.Done.Load() >= goal || r.T.Failed() })
}

func (s Source) connect() (exec func(script string) error, leave func()) {
	if s.Postgres != nil {
		c, err := s.Postgres.Connect(pgtest.Database)
		Must(s.T, err)
		return func(script string) error { _, err := c.Rows(script); return err }, c.Leave
	}
	c, err := s.DB.Conn(context.Background())
	Must(s.T, err)
	exec = func(script string) error { _, err := c.ExecContext(context.Background(), script); return err }
	return exec, func() {
		_ = c.Raw(func(any) error { return driver.ErrBadConn }) // so that its settings do not return to the pool
	}
}

// KillOften starts a daemon so many times, and kills each soon after it has merged something.
// It calls check while each runs and when it is dead.
func (r *Replica) KillOften(times int, check func(), extra ...string) {
	r.T.Helper()
	for range times {
		before := r.Status().Cut
		d := r.Start(extra...)
		d.AwaitStatus("a new cut is merged", func(s Status) bool { return s.MergedCut > before })
		check()
		time.Sleep(rand.N(150 * time.Millisecond))
		d.Kill()
		check()
	}
}

// NewFunc is NewReplica or NewPostgresReplica.
type NewFunc func(t *testing.T, s Source, args ...string) *Replica

// EachWarehouse runs a test into DuckDB and into PostgreSQL, side by side.
func EachWarehouse(t *testing.T, test func(t *testing.T, newReplica NewFunc)) {
	for name, newReplica := range map[string]NewFunc{"duckdb": NewReplica, "postgres": NewPostgresReplica} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newReplica)
		})
	}
}
