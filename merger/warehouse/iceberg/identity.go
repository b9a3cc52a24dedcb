package iceberg

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/dchest/siphash"

	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// hash stands for a row's identity. It is SipHash with 128 bits and a key of the warehouse's own, so no two identities have one.
type hash struct{ high, low uint64 }

func (h hash) compare(o hash) int {
	return cmp.Or(cmp.Compare(h.high, o.high), cmp.Compare(h.low, o.low))
}

// identity tells a replica's row from all others: by its key, or else by all its values.
// A value that a column cannot hold is told from another by its original. One goroutine may use it.
type identity struct {
	table *warehouse.Table
	all   []warehouse.Column
	parts []warehouse.KeyPart
	// These are the places of those columns.
	original, order int
	k0, k1          uint64
	scratch         []byte
}

func newIdentity(t *warehouse.Table, owner string) *identity {
	key := sha256.Sum256([]byte(owner))
	id := &identity{
		table: t, all: t.All(), parts: t.Key, original: t.Index(warehouse.OriginalColumn), order: t.Index(t.OrderBy),
		k0: binary.LittleEndian.Uint64(key[:]), k1: binary.LittleEndian.Uint64(key[8:]),
	}
	if len(t.Key) == 0 {
		for i, c := range id.all {
			if i == id.original || i < len(t.Columns) && !c.Virtual {
				id.parts = append(id.parts, warehouse.KeyPart{Index: i})
			}
		}
	}
	if t.Retention == warehouse.EveryVersion { // so that only the open one is found
		id.parts = append(slices.Clone(id.parts), warehouse.KeyPart{Index: t.Index(warehouse.ClosedByColumn)})
	}
	return id
}

// copy is for another goroutine.
func (id *identity) copy() *identity {
	other := *id
	other.scratch = nil
	return &other
}

// places are those of the columns that hash and appendOrder read.
func (id *identity) places() []int {
	places := []int{id.order}
	for _, part := range id.parts {
		if places = append(places, part.Index); part.Original {
			places = append(places, id.original)
		}
	}
	return places
}

// signature is the same for two identities if they give each row of a file the same hash and order.
func (id *identity) signature(d *lake.Draft) string {
	text := fmt.Sprintln(id.k0, id.table.NullKeysAreDistinct, d.ID(id.table.OrderBy))
	for _, part := range id.parts {
		c := id.all[part.Index]
		if text += fmt.Sprintln(d.ID(c.Name), c.Type); part.Original {
			text += fmt.Sprintf("%q\n", c.SourceName)
		}
	}
	return text
}

func (id *identity) hash(columns []row.Vector, at int) (h hash) {
	key, absent := id.scratch[:0], true
	for _, part := range id.parts {
		c, v := &id.all[part.Index], &columns[part.Index]
		key, absent = v.AppendKey(key, at, c.Type), absent && v.Null[at]
		if part.Original {
			original, has := member(&columns[id.original], at, c.SourceName)
			key, absent = append(binary.AppendUvarint(key, uint64(len(original))), original...), absent && !has
		}
	}
	if absent && id.table.NullKeysAreDistinct {
		key = id.appendOrder(key, columns, at)
	}
	id.scratch = key
	h.high, h.low = siphash.Hash128(id.k0, id.k1, key)
	return h
}

// appendOrder appends bytes that are greater for a row that is later.
func (id *identity) appendOrder(out []byte, columns []row.Vector, at int) []byte {
	if id.table.OrderBy == warehouse.SequenceColumn {
		return binary.BigEndian.AppendUint64(out, uint64(columns[id.order].Ints[at]))
	}
	return append(out, columns[id.order].Bytes(at)...)
}

// sortByHash counts items into runs by some bits of their hashes, which are spread evenly, and then sorts each run.
// All items have the same first few bits.
func sortByHash[T any](items, scratch []T, sameBits int, high func(*T) uint64, compare func(a, b T) int) (sorted []T) {
	width := min(bits.Len(uint(len(items)/2)), 20)
	runOf := func(item *T) uint64 { return high(item) << sameBits >> 1 >> (63 - width) }
	ends := make([]uint32, 1<<width+1)
	for i := range items {
		ends[runOf(&items[i])+1]++
	}
	for i := range ends[1:] {
		ends[i+1] += ends[i]
	}
	sorted = slices.Grow(scratch[:0], len(items))[:len(items)]
	for i := range items {
		run := runOf(&items[i])
		sorted[ends[run]] = items[i]
		ends[run]++
	}
	for i, start := 0, uint32(0); i < 1<<width; i, start = i+1, ends[i] {
		if ends[i]-start > 1 {
			slices.SortFunc(sorted[start:ends[i]], compare)
		}
	}
	return sorted
}
