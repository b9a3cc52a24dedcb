package faults_test

import (
	"testing"

	"millrace/e2e/harness"
)

// TestGreedyQueriesForLong in e2e/soak does this for minutes, and with a disk that a query can fill.
func TestGreedyQueriesFailAlone(t *testing.T) {
	t.Parallel()
	table := harness.NewGrowing(harness.MySQL(t, true))
	r := harness.NewReplica(t, table.Source, "--warehouse-memory=200MB")
	r.Sync()
	d := r.Start("--rotation-interval=200ms", "--merge-interval=200ms")
	stop := table.Grow()
	for _, query := range []string{harness.GreedyJoin, harness.GreedyJoin, harness.GreedyText, harness.GreedyJoin, harness.GreedyJoin} {
		before := r.Status().MergedCut
		innocent := r.Command("query", "SELECT count(*) FROM app.t")
		harness.Must(t, innocent.Start())
		o := r.Try("query", query)
		if harness.Contains(t, o.Stderr, "warehouse_memory"); o.Code != 1 {
			t.Fatalf("%s exited %d", query, o.Code)
		}
		harness.Must(t, innocent.Wait())
		d.AwaitStatus("merging goes on", func(s harness.Status) bool {
			if !s.Healthy {
				t.Fatalf("after %s the status is %+v", query, s)
			}
			return s.MergedCut > before
		})
	}
	stop()
	table.Whole(r)
	d.Stop()
}
