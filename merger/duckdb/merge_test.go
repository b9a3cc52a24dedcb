package duckdb

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/notify"
	"millrace/merger"
	"millrace/writer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const layout = change.Layout("p")

// rig is a warehouse, and a bucket that a test writes a stream into by hand.
type rig struct {
	*testing.T
	*Warehouse
	dir     string
	bucket  *bucket.Directory
	writer  *writer.Writer
	clock   change.Clock
	now     time.Time
	schemas []*change.Table
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, dir: t.TempDir(), now: time.Unix(1e9, 0)}
	var err error
	r.Warehouse, err = Open(t.Context(), Options{Dir: r.dir, Memory: 1e9})
	must(t, err)
	r.bucket = bucket.NewDirectory(filepath.Join(r.dir, "bucket"))
	r.writer = writer.New(writer.Options{
		Bucket: r.bucket, Publisher: notify.NewLocal(), Layout: layout, FileSize: 1e6, Codec: avro.Snappy, Now: r.time,
	}, nil)
	t.Cleanup(func() { must(t, errors.Join(r.writer.Close(), r.bucket.Close(), r.Close())) })
	return r
}

func (r *rig) time() time.Time { return r.now }

func (r *rig) merger(w merger.Warehouse, keep time.Duration) *merger.Merger {
	m, err := merger.New(r.Context(), merger.Options{
		Bucket: r.bucket, Warehouse: w, Layout: layout, Names: merger.DefaultTemplates(),
		KeepFiles: keep, KeepStaging: keep, Now: r.time, Log: slog.New(slog.DiscardHandler),
	})
	must(r.T, err)
	return m
}

func pair(name string, second change.Kind, key ...int) *change.Table {
	return &change.Table{Name: change.Name{Schema: "s", Table: name}, Key: key, Columns: []change.Column{
		{Name: "k", Type: change.Type{Kind: change.Int32}}, {Name: "v", Type: change.Type{Kind: second}},
	}}
}

func (r *rig) event(t *change.Table, kinds ...change.EventKind) (sequence int64) {
	for _, kind := range kinds {
		e := change.Event{Kind: kind, Table: t.Name, Sequence: r.clock.Next()}
		if kind == change.SchemaChanged {
			e.Schema, r.schemas = t, []*change.Table{t}
		}
		must(r.T, r.writer.Event(e))
	}
	return r.clock.Sequence
}

func (r *rig) put(out change.Output, t *change.Table, backfill bool, h avro.Header, k, v int64) {
	var row avro.Row
	row.Long(k)
	row.Long(v)
	must(r.T, avro.NewEnvelope(t, "", backfill).Write(out, &h, &row))
}

func (r *rig) log(t *change.Table, op change.Op, k, v int64) {
	r.put(r.writer.Output(t, 0), t, false, avro.Header{Op: op, Sequence: r.clock.Next()}, k, v)
}

func (r *rig) backfill(t *change.Table, sequence, k, v int64) {
	chunk := r.writer.Chunk(t)
	r.put(chunk, t, true, avro.Header{Sequence: sequence}, k, v)
	must(r.T, chunk.Close())
	chunk.Keep()
}

func (r *rig) cut() {
	must(r.T, errors.Join(r.writer.Cut(r.Context(), change.Checkpoint{Clock: r.clock}, r.schemas), r.writer.Wait()))
	r.schemas = nil
}

func (r *rig) expect(query, want string) {
	r.Helper()
	must(r.T, r.with(r.Context(), func(c *conn) error {
		rows, err := c.strings("SELECT concat_ws(':', *COLUMNS(*)) FROM (" + query + ") ORDER BY 1")
		if got := strings.Join(rows, " "); err == nil && got != want {
			r.Errorf("%s gave %q, want %q", query, got, want)
		}
		return err
	}))
}

// failing is a warehouse that fails at one step of its transactions, before or after doing it.
type failing struct {
	merger.Warehouse
	merger.Tx
	left  int
	after bool
}

var errInjected = errors.New("injected")

func (f *failing) step(do func() error) error {
	if f.left--; f.left != 0 {
		return do()
	} else if f.after {
		return errors.Join(do(), errInjected)
	}
	return errInjected
}

func (f *failing) Begin(ctx context.Context) (_ merger.Tx, err error) {
	f.Tx, err = f.Warehouse.Begin(ctx)
	return f, err
}

func (f *failing) Alter(t *merger.Target, a merger.Alteration) error {
	return f.step(func() error { return f.Tx.Alter(t, a) })
}

func (f *failing) Stage(t *merger.Target, next func(*avro.Batch) error) error {
	return f.step(func() error { return f.Tx.Stage(t, next) })
}

func (f *failing) Merge(t *merger.Target, from int64) error {
	return f.step(func() error { return f.Tx.Merge(t, from) })
}

func (f *failing) Rebuild(t *merger.Target, backfill int64) error {
	return f.step(func() error { return f.Tx.Rebuild(t, backfill) })
}

func (f *failing) Commit(p *merger.Progress, changed []*merger.Target) error {
	return f.step(func() error { return f.Tx.Commit(p, changed) })
}

func TestFailureAtEveryStep(t *testing.T) {
	for _, after := range []bool{false, true} {
		for step := 1; ; step++ {
			r := newRig(t)
			keyed, keyless, wider := pair("a", change.Int32, 0), pair("b", change.Int32), pair("a", change.Int64, 0)
			r.event(keyed, change.SchemaChanged, change.Started)
			r.event(keyless, change.SchemaChanged, change.Started)
			r.log(keyed, change.Insert, 1, 1)
			r.log(keyless, change.Insert, 1, 1)
			r.cut()
			must(t, r.merger(r.Warehouse, 0).Drain(t.Context()))

			// One transaction merges into a replica, alters its staging, and replaces it.
			r.log(keyed, change.UpdateInsert, 1, 2)
			r.log(keyless, change.Insert, 1, 1)
			rank := r.event(wider, change.SchemaChanged, change.BackfillBegun)
			r.log(wider, change.Delete, 2, 0)
			r.cut()
			r.backfill(wider, rank, 1, 1<<40)
			r.backfill(wider, rank, 2, 0)
			r.event(wider, change.BackfillDone)
			r.cut()

			m := r.merger(&failing{Warehouse: r.Warehouse, left: step, after: after}, 0)
			err := m.Drain(t.Context())
			if err != nil && !errors.Is(err, errInjected) {
				t.Fatal(err)
			}
			if m.Ledger().Cut == 1 {
				r.expect("SELECT k, v FROM s.a UNION ALL SELECT k, v FROM s.b", "1:1 1:1")
			}
			must(t, m.Drain(t.Context()))
			r.expect("SELECT k, v FROM s.a", "1:1099511627776")
			r.expect("SELECT k, v FROM s.b", "1:1 1:1")
			r.expect("SELECT count(v__old), count(v) FROM s_log.a_log", "2:3")
			if err == nil {
				if step < 10 {
					t.Fatalf("there were only %d steps", step-1)
				}
				break
			}
		}
	}
}

func TestMergeThenDropInOneTransaction(t *testing.T) {
	r := newRig(t)
	a, m := pair("a", change.Int32, 0), r.merger(r.Warehouse, 0)
	r.event(a, change.SchemaChanged, change.Started)
	r.log(a, change.Insert, 1, 1)
	r.log(a, change.Insert, 2, 1)
	r.cut()
	must(t, m.Drain(t.Context()))
	r.log(a, change.Delete, 1, 1)
	r.log(a, change.UpdateInsert, 2, 2)
	r.event(pair("a", change.Int64, 0), change.SchemaChanged, change.BackfillBegun, change.Dropped)
	r.event(a, change.SchemaChanged, change.BackfillBegun, change.BackfillDone)
	r.log(a, change.Insert, 3, 3)
	r.cut()
	must(t, m.Drain(t.Context()))
	r.expect("SELECT k, v FROM s.a", "3:3")
	r.expect("SELECT count(*) FROM s_log.a_log", "5")
}

func TestRetentionSparesWhatIsUnmerged(t *testing.T) {
	const week = 7 * 24 * time.Hour
	r := newRig(t)
	a, m := pair("a", change.Int32, 0), r.merger(r.Warehouse, week)
	files := func(want int) {
		t.Helper()
		if found, _ := filepath.Glob(filepath.Join(r.dir, "bucket/p/*/*/*/*/*/*/*.avro")); len(found) != want {
			t.Errorf("the bucket has %d files, want %d", len(found), want)
		}
	}
	pass := func(d time.Duration) {
		must(t, m.Drain(t.Context()))
		r.now = r.now.Add(d)
		must(t, m.Drain(t.Context()))
	}
	r.event(a, change.SchemaChanged, change.Started)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	rank := r.event(a, change.SchemaChanged, change.BackfillBegun)
	r.backfill(a, rank, 1, 2)
	r.cut()
	r.cut()

	// Age counts from the merge, however late that is.
	r.now = r.now.Add(10 * week)
	pass(week - time.Second)
	files(2)
	r.expect("SELECT v FROM s_log.a_log", "1 2")

	// A backfill that has not ended is not merged.
	pass(time.Second)
	files(1)
	r.expect("SELECT v FROM s_log.a_log", "2")

	r.event(a, change.BackfillDone)
	r.cut()
	pass(week)
	files(0)
	r.expect("SELECT v FROM s_log.a_log", "")
	r.expect("SELECT k, v FROM s.a", "1:2")
	left, _ := filepath.Glob(filepath.Join(r.dir, "bucket/p.millrace/*/*"))
	if cut, schemas, err := writer.Latest(t.Context(), r.bucket, layout); err != nil || cut.Number != 4 || len(schemas) != 1 || len(left) != 2 {
		t.Errorf("capture would resume from %v, %v, with %v left", cut, err, left)
	}
}

func TestDamagedFileStopsTheMerge(t *testing.T) {
	r := newRig(t)
	a, m := pair("a", change.Int32, 0), r.merger(r.Warehouse, 0)
	r.event(a, change.SchemaChanged, change.Started)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	cut, _, err := writer.Latest(t.Context(), r.bucket, layout)
	must(t, err)
	path := filepath.Join(r.dir, "bucket", cut.Files[0].Name)
	sound, err := os.ReadFile(path)
	must(t, err)

	for _, damaged := range []string{string(sound[:len(sound)-1]), strings.Replace(string(sound), "s_a", "s_b", 1)} {
		must(t, os.WriteFile(path, []byte(damaged), 0o600))
		if err := m.Drain(t.Context()); !change.IsProblem(err) || !strings.Contains(err.Error(), cut.Files[0].Name) || m.Ledger().Cut != 0 {
			t.Errorf("the merge gave %v", err)
		}
	}
	must(t, os.WriteFile(path, sound, 0o600))
	must(t, m.Drain(t.Context()))
	r.expect("SELECT k, v FROM s.a", "1:1")
}

func TestMissingCutIsNoticed(t *testing.T) {
	r := newRig(t)
	r.event(pair("a", change.Int32, 0), change.SchemaChanged)
	for range 3 {
		r.cut()
	}
	must(t, r.bucket.Delete(t.Context(), layout.Cut(2)))
	if _, err := merger.New(t.Context(), merger.Options{Bucket: r.bucket, Warehouse: r.Warehouse, Layout: layout}); !change.IsProblem(err) {
		t.Errorf("the merger gave %v", err)
	}
}
