package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"millrace/change"
)

// The data directories: of a stream that stopped just before the workload, and of the latest contender.
const (
	start  = "start"
	latest = "latest"
)

func (b *bench) path(dir string) string { return filepath.Join(b.dir, dir) }

func (b *bench) millrace(dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, b.binary, append(args, "--config", os.DevNull, "--data-dir", b.path(dir))...)
	if b.postgres != nil {
		cmd.Env = []string{"MILLRACE_SOURCE=" + b.postgres.URL(), "MILLRACE_REPLICATION_SLOT=" + runSlot, "MILLRACE_PUBLICATION=" + benchPublication}
	} else {
		cmd.Env = []string{"MILLRACE_SOURCE=" + b.server.URL(), "MILLRACE_EXCLUDE=shop.seq"}
	}
	cmd.Env = append(cmd.Env, b.env...)
	return cmd
}

// follow has Millrace read the workload's log.
func (b *bench) follow(changes int64, args ...string) (measure, error) {
	if err := errors.Join(os.RemoveAll(b.path(latest)), os.CopyFS(b.path(latest), os.DirFS(b.path(start)))); err != nil {
		return measure{}, err
	}
	syscall.Sync()
	return b.catchUp(false, changes, args...)
}

// backfill has a new stream read the million orders.
func (b *bench) backfill(args ...string) (measure, error) {
	if err := os.RemoveAll(b.path(latest)); err != nil {
		return measure{}, err
	}
	return b.catchUp(true, million, args...)
}

// catchUp runs a stream, and counts the backfilled or the logged rows in its cuts.
func (b *bench) catchUp(backfill bool, want int64, args ...string) (measure, error) {
	m, err := measured(b.millrace(latest, append([]string{"run", "--until-caught-up"}, args...)...))
	if err != nil {
		return m, err
	}
	paths, err := filepath.Glob(filepath.Join(b.path(latest), "bucket", change.Layout(change.DefaultPrefix).Cuts(), "*"))
	var rows int64
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return m, err
		}
		cut, err := change.DecodeCut(path, data)
		if err != nil {
			return m, err
		}
		for _, f := range cut.Files {
			if f.Backfill == backfill {
				rows += f.Rows
			}
		}
	}
	return m, errors.Join(err, expect("rows", rows, want))
}

// equal follows a run with the proof that its replica equals the source.
func (b *bench) equal(run func() (measure, error)) func() (measure, error) {
	return func() (measure, error) {
		m, err := run()
		if err == nil {
			_, err = b.verify()
		}
		return m, err
	}
}

// verify compares the latest replica with the source, and checks that the comparison saw every row.
func (b *bench) verify() (measure, error) {
	var out bytes.Buffer
	cmd := b.millrace(latest, "verify", "--json")
	cmd.Stdout = &out
	m, err := measured(cmd)
	if err != nil {
		return m, fmt.Errorf("%w%s", err, &out)
	}
	var reply struct{ Tables []struct{ Rows int64 } }
	if err := json.Unmarshal(out.Bytes(), &reply); err != nil {
		return m, err
	}
	var rows int64
	for _, t := range reply.Tables {
		rows += t.Rows
	}
	want, err := b.sourceRows()
	return m, errors.Join(err, expect("rows", rows, want))
}
