package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/internal/mysqltest"
)

type bench struct {
	ctx         context.Context
	binary, dir string
	server      *mysqltest.Server
	version     string
	// log is the one file that holds the workload.
	log     string
	logSize int64
}

// contender is one process that reads the whole workload, and a check that it did.
// Both work in a folder that holds a stream which stopped just before the workload.
type contender struct {
	name    string
	command func(dir string) *exec.Cmd
	check   func(dir string) error
}

// The places of the contenders that others are compared with.
const (
	rawRead = iota
	loopRead
	captureRead
)

func (b *bench) contenders() []contender {
	host, port, _ := net.SplitHostPort(b.server.Address)
	return []contender{
		rawRead: {"mysqlbinlog --raw", func(dir string) *exec.Cmd {
			return exec.CommandContext(b.ctx, filepath.Join(filepath.Dir(b.server.Binary), "mysqlbinlog"), "--no-defaults", "--raw", "--read-from-remote-server",
				"--host", host, "--port", port, "--user", mysqltest.User, "--password="+mysqltest.Password, "--result-file", dir+"/", b.log)
		}, func(dir string) error {
			info, err := os.Stat(filepath.Join(dir, b.log))
			if err != nil {
				return err
			}
			return expect("bytes", info.Size(), b.logSize)
		}},
		loopRead: {"go-mysql + goavro loop, output discarded", func(string) *exec.Cmd {
			self, _ := os.Executable() // if it is empty, the command says so
			return exec.CommandContext(b.ctx, self, "-loop", b.server.Address, b.log)
		}, func(string) error { return nil }}, // it counts for itself
		captureRead: {"Millrace capture, to durable Avro", func(dir string) *exec.Cmd {
			return b.millrace(dir, "run", "--until-caught-up", "--only=capture")
		}, captured},
		{"Millrace, to the merged replica", func(dir string) *exec.Cmd {
			return b.millrace(dir, "run", "--until-caught-up")
		}, func(dir string) error { return errors.Join(captured(dir), b.equal(dir)) }},
	}
}

func (b *bench) millrace(dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, b.binary, append(args, "--config", os.DevNull, "--data-dir", dir)...)
	cmd.Env = []string{"MILLRACE_SOURCE=" + b.server.URL()}
	return cmd
}

func (b *bench) prepare() error {
	if err := b.server.Exec(orders); err != nil {
		return err
	}
	if _, err := measured(b.millrace(filepath.Join(b.dir, "start"), "run", "--until-caught-up")); err != nil {
		return err
	}
	// The server is let finish its own writing, which would compete with the first contender.
	if err := b.server.Exec("FLUSH BINARY LOGS; CALL shop.fill(); FLUSH BINARY LOGS; FLUSH TABLES shop.orders FOR EXPORT"); err != nil {
		return err
	}
	logs, err := b.server.Rows("SHOW BINARY LOGS")
	if err != nil {
		return err
	}
	version, err := b.server.Rows("SELECT VERSION()")
	if err != nil {
		return err
	}
	b.log, b.version = logs[len(logs)-2][0], version[0][0]
	b.logSize, err = strconv.ParseInt(logs[len(logs)-2][1], 10, 64)
	return err
}

func (b *bench) try(c contender) (measure, error) {
	dir := filepath.Join(b.dir, "run")
	if err := errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(filepath.Join(b.dir, "start")))); err != nil {
		return measure{}, err
	}
	m, err := measured(c.command(dir))
	if err != nil {
		return m, err
	}
	return m, c.check(dir)
}

func expect(what string, got, want int64) error {
	if got != want {
		return fmt.Errorf("it delivered %d %s, not %d", got, what, want)
	}
	return nil
}

// captured counts the logged rows in a stream's cuts.
func captured(dir string) error {
	paths, err := filepath.Glob(filepath.Join(dir, "bucket", change.Layout(change.DefaultPrefix).Cuts(), "*"))
	var rows int64
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		cut, err := change.DecodeCut(path, data)
		if err != nil {
			return err
		}
		for _, f := range cut.Files {
			if !f.Backfill {
				rows += f.Rows
			}
		}
	}
	return errors.Join(err, expect("changes", rows, changes))
}

// equal compares sums over the replica with the source's.
func (b *bench) equal(dir string) error {
	const sums = `SELECT count(*), sum(id), sum(total), sum(CASE status WHEN 'paid' THEN id END), sum(length(email)), min(note), max(note) FROM shop.orders`
	source, err := b.server.Rows(sums)
	if err != nil {
		return err
	}
	out, err := b.millrace(dir, "query", "--format=csv-raw", sums).Output()
	if err != nil {
		return err
	}
	if want := strings.Join(source[0], ","); source[0][0] != strconv.Itoa(finalRows) || !strings.HasSuffix(string(out), "\n"+want+"\n") {
		return fmt.Errorf("the source has %s and the replica %s", want, out)
	}
	return nil
}
