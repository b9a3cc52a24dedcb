package iceberg

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"testing"
)

// The sizes are sorted on one core, on several, and from a file. Three sorters do not divide the parts evenly.
func TestGroupsAreWholeAndInOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	const changes, orderBytes = 3, 100
	for _, identities := range []int{10, manyBytes / orderBytes, groupBytes / orderBytes / 2} {
		g := newGrouper(t.TempDir(), 1000)
		defer g.close()
		for i := range identities * changes {
			random, order := rand.NewPCG(uint64(i%identities), 1), make([]byte, orderBytes)
			binary.BigEndian.PutUint64(order, uint64(changes-1-i/identities))
			if err := g.add(entry{hash: hash{random.Uint64(), random.Uint64()}, order: order, ref: ref{file: uint32(i / identities)}}); err != nil {
				t.Fatal(err)
			}
		}
		var last hash
		seen := 0
		err := g.each(func(some []group) error {
			for _, group := range some {
				if group.compare(last) <= 0 || len(group.changes) != changes || group.changes[0].file != changes-1 || group.last().file != 0 {
					t.Fatalf("group %d of %d is %v, after %v", seen, identities, group, last)
				}
				last, seen = group.hash, seen+1
			}
			return nil
		})
		if err != nil || seen != identities {
			t.Errorf("it gave %d groups of %d: %v", seen, identities, err)
		}
	}
}
