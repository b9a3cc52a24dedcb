package pgtest

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

// scratch is the server that a process's scratch databases share.
var scratch struct {
	sync.Mutex
	server *Server
	count  int
}

// Scratch is an empty database that User owns.
type Scratch struct {
	Server *Server
	Name   string
}

// NewScratch makes one for a test. Its package must call CloseScratch in the end.
func NewScratch(t *testing.T) *Scratch {
	t.Helper()
	scratch.Lock()
	defer scratch.Unlock()
	if scratch.server == nil {
		server, err := New("fsync=off", "max_connections=300")
		if err != nil {
			t.Fatal(err)
		}
		scratch.server = server
	}
	scratch.count++
	s := &Scratch{Server: scratch.server, Name: fmt.Sprint("replica_", scratch.count)}
	if _, err := s.Server.RowsIn(Root, "CREATE DATABASE "+s.Name+" OWNER "+User); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = s.Server.RowsIn(Root, "DROP DATABASE "+s.Name+" WITH (FORCE)") }) // it only takes room
	return s
}

// CloseScratch stops their server.
func CloseScratch() {
	if scratch.server != nil {
		_ = scratch.server.Close() // it is in a temporary folder
	}
}

// URL is the database as Millrace's --warehouse.
func (s *Scratch) URL() string { return strings.TrimSuffix(s.Server.URL(), Database) + s.Name }

// Rows runs a script as the superuser, and returns the rows of its last statement. A NULL is <nil>, and a boolean is true or false.
func (s *Scratch) Rows(script string) (rows [][]string, _ error) {
	c, err := s.Server.Connect(s.Name)
	if err != nil {
		return nil, err
	}
	defer c.Leave()
	results, err := c.Exec(context.Background(), script).ReadAll()
	if err != nil {
		return nil, err
	}
	last := results[len(results)-1]
	for _, values := range last.Rows {
		texts := make([]string, len(values))
		for i, value := range values {
			switch {
			case value == nil:
				texts[i] = "<nil>"
			case last.FieldDescriptions[i].DataTypeOID == pgtype.BoolOID:
				texts[i] = strconv.FormatBool(value[0] == 't')
			default:
				texts[i] = string(value)
			}
		}
		rows = append(rows, texts)
	}
	return rows, nil
}
