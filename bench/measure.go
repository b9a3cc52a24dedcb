package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"millrace/internal/mysqltest"
)

// measure is what one process cost.
type measure struct {
	wall, cpu time.Duration
	memory    int64
}

// cells are empty for what was not measured.
func (m measure) cells() []string {
	cells := []string{fmt.Sprintf("%.3g s", m.wall.Seconds()), "", ""}
	if m.cpu > 0 {
		cells[1] = fmt.Sprintf("%.3g s", m.cpu.Seconds())
	}
	if m.memory > 0 {
		cells[2] = fmt.Sprintf("%.0f MB", float64(m.memory)/1e6)
	}
	return cells
}

// measured runs a process from start to end.
func measured(cmd *exec.Cmd) (measure, error) {
	var messages bytes.Buffer
	cmd.Stderr = &messages
	start := time.Now()
	if err := mysqltest.Child(cmd).Run(); err != nil {
		return measure{}, fmt.Errorf("%s: %w\n%s", cmd.Path, err, &messages)
	}
	state := cmd.ProcessState
	m := measure{time.Since(start), state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss << 10}
	own, err := usage(os.Getpid())
	if m.memory <= own.memory { // a child's peak begins at its parent's, so a lower one is not known
		m.memory = 0
	}
	return m, err
}

func execute(cmd *exec.Cmd) error {
	_, err := measured(cmd)
	return err
}

// during measures a process that is already running, while work goes on.
func during(pid int, work func() error) (measure, error) {
	before, err := usage(pid)
	if err != nil {
		return measure{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return measure{}, err
	}
	m, err := usage(pid)
	m.wall, m.cpu = time.Since(start), m.cpu-before.cpu
	return m, err
}

func usage(pid int) (m measure, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return m, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return m, err
	}
	const tick = 10 * time.Millisecond
	var user, system time.Duration
	fields := strings.Fields(string(stat))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(fields[13]+" "+fields[14]+" "+peak, &user, &system, &m.memory)
	m.cpu, m.memory = (user+system)*tick, m.memory<<10
	return m, err
}
