package main

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/google/renameio/v2"
)

// clockFile is the variable that names a file, which says how far ahead the command's clock is.
const clockFile = "TEST_CLOCK"

// clock returns the way to set that of the replica's later runs.
func (r *replica) clock() func(ahead time.Duration) {
	path := filepath.Join(r.t.TempDir(), "clock")
	r.env = append(r.env, clockFile+"="+path)
	return func(ahead time.Duration) { must(r.t, renameio.WriteFile(path, []byte(ahead.String()), 0o600)) }
}

func steppedClock(path string) func() time.Time {
	if path == "" {
		return time.Now
	}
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
