package postgres

import (
	"encoding/binary"
	"net"
	"time"

	"github.com/jackc/pglogrepl"
)

// The server sends each row in a packet of its own, which costs it twice as much as decoding the row. Its kernel
// joins rows into large packets only while the receiver has no room. So a backlog is read in bursts, through a small buffer.
const (
	// lull is the pause before a read that would wait, and backlogLull the one while the server is behind by backlogAge.
	lull, backlogLull, backlogAge = time.Millisecond, 20 * time.Millisecond, 500 * time.Millisecond
	// trickle is the size below which a read has found little, so that the next would wait.
	trickle = bufferSize / 8
	// smallBuffer passes 128 MB a second if a round trip takes nearTrip. It would slow a server that is further away.
	smallBuffer, nearTrip = 128 << 10, time.Millisecond
)

// pace says how long to pause.
type pace struct {
	// committed and sent are the server's times, in microseconds, of the latest transaction and of its latest message.
	committed, sent int64
}

func (p *pace) note(m []byte) {
	if len(m) <= dataHeader || m[0] != pglogrepl.XLogDataByteID {
		return
	}
	p.sent = int64(binary.BigEndian.Uint64(m[dataHeader-8:]))
	if body := m[dataHeader+1:]; pglogrepl.MessageType(m[dataHeader]) == pglogrepl.MessageTypeBegin && len(body) >= 16 {
		p.committed = int64(binary.BigEndian.Uint64(body[8:]))
	}
}

// pause is the wait after a read of so many bytes.
func (p *pace) pause(read int) time.Duration {
	switch {
	case read >= trickle:
		return 0
	case p.sent-p.committed > backlogAge.Microseconds():
		return backlogLull
	}
	return lull
}

// shrinkBuffer does so if the server is near.
func (c *conn) shrinkBuffer() error {
	socket, direct := c.socket.Conn.(*net.TCPConn)
	for try := 0; direct && try < 3; try++ {
		began := time.Now()
		if _, err := c.query("SELECT"); err != nil {
			return err
		} else if time.Since(began) < nearTrip {
			return socket.SetReadBuffer(smallBuffer)
		}
	}
	return nil
}
