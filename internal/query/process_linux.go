package query

import (
	"os"

	"github.com/prometheus/procfs"
)

// executable is this very binary, even if an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// yieldToDaemon makes this process the first that the kernel kills when memory runs out.
func yieldToDaemon() {
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // a sandbox may forbid it
}

func residentMemory() (int64, error) {
	self, err := procfs.Self()
	if err != nil {
		return 0, err
	}
	stat, err := self.Stat()
	return int64(stat.ResidentMemory()), err
}
