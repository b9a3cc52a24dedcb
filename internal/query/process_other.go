//go:build !linux

package query

import (
	"os"
	"syscall"
)

func executable() (string, error) { return os.Executable() }

func yieldToDaemon() {}

// residentMemory is the peak, which macOS counts in bytes.
func residentMemory() (int64, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Maxrss, err
}
