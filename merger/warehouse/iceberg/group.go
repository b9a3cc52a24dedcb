package iceberg

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	// partBits is how many bits of a hash choose the part that an entry waits in.
	partBits = 8
	// groupBytes is how many bytes of entries are held in memory before they go to disk.
	groupBytes = 32 << 20
	// manyBytes of entries are worth sorting on several cores.
	manyBytes = 4 << 20
)

// ref is a row of one of a join's files.
type ref struct{ file, position uint32 }

// entry is what a join knows of a row until it has decided about it.
type entry struct {
	hash
	ref
	order []byte
	// mask tells partial rows apart that lack different columns.
	mask    uint32
	deleted bool
	// history is true for a row that only has a say about the others.
	history bool
}

// entryBytes is the size of an entry without its order.
const entryBytes = 33

// group is the rows that have one identity.
type group struct {
	hash
	// changes are in order. Of two that tie, history comes first.
	changes []entry
	// stored are the replica's, and newest is the latest order that one of them may have.
	stored []ref
	newest []byte
	one    [1]ref
}

// grouper sorts any number of entries into groups. It has a part of them in memory at a time.
type grouper struct {
	folder string
	// mu guards the rest while entries are added.
	mu    sync.Mutex
	parts [1 << partBits][]byte
	size  int
	// spill has no name. spans are each part's offsets and lengths in it.
	spill *os.File
	spans [1 << partBits][][2]int64
	end   int64
}

// newGrouper takes about how many entries will come, since growing the parts is much slower than allocating them once.
func newGrouper(folder string, entries int64) *grouper {
	const usualOrder = 8
	g := &grouper{folder: folder}
	each := int(min(entries*(entryBytes+usualOrder), groupBytes)) >> partBits * 9 / 8
	all := make([]byte, each<<partBits)
	for i := range g.parts {
		g.parts[i] = all[i*each:][:0:each]
	}
	return g
}

// add may be called by several goroutines.
func (g *grouper) add(entries ...entry) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range entries {
		g.encode(&entries[i])
	}
	if g.size < groupBytes {
		return nil
	}
	return g.flush()
}

func (g *grouper) encode(e *entry) {
	var b [entryBytes]byte
	binary.LittleEndian.PutUint64(b[:], e.high)
	binary.LittleEndian.PutUint64(b[8:], e.low)
	binary.LittleEndian.PutUint32(b[16:], e.file)
	binary.LittleEndian.PutUint32(b[20:], e.position)
	binary.LittleEndian.PutUint32(b[24:], e.mask)
	binary.LittleEndian.PutUint32(b[28:], uint32(len(e.order)))
	if e.deleted {
		b[32] |= 1
	}
	if e.history {
		b[32] |= 2
	}
	part := &g.parts[e.high>>(64-partBits)]
	*part = append(append(*part, b[:]...), e.order...)
	g.size += entryBytes + len(e.order)
}

func (g *grouper) flush() (err error) {
	if g.spill == nil {
		if g.spill, err = createUnnamed(g.folder); err != nil {
			return err
		}
	}
	for i, part := range g.parts {
		if _, err := g.spill.Write(part); err != nil {
			return err
		}
		g.spans[i] = append(g.spans[i], [2]int64{g.end, int64(len(part))})
		g.parts[i], g.end = part[:0], g.end+int64(len(part))
	}
	g.size = 0
	return nil
}

func (g *grouper) close() {
	if g.spill != nil {
		_ = g.spill.Close() // nothing reads it again
	}
}

// each visits all groups, some at a time and in the order of their hashes. They are good only during the visit.
func (g *grouper) each(visit func([]group) error) error {
	sorters := make([]sorter, 1)
	if g.spill != nil || g.size > manyBytes {
		sorters = make([]sorter, min(maxPieces, runtime.GOMAXPROCS(0)))
	}
	for first := 0; first < len(g.parts); first += len(sorters) {
		sorters = sorters[:min(len(sorters), len(g.parts)-first)]
		var others errgroup.Group
		for i := 1; i < len(sorters); i++ {
			others.Go(func() error { return sorters[i].sort(g, first+i) })
		}
		if err := cmp.Or(sorters[0].sort(g, first), others.Wait()); err != nil {
			return err
		}
		for i := range sorters {
			if len(sorters[i].groups) == 0 {
				continue
			} else if err := visit(sorters[i].groups); err != nil {
				return err
			}
		}
	}
	clear(g.parts[:])
	return nil
}

// sorter makes the groups of one part after another, in the same memory.
type sorter struct {
	data            []byte
	entries, sorted []entry
	groups          []group
}

func (s *sorter) sort(g *grouper, part int) error {
	data, groups := append(s.data[:0], g.parts[part]...), s.groups[:0]
	for _, span := range g.spans[part] {
		start := len(data)
		data = slices.Grow(data, int(span[1]))[:start+int(span[1])]
		if _, err := g.spill.ReadAt(data[start:], span[0]); err != nil {
			return err
		}
	}
	s.entries = decodeEntries(s.entries[:0], data)
	if len(s.entries) > 0 {
		sorted := sortByHash(s.entries, s.sorted, partBits, func(e *entry) uint64 { return e.high }, compareEntries)
		for start, at := 0, 1; at <= len(sorted); at++ {
			if at == len(sorted) || sorted[at].hash != sorted[start].hash {
				groups, start = append(groups, group{hash: sorted[start].hash, changes: sorted[start:at]}), at
			}
		}
		s.sorted = sorted
	}
	s.data, s.groups = data, groups
	return nil
}

func decodeEntries(entries []entry, b []byte) []entry {
	for len(b) > 0 {
		end := entryBytes + int(binary.LittleEndian.Uint32(b[28:]))
		entries = append(entries, entry{
			hash: hash{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:])}, ref: ref{binary.LittleEndian.Uint32(b[16:]), binary.LittleEndian.Uint32(b[20:])},
			mask: binary.LittleEndian.Uint32(b[24:]), order: b[entryBytes:end], deleted: b[32]&1 != 0, history: b[32]&2 != 0,
		})
		b = b[end:]
	}
	return entries
}

func compareEntries(a, b entry) int {
	switch {
	case a.hash != b.hash:
		return a.compare(b.hash)
	case !bytes.Equal(a.order, b.order):
		return bytes.Compare(a.order, b.order)
	case a.history && !b.history:
		return -1
	case b.history && !a.history:
		return 1
	}
	return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.position, b.position))
}
