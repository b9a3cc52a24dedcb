package verify

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"sync"
)

const (
	// ranges is how many files the hashes of the keys are divided among.
	ranges = 64
	// rangeBytes is the most of one that is compared at once.
	rangeBytes  = 16 << 20
	spillBuffer = 32 << 10
)

// side is where a row was seen.
type side byte

const (
	inSource side = iota
	inReplica
	// A change in the log has given the row, or taken it.
	given
	taken
)

// sum stands for all the bytes of a row.
type sum [16]byte

// spill holds rows' keys and sums on disk, by ranges of the keys' hashes. It may be filled concurrently.
type spill struct {
	dir    string
	seed   maphash.Seed
	ranges [ranges]struct {
		sync.Mutex
		// A range has no file until it outgrows its buffer.
		buffer []byte
		file   string
		size   int64
	}
}

func newSpill(dir string) *spill { return &spill{dir: dir, seed: maphash.MakeSeed()} }

func (s *spill) add(from side, key []byte, row sum) error {
	i := maphash.Bytes(s.seed, key) % ranges
	r := &s.ranges[i]
	r.Lock()
	defer r.Unlock()
	r.buffer = append(append(append(binary.AppendUvarint(r.buffer, uint64(len(key))), key...), byte(from)), row[:]...)
	if len(r.buffer) < spillBuffer {
		return nil
	}
	return s.flush(int(i))
}

func (s *spill) flush(i int) (err error) {
	r := &s.ranges[i]
	var file *os.File
	if r.file == "" {
		file, err = os.CreateTemp(s.dir, "range")
	} else {
		file, err = os.OpenFile(r.file, os.O_WRONLY|os.O_APPEND, 0)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(r.buffer)
	r.file, r.size, r.buffer = file.Name(), r.size+int64(len(r.buffer)), r.buffer[:0]
	return errors.Join(err, file.Close())
}

// park frees its memory.
func (s *spill) park() error {
	for i := range s.ranges {
		if r := &s.ranges[i]; len(r.buffer) > 0 {
			if err := s.flush(i); err != nil {
				return err
			}
		}
		s.ranges[i].buffer = nil
	}
	return nil
}

// tally is all that was seen of one key.
type tally struct {
	copies [taken + 1]int
	sums   [inReplica + 1]sum
}

// drain visits each key once, and removes the files.
func (s *spill) drain(visit func(key string, t *tally) error) error {
	tallies := map[string]int{}
	var all []tally
	for i := range s.ranges {
		r := &s.ranges[i]
		for passes, pass := uint64(1+r.size/rangeBytes), uint64(0); pass < passes; pass++ {
			clear(tallies)
			all = all[:0]
			err := s.read(i, func(key []byte, from side, row sum) {
				if passes > 1 && maphash.Bytes(s.seed, key)/ranges%passes != pass {
					return
				}
				at, ok := tallies[string(key)]
				if !ok {
					at, all = len(all), append(all, tally{})
					tallies[string(key)] = at
				}
				if all[at].copies[from]++; from <= inReplica {
					all[at].sums[from] = row
				}
			})
			for key, at := range tallies {
				if err == nil {
					err = visit(key, &all[at])
				}
			}
			if err != nil {
				return err
			}
		}
		if r.buffer = nil; r.file != "" {
			if err := os.Remove(r.file); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *spill) read(i int, visit func([]byte, side, sum)) error {
	r := &s.ranges[i]
	var from io.Reader = bytes.NewReader(r.buffer)
	if r.file != "" {
		file, err := os.Open(r.file)
		if err != nil {
			return err
		}
		defer file.Close()
		from = io.MultiReader(file, from)
	}
	var record []byte
	for in := bufio.NewReaderSize(from, spillBuffer); ; {
		length, err := binary.ReadUvarint(in)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			size := int(length) + 1 + len(sum{})
			record = slices.Grow(record[:0], size)[:size]
			_, err = io.ReadFull(in, record)
		}
		if err != nil {
			return err
		}
		visit(record[:length], side(record[length]), sum(record[length+1:]))
	}
}
