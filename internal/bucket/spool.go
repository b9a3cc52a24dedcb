package bucket

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/gofrs/flock"
)

// spool is one process's folder of unfinished uploads. The process holds a
// lock on it, which is how the next one tells abandoned folders from live ones.
type spool struct {
	parent string
	// ready, if set, says whether that may be made.
	ready func() error

	mu    sync.Mutex
	lock  *flock.Flock
	count int
}

func (s *spool) newName() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock != nil {
		if _, err := os.Stat(s.lock.Path()); errors.Is(err, fs.ErrNotExist) {
			_ = s.lock.Close() // its folder was removed
			s.lock = nil
		}
	}
	if s.lock == nil {
		if err := s.open(); err != nil {
			return "", err
		}
	}
	s.count++
	return filepath.Join(s.lock.Path(), strconv.Itoa(s.count)), nil
}

func (s *spool) open() error {
	if s.ready != nil {
		if err := s.ready(); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(s.parent, folderMode); err != nil {
		return err
	}
	// Nobody may sweep between the making of a folder and its locking.
	parent := folderLock(s.parent)
	if err := parent.Lock(); err != nil {
		return err
	}
	defer parent.Close()

	others, err := os.ReadDir(s.parent)
	if err != nil {
		return err
	}
	for _, other := range others {
		lock := folderLock(filepath.Join(s.parent, other.Name()))
		if free, _ := lock.TryLock(); free {
			if err := errors.Join(os.RemoveAll(lock.Path()), lock.Close()); err != nil {
				return err
			}
		}
	}
	dir, err := os.MkdirTemp(s.parent, "")
	if err != nil {
		return err
	}
	lock := folderLock(dir)
	if err := lock.Lock(); err != nil {
		return err
	}
	s.lock = lock
	return nil
}

func (s *spool) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock == nil {
		return nil
	}
	err := errors.Join(os.RemoveAll(s.lock.Path()), s.lock.Close())
	s.lock = nil
	return err
}

func folderLock(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

// spooled is the bytes of an upload, in a file that is open only during a write.
type spooled struct {
	spool *spool
	path  string
}

func (s *spooled) Write(p []byte) (n int, err error) {
	flags := os.O_WRONLY | os.O_APPEND
	if s.path == "" {
		if s.path, err = s.spool.newName(); err != nil {
			return 0, err
		}
		flags |= os.O_CREATE | os.O_EXCL
	}
	f, err := os.OpenFile(s.path, flags, fileMode)
	if err != nil {
		return 0, err
	}
	n, err = f.Write(p)
	return n, errors.Join(err, f.Close())
}

func (s *spooled) Abort() {
	if s.path != "" {
		_ = os.Remove(s.path) // what is left goes with the spool
	}
}
