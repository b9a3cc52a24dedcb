package bucket

import (
	"os"

	"golang.org/x/sys/unix"
)

// writeBack has the disk begin on part of a file, so that its sync has less to wait for.
func writeBack(path string, offset, length int64) {
	if f, err := os.Open(path); err == nil { // the sync reports any failure
		_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
		f.Close()
	}
}
