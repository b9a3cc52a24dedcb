package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// Objects hold the source's rows, so other users of the machine get no access.
const (
	folderMode = 0o700
	fileMode   = 0o600
)

// maxRemembered bounds the folders known to be durable: new ones come every minute.
const maxRemembered = 1 << 16

// Directory is a bucket in a folder of a file system that has hard links.
type Directory struct {
	// GroupReads lets the group read what is stored from now on.
	GroupReads bool

	root  string
	spool spool

	// tree keeps Delete from pruning a folder that a commit has just made.
	tree sync.RWMutex
	// durable holds folders whose own entries this process has synced.
	durable    sync.Map
	remembered atomic.Int64
	// filled is true once it is known to have held something.
	filled atomic.Bool

	earlySyncs *semaphore.Weighted
}

// NewDirectory returns the bucket at root. Nothing is created until the first upload.
func NewDirectory(root string) *Directory {
	root = filepath.Clean(root)
	d := &Directory{root: root, spool: spool{parent: filepath.Join(root, ".uploads")}, earlySyncs: semaphore.NewWeighted(maxEarlySyncs)}
	d.spool.ready = d.present
	return d
}

// ErrAway means that a bucket's folder has gone as a whole, as it does when its disk is not mounted. That says nothing of its objects.
var ErrAway = errors.New("the bucket's folder has gone missing or has been emptied; mount or restore it, or begin again with a new data directory")

// Expect says that the bucket has held something.
func (d *Directory) Expect() { d.filled.Store(true) }

// present is asked before anything is called missing, and before a folder is made.
func (d *Directory) present() error {
	if !d.filled.Load() {
		return nil
	}
	root, err := os.Open(d.root)
	if err == nil {
		_, err = root.Readdirnames(1)
		_ = root.Close() // it was only read
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", d.root, ErrAway)
	}
	return err
}

// Close drops unfinished uploads.
func (d *Directory) Close() error { return d.spool.close() }

func (d *Directory) path(name string) (string, error) {
	local, err := filepath.Localize(name)
	if err != nil {
		return "", fmt.Errorf("object name %q leaves the bucket: %w", name, err)
	}
	return filepath.Join(d.root, local), nil
}

// Open implements Bucket.
func (d *Directory) Open(_ context.Context, name string) (io.ReadCloser, error) {
	p, err := d.path(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(p)
	if err != nil {
		return nil, cmp.Or(d.present(), err)
	}
	d.Expect()
	return file, nil
}

// ReadAt implements Store.
func (d *Directory) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	file, err := d.Open(ctx, name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.(*os.File).ReadAt(p, offset)
	return err
}

// Replace implements Store.
func (d *Directory) Replace(_ context.Context, name string, data []byte) error {
	u := &upload{spooled: spooled{spool: &d.spool}, bucket: d}
	defer u.Abort()
	if _, err := u.Write(data); err != nil {
		return err
	}
	return u.place(name, os.Rename)
}

// List implements Bucket.
func (d *Directory) List(_ context.Context, folder, from string) ([]string, error) {
	p, err := d.path(path.Clean(folder))
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(p)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, d.present()
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	// A folder may hold millions, and few of them be asked for.
	var names []string
	for err == nil {
		var entries []fs.DirEntry
		entries, err = dir.ReadDir(1024)
		for _, e := range entries {
			if !e.IsDir() && folder+e.Name() >= from {
				names = append(names, folder+e.Name())
			}
		}
	}
	if slices.Sort(names); errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) { // or it has been pruned
		return names, nil
	}
	return nil, err
}

// Children implements Store.
func (d *Directory) Children(_ context.Context, folder string) (names []string, _ error) {
	entries, err := fs.ReadDir(os.DirFS(d.root), path.Clean(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, d.present()
	}
	for _, e := range entries {
		names = append(names, folder+e.Name()+map[bool]string{true: "/"}[e.IsDir()])
	}
	slices.Sort(names)
	return names, err
}

// Walk implements Bucket. It follows a link to a file, and none to a folder below.
func (d *Directory) Walk(ctx context.Context, folder string, visit func(Object) error) error {
	top := path.Clean(folder)
	return fs.WalkDir(os.DirFS(d.root), top, func(name string, e fs.DirEntry, err error) error {
		var info fs.FileInfo
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return d.present()
		case name != top && e != nil && strings.HasPrefix(e.Name(), ".") && e.IsDir():
			return fs.SkipDir
		case err != nil || e.IsDir() || strings.HasPrefix(e.Name(), "."):
			return cmp.Or(err, ctx.Err())
		}
		if info, err = os.Stat(filepath.Join(d.root, name)); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
			return nil
		} else if err != nil {
			return err
		}
		return visit(Object{name, info.Size(), info.ModTime().UTC()})
	})
}

// Delete implements Bucket, and removes the folders that it leaves empty.
func (d *Directory) Delete(_ context.Context, name string) error {
	p, err := d.path(name)
	if err != nil {
		return err
	}
	if err = os.Remove(p); errors.Is(err, fs.ErrNotExist) {
		err = d.present()
	}
	if err != nil {
		return err
	}
	d.tree.Lock()
	defer d.tree.Unlock()
	for dir := filepath.Dir(p); dir != d.root && os.Remove(dir) == nil; dir = filepath.Dir(dir) {
		d.durable.Delete(dir)
	}
	return nil
}

// NewUpload implements Bucket.
func (d *Directory) NewUpload() Upload { return &upload{spooled: spooled{spool: &d.spool}, bucket: d} }

// A large upload is synced in the background each time that earlySyncBytes have come, so that its commit has little to wait for.
const earlySyncBytes, maxEarlySyncs = 4 << 20, 2

type upload struct {
	spooled
	bucket   *Directory
	unsynced int
	// early keeps the error of such a sync, since the system reports a lost write only once.
	early errgroup.Group
}

func (u *upload) Write(p []byte) (int, error) {
	n, err := u.spooled.Write(p)
	u.unsynced += n
	if u.unsynced >= earlySyncBytes && u.bucket.earlySyncs.TryAcquire(1) {
		u.unsynced = 0
		u.early.Go(func() error {
			defer u.bucket.earlySyncs.Release(1)
			return syncPath(u.path)
		})
	}
	return n, err
}

func (u *upload) Abort() {
	_ = u.early.Wait() // the file is given up
	u.spooled.Abort()
}

// Commit gives the time in microseconds as the generation, as Cloud Storage does.
func (u *upload) Commit(_ context.Context, name string) (int64, error) {
	defer u.Abort()
	return time.Now().UnixMicro(), u.place(name, os.Link) // unlike a rename, a link fails when the name is taken
}

func (u *upload) place(name string, move func(from, to string) error) error {
	target, err := u.bucket.path(name)
	if err != nil {
		return err
	}
	if _, err := u.Write(nil); err != nil { // an empty object has no file yet
		return err
	}
	if err := cmp.Or(u.bucket.share(u.path), syncPath(u.path), u.early.Wait()); err != nil {
		return err
	}
	u.bucket.tree.RLock()
	defer u.bucket.tree.RUnlock()
	if err := u.bucket.makeFolder(filepath.Dir(target)); err != nil {
		return err
	}
	if err := move(u.path, target); err != nil {
		return err
	}
	u.bucket.Expect()
	return syncPath(filepath.Dir(target))
}

// makeFolder creates a folder such that it survives a power cut, even if an
// earlier process made it and died before it synced.
func (d *Directory) makeFolder(dir string) error {
	if _, ok := d.durable.Load(dir); ok {
		if _, err := os.Stat(dir); err == nil {
			return nil
		}
	}
	if err := d.present(); err != nil {
		return err
	} else if dir != d.root {
		if err := d.makeFolder(filepath.Dir(dir)); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := d.share(dir); err != nil {
		return err
	}
	// The root's parent is the user's, and may be closed to us.
	if err := syncPath(filepath.Dir(dir)); err != nil && (dir != d.root || !errors.Is(err, fs.ErrPermission)) {
		return err
	}
	if d.remembered.Add(1)%maxRemembered == 0 {
		d.durable.Clear()
	}
	d.durable.Store(dir, struct{}{})
	return nil
}

func (d *Directory) share(path string) error {
	if !d.GroupReads {
		return nil
	}
	return LetGroupRead(path)
}

// LetGroupRead lets the group of a file or a folder read it, unless it can already.
func LetGroupRead(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	more := fs.FileMode(0o040)
	if info.IsDir() {
		more = 0o050
	}
	if info.Mode()&more == more {
		return nil
	}
	return os.Chmod(path, info.Mode()|more)
}

func syncPath(p string) error {
	f, err := os.Open(p)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
