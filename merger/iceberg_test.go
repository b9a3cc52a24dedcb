package merger_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/change"
	"millrace/change/row"
	"millrace/internal/bucket"
	"millrace/internal/faults"
	"millrace/merger"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// lakeRows is query for a table's first two columns, and takes far less time.
func (r *rig) lakeRows(name change.Name, columns []change.Column) string {
	w := r.openIceberg()
	defer func() { must(r.T, w.Close()) }()
	var rows []string
	q := warehouse.Query{Table: name, Columns: []warehouse.Column{{Name: columns[0].Name, Type: columns[0].Type}, {Name: columns[1].Name, Type: columns[1].Type}}}
	must(r.T, w.Scan(r.Context(), q, func(b *row.Batch) error {
		for at := range b.Rows {
			rows = append(rows, b.Payload[0].Text(at, columns[0].Type)+":"+b.Payload[1].Text(at, columns[1].Type))
		}
		return nil
	}))
	slices.Sort(rows)
	return strings.Join(rows, " ")
}

// lakeFiles are the paths of a replica's files that match a pattern.
func (r *rig) lakeFiles(t *change.Table, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(r.dir, "iceberg", "s", t.Name.Table, pattern))
	must(r.T, err)
	return paths
}

func (r *rig) lakeMetadata(t *change.Table) *lake.Metadata {
	place := lake.Place{Store: bucket.NewDirectory(filepath.Join(r.dir, "iceberg"))}
	m, err := lake.Folder{Place: place}.Load(r.Context(), t.Name, nil)
	must(r.T, err)
	return m
}

// Each call to the store fails in turn, before or after it has worked. Then the process either dies or goes on.
func TestFailureAtEveryCall(t *testing.T) {
	t.Parallel()
	for _, plan := range []struct{ after, crash bool }{{false, true}, {true, true}, {true, false}} {
		t.Run(fmt.Sprintf("%+v", plan), func(t *testing.T) {
			t.Parallel()
			stride := 1
			if testing.Short() {
				stride = 5
			}
			step := 1 + rand.IntN(stride)
			for failAtCall(newIceberg(t), &faults.Plan{Step: step, After: plan.after, Crash: plan.crash}) {
				step += stride
			}
			if step < 60 {
				t.Errorf("a commit made only %d calls", step)
			}
		})
	}
}

// failAtCall reports whether there was such a call.
func failAtCall(r *rig, plan *faults.Plan) bool {
	kept, keyless, dropped, late := pair("kept", change.Int32, 0), pair("keyless", change.Int32), pair("dropped", change.Int32, 0), pair("late", change.Int32, 0)
	r.start(kept, keyless, dropped)
	for k := range 3 {
		r.log(kept, change.Insert, k, 0)
		r.log(keyless, change.Insert, 1, 1)
	}
	r.cut()
	r.drainAndClose()
	r.log(kept, change.UpdateInsert, 1, 7)
	r.log(kept, change.Delete, 2, 0)
	r.log(keyless, change.Delete, 1, 1)
	r.log(keyless, change.Insert, 2, 2)
	r.event(dropped, change.Dropped)
	r.start(late)
	r.log(late, change.Insert, 5, 5)
	r.cut()

	r.lakeHook = func(operation string, do func() error) error {
		if err := plan.Hook(operation, do); errors.Is(err, faults.ErrCrashed) {
			return faults.ErrInjected // which refuses no table
		} else if err != nil {
			return err
		}
		return nil
	}
	m := r.merger()
	if err := m.Drain(r.Context()); err != nil && !plan.Crash {
		must(r.T, m.Drain(r.Context()))
	}
	must(r.T, m.Warehouse.Close())
	r.lakeHook = nil
	r.drainAndClose()
	for table, want := range map[change.Name]string{
		kept.Name: "0:0 1:7", keyless.Name: "1:1 1:1 2:2", late.Name: "5:5", {Schema: "s_log", Table: "kept"}: "0:0 1:0 1:7 2:0 2:0",
	} {
		if got := r.lakeRows(table, kept.Columns); got != want {
			r.Fatalf("after a failure to %s, %s has %q, not %q", plan.Struck(), table, got, want)
		}
	}
	hint, _ := os.ReadFile(r.lakeFiles(kept, "metadata/version-hint.text")[0])
	if left := r.lakeFiles(dropped, "*/*"); len(left) > 0 || !strings.HasSuffix(r.lakeMetadata(kept).Path, "/v"+string(hint)+".metadata.json") {
		r.Fatalf("after a failure to %s, the dropped table has %q, and the hint is %q", plan.Struck(), left, hint)
	}
	return plan.Struck() != ""
}

func (r *rig) drainAndClose() {
	m := r.merger()
	must(r.T, errors.Join(m.Drain(r.Context()), m.Ledger().Refusals(), m.Warehouse.Close()))
}

// churn changes a table at random, and knows what it holds.
type churn struct {
	*rig
	table *change.Table
	rows  map[int]int
	keys  int
}

func newChurn(r *rig, keys int) *churn {
	c := &churn{r, pair("t", change.Int32, 0), map[int]int{}, keys}
	r.start(c.table)
	return c
}

func (c *churn) change(count int) {
	for range count {
		k, v := rand.IntN(c.keys), rand.IntN(1000)
		if _, there := c.rows[k]; there && v < 300 {
			c.log(c.table, change.Delete, k, 0)
			delete(c.rows, k)
		} else {
			c.log(c.table, change.UpdateInsert, k, v)
			c.rows[k] = v
		}
	}
	c.cut()
}

func (c *churn) check() {
	c.Helper()
	var want []string
	for k, v := range c.rows {
		want = append(want, fmt.Sprint(k, ":", v))
	}
	slices.Sort(want)
	if got := c.lakeRows(c.table.Name, c.table.Columns); got != strings.Join(want, " ") {
		c.Fatalf("the replica has %d rows, and they are not the model's %d", len(strings.Fields(got)), len(want))
	}
}

// Compactions are slow here, so each meets commits that delete rows of its files. The cache is lost again and again.
func TestCompactionBesideCommits(t *testing.T) {
	t.Parallel()
	for name, newRig := range map[string]func(*testing.T) *rig{"plain": newIceberg, "designed": newDesignedIceberg} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newChurn(newRig(t), 6000)
			c.lake.Snapshots = 1000
			var committing atomic.Bool
			c.lakeHook = func(operation string, do func() error) error {
				if strings.HasPrefix(operation, "create s/t/data/") && !strings.Contains(operation, "deletes") && !committing.Load() {
					time.Sleep(30 * time.Millisecond)
				}
				return do()
			}
			m := c.merger()
			overlapped := func() (count int) {
				for _, s := range c.lakeMetadata(c.table).Snapshots() {
					if s.Summary.Operation == "replace" && s.Summary.Properties["added-delete-files"] != "" && s.Summary.Properties["millrace.cut"] != "" {
						count++
					}
				}
				return count
			}
			for n := 0; n < 30 || overlapped() < 3; n++ {
				if c.change([]int{3000, 5, 5, 200}[n%4]); n%7 == 0 {
					_ = os.RemoveAll(c.lake.Cache) // upkeep may be writing there
				} else if n > 500 {
					t.Fatal("no compaction has met a commit")
				}
				committing.Store(true)
				must(t, m.Drain(t.Context()))
				committing.Store(false)
				time.Sleep(10 * time.Millisecond)
			}
			must(t, m.Warehouse.Close())
			c.check()
			if files, _ := strconv.Atoi(c.lakeMetadata(c.table).CurrentSnapshot().Summary.Properties["total-data-files"]); files > 12 {
				t.Errorf("it has %d data files", files)
			}
		})
	}
}

func TestUnusedFilesGoAfterTheirGrace(t *testing.T) {
	t.Parallel()
	c := newChurn(newIceberg(t), 10)
	var hours atomic.Int64
	c.lake.Now = func() time.Time { return time.Unix(1e9+3600*hours.Load(), 0) }
	commits := func(count int) {
		for range count {
			c.change(3)
			c.drainAndClose()
		}
	}
	commits(20)
	folder := filepath.Join(c.dir, "iceberg", "s", "t", "data")
	ours, others := filepath.Join(folder, "millrace-crashed-0.parquet"), filepath.Join(folder, "00000-spark.parquet")
	must(t, errors.Join(os.WriteFile(ours, nil, 0o600), os.WriteFile(others, nil, 0o600)))
	before := c.lakeFiles(c.table, "data/*")
	exists := func(path string) bool { _, err := os.Stat(path); return err == nil }
	hours.Add(1)
	if commits(1); slices.ContainsFunc(before, func(path string) bool { return !exists(path) }) {
		t.Error("a file has gone at the first look, though a query may be reading it")
	}
	hours.Add(1)
	if commits(1); exists(ours) || !exists(others) || len(c.lakeFiles(c.table, "data/*")) > len(before)/2+4 {
		t.Errorf("of %d files, an hour later there are %q", len(before), c.lakeFiles(c.table, "data/*"))
	}
	hours.Add(3 * 24)
	if commits(1); exists(others) || len(c.lakeMetadata(c.table).Snapshots()) != c.lake.Snapshots {
		t.Errorf("three days later there are %d snapshots, and %q", len(c.lakeMetadata(c.table).Snapshots()), c.lakeFiles(c.table, "data/*"))
	}
	c.check()
}

// A merger freezes at some call, and wakes when another has made so many commits that its numbers are free again.
func TestFrozenMergerUndoesNothingInIceberg(t *testing.T) {
	t.Parallel()
	for _, at := range []string{"create _millrace/", "create s/t/metadata/v"} {
		c := newChurn(newIceberg(t), 10)
		c.change(5)
		c.drainAndClose()
		c.change(5)
		frozen, thaw, done := make(chan struct{}), make(chan struct{}), make(chan error)
		freeze := sync.OnceFunc(func() { close(frozen); <-thaw })
		c.lakeHook = func(operation string, do func() error) error {
			if strings.HasPrefix(operation, at) && !strings.Contains(operation, "probe") {
				freeze()
			}
			return do()
		}
		old := c.merger()
		go func() { done <- old.Drain(t.Context()) }()
		<-frozen
		c.lakeHook = nil
		m := c.merger()
		for range 70 {
			c.change(2)
			must(t, m.Drain(t.Context()))
		}
		must(t, m.Warehouse.Close())
		close(thaw)
		must(t, <-done)
		c.check()
		c.change(5)
		must(t, old.Drain(t.Context()))
		c.check()
	}
}

// DDL that Iceberg can follow by field id writes no data file.
func TestIcebergAltersInPlace(t *testing.T) {
	t.Parallel()
	r, before := newIceberg(t), pair("t", change.Int32, 0)
	r.start(before)
	r.log(before, change.Insert, 1, 2)
	r.cut()
	r.drainAndClose()
	files, after := r.lakeFiles(before, "data/*"), pair("t", change.Int64, 0)
	after.Columns = append(after.Columns, change.Column{Name: "v", Type: change.Type{Kind: change.Text}})
	after.Columns[1].Name = "w"
	origins := []change.Origin{{Column: 0}, {Column: 1}, {Column: change.Added}}
	must(t, r.writer.Event(change.Event{Kind: change.Altered, Table: after.Name, From: after.Name, Sequence: r.clock.Next(), Schema: after, Origins: origins}))
	r.cut()
	r.drainAndClose()
	r.expect("SELECT k, w, v FROM replica.t", "1:2:<nil>")
	if w, _ := r.lakeMetadata(after).CurrentSchema().FindFieldByName("w"); w.ID != 2 || !slices.Equal(files, r.lakeFiles(after, "data/*")) {
		t.Errorf("the column is %v, and the files are %q", w, r.lakeFiles(after, "data/*"))
	}
}

func TestIcebergLeavesOthersTablesAlone(t *testing.T) {
	t.Parallel()
	r, ours, theirs := newIceberg(t), pair("ours", change.Int32, 0), pair("theirs", change.Int32, 0)
	r.start(theirs)
	r.log(theirs, change.Insert, 1, 1)
	r.cut()
	r.drainAndClose()
	// With its ledger gone, the stream is another.
	must(t, errors.Join(os.RemoveAll(filepath.Join(r.dir, "iceberg", "_millrace")), os.RemoveAll(filepath.Join(r.dir, "iceberg", "s_log"))))
	files := r.lakeFiles(theirs, "*/*")
	r.start(ours)
	r.log(ours, change.Insert, 2, 2)
	r.cut()
	if l := r.drain(); l.Refusals() == nil || !strings.Contains(l.Refusals().Error(), "this stream did not make it") || !slices.Equal(files, r.lakeFiles(theirs, "*/*")) {
		t.Errorf("the refusals are %v, and the table has %q", l.Refusals(), r.lakeFiles(theirs, "*/*"))
	}
	if got := r.lakeRows(ours.Name, ours.Columns); got != "2:2" {
		t.Errorf("the other table has %q", got)
	}
}

// The tables' rows share one local file, in pieces of a megabyte, and the cache that it was made in goes meanwhile.
func TestIcebergWithNoStagingStoresNoStagedRow(t *testing.T) {
	t.Parallel()
	r, random := newIceberg(t), rand.New(rand.NewPCG(1, 2))
	r.options.KeepStaging = merger.NoStaging
	tables := []*change.Table{pair("a", change.Text, 0), pair("b", change.Text, 0), pair("c", change.Text, 0)}
	r.start(tables...)
	var staged atomic.Int32
	r.lakeHook = func(operation string, do func() error) error {
		if strings.HasPrefix(operation, "create s_log/") && strings.HasSuffix(operation, ".parquet") {
			staged.Add(1)
		}
		_ = os.RemoveAll(r.lake.Cache) // it fails if an index is just being made
		return do()
	}
	want := map[*change.Table]map[int]string{tables[0]: {}, tables[1]: {}, tables[2]: {}}
	for range 2 {
		for range 9000 {
			table, k := tables[random.IntN(len(tables))], random.IntN(4000)
			v := ""
			for range 80 {
				v += strconv.FormatUint(random.Uint64(), 36)
			}
			r.log(table, change.UpdateInsert, k, v)
			want[table][k] = fmt.Sprint(k, ":", v)
		}
		r.cut()
		r.drainAndClose()
	}
	for table, rows := range want {
		if r.lakeRows(table.Name, table.Columns) != strings.Join(slices.Sorted(maps.Values(rows)), " ") {
			t.Errorf("%s has other rows than the source", table.Name)
		}
		if rows := r.lakeRows(change.Name{Schema: "s_log", Table: table.Name.Table}, table.Columns); rows != "" {
			t.Errorf("the staging of %s has rows", table.Name)
		}
	}
	if staged.Load() > 0 {
		t.Errorf("%d files of staging were stored", staged.Load())
	}
}
