package harness

import (
	"fmt"
	"testing"

	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

// Source is a server with a schema named app: MySQL, unless it has Postgres.
type Source struct {
	*mysqltest.Server
	T        *testing.T
	Postgres *pgtest.Server
}

// Exec runs a script in app, which must succeed. With arguments, it is a format.
func (s Source) Exec(format string, args ...any) {
	s.T.Helper()
	if len(args) > 0 {
		format = fmt.Sprintf(format, args...)
	}
	Must(s.T, s.TryExec(format))
}

// Rows returns the rows of a query that must succeed.
func (s Source) Rows(query string) [][]string {
	s.T.Helper()
	rows, err := s.TryRows(query)
	Must(s.T, err)
	return rows
}

// TryExec runs a script in app.
func (s Source) TryExec(script string) error {
	if s.Postgres != nil {
		return s.Postgres.Exec(script)
	}
	return s.Server.Exec("USE app; " + script)
}

// TryRows returns the rows of a query, or its error.
func (s Source) TryRows(query string) ([][]string, error) {
	if s.Postgres != nil {
		return s.Postgres.RowsIn(pgtest.Database, query)
	}
	return s.Server.Rows(query)
}

// URL is the server as Millrace's --source.
func (s Source) URL() string {
	if s.Postgres != nil {
		return s.Postgres.URL()
	}
	return s.Server.URL()
}

// Addr is the server's host and port.
func (s Source) Addr() string {
	if s.Postgres != nil {
		return s.Postgres.Address
	}
	return s.Address
}

// LogMethod is the read_method of its logged rows.
func (s Source) LogMethod() string {
	if s.Postgres != nil {
		return "postgresql-cdc"
	}
	return "mysql-cdc-binlog"
}

// Expect asserts that a query gives one value.
func (s Source) Expect(query, want string) {
	s.T.Helper()
	if got := s.Rows(query)[0][0]; got != want {
		s.T.Fatalf("on the source, %s gave %s, want %s", query, got, want)
	}
}
