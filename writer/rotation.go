package writer

import (
	"hash/crc32"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
)

const (
	// DefaultFileSize is the size that no file exceeds unless one block does.
	DefaultFileSize = 250_000_000
	// blockSize is the most bytes of records in a block, unless one record is larger.
	blockSize = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// file is an Avro file that is not yet in the bucket.
type file struct {
	change.File
	schemaKey string
	upload    bucket.Upload
}

func (f *file) write(p []byte) error {
	f.Size += int64(len(p))
	f.CRC32C = crc32.Update(f.CRC32C, castagnoli, p)
	_, err := f.upload.Write(p)
	return err
}

func abort(files []*file) {
	for _, f := range files {
		f.upload.Abort()
	}
}

// series is the files of one table, schema, read method and partition. It
// fills the last, and begins another before that would grow too large.
type series struct {
	bucket    bucket.Bucket
	fileSize  int64
	blockSize int
	container *avro.Container
	blank     file
	scratch   *[]byte
	grew      func(bytes int) error

	files       []*file
	block       []byte
	rows        int
	first, last int64
}

func (w *Writer) newSeries(t *change.Table, blank change.File, scratch *[]byte) *series {
	blank.Table = t.Name
	return &series{
		bucket:    w.Bucket,
		fileSize:  w.FileSize,
		blockSize: int(min(blockSize, w.FileSize/4)),
		container: avro.NewContainer(t, w.Codec),
		blank:     file{File: blank, schemaKey: avro.SchemaKey(t)},
		scratch:   scratch,
	}
}

// Append implements change.Output.
func (s *series) Append(sequence int64, envelope, payload []byte) error {
	if len(s.block)+len(envelope)+len(payload) > s.blockSize {
		if err := s.flush(); err != nil {
			return err
		}
	}
	if s.rows == 0 {
		s.first = sequence
	}
	s.rows, s.last = s.rows+1, sequence
	before := cap(s.block)
	s.block = append(append(s.block, envelope...), payload...)
	if cap(s.block) > before && s.grew != nil {
		return s.grew(cap(s.block) - before)
	}
	return nil
}

func (s *series) flush() error {
	if s.rows == 0 {
		return nil
	}
	framed := s.container.Block(s.scratch, s.block, s.rows)
	if n := len(s.files); n == 0 || s.files[n-1].Size+int64(len(framed)) > s.fileSize {
		f := s.blank
		f.First, f.upload = s.first, s.bucket.NewUpload()
		s.files = append(s.files, &f)
		if err := f.write(s.container.Header); err != nil {
			return err
		}
	}
	f := s.files[len(s.files)-1]
	f.Rows, f.Last = f.Rows+int64(s.rows), s.last
	s.block, s.rows = avro.Recycle(s.block), 0
	return f.write(framed)
}

// release writes the block and frees its memory.
func (s *series) release() error {
	err := s.flush()
	s.block = nil
	return err
}
