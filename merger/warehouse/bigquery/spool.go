package bigquery

import (
	"crypto/sha256"
	"hash"
	"io"
	"os"
)

// spool is the data of a load, in a file that has no name.
type spool struct {
	dir    string
	file   *os.File
	size   int64
	pieces []piece
}

// piece is the part of a spool that one file or letter gave.
type piece struct {
	name       string
	start, end int64
	sum        hash.Hash
}

func (s *spool) write(name string, data []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, ".load"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	if len(s.pieces) == 0 || s.pieces[len(s.pieces)-1].name != name {
		s.pieces = append(s.pieces, piece{name: name, start: s.size, sum: sha256.New()})
	}
	p := &s.pieces[len(s.pieces)-1]
	p.sum.Write(data)
	s.size += int64(len(data))
	p.end = s.size
	_, err = s.file.Write(data)
	return err
}

// section reads pieces that follow one another.
func (s *spool) section(pieces []piece) *io.SectionReader {
	if len(pieces) == 0 {
		return io.NewSectionReader(s.file, 0, 0)
	}
	start := pieces[0].start
	return io.NewSectionReader(s.file, start, pieces[len(pieces)-1].end-start)
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing reads it again
		s.file = nil
	}
}
