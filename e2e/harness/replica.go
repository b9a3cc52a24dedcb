package harness

import (
	"bytes"
	"cmp"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

// WarehouseFile is the name of DuckDB's file in a data directory.
const WarehouseFile = "millrace_replica.duckdb"

// Replica is a data directory, in a working directory of its own.
type Replica struct {
	T   *testing.T
	Dir string
	// Args are what each run gets.
	Args []string
	// Env is all of the environment that a command gets.
	Env []string
	// Binary, if set, is run in place of the built one.
	Binary string
	// Warehouse, if set, is the database that it merges into.
	Warehouse *pgtest.Scratch
	// Timeout, if set, replaces the timeout of a command.
	Timeout time.Duration
	// Log is all that its runs have logged.
	Log Log
}

// NewReplica returns an empty one whose runs read a source, with more flags.
func NewReplica(t *testing.T, s Source, args ...string) *Replica {
	t.Helper()
	r := &Replica{T: t, Dir: t.TempDir(), Args: append([]string{"--source", s.URL()}, args...)}
	t.Cleanup(func() {
		if log := r.Log.String(); t.Failed() {
			t.Logf("the end of the log:\n%s", log[max(0, len(log)-1200):])
		}
	})
	return r
}

// Path is a place in the data directory.
func (r *Replica) Path(parts ...string) string {
	return filepath.Join(append([]string{r.Dir, "millrace-data"}, parts...)...)
}

// option returns the last value that Args give a flag.
func (r *Replica) option(flag string) (value string) {
	for i, arg := range r.Args {
		if arg == flag {
			value = r.Args[i+1]
		} else if text, ok := strings.CutPrefix(arg, flag+"="); ok {
			value = text
		}
	}
	return value
}

func (r *Replica) binary() string {
	if r.Binary != "" {
		return r.Binary
	}
	find := plainBinary
	if r.hasClock() {
		find = clockBinary
	}
	path, err := find()
	Must(r.T, err)
	return path
}

// Command is millrace with some arguments, in the working directory.
func (r *Replica) Command(args ...string) *exec.Cmd {
	cmd := mysqltest.Child(exec.Command(r.binary(), args...))
	cmd.Dir = r.Dir
	// A zone with an odd offset shows any use of local time.
	cmd.Env = append([]string{"TZ=Asia/Kathmandu", "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, r.Env...)
	return cmd
}

// Outcome is what a command has printed, and its exit code.
type Outcome struct {
	Stdout, Stderr string
	Code           int
}

// Try runs a command, which may fail.
func (r *Replica) Try(args ...string) Outcome {
	r.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd := r.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	Must(r.T, cmd.Start())
	stuck := time.AfterFunc(cmp.Or(r.Timeout, Timeout), func() { _ = cmd.Process.Signal(syscall.SIGQUIT) })
	err := cmd.Wait()
	if !stuck.Stop() {
		r.T.Fatalf("millrace %s did not end:\n%s", strings.Join(args, " "), &stderr)
	} else if !errors.As(err, new(*exec.ExitError)) {
		Must(r.T, err)
	}
	return Outcome{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Do runs a command that must exit 0.
func (r *Replica) Do(args ...string) Outcome {
	r.T.Helper()
	o := r.Try(args...)
	if o.Code != 0 {
		r.T.Fatalf("millrace %s exited %d:\n%s%s", strings.Join(args, " "), o.Code, o.Stdout, o.Stderr)
	}
	return o
}

// RunArgs are the arguments of millrace run, with more flags.
func (r *Replica) RunArgs(extra ...string) []string {
	return slices.Concat([]string{"run"}, r.Args, extra)
}

// Sync runs until the replica has caught up.
func (r *Replica) Sync(extra ...string) {
	r.T.Helper()
	log := r.Do(r.RunArgs(append(extra, "--until-caught-up")...)...).Stderr
	_, _ = r.Log.Write([]byte(log))
}

// Beside is another data directory on the same bucket.
func (r *Replica) Beside(s Source) *Replica {
	other := NewReplica(r.T, s)
	other.Args, other.Env = append(r.RunArgs()[1:], "--bucket="+r.Path("bucket")), slices.Clone(r.Env)
	return other
}

// Fails asserts that a run ends at once, with some words.
func (r *Replica) Fails(words string, extra ...string) {
	r.T.Helper()
	o := r.Try(r.RunArgs(append(extra, "--until-caught-up")...)...)
	if Contains(r.T, o.Stderr, words); o.Code == 0 {
		r.T.Fatalf("with %q it has run", extra)
	}
}
