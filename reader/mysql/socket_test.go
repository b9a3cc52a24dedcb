package mysql

import (
	"net"
	"strings"
	"testing"
	"time"

	"millrace/internal/mysqltest"
)

// hole loses all that the server sends.
type hole struct {
	net.Conn
	nothing net.Conn
}

func (h hole) Read(p []byte) (int, error)        { return h.nothing.Read(p) }
func (h hole) SetReadDeadline(t time.Time) error { return h.nothing.SetReadDeadline(t) }

func TestSilenceIsToldFromASlowQuery(t *testing.T) {
	server, err := mysqltest.NewSmall(true)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	c, err := dial(t.Context(), Config{User: mysqltest.User, Password: mysqltest.Password}, server.Address)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Abort()
	c.socket.Patience = 1500 * time.Millisecond
	if _, err := c.query("SELECT SLEEP(2)"); err != nil {
		t.Errorf("a slow query gave %v", err)
	}
	nothing, other := net.Pipe()
	defer other.Close()
	c.socket.Conn = hole{c.socket.Conn, nothing}
	if _, err := c.query("SELECT 1"); err == nil || !strings.Contains(err.Error(), "has sent nothing") {
		t.Errorf("a reply that never came gave %v", err)
	}
}
