// Package mysqltest runs throwaway MySQL and MariaDB servers on loopback, for
// the tests, the demo and the benchmarks. It is not part of the binary.
package mysqltest

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
)

// The account that every server has for Millrace, with the least that it needs.
const (
	User     = "millrace"
	Password = "p@ss/w#rd:1"
	Grants   = "SELECT, SHOW VIEW, TRIGGER, LOCK TABLES, REPLICATION SLAVE, REPLICATION CLIENT"
)

const startTimeout = 2 * time.Minute

// Server is a running server with stock settings, apart from those it was given.
type Server struct {
	// DB is a pool of root's connections.
	DB      *sql.DB
	Address string
	Binary  string
	MariaDB bool
	// Old is true for MySQL 5.7.
	Old bool
	// Args are the settings that the next Start adds.
	Args []string

	dir     string
	process *exec.Cmd
	exited  chan struct{}
}

// Root is the project's folder, above the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("this must run within the project's folder"), err)
}

// New makes a server in a temporary folder and starts it. GTIDs are for MySQL only.
func New(gtids bool, args ...string) (*Server, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	find := exec.Command(filepath.Join(root, "scripts", "mysqld"))
	find.Stderr = os.Stderr
	path, err := find.Output()
	if err != nil {
		return nil, fmt.Errorf("find a database server: %w", err)
	}
	s := &Server{Binary: strings.TrimSpace(string(path))}
	version, err := exec.Command(s.Binary, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s: %w", s.Binary, err)
	}
	switch s.MariaDB = bytes.Contains(version, []byte("MariaDB")); {
	case s.MariaDB: // whose stock settings keep no log
		s.Args = []string{"--log-bin=binlog", "--binlog-format=ROW", "--character-set-server=utf8mb4", "--max-allowed-packet=64M"}
	case gtids:
		s.Args = []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}
	default:
		s.Args = []string{"--gtid-mode=OFF", "--enforce-gtid-consistency=OFF"}
	}
	if s.Old = bytes.Contains(version, []byte(" Ver 5.7.")); s.Old { // whose stock settings keep no log either
		s.Args = append(s.Args, "--log-bin=binlog", "--server-id=1", "--log-slave-updates", "--character-set-server=utf8mb4", "--max-allowed-packet=64M", "--explicit-defaults-for-timestamp")
	}
	s.Args = append(s.Args, args...)
	if s.dir, err = os.MkdirTemp("", "mysqld"); err != nil {
		return nil, err
	}
	if err := s.create(root, string(version)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// NewSmall is New with settings that halve the time and memory of a start. None of them changes what a client or the log shows of rows.
func NewSmall(gtids bool, args ...string) (*Server, error) {
	small := []string{"--performance-schema=OFF", "--innodb-log-buffer-size=8M", "--loose-innodb-redo-log-capacity=32M", "--loose-innodb-log-writer-threads=OFF"}
	return New(gtids, append(small, args...)...)
}

func (s *Server) create(root, version string) (err error) {
	if s.Address, err = FreeAddress(); err != nil {
		return err
	}
	if err := s.initialize(root, version); err != nil {
		return err
	}
	if err := s.Start(); err != nil {
		return err
	}
	account := "'" + User + "'@'127.0.0.1'"
	return s.Exec(fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT %[3]s ON *.* TO %[1]s", account, Password, Grants))
}

// bootstrapMariaDB does the work of mariadb-install-db, which needs programs
// that the server's own package does not have.
func (s *Server) bootstrapMariaDB() (*exec.Cmd, error) {
	binary, err := filepath.EvalSymlinks(s.Binary)
	if err != nil {
		return nil, err
	}
	script := []byte("CREATE DATABASE mysql;\nUSE mysql;\nSET @auth_root_socket = NULL;\n")
	for _, name := range []string{"system_tables", "system_tables_data"} {
		found, _ := filepath.Glob(filepath.Join(filepath.Dir(binary), "..", "share", "m*", "m*_"+name+".sql"))
		if len(found) == 0 {
			return nil, fmt.Errorf("MariaDB's %s script is not beside %s", name, binary)
		}
		text, err := os.ReadFile(found[0])
		if err != nil {
			return nil, err
		}
		script = append(script, text...)
	}
	setup := s.command("--bootstrap")
	setup.Stdin = bytes.NewReader(script)
	return setup, os.Mkdir(s.dataDir(), 0o700)
}

func (s *Server) command(args ...string) *exec.Cmd {
	all := []string{"--no-defaults", "--datadir=" + s.dataDir(), "--tmpdir=" + s.dir, "--log-error=" + filepath.Join(s.dir, "error.log")}
	if os.Geteuid() == 0 {
		all = append(all, "--user=root")
	}
	return Child(exec.Command(s.Binary, slices.Concat(all, s.fixedArgs(), args)...))
}

// fixedArgs are the settings that shape the data directory when it is made.
func (s *Server) fixedArgs() (fixed []string) {
	for _, arg := range s.Args {
		if strings.HasPrefix(arg, "--lower-case-table-names") || strings.HasPrefix(arg, "--loose-innodb-redo-log-capacity") {
			fixed = append(fixed, arg)
		}
	}
	return fixed
}

func (s *Server) dataDir() string { return filepath.Join(s.dir, "data") }

func (s *Server) runSetup(setup *exec.Cmd) error {
	if out, err := setup.CombinedOutput(); err != nil {
		return fmt.Errorf("initialise the server: %w\n%s%s", err, out, s.log())
	}
	return nil
}

func (s *Server) log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "error.log"))
	return string(text)
}

// Start starts a stopped server, at s.Address.
func (s *Server) Start() error {
	_, port, _ := net.SplitHostPort(s.Address)
	s.process = s.command(append([]string{
		"--bind-address=127.0.0.1", "--port=" + port, "--loose-mysqlx=OFF",
		"--socket=" + filepath.Join(s.dir, "socket"), "--pid-file=" + filepath.Join(s.dir, "pid"),
	}, s.Args...)...)
	if err := s.process.Start(); err != nil {
		s.process = nil
		return err
	}
	process, exited := s.process, make(chan struct{})
	s.exited = exited
	go func() { _ = process.Wait(); close(exited) }()

	cfg := mysql.NewConfig()
	cfg.Net, cfg.Addr, cfg.User, cfg.MultiStatements, cfg.Logger = "tcp", s.Address, "root", true, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return err
	}
	s.DB = sql.OpenDB(connector)
	s.DB.SetMaxIdleConns(0) // so that no statement meets another's session
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for s.DB.PingContext(ctx) != nil {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-exited:
		case <-ctx.Done():
		}
		return fmt.Errorf("the server did not start:\n%s", s.log())
	}
	return nil
}

// Stop sends the server a signal, and waits for it to exit.
func (s *Server) Stop(signal syscall.Signal) {
	if s.process != nil {
		_ = s.DB.Close()
		_ = s.process.Process.Signal(signal) // it may have exited
		<-s.exited
		s.process = nil
	}
}

// Close ends the server and removes its files.
func (s *Server) Close() error {
	s.Stop(syscall.SIGKILL)
	return os.RemoveAll(s.dir)
}

// URL is the server as Millrace's --source.
func (s *Server) URL() string { return "mysql://" + User + ":" + Password + "@" + s.Address }

// PID is the process of a server that is running.
func (s *Server) PID() int { return s.process.Process.Pid }
