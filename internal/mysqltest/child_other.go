//go:build !linux

package mysqltest

import "os/exec"

// Child returns the command as it is: only Linux can end a process with its parent.
func Child(cmd *exec.Cmd) *exec.Cmd { return cmd }
