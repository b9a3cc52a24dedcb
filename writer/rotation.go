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

// file is one that is not yet in the bucket.
type file struct {
	change.File
	schemaKey, method string
	codec             avro.Codec
	// schema is the content of its schema file, if it is to have one.
	schema []byte
	upload bucket.Upload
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
	packer    *packer
	grew      func(bytes int) error

	block
	// files are the packer's while it runs.
	files []*file
}

func (w *Writer) newSeries(t *change.Table, blank change.File, p *packer) *series {
	f := file{File: blank, schemaKey: avro.SchemaKey(t), method: avro.Method(t.Dialect, blank.Backfill), codec: w.Codec}
	f.Table = t.Name
	if f.Hidden() && f.codec.JSON() {
		f.codec = avro.Snappy
	}
	if f.codec.JSON() && f.Cascades {
		f.Schema = &change.Table{Name: t.Name, Columns: t.Columns}
	}
	if f.codec.JSON() && w.SchemaFiles {
		f.schema = avro.Schema(t)
	}
	return &series{bucket: w.Bucket, fileSize: w.FileSize, blockSize: int(min(blockSize, w.FileSize/4)), container: avro.NewContainer(t, f.codec), blank: f, packer: p}
}

// Append implements change.Output.
func (s *series) Append(sequence int64, envelope, payload []byte) error {
	if len(s.records)+len(envelope)+len(payload) > s.blockSize {
		if err := s.flush(); err != nil {
			return err
		}
	}
	if s.rows == 0 {
		s.first = sequence
	}
	s.rows, s.last = s.rows+1, sequence
	before := cap(s.records)
	s.records = append(append(s.records, envelope...), payload...)
	if cap(s.records) > before && s.grew != nil {
		return s.grew(cap(s.records) - before)
	}
	return nil
}

// block is some records that have a place in a series.
type block struct {
	records     []byte
	rows        int
	first, last int64
}

// flush hands the block to the packer, and takes the memory of an earlier one.
func (s *series) flush() error {
	if s.rows == 0 {
		return nil
	}
	full := s.block
	spare, err := s.packer.add(s, full)
	if s.block = (block{records: spare}); err == nil && s.grew != nil {
		return s.grew(cap(spare) - cap(full.records))
	}
	return err
}

// store adds a block to the series' files. It runs in the packer.
func (s *series) store(b block, scratch *[]byte) error {
	framed := s.container.Block(scratch, b.records, b.rows)
	if n := len(s.files); n == 0 || s.files[n-1].Size+int64(len(framed)) > s.fileSize {
		f := s.blank
		f.First, f.upload = b.first, s.bucket.NewUpload()
		s.files = append(s.files, &f)
		if err := f.write(s.container.Header); err != nil {
			return err
		}
	}
	f := s.files[len(s.files)-1]
	f.Rows, f.Last = f.Rows+int64(b.rows), b.last
	return f.write(framed)
}

// release writes the block and frees its memory. The series' files are then whole.
func (s *series) release() error {
	last := s.block
	s.block = block{}
	return s.packer.now(s, last)
}
