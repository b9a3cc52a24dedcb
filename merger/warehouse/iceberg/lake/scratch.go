package lake

import (
	"context"
	"io"
	"io/fs"
	"os"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/bucket"
)

// dataStore is where a draft's data files are.
type dataStore interface {
	NewUpload() bucket.Upload
	ReadAt(ctx context.Context, name string, p []byte, offset int64) error
}

// Temporary returns an empty table with the draft's columns. Its files go to a scratch, and it is never prepared.
func (d *Draft) Temporary(s *Scratch) *Draft {
	return &Draft{
		Name: d.Name, lake: d.lake, store: s, schema: d.schema, names: new(namer),
		layout: layout{spec: *iceberg.UnpartitionedSpec, order: table.UnsortedSortOrder},
	}
}

// Scratch holds the files of any number of temporary tables in one local file, which is never synced.
type Scratch struct {
	File  *os.File
	end   atomic.Int64
	files sync.Map
}

// scratchFile is a file of a temporary table. Its pieces lie between those of other files.
type scratchFile struct {
	scratch *Scratch
	pieces  []piece
	size    int64
}

// piece ends at an offset of its file, and at another of the scratch.
type piece struct{ end, storedEnd int64 }

// NewUpload begins a file.
func (s *Scratch) NewUpload() bucket.Upload { return &scratchFile{scratch: s} }

func (f *scratchFile) Write(p []byte) (int, error) {
	length := int64(len(p))
	storedEnd := f.scratch.end.Add(length)
	f.size += length
	f.pieces = append(f.pieces, piece{f.size, storedEnd})
	return f.scratch.File.WriteAt(p, storedEnd-length)
}

func (f *scratchFile) Commit(_ context.Context, name string) (int64, error) {
	f.scratch.files.Store(name, f)
	return 0, nil
}

func (*scratchFile) Abort() {}

// ReadAt fills p from an offset of a file.
func (s *Scratch) ReadAt(_ context.Context, name string, p []byte, offset int64) error {
	found, ok := s.files.Load(name)
	if !ok {
		return fs.ErrNotExist
	}
	f := found.(*scratchFile)
	if offset+int64(len(p)) > f.size {
		return io.ErrUnexpectedEOF
	}
	for i := sort.Search(len(f.pieces), func(i int) bool { return f.pieces[i].end > offset }); len(p) > 0; i++ {
		left := f.pieces[i].end - offset
		n, err := s.File.ReadAt(p[:min(left, int64(len(p)))], f.pieces[i].storedEnd-left)
		if err != nil {
			return err
		}
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}
