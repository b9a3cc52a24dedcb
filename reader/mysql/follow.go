package mysql

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	proto "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"millrace/change"
	"millrace/reader"
)

// batches is how many buffers of the log are in use at once.
const batches = 8

var errBadEvent = errors.New("the source sent an event that cannot be read")

// follower turns one dump's events into calls on a capture.
type follower struct {
	*Source
	ctx     context.Context
	capture *reader.Capture

	// The dump is at this place. By GTID it may begin before the source's position.
	file    string
	at      reader.Point
	format  []byte
	reached reader.Point // the source's position
	// candidate is the GTIDs before this file, while the position has none.
	candidate *gtidSet

	trx        transaction
	decoder    decoder
	statements statements
	unzip      *zstd.Decoder
}

// Follow implements reader.Log.
func (s *Source) Follow(ctx context.Context, c *reader.Capture) error {
	d, err := s.openDump(ctx, &s.position)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	free, full := make(chan []byte, batches), make(chan []byte, batches)

	var pump sync.WaitGroup
	var pumpErr error
	pump.Go(func() {
		defer close(full)
		pumpErr = d.pump(ctx, free, full)
	})
	defer pump.Wait()
	defer d.conn.Abort()
	defer stop()

	pump.Go(func() { s.followExpiry(ctx) })
	superseded := make(chan error, 1)
	if s.position.GTIDs != nil || s.position.Domains != nil {
		pump.Go(func() { superseded <- s.watch(ctx) })
	}
	for _, t := range c.Schemas() {
		if (t.Logical || len(t.Key) == 0) && !slices.EqualFunc(t.KeyColumns(), s.cfg.LogicalKey(t.Name), func(c change.Column, name string) bool { return strings.EqualFold(c.Name, name) }) {
			c.Changed(t.Name, "its logical key has changed")
		}
	}

	f := &follower{Source: s, ctx: ctx, capture: c, reached: pointOf(s.position.File, s.position.Offset)}
	f.decoder.outsiders = map[change.Name]*outsider{}
	if s.position.Spared != nil {
		head, err := s.Head(ctx)
		if f.statements.looked = head.Point; err != nil {
			return err
		}
	}
	for err = f.boundary(); err == nil; {
		select {
		case batch, ok := <-full:
			if !ok {
				return fmt.Errorf("read the log after %s:%d: %w", s.position.File, s.position.Offset, s.denied(pumpErr, "REPLICATION SLAVE"))
			}
			err = f.batch(batch)
			free <- batch
		case <-c.Wake():
			err = f.boundary()
		case err = <-superseded:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (f *follower) batch(b []byte) error {
	for len(b) > 0 {
		end := 4 + int(binary.LittleEndian.Uint32(b))
		event := b[4:end]
		b = b[end:]
		start := f.at.Offset
		// The header has 32 bits for an offset, and one transaction can outgrow them.
		if low := uint64(binary.LittleEndian.Uint32(event[endOffset:])); low != 0 {
			if f.at.Offset = start&^math.MaxUint32 | low; f.at.Offset+1<<31 < start && f.trx.open {
				f.at.Offset += 1 << 32
			}
			start = f.at.Offset - min(f.at.Offset, uint64(binary.LittleEndian.Uint32(event[sizeOffset:])))
		}
		if err := f.event(event, start); err != nil {
			return err
		}
		if err := f.boundary(); err != nil {
			return err
		}
	}
	return nil
}

// boundary lets the capture act, if the log is between transactions.
func (f *follower) boundary() error {
	if f.trx.open {
		return nil
	}
	// No dump can begin at an offset beyond 32 bits. The next file is near then.
	if f.at.Offset > math.MaxUint32 && f.position.GTIDs == nil {
		return nil
	}
	if f.position.Spared != nil && !f.at.Before(f.statements.looked) {
		f.position.Spared = nil
	}
	if f.reached.Before(f.at) {
		if f.reached.Segment != f.at.Segment {
			f.position.Witness = witness{}
		}
		f.reached, f.position.File, f.position.Offset = f.at, f.file, f.at.Offset
	}
	return f.capture.Boundary(f.reached)
}

// event handles one event, which began at the given offset.
func (f *follower) event(event []byte, start uint64) error {
	kind, body := replication.EventType(event[typeOffset]), event[replication.EventHeaderSize:]
	if _, _, _, ok := rowsKind(kind); ok {
		return f.rows(kind, body, start)
	}
	switch kind {
	case replication.TABLE_MAP_EVENT:
		return f.tableMap(event)
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.MARIADB_GTID_EVENT:
		return f.begin(event, start)
	case replication.XID_EVENT:
		return f.commit()
	case replication.QUERY_EVENT, replication.MARIADB_QUERY_COMPRESSED_EVENT, replication.EXECUTE_LOAD_QUERY_EVENT:
		return f.query(event, start)
	case replication.XA_PREPARE_LOG_EVENT:
		return f.prepare(body, start)
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return f.payload(body, start)
	case replication.ROTATE_EVENT:
		if len(body) <= 8 {
			return errBadEvent
		}
		f.file = string(body[8:])
		f.at = pointOf(f.file, binary.LittleEndian.Uint64(body))
	case replication.FORMAT_DESCRIPTION_EVENT:
		if f.format = slices.Clone(event); f.file == f.position.File && f.position.Witness.Offset == 0 {
			f.position.Witness = witnessOf(event, firstOffset)
		}
		f.decoder.maps = nil
	case replication.PREVIOUS_GTIDS_EVENT:
		return f.takeUpGTIDs(body)
	case replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2:
		f.position.asOf = f.now()
	case replication.STOP_EVENT, replication.ROWS_QUERY_EVENT, replication.IGNORABLE_EVENT,
		replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
		replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
		replication.VIEW_CHANGE_EVENT, replication.TRANSACTION_CONTEXT_EVENT,
		replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.MARIADB_BINLOG_CHECKPOINT_EVENT,
		replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT:
	case replication.INCIDENT_EVENT:
		f.distrust("the source says that its log is missing changes")
	default:
		if binary.LittleEndian.Uint16(event[flagOffset:])&replication.LOG_EVENT_IGNORABLE_F == 0 {
			f.distrust(fmt.Sprintf("the log holds an event of the unknown type %d", kind))
		}
	}
	return nil
}

// takeUpGTIDs lets a stream that began without GTIDs use them, from the first
// transaction that has one and whose file says which came before.
func (f *follower) takeUpGTIDs(previous []byte) error {
	if f.position.GTIDs != nil || !f.byGTID() {
		return nil
	}
	set, err := proto.DecodeMysqlGTIDSet(previous)
	if err != nil {
		return fmt.Errorf("%w: %w", errBadEvent, err)
	}
	f.candidate = &gtidSet{*set}
	return nil
}

// distrust resyncs every table.
func (f *follower) distrust(reason string) {
	for _, name := range f.capture.Names() {
		f.capture.Changed(name, f.because(reason))
	}
	f.capture.Relist()
}

func (f *follower) because(reason string) string {
	return fmt.Sprintf("%s, at %s:%d", reason, f.file, f.at.Offset)
}

// stamp is where and when the current transaction made a change.
func (f *follower) stamp(offset uint64) change.Stamp {
	return change.Stamp{Second: f.trx.micros / microsPerSecond, File: f.file, Position: int64(offset)}
}

// eventTime is a header's time, which a client can set to anything. One in the
// future would hold back the stamps of all that follows.
func (f *follower) eventTime(event []byte) int64 {
	return min(time.Unix(int64(binary.LittleEndian.Uint32(event)), 0).UnixMicro(), f.now().Add(time.Minute).UnixMicro())
}
