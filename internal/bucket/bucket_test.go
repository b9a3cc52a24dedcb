package bucket

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDirectory(t *testing.T, root string) *Directory {
	d := NewDirectory(root)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func TestContract(t *testing.T) {
	t.Run("directory", func(t *testing.T) { contract(t, newDirectory(t, filepath.Join(t.TempDir(), "new", "bucket"))) })
	t.Run("cloud storage", func(t *testing.T) { contract(t, newGCS(t, nil)) })
	t.Run("s3", func(t *testing.T) { contract(t, newS3(t, nil)) })
	t.Run("s3 in parts", func(t *testing.T) {
		b := newS3(t, nil)
		b.partSize = 5 << 20
		contract(t, b)
	})
}

func commit(t *testing.T, u Upload, name string) {
	t.Helper()
	if generation, err := u.Commit(t.Context(), name); err != nil || generation <= 0 {
		t.Fatalf("generation %d, %v", generation, err)
	}
}

func contract(t *testing.T, b Bucket) {
	ctx := t.Context()
	upload := b.NewUpload()
	for _, part := range []string{"one ", "two"} {
		_, err := upload.Write([]byte(part))
		must(t, err)
	}
	if _, err := Read(ctx, b, "a/b/é 1"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("before its commit: %v", err)
	}
	commit(t, upload, "a/b/é 1")
	upload.Abort()
	if err := Create(ctx, b, "a/b/é 1", []byte("one two")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second create: %v", err)
	}
	if data, err := Read(ctx, b, "a/b/é 1"); string(data) != "one two" {
		t.Errorf("it holds %q, %v", data, err)
	}

	var winners atomic.Int32
	var racers sync.WaitGroup
	for i := range 8 {
		racers.Go(func() {
			if err := Create(ctx, b, "a/b/race", []byte(strconv.Itoa(i))); err == nil {
				winners.Add(1)
			} else if !errors.Is(err, fs.ErrExist) {
				t.Error(err)
			}
		})
	}
	if racers.Wait(); winners.Load() != 1 {
		t.Errorf("%d creates of one name succeeded", winners.Load())
	}

	must(t, Create(ctx, b, "a/b/deeper/empty", nil))
	if names, err := b.List(ctx, "a/b/", ""); !slices.Equal(names, []string{"a/b/race", "a/b/é 1"}) {
		t.Errorf("it lists %v, %v", names, err)
	}
	if names, err := b.List(ctx, "a/b/", "a/b/é 1"); !slices.Equal(names, []string{"a/b/é 1"}) {
		t.Errorf("from the last it lists %v, %v", names, err)
	}
	for range 2 {
		must(t, b.Delete(ctx, "a/b/deeper/empty"))
	}
	if names, err := b.List(ctx, "a/b/deeper/", ""); len(names) > 0 || err != nil {
		t.Errorf("it lists %v, %v", names, err)
	}
	large := bytes.Repeat([]byte("0123456"), 3<<20)
	must(t, Create(ctx, b, "a/b/deeper/%2F again", large))
	if data, err := Read(ctx, b, "a/b/deeper/%2F again"); !bytes.Equal(data, large) {
		t.Errorf("a large object has %d bytes, %v", len(data), err)
	}
	if err := Create(ctx, b, "a/b/deeper/%2F again", append(large, 0)); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second create of a large object: %v", err)
	}
	must(t, Probe(ctx, b, "a/"))
}

func TestNameCannotLeaveTheDirectory(t *testing.T) {
	parent := t.TempDir()
	b := newDirectory(t, filepath.Join(parent, "bucket"))
	for _, name := range []string{"../out", "a/../../out", parent + "/out"} {
		if Create(t.Context(), b, name, nil) == nil || b.Delete(t.Context(), name) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestOnlyAbandonedUploadsAreSwept(t *testing.T) {
	root := t.TempDir()
	abandoned := filepath.Join(root, ".uploads", "dead", "1")
	must(t, os.MkdirAll(abandoned, 0o700))
	live := newDirectory(t, root).NewUpload()
	_, err := live.Write([]byte("x"))
	must(t, err)
	must(t, Create(t.Context(), newDirectory(t, root), "other", nil))
	commit(t, live, "live")
	if _, err := os.Stat(abandoned); !os.IsNotExist(err) {
		t.Errorf("the abandoned upload: %v", err)
	}
}

// The system reports a lost write to one sync only, so the commit's own sync may succeed after it.
func TestFailedEarlySyncFailsTheCommit(t *testing.T) {
	d, lost := NewDirectory(t.TempDir()), errors.New("a write was lost")
	defer func() { must(t, d.Close()) }()
	u := d.NewUpload().(*upload)
	_, err := u.Write(make([]byte, earlySyncBytes))
	must(t, err)
	u.early.Go(func() error { return lost })
	if _, err := u.Commit(t.Context(), "a"); !errors.Is(err, lost) {
		t.Errorf("the commit gave %v", err)
	}
	if _, err := Read(t.Context(), d, "a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the object is there: %v", err)
	}
	if !d.earlySyncs.TryAcquire(maxEarlySyncs) {
		t.Error("a sync has outlived its upload")
	}
}
