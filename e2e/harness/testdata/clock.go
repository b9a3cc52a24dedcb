// The harness adds this file to cmd/millrace with a build overlay, for the tests that set the clock.

package main

import (
	"os"
	"sync/atomic"
	"time"
	"unsafe"
)

// The command must not run in an init function: DuckDB's threads cannot call back into Go until those have returned.
func main() { os.Exit(process(steppedClock(os.Getenv("TEST_CLOCK")))) }

// steppedClock is ahead by the duration that a file holds.
func steppedClock(path string) func() time.Time {
	var ahead atomic.Int64
	read := func() {
		text, _ := os.ReadFile(path)
		d, _ := time.ParseDuration(string(text))
		ahead.Store(int64(d))
	}
	read()
	go func() {
		for range time.Tick(100 * time.Millisecond) {
			read()
		}
	}()
	return func() time.Time { return step(time.Now(), time.Duration(ahead.Load())) }
}

// step moves the time of day and leaves the monotonic reading, as setting a machine's clock does. Package time has no way to.
func step(now time.Time, d time.Duration) time.Time {
	stepped := now.Add(d)
	(*[2]int64)(unsafe.Pointer(&stepped))[1] -= int64(d)
	if stepped.Sub(now) != 0 || stepped.UnixNano()-now.UnixNano() != int64(d) {
		panic("time.Time has another layout")
	}
	return stepped
}
