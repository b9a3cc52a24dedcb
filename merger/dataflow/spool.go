package dataflow

import (
	"fmt"
	"io"
	"os"
	"sync"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/schema"
)

// spool holds a batch's rows, in a file that has no name, until the types of their columns are settled.
type spool struct {
	dir  string
	mu   sync.Mutex
	file *os.File
	size int64
}

// section is one row.Batch in the spool.
type section struct {
	start, size int64
	// fields are those of its payload. hexBytes says how its source spells bytes.
	fields   []change.Column
	hexBytes bool
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// write may be called concurrently.
func (s *spool) write(b *row.Batch, fields []change.Column, hexBytes bool) (section, error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = b.AppendRaw((*buffer)[:0])
	written := section{size: int64(len(*buffer)), fields: fields, hexBytes: hexBytes}
	err := s.reserve(&written)
	if err == nil {
		_, err = s.file.WriteAt(*buffer, written.start)
	}
	if err != nil {
		return written, fmt.Errorf("keep rows until they are staged: %w", err)
	}
	return written, nil
}

func (s *spool) reserve(next *section) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, ".rows"); err == nil {
			err = os.Remove(s.file.Name())
		}
	}
	next.start = s.size
	s.size += next.size
	return err
}

func (s *spool) close() {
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
		buffer := buffers.Get().(*[]byte)
		defer buffers.Put(buffer)
		*buffer = append((*buffer)[:0], make([]byte, s.size)...)
		if _, err := p.spool.file.ReadAt(*buffer, s.start); err != nil {
			return err
		}
		b.SetRaw(*buffer)
		l.Fit(b, s.fields, s.hexBytes)
		return nil
	}
}
