package mysqltest

import (
	"os"
	"syscall"
)

// PreferMemory moves this process's temporary files to /dev/shm, where fsync costs nothing.
// It does nothing if TMPDIR is set, or if /dev/shm has less than 8 GiB free.
func PreferMemory() {
	const folder, needed = "/dev/shm", 8 << 30
	var space syscall.Statfs_t
	if os.Getenv("TMPDIR") != "" || syscall.Statfs(folder, &space) != nil {
		return
	}
	if space.Bavail*uint64(space.Bsize) >= needed {
		_ = os.Setenv("TMPDIR", folder) // the name is valid
	}
}
