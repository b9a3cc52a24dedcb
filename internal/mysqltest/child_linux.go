package mysqltest

import (
	"os/exec"
	"syscall"
)

// Child makes a command's process end with this one, even if this one is killed.
func Child(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}
