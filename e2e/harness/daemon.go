package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Daemon is a `millrace run` that goes on beside the test. It is killed when the test ends.
type Daemon struct {
	*Replica
	Cmd *exec.Cmd
	// exited is closed when the process has ended.
	exited chan struct{}
	// staleContact is the contact file that an earlier process left behind.
	staleContact []byte
}

// contactFile is where a daemon leaves its address and token for the other commands.
const contactFile = "daemon.json"

// Start is Launch, and then waits until the daemon follows the source's log.
func (r *Replica) Start(extra ...string) *Daemon {
	r.T.Helper()
	d := r.Launch(extra...)
	d.AwaitOwnState("running")
	return d
}

// Launch starts a daemon that cuts and merges as often as it can.
func (r *Replica) Launch(extra ...string) *Daemon {
	r.T.Helper()
	return r.LaunchAsGiven(append([]string{"--rotation-interval=100ms", "--merge-interval=100ms"}, extra...)...)
}

// LaunchAsGiven starts a daemon with no settings but Args and some more.
func (r *Replica) LaunchAsGiven(extra ...string) *Daemon {
	r.T.Helper()
	d := &Daemon{Replica: r, Cmd: r.Command(r.RunArgs(extra...)...), exited: make(chan struct{})}
	d.staleContact, _ = os.ReadFile(r.Path(contactFile)) // there may be none
	d.Cmd.Stderr = &r.Log
	Must(r.T, d.Cmd.Start())
	go func() {
		_ = d.Cmd.Wait() // Wait reports the exit code
		close(d.exited)
	}()
	r.T.Cleanup(d.Kill)
	return d
}

// AwaitContact waits until this process has left its address, which is before its stream starts.
func (d *Daemon) AwaitContact() {
	d.T.Helper()
	d.awaitAlive("the daemon has left its address", func() bool {
		data, err := os.ReadFile(d.Path(contactFile))
		return err == nil && !bytes.Equal(data, d.staleContact)
	})
}

// AwaitOwnState waits until this process gives a state in its status, and fails the test if it exits first.
func (d *Daemon) AwaitOwnState(state string) {
	d.T.Helper()
	d.awaitAlive("the daemon is "+state, func() bool { return d.state() == state })
}

func (d *Daemon) awaitAlive(what string, holds func() bool) {
	d.T.Helper()
	d.Await(what, func() bool {
		d.T.Helper()
		if d.Exited() {
			d.T.Fatalf("the daemon exited %d while the test waited until %s", d.Cmd.ProcessState.ExitCode(), what)
		}
		return holds()
	})
}

// state asks the daemon as `millrace status` does, without the cost of a process. It is empty until the daemon answers.
func (d *Daemon) state() string {
	var contact struct{ Address, Token, Stream string }
	data, err := os.ReadFile(d.Path(contactFile))
	if err != nil || bytes.Equal(data, d.staleContact) {
		return ""
	}
	Must(d.T, json.Unmarshal(data, &contact))
	code, body := get("http://"+contact.Address+"/v1/"+contact.Stream+"/status", contact.Token)
	if code != http.StatusOK {
		return ""
	}
	var status Status
	Must(d.T, json.Unmarshal(body, &status))
	return status.State
}

// Exited reports whether the process has ended.
func (d *Daemon) Exited() bool {
	select {
	case <-d.exited:
		return true
	default:
		return false
	}
}

// Signal sends the process a signal.
func (d *Daemon) Signal(s syscall.Signal) { Must(d.T, d.Cmd.Process.Signal(s)) }

// Kill ends the process with SIGKILL, and waits for that.
func (d *Daemon) Kill() {
	_ = d.Cmd.Process.Kill() // it may have ended
	<-d.exited
}

// Wait waits until the process ends, and returns its exit code.
func (d *Daemon) Wait() int {
	defer time.AfterFunc(Timeout, func() { _ = d.Cmd.Process.Signal(syscall.SIGQUIT) }).Stop()
	<-d.exited
	return d.Cmd.ProcessState.ExitCode()
}

// Stop ends the process with SIGTERM, and asserts that it exits 0.
func (d *Daemon) Stop() {
	d.T.Helper()
	d.Signal(syscall.SIGTERM)
	if code := d.Wait(); code != 0 {
		d.T.Fatalf("the daemon exited %d on SIGTERM", code)
	}
}

// PeakMemory is the most that the running process has had resident, in bytes.
func (d *Daemon) PeakMemory() int64 {
	_, line, _ := strings.Cut(ReadText(d.T, fmt.Sprintf("/proc/%d/status", d.Cmd.Process.Pid)), "VmHWM:")
	var kilobytes int64
	_, err := fmt.Sscan(line, &kilobytes)
	Must(d.T, err)
	return kilobytes << 10
}
