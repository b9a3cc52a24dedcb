// Package pgtest runs throwaway PostgreSQL servers on loopback, for the tests
// and the benchmarks. It is not part of the binary.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"millrace/internal/mysqltest"
)

// Every server has this database, and an account for Millrace that is no superuser. It is in the role that owns the tables.
const (
	Database = "shop"
	User     = mysqltest.User
	Password = mysqltest.Password
	Owner    = "app"
	Root     = "postgres"
)

const startTimeout = 2 * time.Minute

// Server is a running server with stock settings, apart from wal_level and those it was given.
type Server struct {
	Address string
	// Programs is the folder of its binaries, and Data that of its files.
	Programs, Data string
	Version        int
	// Settings are those that the next Start adds, as name=value.
	Settings []string

	process *exec.Cmd
	exited  chan struct{}
}

func blank(settings []string) (*Server, error) {
	root, err := mysqltest.Root()
	if err != nil {
		return nil, err
	}
	find := exec.Command(filepath.Join(root, "scripts", "postgres"))
	find.Stderr = os.Stderr
	path, err := find.Output()
	if err != nil {
		return nil, fmt.Errorf("find a PostgreSQL server: %w", err)
	}
	s := &Server{Programs: strings.TrimSpace(string(path)), Settings: append([]string{"wal_level=logical"}, settings...)}
	if s.Address, err = mysqltest.FreeAddress(); err != nil {
		return nil, err
	}
	s.Data, err = os.MkdirTemp("", "postgres")
	return s, err
}

// New makes a server in a temporary folder and starts it.
func New(settings ...string) (*Server, error) {
	s, err := blank(settings)
	if err != nil {
		return nil, err
	} else if err := s.create(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) create() error {
	if err := s.run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C", "--auth=trust", "--username="+Root, "-D", s.Data); err != nil {
		return err
	}
	rules := fmt.Sprintf("host all %s 127.0.0.1/32 trust\nhost replication %[1]s 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n", Root)
	if err := os.WriteFile(filepath.Join(s.Data, "pg_hba.conf"), []byte(rules), 0o600); err != nil {
		return err
	} else if err := s.Start(); err != nil {
		return err
	}
	for _, statement := range []string{
		fmt.Sprintf("CREATE ROLE %s; CREATE ROLE %s LOGIN REPLICATION PASSWORD '%s' IN ROLE %[1]s", Owner, User, Password),
		"CREATE DATABASE " + Database + " OWNER " + Owner,
	} {
		if _, err := s.RowsIn(Root, statement); err != nil {
			return err
		}
	}
	return nil
}

// Standby makes a server that replicates from this one.
func (s *Server) Standby(settings ...string) (*Server, error) {
	next, err := blank(settings)
	if err != nil {
		return nil, err
	}
	if err = next.run("pg_basebackup", "--no-sync", "--write-recovery-conf", "--checkpoint=fast", "-D", next.Data, "-d", s.RootURL(Root)); err == nil {
		err = next.Start()
	}
	if err != nil {
		return nil, errors.Join(err, next.Close())
	}
	return next, nil
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	return Unprivileged(exec.Command(filepath.Join(s.Programs, program), args...), s.Data)
}

// Unprivileged has a program that refuses to be root run in a folder of its own.
func Unprivileged(cmd *exec.Cmd, dir string) *exec.Cmd {
	if mysqltest.Child(cmd); os.Geteuid() == 0 {
		disguise(cmd, dir)
	}
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

// Psql returns that client, connected as User.
func (s *Server) Psql(args ...string) *exec.Cmd {
	cmd := s.command("psql", append([]string{"--no-psqlrc", "--dbname", "postgres://" + User + "@" + s.Address + "/" + Database}, args...)...)
	cmd.Env = append(cmd.Env, "PGPASSWORD="+Password)
	return cmd
}

func (s *Server) run(program string, args ...string) error {
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

// Start starts a stopped server, at s.Address.
func (s *Server) Start() error {
	_, port, _ := net.SplitHostPort(s.Address)
	var args []string
	for _, setting := range append([]string{"listen_addresses=127.0.0.1", "port=" + port, "unix_socket_directories="}, s.Settings...) {
		args = append(args, "-c", setting)
	}
	log, err := os.OpenFile(filepath.Join(s.Data, "server.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	process, exited := s.command("postgres", append(args, "-D", s.Data)...), make(chan struct{})
	if process.Stderr = log; process.Start() != nil {
		return errors.New("cannot run " + process.Path)
	}
	s.process, s.exited = process, exited
	go func() { _ = process.Wait(); close(exited) }()
	for deadline := time.After(startTimeout); ; {
		if rows, err := s.RowsIn(Root, "SELECT current_setting('server_version_num')::int / 10000"); err == nil {
			_, err = fmt.Sscan(rows[0][0], &s.Version)
			return err
		}
		select {
		case <-time.After(30 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		return fmt.Errorf("the server did not start:\n%s", s.Log())
	}
}

// Log is all that the server has written.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.Data, "server.log"))
	return string(text)
}

// Stop sends the server a signal, and waits for it to exit. SIGINT is a shutdown, and SIGQUIT a crash.
func (s *Server) Stop(signal syscall.Signal) {
	if s.process != nil {
		_ = s.process.Process.Signal(signal) // it may have exited
		<-s.exited
		s.process = nil
	}
}

// Close ends the server and removes its files.
func (s *Server) Close() error {
	s.Stop(syscall.SIGQUIT)
	return os.RemoveAll(s.Data)
}

// URL is the server as Millrace's --source.
func (s *Server) URL() string {
	return "postgres://" + User + ":" + Password + "@" + s.Address + "/" + Database
}

// RootURL is a database for the superuser, with no TLS.
func (s *Server) RootURL(database string) string {
	return "postgres://" + Root + "@" + s.Address + "/" + database + "?sslmode=disable"
}

// Session is a connection of the superuser's.
type Session struct{ *pgconn.PgConn }

// Connect opens one to a database.
func (s *Server) Connect(database string) (Session, error) {
	c, err := pgconn.Connect(context.Background(), s.RootURL(database)+"&TimeZone=UTC&client_encoding=UTF8")
	return Session{c}, err
}

// Leave ends it.
func (c Session) Leave() { _ = c.Close(context.Background()) }

// Rows runs statements in one transaction, unless they say otherwise, and returns the last result as text.
func (c Session) Rows(statements string) (all [][]string, _ error) {
	results, err := c.Exec(context.Background(), statements).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	for _, values := range results[len(results)-1].Rows {
		row := make([]string, len(values))
		for i, v := range values {
			if row[i] = string(v); v == nil {
				row[i] = mysqltest.Null
			}
		}
		all = append(all, row)
	}
	return all, nil
}

// RowsIn is Rows on a new connection.
func (s *Server) RowsIn(database, statements string) ([][]string, error) {
	c, err := s.Connect(database)
	if err != nil {
		return nil, err
	}
	defer c.Leave()
	return c.Rows(statements)
}

// AsOwner makes a session the application's.
const AsOwner = "SET ROLE " + Owner + "; SET search_path = app, public"

// Exec runs a script as the application. Each line that ends with a semicolon ends a transaction, unless one was begun.
func (s *Server) Exec(script string) error {
	c, err := s.Connect(Database)
	if err != nil {
		return err
	}
	defer c.Leave()
	for statement := range strings.SplitSeq(AsOwner+";\n"+script, ";\n") {
		if _, err := c.Rows(statement); err != nil {
			return fmt.Errorf("%.200s: %w", strings.TrimSpace(statement), err)
		}
	}
	return nil
}
