package iceberg

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
	"os"
	"slices"
)

// An index finds the rows of one data file by their hashes. That file never changes, so its index is never out of date.
// If the cache lacks one, as for a file that another engine has written, it is made again from the file's key columns.
//
// An index is its slots in the order of their hashes, then where each bin of slots begins, then the file's last order,
// and then the lengths of those two. A bin has the slots whose hashes begin with the same bits.
const (
	slotBytes = 20
	binSlots  = 64
	// memorySlots is the most that an index has which is not worth a file.
	memorySlots = 1024
)

type slot struct {
	hash
	position uint32
}

// index may be used concurrently.
type index struct {
	// data is all of it, unless it has a file.
	data []byte
	// bins has one more entry than there are bins.
	bins []uint32
	// last is the latest order among the file's rows.
	last []byte
}

func (x *index) bin(h hash) int { return int(h.high >> 1 >> (64 - bits.Len(uint(len(x.bins)-1)))) }

func encodeIndex(to io.Writer, slots []slot, last []byte) (*index, error) {
	x := &index{bins: make([]uint32, 1<<bits.Len(uint(len(slots)/binSlots))+1), last: last}
	out := bufio.NewWriterSize(to, min(1<<20, slotBytes*len(slots)))
	var b []byte
	for _, s := range sortByHash(slots, nil, 0, func(s *slot) uint64 { return s.high }, func(a, b slot) int { return a.compare(b.hash) }) {
		x.bins[x.bin(s.hash)+1]++
		b = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b[:0], s.high), s.low), s.position)
		_, _ = out.Write(b) // Flush reports it
	}
	b = b[:0]
	for i := range x.bins {
		if i > 0 {
			x.bins[i] += x.bins[i-1]
		}
		b = binary.LittleEndian.AppendUint32(b, x.bins[i])
	}
	_, _ = out.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(append(b, last...), uint32(len(x.bins))), uint32(len(last))))
	return x, out.Flush()
}

// readIndex returns nil unless the file is the whole index of that many rows.
func readIndex(file *os.File, rows int64) *index {
	tail, err := io.ReadAll(io.NewSectionReader(file, rows*slotBytes, 1<<30))
	if err != nil || len(tail) < 8 {
		return nil
	}
	bins, last := int(binary.LittleEndian.Uint32(tail[len(tail)-8:])), int(binary.LittleEndian.Uint32(tail[len(tail)-4:]))
	if len(tail) != 4*bins+last+8 || bins < 2 {
		return nil
	}
	x := &index{bins: make([]uint32, bins), last: bytes.Clone(tail[4*bins:][:last])}
	for i := range x.bins {
		x.bins[i] = binary.LittleEndian.Uint32(tail[4*i:])
	}
	return x
}

// openIndex is one that a join is reading.
type openIndex struct {
	*index
	from   io.ReaderAt
	buffer []byte
}

// find visits the rows that have the hashes of some groups, which are in order.
func (x *openIndex) find(groups []*group, visit func(g *group, position uint32)) error {
	// A bin that is this near the one before is read along with it.
	const near, most = 4, 1024
	for len(groups) > 0 {
		first := x.bin(groups[0].hash)
		last, n := first, 1
		for ; n < len(groups) && x.bin(groups[n].hash) <= min(last+near, first+most); n++ {
			last = x.bin(groups[n].hash)
		}
		start, size := x.bins[first], int(x.bins[last+1]-x.bins[first])*slotBytes
		x.buffer = slices.Grow(x.buffer[:0], size)[:size]
		if _, err := x.from.ReadAt(x.buffer, int64(start)*slotBytes); err != nil {
			return err
		}
		at := 0
		for _, g := range groups[:n] {
			for at = max(at, int(x.bins[x.bin(g.hash)]-start)*slotBytes); at < size; at += slotBytes {
				h := hash{binary.LittleEndian.Uint64(x.buffer[at:]), binary.LittleEndian.Uint64(x.buffer[at+8:])}
				if h == g.hash {
					visit(g, binary.LittleEndian.Uint32(x.buffer[at+16:]))
				} else if h.high > g.high || h.high == g.high && h.low > g.low {
					break
				}
			}
		}
		groups = groups[n:]
	}
	return nil
}

func (x *openIndex) close() {
	if file, ok := x.from.(*os.File); ok {
		_ = file.Close() // it was only read
	}
}
