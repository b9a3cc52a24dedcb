package merger_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/merger"
	"millrace/merger/warehouse"
	"millrace/writer"
)

func (r *rig) object(name string) string { return filepath.Join(r.dir, "bucket", name) }

// resync does as capture would for each request, and gives each table one row.
func (r *rig) resync(values ...any) (asked string) {
	names, err := r.options.Bucket.List(r.Context(), layout.Requests(), "")
	must(r.T, err)
	for _, table := range []string{"a", "b", "c", "gone"} {
		for _, name := range names {
			if data, err := bucket.Read(r.Context(), r.options.Bucket, name); err == nil && strings.Contains(string(data), `"table":"`+table+`"`) {
				t := pair(table, change.Int32, 0)
				r.backfill(t, r.event(t, change.BackfillBegun), values...)
				r.event(t, change.BackfillDone)
				asked += table
				must(r.T, r.options.Bucket.Delete(r.Context(), name))
			}
		}
	}
	r.cut()
	return asked
}

func TestGapIsMendedByBackfills(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"missing":   os.Remove,
		"cut short": func(path string) error { return os.Truncate(path, 100) },
		"flipped": func(path string) error {
			data, err := os.ReadFile(path)
			must(t, err)
			return os.WriteFile(path, []byte(strings.Replace(string(data), `"table":"gone"`, `"table":"gond"`, 1)), 0o600)
		},
	} {
		test := func(r *rig) {
			a, b, c, gone := pair("a", change.Int32, 0), pair("b", change.Int32, 0), pair("c", change.Int32, 0), pair("gone", change.Int32, 0)
			r.start(a, b, gone)
			r.log(a, change.Insert, 1, 1)
			r.cut()
			m := r.merger()
			must(r.T, m.Drain(r.Context()))

			r.log(a, change.Delete, 1, 1)
			r.event(gone, change.Dropped)
			rank := r.event(c, change.SchemaChanged, change.BackfillBegun)
			r.schemas = []*change.Table{a, b, c}
			r.cut()
			must(r.T, damage(r.object(layout.Cut(2))))
			r.log(a, change.Insert, 2, 2)
			r.cut()
			r.backfill(c, rank, 3, 3)
			r.event(c, change.BackfillDone)
			r.event(b, change.Truncated) // after which it needs no backfill
			r.log(b, change.Insert, 4, 4)
			r.cut()

			must(r.T, m.Drain(r.Context()))
			r.expect("SELECT k FROM replica.a UNION ALL SELECT k FROM replica.b", "1 4")
			if l, asked := m.Ledger(), r.resync(9, 9); asked != "ac" || l.Tables[gone.Name].Exists || l.Tables[c.Name].Exists {
				r.Fatalf("it asked for %q", asked)
			}
			if l := r.drain(); l.Resyncs() > 0 {
				r.Error("it wants more")
			}
			r.expect("SELECT k FROM replica.a UNION ALL SELECT k FROM replica.b UNION ALL SELECT k FROM replica.c", "4 9 9")
			r.expect("SELECT k FROM staging.a", "1 2 9")
		}
		if name == "missing" {
			t.Run(name, func(t *testing.T) { eachWarehouse(t, test) })
		} else {
			t.Run(name, func(t *testing.T) { test(newDuckDB(t)) })
		}
	}
}

func TestWideGapIsFoundByARunningMerger(t *testing.T) {
	r, a := newDuckDB(t), pair("a", change.Int32, 0)
	r.start(a)
	r.cut()
	m := r.merger()
	must(t, m.Drain(t.Context()))
	for number := range int64(3) {
		r.cut()
		must(t, os.Remove(r.object(layout.Cut(2+number))))
	}
	r.cut()
	must(t, os.Remove(r.object(r.last.Schemas))) // so that it must leap further
	r.schemas = []*change.Table{a}
	r.cut()
	r.now = r.now.Add(5 * time.Minute)
	if must(t, m.Drain(t.Context())); m.Ledger().Cut != 6 || r.resync(1, 1) != "a" {
		t.Errorf("it has come to cut %d", m.Ledger().Cut)
	}
}

// Capture resumes from the cut before, and gives the number to other changes.
func TestCutThatIsMadeAnewIsRefused(t *testing.T) {
	r, a := newDuckDB(t), pair("a", change.Int32, 0)
	r.start(a)
	r.cut()
	first := r.last
	r.log(a, change.Insert, 1, 1)
	r.cut()
	running := r.merger()
	must(t, running.Drain(t.Context()))
	must(t, os.Remove(r.object(layout.Cut(2))))
	r.writer = writer.New(r.writer.Options, first)
	for k := range 2 {
		r.log(a, change.Insert, 2+k, 1)
		r.cut()
	}
	for _, m := range []*merger.Merger{running, r.merger()} {
		if err := m.Drain(t.Context()); !change.IsProblem(err) || !strings.Contains(err.Error(), "written again") {
			t.Errorf("the merger gave %v", err)
		}
	}
}

func TestLostFileCostsItsTableAResync(t *testing.T) {
	r, a, b := newDuckDB(t), pair("a", change.Int32, 0), pair("b", change.Int32, 0)
	r.options.KeepFiles = time.Hour
	r.start(a, b)
	r.log(a, change.Insert, 1, 1)
	r.log(b, change.Insert, 1, 1)
	r.cut()
	must(t, os.Truncate(r.object(r.last.Files[0].Name), 100))
	r.drain()
	if asked := r.resync(1, 1); asked != "a" {
		t.Fatalf("it asked for %q", asked)
	}
	r.drain()
	r.expect("SELECT k FROM replica.a UNION ALL SELECT k FROM replica.b", "1 1")

	// Its letter tells of the hole in staging, and does not make the bucket grow for ever.
	r.now = r.now.Add(time.Hour)
	if l := r.drain(); l.Letters() != 1 || l.Expired != 1 {
		t.Errorf("there are %d letters, and cuts have expired up to %d", l.Letters(), l.Expired)
	}
}

func TestFlipAnywhereInAFileCostsAResync(t *testing.T) {
	t.Parallel()
	r, a := newDuckDB(t), pair("a", change.Int32, 0)
	r.start(a)
	for at, size := 0, 1; at < size; at += 23 {
		r.event(a, change.Truncated)
		r.log(a, change.Insert, 1, 1)
		r.cut()
		path := r.object(r.last.Files[0].Name)
		data, err := os.ReadFile(path)
		must(t, err)
		size = len(data)
		data[min(at, size-1)] ^= 1
		if must(t, os.WriteFile(path, data, 0o600)); r.drain().Resyncs() != 1 {
			t.Fatalf("a flip at byte %d, in %q, went unmended", at, data[max(0, at-20):min(size, at+20)])
		}
	}
}

func TestBucketThatIsAwayHasLostNothing(t *testing.T) {
	r, a := newDuckDB(t), pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	root := r.object("")
	r.intercept(func(*warehouse.Commit) error {
		return errors.Join(os.Rename(root, root+".away"), os.Mkdir(root, 0o700))
	})
	if err := r.merger().Drain(t.Context()); !errors.Is(err, bucket.ErrAway) || change.IsProblem(err) {
		t.Fatalf("the merge gave %v", err)
	}
	must(t, errors.Join(os.Remove(root), os.Rename(root+".away", root)))
	if r.wrap = nil; r.drain().Letters() > 0 {
		t.Error("there is a dead letter")
	}
	r.expect("SELECT k FROM replica.a", "1")
}
