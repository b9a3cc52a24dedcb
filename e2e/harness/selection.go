package harness

import (
	"flag"
	"fmt"
	"testing"
)

// The seeds of the random tests.
var (
	FirstSeed = flag.Uint64("seed", 1, "the first seed of the random tests")
	seedCount = flag.Uint64("seeds", 6, "how many seeds the random tests run")
)

// quickSeeds is how many of them run under -short.
const quickSeeds = 2

// Slow skips a test under -short, as in make test.
func Slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it is slow; make test-all runs it")
	}
}

// EachSeed runs a random test with each seed, side by side.
func EachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	for seed := *FirstSeed; seed < *FirstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			if seed >= *FirstSeed+quickSeeds {
				Slow(t)
			}
			t.Parallel()
			test(t, seed)
		})
	}
}
