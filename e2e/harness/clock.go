package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

// clockVariable names a file that says how far ahead the command's clock is. Only testdata/clock.go reads it.
const clockVariable = "TEST_CLOCK"

// Clock returns a function that sets how far ahead the clock of the replica's later runs is.
// It works through r.Env, so a replica with a copy of that has the same clock.
func (r *Replica) Clock() func(ahead time.Duration) {
	if os.Getenv(binaryVariable) != "" {
		r.T.Skip("the clock of the binary in " + binaryVariable + " cannot be set")
	}
	path := filepath.Join(r.T.TempDir(), "clock")
	r.Env = append(r.Env, clockVariable+"="+path)
	return func(ahead time.Duration) {
		Must(r.T, renameio.WriteFile(path, []byte(ahead.String()), 0o600))
	}
}

func (r *Replica) hasClock() bool {
	return slices.ContainsFunc(r.Env, func(variable string) bool { return strings.HasPrefix(variable, clockVariable+"=") })
}
