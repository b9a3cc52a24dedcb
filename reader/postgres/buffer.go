package postgres

import (
	"bufio"
	"context"

	"millrace/reader/remote"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
)

const bufferSize = 256 << 10

// buffered spares the system calls of the library's small reads.
type buffered struct {
	*remote.Socket
	in *bufio.Reader
	// filled is what the last read of the socket gave.
	filled int
	// drained, if set, is called before each read of the socket. Only here is it known that TLS has nothing buffered either.
	drained func(lastRead int)
}

func newBuffered(s *remote.Socket) *buffered {
	return &buffered{Socket: s, in: bufio.NewReaderSize(s, bufferSize)}
}

func (b *buffered) Read(p []byte) (int, error) {
	empty := b.in.Buffered() == 0
	if empty && b.drained != nil {
		b.drained(b.filled)
	}
	n, err := b.in.Read(p)
	if empty {
		b.filled = n + b.in.Buffered()
	}
	return n, err
}

// closer interrupts by closing. The library's own way is a deadline, which the socket has for itself.
type closer struct{ *pgconn.PgConn }

func closeOnCancel(c *pgconn.PgConn) ctxwatch.Handler { return closer{c} }

func (c closer) HandleCancel(context.Context) { _ = c.Conn().Close() }

func (closer) HandleUnwatchAfterCancel() {}
