package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"

	proto "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/avro"
)

const (
	heartbeat = time.Second
	// batchSize is how much of the log is handed over at once when it comes fast.
	batchSize = 256 << 10
	// largeBatch is the size from which one has no other read beyond the next, so that memory follows two large events and not many.
	largeBatch = 2 << 20
)

// The fields of an event's header, after its time.
const (
	typeOffset   = 4
	serverOffset = 5
	sizeOffset   = 9
	endOffset    = 13
	flagOffset   = 17
)

// dump is a connection on which the server sends its log.
type dump struct {
	*packets
	checksums bool
}

func (s *Source) openDump(ctx context.Context, from *position) (*dump, error) {
	c, err := s.pool.Apart(ctx, func() (*conn, error) { return s.reconnect(ctx) })
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, c.Abort)()
	// Naming any checksum says that we understand them. NONE is for the one event
	// that comes before the log's own word on it.
	err = c.exec(fmt.Sprintf(`SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE',
		@source_heartbeat_period = %[1]d, @master_heartbeat_period = %[1]d, @mariadb_slave_capability = 4`, heartbeat))
	if err == nil && from.Seeking {
		err = c.exec("SET @slave_gtid_strict_mode = 1, @slave_connect_state = " + quoteText(from.Domains.String()))
	}
	d := new(dump)
	if err == nil {
		c.socket.Busy = nil // it has heartbeats
		d.packets, err = c.command(dumpCommand(from))
	}
	if err != nil {
		c.Abort()
		return nil, err
	}
	return d, nil
}

func dumpCommand(from *position) []byte {
	// The server ends any other dump that has the same id.
	id, le := rand.Uint32()|1<<31, binary.LittleEndian
	if from.GTIDs == nil {
		b := le.AppendUint32([]byte{proto.COM_BINLOG_DUMP}, uint32(from.Offset))
		return append(le.AppendUint32(le.AppendUint16(b, 0), id), from.File...)
	}
	b := le.AppendUint32(le.AppendUint16([]byte{proto.COM_BINLOG_DUMP_GTID}, 0), id)
	b = le.AppendUint64(le.AppendUint32(b, 0), firstOffset) // no file name
	set := from.GTIDs.Encode()
	return append(le.AppendUint32(b, uint32(len(set))), set...)
}

// event returns the next event, verified. Only a format event keeps its checksum.
func (d *dump) event() ([]byte, error) {
	packet, err := d.next()
	if err != nil {
		return nil, err
	}
	if packet[0] == proto.EOF_HEADER {
		return nil, errors.New("the source ended the log")
	}
	const sum = replication.BinlogChecksumLength
	event := packet[1:]
	if len(event) < replication.EventHeaderSize || int(binary.LittleEndian.Uint32(event[sizeOffset:])) != len(event) {
		return nil, fmt.Errorf("%w: it is cut short", errBadEvent)
	}
	format := replication.EventType(event[typeOffset]) == replication.FORMAT_DESCRIPTION_EVENT
	if format {
		d.checksums = event[len(event)-sum-1] == byte(replication.BINLOG_CHECKSUM_ALG_CRC32)
	}
	if !d.checksums {
		return event, nil
	}
	covered := event[:len(event)-sum]
	if len(covered) < replication.EventHeaderSize || crc32.ChecksumIEEE(covered) != binary.LittleEndian.Uint32(event[len(covered):]) {
		return nil, fmt.Errorf("%w: the one that ends at offset %d fails its checksum", errBadEvent, binary.LittleEndian.Uint32(event[endOffset:]))
	}
	if format {
		return event, nil
	}
	return covered, nil
}

// pump fills buffers with events, each after its length, until there is an
// error. It runs beside the decoding, and only as far ahead as it has buffers.
func (d *dump) pump(ctx context.Context, free <-chan []byte, full chan<- []byte) error {
	idle, wanted := make([][]byte, batches), 1
	for {
		for len(idle) < wanted || len(free) > 0 {
			select {
			case batch := <-free:
				idle = append(idle, avro.Recycle(batch))
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		batch := idle[len(idle)-1]
		idle = idle[:len(idle)-1]
		for len(batch) == 0 || len(batch) < batchSize && d.waiting() {
			event, err := d.event()
			if err != nil {
				full <- batch
				return err
			}
			batch = append(binary.LittleEndian.AppendUint32(batch, uint32(len(event))), event...)
		}
		if wanted = 1; len(batch) >= largeBatch {
			wanted = batches - 1
		}
		full <- batch
	}
}

// accepts reports whether MariaDB finds a position by its GTIDs.
func (s *Source) accepts(ctx context.Context, p *position) (bool, error) {
	d, err := s.openDump(ctx, p)
	if err != nil {
		return false, err
	}
	defer d.conn.Abort()
	defer context.AfterFunc(ctx, d.conn.Abort)()
	if _, err = d.event(); code(err) == proto.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return false, nil
	}
	return true, s.denied(err, "REPLICATION SLAVE")
}

// witnessAt reads the event at an offset of a file. If no event begins there, the
// result is zero.
func (s *Source) witnessAt(ctx context.Context, file string, offset uint64) (witness, error) {
	d, err := s.openDump(ctx, &position{File: file, Offset: offset})
	if err != nil {
		return witness{}, err
	}
	defer d.conn.Abort()
	defer context.AfterFunc(ctx, d.conn.Abort)()
	// Wherever it begins, the server first sends the file's name and its format event.
	for described := false; ; {
		event, err := d.event()
		if code(err) == proto.ER_MASTER_FATAL_ERROR_READING_BINLOG || described && errors.Is(err, errBadEvent) {
			return witness{}, nil
		} else if err != nil {
			return witness{}, s.denied(err, "REPLICATION SLAVE")
		}
		format := replication.EventType(event[typeOffset]) == replication.FORMAT_DESCRIPTION_EVENT
		if described || format && offset == firstOffset {
			return witnessOf(event, offset), nil
		}
		described = format
	}
}
