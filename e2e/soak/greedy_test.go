//go:build linux

package soak_test

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/e2e/harness"
)

var greedyTime = flag.Duration("greedy", 0, "how long TestGreedyQueriesForLong goes on with each setting")

// maxGreedyLag only tells merging that goes on from merging that has stalled.
const maxGreedyLag = 60

func TestGreedyQueriesForLong(t *testing.T) {
	if *greedyTime == 0 {
		t.Skip("make greedy runs this")
	}
	for name, args := range map[string][]string{
		"default": nil,
		"200MB":   {"--warehouse-memory=200MB", "--rotation-interval=200ms", "--merge-interval=200ms"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			table := harness.NewGrowing(harness.OwnMySQL(t, true))
			r := harness.NewReplica(t, table.Source, args...)
			r.Dir, r.Timeout = smallDisk(t, "4g"), 10*harness.Timeout
			r.Sync()
			d := r.LaunchAsGiven()
			d.AwaitOwnState("running")
			stop := table.Grow()
			end := time.Now().Add(*greedyTime)
			var queries sync.WaitGroup
			for query, cause := range map[string]string{harness.GreedyJoin: "warehouse_memory", harness.GreedySort: "disk"} {
				queries.Go(func() { repeatGreedy(r, query, cause, end) })
			}
			worst := 0.0
			for ; time.Now().Before(end) && !t.Failed(); time.Sleep(time.Second) {
				status := d.AwaitStatus("it answers", func(harness.Status) bool { return true })
				worst = max(worst, *status.Lag)
				if !status.Healthy || worst > maxGreedyLag {
					t.Errorf("the lag has reached %v s, and the status is %+v", worst, status)
				}
			}
			queries.Wait()
			stop()
			table.Whole(r)
			d.Stop()
			t.Logf("the worst lag was %v s, and there are %s rows", worst, r.Value("SELECT count(*) FROM app.t"))
		})
	}
}

// repeatGreedy asserts that a query fails each time, and at least once for a cause.
func repeatGreedy(r *harness.Replica, query, cause string, end time.Time) {
	ends := map[string]int{}
	for time.Now().Before(end) && !r.T.Failed() {
		o := r.Try("query", query)
		if o.Code != 1 {
			r.T.Errorf("%s exited %d", query, o.Code)
		}
		_, fix, _ := strings.Cut(o.Stderr, "Fix: ")
		ends[strings.TrimSpace(fix)]++
	}
	r.T.Logf("%s ended with %v", query, ends)
	if !slices.ContainsFunc(slices.Collect(maps.Keys(ends)), func(fix string) bool { return strings.Contains(fix, cause) }) {
		r.T.Errorf("it never failed for %s", cause)
	}
}
