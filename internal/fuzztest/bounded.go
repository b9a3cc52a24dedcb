// Package fuzztest is what the fuzz tests share. It is not part of the binary.
package fuzztest

import (
	"runtime/metrics"
	"testing"
)

// Bounded fails a test whose parser allocates more than an input of that size explains. Go's fuzzer itself finds panics and hangs.
func Bounded(t *testing.T, size int, parse func()) {
	const fixed, each = 8 << 20, 4 << 10
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := allocated()
	if parse(); allocated()-before > fixed+each*uint64(size) {
		t.Errorf("%d bytes of input took %d of memory", size, allocated()-before)
	}
}
