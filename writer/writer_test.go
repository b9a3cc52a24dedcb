package writer

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/notify"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

const layout = change.Layout("p")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func table(name string) *change.Table {
	return &change.Table{Name: change.Name{Schema: "s", Table: name}, Columns: []change.Column{{Name: "c", Type: change.Type{Kind: change.Text}}}}
}

func newBucket(t *testing.T) (bucket.Bucket, string) {
	root := t.TempDir()
	b := bucket.NewDirectory(root)
	t.Cleanup(func() { must(t, b.Close()) })
	return b, root
}

func resume(t *testing.T, b bucket.Bucket) *Writer {
	last, _, err := Latest(t.Context(), b, layout, 0)
	must(t, err)
	return New(Options{
		Bucket: b, Publisher: notify.NewLocal(), Layout: layout, FileSize: DefaultFileSize, Codec: avro.Uncompressed,
		Now: time.Now, Log: slog.New(slog.DiscardHandler),
	}, last)
}

// cutOne commits one row in each of two tables.
func cutOne(ctx context.Context, w *Writer) error {
	a, b := table("a"), table("b")
	return errors.Join(w.Output(a, change.File{}).Append(1, nil, []byte("a")), w.Output(b, change.File{}).Append(2, nil, []byte("b")),
		w.Cut(ctx, change.Checkpoint{}, []*change.Table{a, b}), w.Close())
}

// assertExact asserts that the bucket holds its cuts, all that they name, and nothing else.
func assertExact(t *testing.T, b bucket.Bucket, root string) (cuts int) {
	t.Helper()
	want, err := b.List(t.Context(), layout.Cuts(), "")
	must(t, err)
	cuts = len(want)
	for _, name := range want[:cuts] {
		cut, err := readCut(t.Context(), b, name)
		must(t, err)
		want = append(want, cut.Schemas)
		for _, f := range cut.Files {
			want = append(want, f.Name)
		}
	}
	var got []string
	must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			got = append(got, path)
		}
		return err
	}))
	if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("the bucket holds\n%s\nand its cuts name\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	return cuts
}

// dying is a bucket whose process dies at one of its changes, just before or after it.
type dying struct {
	bucket.Bucket
	left  atomic.Int32
	after bool
}

var errDead = errors.New("dead")

func (d *dying) step(do func() error) error {
	switch left := d.left.Add(-1); {
	case left > 0:
		return do()
	case left == 0 && d.after:
		return errors.Join(do(), errDead)
	}
	return errDead
}

func (d *dying) Delete(ctx context.Context, name string) error {
	return d.step(func() error { return d.Bucket.Delete(ctx, name) })
}

func (d *dying) NewUpload() bucket.Upload { return dyingUpload{d.Bucket.NewUpload(), d} }

type dyingUpload struct {
	bucket.Upload
	of *dying
}

func (u dyingUpload) Commit(ctx context.Context, name string) (generation int64, err error) {
	err = u.of.step(func() error {
		generation, err = u.Upload.Commit(ctx, name)
		return err
	})
	return generation, err
}

func TestCrashAtEveryStep(t *testing.T) {
	const steps = 6 // the intent, the schemas, two files, the cut, and the intent's removal
	for _, after := range []bool{false, true} {
		for step := int32(1); step <= steps+1; step++ {
			b, root := newBucket(t)
			d := &dying{Bucket: b, after: after}
			d.left.Store(step)
			if err := cutOne(t.Context(), resume(t, d)); errors.Is(err, errDead) != (step <= steps) {
				t.Fatalf("step %d: %v", step, err)
			}
			must(t, cutOne(t.Context(), resume(t, b)))
			if committed := step > 5 || step == 5 && after; (assertExact(t, b, root) == 2) != committed {
				t.Errorf("step %d, after: %v: the wrong number of cuts", step, after)
			}
		}
	}
}

// topic is a publisher that can be down.
type topic struct {
	down      bool
	announced map[string]int64
}

func (p *topic) Publish(_ context.Context, objects []notify.Object) error {
	if p.down {
		return errDead
	}
	for _, o := range objects {
		p.announced[o.Name] = o.Generation
	}
	return nil
}

func TestEveryFileIsAnnouncedAfterAnOutageOrACrash(t *testing.T) {
	b, root := newBucket(t)
	p, a := &topic{announced: map[string]int64{}}, table("a")
	var files []change.File
	var w *Writer
	for i, step := range []string{"start", "down", "down", "up", "down", "start"} {
		if p.down = step == "down"; step == "start" {
			w = resume(t, b)
			w.Publisher, w.Committed = p, func(cut *change.Cut) { files = append(files, cut.Files...) }
		}
		must(t, errors.Join(w.Output(a, change.File{}).Append(int64(i), nil, []byte("a")), w.Cut(t.Context(), change.Checkpoint{}, []*change.Table{a}), w.Wait()))
		for _, f := range files {
			if !p.down && (f.Generation == 0 || p.announced[f.Name] != f.Generation) {
				t.Errorf("after step %d, %s is not announced", i, f.Name)
			}
		}
	}
	assertExact(t, b, root)
}

func TestSecondWriterIsFenced(t *testing.T) {
	b, root := newBucket(t)
	must(t, cutOne(t.Context(), resume(t, b)))
	winner, loser := resume(t, b), resume(t, b)
	must(t, cutOne(t.Context(), winner))
	if err := cutOne(t.Context(), loser); !errors.Is(err, ErrFenced) {
		t.Errorf("the second writer got %v", err)
	}
	// This one loses its lease before it stores its files, and then after.
	for passes := range 2 {
		w := resume(t, b)
		w.Fence = func(context.Context) error {
			if passes--; passes < 0 {
				return errDead
			}
			return nil
		}
		if err := cutOne(t.Context(), w); !errors.Is(err, errDead) {
			t.Errorf("a writer with no lease got %v", err)
		}
	}
	if cuts := assertExact(t, b, root); cuts != 2 {
		t.Errorf("there are %d cuts", cuts)
	}
}

func TestRolloverAt250MB(t *testing.T) {
	b, root := newBucket(t)
	w, a, row := resume(t, b), table("a"), make([]byte, 10_000)
	w.Codec = avro.Snappy
	const rows = 26_000
	for i := range int64(rows) {
		_, _ = rand.Read(row) // it never fails
		must(t, w.Output(a, change.File{}).Append(i+1, nil, row))
	}
	must(t, errors.Join(w.Cut(t.Context(), change.Checkpoint{}, []*change.Table{a}), w.Close()))
	cut, _, err := Latest(t.Context(), b, layout, 0)
	must(t, err)
	if len(cut.Files) != 2 {
		t.Fatalf("260 MB made %d files", len(cut.Files))
	}
	first, second := cut.Files[0], cut.Files[1]
	info, err := os.Stat(filepath.Join(root, first.Name))
	must(t, err)
	if info.Size() != first.Size || first.Size > 250_000_000 || first.Size < 249_500_000 {
		t.Errorf("the first has %d bytes", info.Size())
	}
	if first.First != 1 || first.Last != first.Rows || second.First != first.Last+1 || second.Last != rows || first.Rows+second.Rows != rows {
		t.Errorf("the rows are divided as %+v", cut.Files)
	}
}

func TestMemoryIsBoundedAcrossTables(t *testing.T) {
	b, _ := newBucket(t)
	w, row := resume(t, b), make([]byte, 100_000)
	for i := range 1000 {
		must(t, w.Output(table(strconv.Itoa(i)), change.File{}).Append(1, nil, row))
		held := 0
		for _, partitions := range w.open {
			held += cap(partitions[stripe{}].records)
		}
		if held > maxBuffered {
			t.Fatalf("%d tables hold %d bytes", i+1, held)
		}
	}
	must(t, w.Close())
}

// full is a bucket that loses one write to a file.
type full struct {
	bucket.Bucket
	left *atomic.Int32
}

type fullUpload struct {
	bucket.Upload
	left *atomic.Int32
}

func (f full) NewUpload() bucket.Upload { return fullUpload{f.Bucket.NewUpload(), f.left} }

func (u fullUpload) Write(p []byte) (int, error) {
	if u.left.Add(-1) == 0 {
		return 0, syscall.ENOSPC
	}
	return u.Upload.Write(p)
}

// Blocks are written after the call that filled them has returned.
func TestNoCutFollowsAFailedBlock(t *testing.T) {
	const blocks = 2 * queuedBlocks
	for failing := range int32(blocks + 1) {
		b, _ := newBucket(t)
		var left atomic.Int32
		left.Store(failing + 1)
		w, a := resume(t, full{b, &left}), table("a")
		for i := range int64(blocks) {
			_ = w.Output(a, change.File{}).Append(i+1, nil, make([]byte, blockSize)) // the cut must fail even so
		}
		err := errors.Join(w.Cut(t.Context(), change.Checkpoint{}, []*change.Table{a}), w.Close())
		if cut, _, _ := Latest(t.Context(), b, layout, 0); !errors.Is(err, syscall.ENOSPC) || cut != nil {
			t.Fatalf("write %d failed, which gave %v and %v", failing, err, cut)
		}
	}
}

func TestOnlyKeptChunksReachACut(t *testing.T) {
	b, root := newBucket(t)
	w := resume(t, b)
	kept, dropped := w.Chunk(table("kept")), w.Chunk(table("dropped"))
	must(t, errors.Join(kept.Append(1, nil, []byte("x")), dropped.Append(1, nil, []byte("x")), kept.Close(), dropped.Close()))
	kept.Keep()
	dropped.Discard()
	must(t, errors.Join(w.Cut(t.Context(), change.Checkpoint{}, []*change.Table{}), w.Close()))
	assertExact(t, b, root)
	if cut, _, err := Latest(t.Context(), b, layout, 0); err != nil || len(cut.Files) != 1 || cut.Files[0].Table.Table != "kept" {
		t.Errorf("%+v, %v", cut, err)
	}
}
