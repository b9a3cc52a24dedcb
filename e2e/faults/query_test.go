package faults_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
	"time"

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

func TestClientThatStallsHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v TEXT)")
	r := harness.NewReplica(t, s)
	d := r.Start()
	client := r.Command("query", "--format=csv", "SELECT range, repeat('x', 200) FROM range(100000)")
	out, err := client.StdoutPipe()
	harness.Must(t, errors.Join(err, client.Start()))
	_, err = out.Read(make([]byte, 1))
	harness.Must(t, err)

	size := func() int64 {
		info, err := os.Stat(r.Path(harness.WarehouseFile))
		harness.Must(t, err)
		return info.Size()
	}
	before := size()
	r.Await("DuckDB makes a checkpoint", func() bool {
		s.Exec("INSERT INTO t (v) SELECT repeat(uuid(), 100) FROM %s", harness.Numbers(1000))
		time.Sleep(300 * time.Millisecond)
		return size() > before+1<<20
	})
	rest, err := io.ReadAll(out)
	harness.Must(t, errors.Join(err, client.Wait()))
	if lines := bytes.Count(rest, []byte("\n")); lines != 100001 {
		t.Errorf("the answer has %d lines", lines)
	}
	d.Stop()
}
