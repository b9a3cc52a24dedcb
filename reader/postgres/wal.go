package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"millrace/avro"
)

const (
	// batches is how many buffers of the log are in use at once, and batchSize what fills one.
	batches, batchSize = 8, 256 << 10
	// farewell is how long the server has to take the last confirmation.
	farewell = 2 * time.Second
	// skipped stands, among the server's messages, for its warning that it has left out changes.
	skipped = '!'
)

// wal is the connection that the log comes on. It outlives the reading, so that the last cut can be confirmed.
type wal struct {
	conn      *conn
	confirmed *atomic.Uint64
	// full has messages, each after its length. Once it is closed, err says why.
	free, full chan []byte
	err        error

	// unwanted is closed when no more is read, and closing when no more is confirmed.
	unwanted, closing chan struct{}
	pumping, talking  sync.WaitGroup
}

func (s *Source) openWAL(ctx context.Context) (*wal, error) {
	c, err := s.replicate(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, c.Abort)()
	publications := quoteName(s.position.Publication)
	if s.position.InsertsID != 0 {
		publications += "," + quoteName(s.position.inserts())
	}
	if err := s.prepareWAL(c); err != nil {
		c.Abort()
		return nil, err
	}
	arguments := []string{"proto_version '1'", "publication_names " + s.encoding.restore(quoteText(publications))}
	if err := pglogrepl.StartReplication(context.Background(), c.PgConn, quoteName(s.position.Slot), pglogrepl.LSN(s.position.LSN), pglogrepl.StartReplicationOptions{PluginArgs: arguments}); err != nil {
		c.Abort()
		return nil, err
	}
	w := &wal{
		conn: c, confirmed: &s.confirmed, free: make(chan []byte, batches), full: make(chan []byte, batches),
		unwanted: make(chan struct{}), closing: make(chan struct{}),
	}
	for range batches {
		w.free <- nil
	}
	w.pumping.Go(func() {
		defer close(w.full)
		if w.err = w.pump(); w.err != nil {
			c.Abort()
		}
	})
	w.talking.Go(w.talk)
	return w, nil
}

// prepareWAL also lets standbys keep a copy of a slot that was made without that, as before an upgrade of the server.
func (s *Source) prepareWAL(c *conn) error {
	if s.position.Owned && s.server.syncsSlots() {
		if _, err := c.query("ALTER_REPLICATION_SLOT " + quoteName(s.position.Slot) + " (FAILOVER true)"); err != nil {
			return err
		}
	}
	return c.shrinkBuffer()
}

// talk keeps the server from giving up on a reader that waits for its bucket, and has it show that it lives.
func (w *wal) talk() {
	for every := time.NewTicker(time.Second); w.confirm(true) == nil; {
		select {
		case <-every.C:
		case <-w.closing:
			return
		}
	}
}

func (w *wal) confirm(reply bool) error {
	return pglogrepl.SendStandbyStatusUpdate(context.Background(), w.conn.PgConn, pglogrepl.StandbyStatusUpdate{WALWritePosition: pglogrepl.LSN(w.confirmed.Load()), ReplyRequested: reply})
}

// close returns once the server has let go of the slot, or has had its time.
func (w *wal) close() {
	defer time.AfterFunc(farewell, w.conn.Abort).Stop()
	close(w.closing)
	if w.talking.Wait(); w.confirm(false) == nil {
		_, _ = w.conn.Conn().Write([]byte{'X', 0, 0, 0, 4}) // Terminate
	}
	w.pumping.Wait()
	w.conn.Abort()
}

// A server that is shutting down waits until all that it has sent is confirmed, and keeps asking for that. It asks for nothing otherwise, unless it has heard nothing for long.
var errShuttingDown = errors.New("the source is shutting down")

func (w *wal) pump() error {
	in, batch := w.conn.Frontend(), <-w.free
	var asked time.Time
	var pace pace
	w.conn.socket.drained = func(lastRead int) {
		if len(batch) > 0 {
			batch = w.hand(batch)
			time.Sleep(pace.pause(lastRead))
		}
	}
	for {
		received, err := in.Receive()
		if err != nil {
			return err
		}
		var message []byte
		switch m := received.(type) {
		case *pgproto3.CopyData:
			message = m.Data
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(m)
		case *pgproto3.NoticeResponse:
			if strings.Contains(m.Routine, "LoadPublications") {
				message = []byte{skipped}
			}
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return io.EOF
		}
		if len(message) == keepaliveSize && message[0] == pglogrepl.PrimaryKeepaliveMessageByteID && message[keepaliveSize-1] != 0 {
			if time.Since(asked) < 3*time.Second {
				return errShuttingDown
			}
			asked = time.Now()
		}
		if len(message) > 0 {
			pace.note(message)
			batch = append(binary.LittleEndian.AppendUint32(batch, uint32(len(message))), message...)
		}
		if len(batch) >= batchSize {
			batch = w.hand(batch)
		}
	}
}

// hand passes a batch on, and returns an empty one. After one that holds a large row it waits for all, so that memory follows one such row and not many.
func (w *wal) hand(batch []byte) []byte {
	awaited := 1
	if len(batch) > batches*batchSize {
		awaited = batches
	}
	select {
	case w.full <- batch:
	case <-w.unwanted:
		return batch[:0]
	}
	var spare [batches][]byte
	for i := range awaited {
		select {
		case spare[i] = <-w.free:
		case <-w.unwanted:
			return nil
		}
	}
	for _, b := range spare[1:awaited] {
		w.free <- avro.Recycle(b)
	}
	return avro.Recycle(spare[0])
}
