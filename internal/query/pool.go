package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"millrace/change"
	"millrace/merger/warehouse/duckdb"
)

const (
	// Command is the argument with which this binary calls Serve.
	Command = "query-process"
	// processes is how many requests run at once, and patience how long another waits for its turn.
	processes = 4
	patience  = time.Minute
	// niceness gives capture and the merger the larger share of a busy CPU.
	niceness = 5
	// exitAnswered is the exit code of a process that has written why it failed.
	exitAnswered = 1
)

// job is what a process reads from its standard input.
type job struct {
	Warehouse duckdb.Options `json:"warehouse"`
	Request   Request        `json:"request"`
}

// Pool answers requests about a warehouse that this process merges into.
type Pool struct {
	warehouse *duckdb.Warehouse
	slots     *semaphore.Weighted
}

// NewPool starts no process.
func NewPool(w *duckdb.Warehouse) *Pool {
	return &Pool{warehouse: w, slots: semaphore.NewWeighted(processes)}
}

// Run answers a request in a new process.
func (p *Pool) Run(ctx context.Context, r Request, out io.Writer) error {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := p.slots.Acquire(waiting, 1); err != nil {
		return &change.Problem{Cause: fmt.Sprintf("%d other queries or exports have been running for %v", processes, patience), Fix: "wait for one of them, or end it"}
	}
	defer p.slots.Release(1)
	// The answer goes through a file, so that a client that stalls does not keep the warehouse from its checkpoints.
	var answer *os.File
	err := p.warehouse.Lend(ctx, func(ctx context.Context, o duckdb.Options, opened func()) (err error) {
		if answer, err = os.CreateTemp(o.Scratch, "answer"); err != nil {
			return err
		}
		return spawn(ctx, job{o, r}, answer, opened)
	})
	if answer != nil {
		defer answer.Close()
	}
	if err == nil {
		_, err = io.Copy(out, io.NewSectionReader(answer, 0, math.MaxInt64))
	}
	return err
}

// spawn returns once the process has ended. The process closes its descriptor 3 when it has opened the warehouse.
func spawn(ctx context.Context, j job, out *os.File, opened func()) error {
	binary, err := executable()
	if err != nil {
		return err
	}
	opening, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer opening.Close()
	defer childEnd.Close()
	var message strings.Builder
	cmd := exec.CommandContext(ctx, binary, Command)
	cmd.Args[0] = os.Args[0]
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = out, &message, []*os.File{childEnd}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	in, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("start a process for the query: %w", err)
	}
	// If any of these fails, the query runs all the same, or Wait says why it did not.
	_ = childEnd.Close()
	_ = syscall.Setpriority(syscall.PRIO_PGRP, cmd.Process.Pid, niceness) // a group has all the threads
	_ = json.NewEncoder(in).Encode(j)
	_, _ = io.Copy(io.Discard, opening)
	opened()

	err = cmd.Wait()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case !exited:
		return err
	case exit.ExitCode() == exitAnswered:
		return errors.New(message.String())
	}
	reason, _, _ := strings.Cut(message.String(), "\n")
	return fmt.Errorf("the query's process crashed, or was killed because memory ran out (%w) %s", exit, reason)
}
