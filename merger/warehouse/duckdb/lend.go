package duckdb

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

// Between two checkpoints DuckDB only appends to its write-ahead log and fills blocks that are
// free. So another process can open the file, replay the log, and read that moment for as long as
// no checkpoint is made. The file's lock enforces it: a reader holds it shared, and this
// process makes a checkpoint only while it holds it exclusively.

const (
	// checkpointBytes is the size of the write-ahead log at which a commit makes a checkpoint.
	checkpointBytes = 16 << 20
	// never is a size that the log does not reach.
	never = "1000TB"
	// replayBytes is the size of the log from which a checkpoint costs less than a reader's replay.
	replayBytes = 2 << 20
	// spillShare is the part of the disk's free space that one reader may spill to.
	spillShare = 5

	poll = 10 * time.Millisecond
)

// lender keeps checkpoints and loans apart.
type lender struct {
	// gate is held during a commit or a checkpoint, and while the file's lock is changed.
	gate  *semaphore.Weighted
	loans atomic.Int64
	// drained is the size that the log had when new readers last gave up waiting for a checkpoint.
	drained atomic.Int64
}

func newLender() lender { return lender{gate: semaphore.NewWeighted(1)} }

// Lend lets another process read the warehouse as it is now, while merges go on.
// The borrower opens it with the options given, calls opened, and returns once that process has ended.
func (w *Warehouse) Lend(ctx context.Context, borrow func(ctx context.Context, o Options, opened func()) error) error {
	if err := w.shortenLog(ctx); err != nil {
		return err
	}
	release, err := w.hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	ctx, in, leave, err := w.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	scratch, err := os.MkdirTemp(w.scratch, "reader")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := w.lender.begin(ctx, in); err != nil {
		return err
	}
	defer w.lender.end(in)
	o := Options{Dir: filepath.Dir(w.path), ReadOnly: true, Lent: true, Memory: w.readerMemory(), Scratch: scratch}
	if err := borrow(ctx, o, release); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	return nil
}

func (l *lender) begin(ctx context.Context, in *instance) error {
	if err := l.gate.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer l.gate.Release(1)
	if err := in.lock(unix.F_RDLCK); err != nil {
		return err
	}
	l.loans.Add(1)
	return nil
}

func (l *lender) end(in *instance) {
	l.loans.Add(-1)
	if l.gate.TryAcquire(1) { // or else the next commit takes the lock back
		l.exclusive(in)
		l.gate.Release(1)
	}
}

// exclusive takes the file's lock back if it can, and reports whether a checkpoint may be made. The caller holds the gate.
func (l *lender) exclusive(in *instance) bool {
	return in.usable() && l.loans.Load() == 0 && in.lock(unix.F_WRLCK) == nil
}

func (in *instance) lock(kind int16) error {
	return unix.FcntlFlock(in.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind})
}

func (w *Warehouse) logSize() int64 {
	info, err := os.Stat(w.path + ".wal")
	if err != nil { // a checkpoint removes it
		return 0
	}
	return info.Size()
}

// shortenLog makes a checkpoint before a loan, if the log is long and nothing else uses the file.
//
// Readers that overlap could put off every checkpoint. So each time that the log has doubled, new readers
// wait for one, for a second per checkpointBytes of log. That soon outlasts the readers that are running, and
// one very long reader delays the others only now and then.
func (w *Warehouse) shortenLog(ctx context.Context) error {
	began := time.Now()
	for {
		size, in := w.logSize(), w.instance.Load()
		if size < replayBytes || !in.usable() {
			w.lender.drained.Store(0)
			return nil
		}
		if w.users.TryAcquire(allUsers) {
			defer w.users.Release(allUsers)
			_ = w.checkpointAlone(context.WithoutCancel(ctx), in) // the loan then opens the file again, and replays the log
			return nil
		}
		if size < 2*max(checkpointBytes, w.lender.drained.Load()) {
			return nil
		}
		if time.Since(began) > time.Duration(size/checkpointBytes)*time.Second {
			w.lender.drained.Store(size)
			return nil
		}
		select {
		case <-time.After(poll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// FreeSpace is how many more bytes can be written to the disk that holds a folder.
func FreeSpace(dir string) (int64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	return int64(disk.Bavail * uint64(disk.Bsize)), err
}
