//go:build !gcp

package cloudtest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"millrace/internal/mysqltest"
)

// emulator is a process of emulator.py. It removes its folder and exits when its
// standard input is closed, which happens at the latest when this process ends.
type emulator struct {
	address  string
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
}

// idleEmulators are empty, and wait for the next test.
var idleEmulators = make(chan *emulator, 8)

func (c *Cloud) ownEmulator() error {
	e, err := startEmulator()
	if err != nil {
		return err
	}
	c.BigQuery = e.address
	c.onClose(e.stop)
	return nil
}

func (c *Cloud) borrowEmulator() (err error) {
	var e *emulator
	select {
	case e = <-idleEmulators:
	default:
		if e, err = startEmulator(); err != nil {
			return err
		}
	}
	c.BigQuery = e.address
	c.onClose(e.giveBack)
	return nil
}

func startEmulator() (*emulator, error) {
	root, err := mysqltest.Root()
	if err != nil {
		return nil, err
	}
	install := exec.Command(filepath.Join(root, "scripts", "bigquery-emulator"))
	install.Stderr = os.Stderr
	python, err := install.Output()
	if err != nil {
		return nil, fmt.Errorf("get the BigQuery emulator: %w", err)
	}
	dir, err := os.MkdirTemp("", "bigquery")
	if err != nil {
		return nil, err
	}
	e := &emulator{process: exec.Command(strings.TrimSpace(string(python)), filepath.Join(root, "internal", "cloudtest", "emulator.py"), dir)}
	e.process.Env, e.process.Stderr = []string{"HOME=" + dir, "PYTHONDONTWRITEBYTECODE=1"}, os.Stderr
	if err := e.launch(); err != nil {
		return nil, errors.Join(fmt.Errorf("the BigQuery emulator did not start: %w", err), os.RemoveAll(dir))
	}
	return e, nil
}

func (e *emulator) launch() (err error) {
	if e.requests, err = e.process.StdinPipe(); err != nil {
		return err
	}
	out, err := e.process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := e.process.Start(); err != nil {
		return err
	}
	e.replies = bufio.NewReader(out)
	port, err := e.replies.ReadString('\n')
	if err != nil {
		return errors.Join(err, e.stop())
	}
	e.address = "127.0.0.1:" + strings.TrimSpace(port)
	return nil
}

// giveBack keeps the emulator for another test, unless it cannot be emptied or enough others are idle.
func (e *emulator) giveBack() error {
	if e.empty() {
		select {
		case idleEmulators <- e:
			return nil
		default:
		}
	}
	return e.stop()
}

// empty removes every dataset and job, and reports whether that has worked.
func (e *emulator) empty() bool {
	if _, err := io.WriteString(e.requests, "empty\n"); err != nil {
		return false
	}
	reply, err := e.replies.ReadString('\n')
	return err == nil && reply == "emptied\n"
}

func (e *emulator) stop() error {
	err := e.requests.Close()
	_ = e.process.Wait() // Ctrl-C may have reached it first
	return err
}
