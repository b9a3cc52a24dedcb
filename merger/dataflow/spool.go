package dataflow

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/schema"
)

// spool holds a batch's rows, in a file that has no name, until the types of their columns are settled.
// They are compressed and written while the next are decoded.
type spool struct {
	dir     string
	writers errgroup.Group
	// size is that of the rows in memory.
	size atomic.Int64

	mu   sync.Mutex
	file *os.File
	end  int64
}

func newSpool(dir string) *spool {
	s := &spool{dir: dir}
	s.writers.SetLimit(runtime.GOMAXPROCS(0))
	return s
}

// section is one row.Batch in the spool.
type section struct {
	start, size int64
	// fields are those of its payload. hexBytes says how its source spells bytes.
	fields   []change.Column
	hexBytes bool
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// write may be called concurrently. Its error comes from Rows.
func (s *spool) write(b *row.Batch, fields []change.Column, hexBytes bool) *section {
	raw, written := buffers.Get().(*[]byte), &section{fields: fields, hexBytes: hexBytes}
	*raw = b.AppendRaw((*raw)[:0])
	s.size.Add(int64(len(*raw)))
	s.writers.Go(func() error {
		packed := buffers.Get().(*[]byte)
		defer buffers.Put(packed)
		*packed = s2.Encode((*packed)[:cap(*packed)], *raw)
		buffers.Put(raw)
		written.size = int64(len(*packed))
		if err := s.reserve(written); err != nil {
			return err
		}
		_, err := s.file.WriteAt(*packed, written.start)
		return err
	})
	return written
}

func (s *spool) reserve(next *section) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, ".rows"); err == nil {
			err = os.Remove(s.file.Name())
		}
	}
	next.start = s.end
	s.end += next.size
	return err
}

func (s *spool) read(from *section, b *row.Batch) (err error) {
	if err := s.writers.Wait(); err != nil {
		return fmt.Errorf("keep rows until they are staged: %w", err)
	}
	packed, raw := buffers.Get().(*[]byte), buffers.Get().(*[]byte)
	defer buffers.Put(packed)
	defer buffers.Put(raw)
	*packed = slices.Grow((*packed)[:0], int(from.size))[:from.size]
	if _, err := s.file.ReadAt(*packed, from.start); err != nil {
		return err
	}
	if *raw, err = s2.Decode((*raw)[:cap(*raw)], *packed); err == nil {
		b.SetRaw(*raw)
	}
	return err
}

func (s *spool) close() {
	_ = s.writers.Wait() // no row is wanted any more
	if s.file != nil {
		_ = s.file.Close() // nothing reads it again
	}
}

// Rows returns a function that fills a batch with the part's next rows, in a layout's columns, or returns io.EOF.
func (p *Part) Rows(l *schema.Layout) func(*row.Batch) error {
	sections := p.sections
	return func(b *row.Batch) error {
		if len(sections) == 0 {
			return io.EOF
		}
		s := sections[0]
		sections = sections[1:]
		if err := p.spool.read(s, b); err != nil {
			return err
		}
		l.Fit(b, s.fields, s.hexBytes)
		return nil
	}
}
