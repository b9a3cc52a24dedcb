package mysql

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// silence is how long a server may send nothing before the connection is in doubt.
const silence = 30 * time.Second

// socket notices a connection that swallows everything and stays open, as one
// through a proxy can. A query may take any time, so it asks before it gives up.
type socket struct {
	net.Conn
	patience time.Duration
	// busy, if set, reports whether the server is still working on the reply.
	busy func() bool
}

func (s *socket) Read(p []byte) (int, error) {
	for wait := s.patience; ; {
		if err := s.SetReadDeadline(time.Now().Add(wait)); err != nil {
			return 0, err
		}
		n, err := s.Conn.Read(p)
		switch {
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return n, err
		case wait < s.patience:
			return 0, fmt.Errorf("the source has sent nothing for %v", s.patience)
		case s.busy == nil || !s.busy(): // the reply may have come meanwhile
			wait = s.patience / 30
		}
	}
}

func (s *socket) Write(p []byte) (int, error) {
	if err := s.SetWriteDeadline(time.Now().Add(s.patience)); err != nil {
		return 0, err
	}
	return s.Conn.Write(p)
}

// working asks on a new connection whether another is running a statement, and not waiting to send its result.
func working(ctx context.Context, cfg Config, address string, id uint32) bool {
	c, err := open(ctx, cfg, address)
	if err != nil {
		return code(err) != 0 // a server that has no room for one more is there
	}
	defer c.quit()
	defer context.AfterFunc(ctx, c.close)()
	rows, err := c.query(fmt.Sprintf(`SELECT 1 FROM information_schema.processlist
		WHERE id = %d AND id <> CONNECTION_ID() AND command <> 'Sleep' AND COALESCE(state, '') NOT IN ('Sending to client', 'Writing to net')`, id))
	return err == nil && len(rows) > 0
}
