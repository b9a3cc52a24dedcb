package mysql

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/change"
	"millrace/reader"
)

// maxHeld is how much of a transaction is held back until its end.
const maxHeld = 4 << 20

// transaction is the one that the log is in.
//
// The log can hold rows and then take them back: with a rollback after a change
// to a table that has no transactions, or because XA only prepared them. So the
// latest rows wait here. Taking back more than those is a reader.Retraction.
type transaction struct {
	open bool
	// explicit is false while the transaction is a single statement.
	explicit bool
	xa       bool
	xid      string
	id       gtid
	domain   uint32
	inDomain domainID
	micros   int64
	witness  witness

	held       []heldRows
	bodies     []byte
	written    int           // events that are no longer held
	tables     []change.Name // of those events
	emitted    int           // how many of them reach up to the last that was not passed over
	savepoints map[string]int
}

func (t *transaction) time() time.Time { return time.UnixMicro(t.micros) }

type heldRows struct {
	table  *tableMap
	kind   replication.EventType
	offset uint64
	end    int // in bodies
}

func (f *follower) begin(event []byte, offset uint64) error {
	if f.trx.open { // the server crashed within the one before
		if err := f.takeBack(0); err != nil {
			return err
		}
		f.trx.open = false
	}
	// What the capture was told before this transaction was logged must come before it.
	if f.at.Offset <= math.MaxUint32 || f.position.GTIDs != nil {
		if err := f.capture.Boundary(f.reached); err != nil {
			return err
		}
	}
	if err := f.refreshEdges(); err != nil {
		return err
	}
	if len(f.decoder.maps) > maxTableMaps {
		f.decoder.maps = nil
	}
	t := &f.trx
	*t = transaction{open: true, held: t.held[:0], bodies: t.bodies[:0], tables: t.tables[:0]}

	if firstOffset < offset && offset <= math.MaxUint32 {
		t.witness = witnessOf(event, offset)
	}
	body := event[replication.EventHeaderSize:]
	switch replication.EventType(event[typeOffset]) {
	case replication.MARIADB_GTID_EVENT:
		const domainAt, flagsAt, preparedXA = 8, 12, 64
		if len(body) <= flagsAt {
			return errBadEvent
		}
		t.domain = binary.LittleEndian.Uint32(body[domainAt:])
		t.inDomain = domainID{binary.LittleEndian.Uint32(event[serverOffset:]), binary.LittleEndian.Uint64(body)}
		t.explicit, t.xa = body[flagsAt]&replication.BINLOG_MARIADB_FL_STANDALONE == 0, body[flagsAt]&preparedXA != 0
	case replication.GTID_TAGGED_LOG_EVENT:
		var e replication.GtidTaggedLogEvent
		if err := e.Decode(body); err != nil || len(e.SID) != len(t.id.server) {
			return errBadEvent
		}
		t.id, t.micros = gtid{[16]byte(e.SID), e.Tag, e.GNO}, int64(e.ImmediateCommitTimestamp)
	default:
		const serverAt, numberAt, timeAt, timeSize = 1, 17, 42, 7
		if len(body) < numberAt+8 {
			return errBadEvent
		}
		t.id = gtid{server: [16]byte(body[serverAt:]), number: int64(binary.LittleEndian.Uint64(body[numberAt:]))}
		if t.micros = 0; len(body) >= timeAt+timeSize { // MySQL 5.7 has no time here
			t.micros = int64(littleEndian(body[timeAt:timeAt+timeSize]) &^ (1 << (8*timeSize - 1)))
		}
	}
	if t.id.number == 0 {
		f.anonymous.Add(1)
	}
	if t.micros == 0 {
		t.micros = f.eventTime(event)
	}
	return nil
}

// rows takes an event that holds row images.
func (f *follower) rows(kind replication.EventType, body []byte, offset uint64) error {
	t := &f.trx
	if len(body) < tableIDSize || !t.open {
		return errBadEvent
	}
	m := f.decoder.maps[littleEndian(body[:tableIDSize])]
	if m == nil {
		return fmt.Errorf("%w: rows without their table map", errBadEvent)
	}
	m = f.decoder.inStatement(m)
	// A table can be included by the time that a prepared transaction commits. Its rows are stored in a cut, so none may be private.
	if wanted := f.wanted(m); t.xa && (!wanted || f.capture.Private(m.name) || len(t.bodies)+len(body) > maxPrepared) {
		t.note(m.name)
		return nil
	} else if !wanted {
		return nil
	}
	if len(t.bodies)+len(body) > maxHeld {
		if err := f.release(); err != nil {
			return err
		}
		if len(body) > maxHeld {
			return f.pass(m, kind, body, offset)
		}
	}
	t.bodies = append(t.bodies, body...)
	t.held = append(t.held, heldRows{m, kind, offset, len(t.bodies)})
	return nil
}

func (t *transaction) note(name change.Name) {
	if !slices.Contains(t.tables, name) {
		t.tables = append(t.tables, name)
	}
}

// pass writes an event that is not held any longer.
func (f *follower) pass(m *tableMap, kind replication.EventType, body []byte, offset uint64) error {
	t := &f.trx
	t.written++
	t.note(m.name)
	if table := f.capture.Table(m.name); table != nil && table.Schema() != nil {
		t.emitted = t.written
	}
	return f.decode(m, kind, body, offset)
}

// release writes the rows that are held.
func (f *follower) release() error {
	t, start := &f.trx, 0
	for _, h := range t.held {
		if err := f.pass(h.table, h.kind, t.bodies[start:h.end], h.offset); err != nil {
			return err
		}
		start = h.end
	}
	t.held, t.bodies = t.held[:0], t.bodies[:0]
	return nil
}

func (f *follower) savepoint(name string) {
	if f.trx.savepoints == nil {
		f.trx.savepoints = map[string]int{}
	}
	f.trx.savepoints[strings.ToLower(name)] = f.trx.written + len(f.trx.held)
}

// takeBack undoes all but the transaction's first events.
func (f *follower) takeBack(keep int) error {
	t := &f.trx
	if keep < t.emitted {
		return &reader.Retraction{Tables: slices.Clone(t.tables)}
	}
	t.written = min(t.written, keep)
	end := 0
	if t.held = t.held[:min(keep-t.written, len(t.held))]; len(t.held) > 0 {
		end = t.held[len(t.held)-1].end
	}
	t.bodies = t.bodies[:end]
	return nil
}

func (f *follower) rollbackTo(name string) error {
	keep, ok := f.trx.savepoints[strings.ToLower(name)]
	if !ok { // the server's collation takes it for a name that we do not
		for _, h := range f.trx.held {
			f.lose(h.table.name, "a transaction was rolled back to an unknown savepoint")
		}
	}
	return f.takeBack(keep)
}

func (f *follower) commit() error {
	if err := f.release(); err != nil {
		return err
	}
	t, p := &f.trx, &f.position
	if t.id.number == 0 {
		p.GTIDs, f.candidate = nil, nil
	} else if p.GTIDs == nil {
		p.GTIDs = f.candidate
	}
	if p.GTIDs != nil {
		p.GTIDs.add(t.id)
	}
	if p.Domains != nil && t.inDomain.number != 0 {
		p.Domains[t.domain] = t.inDomain
	}
	p.Witness, p.Seeking = cmp.Or(t.witness, p.Witness), false
	t.open, p.asOf = false, time.UnixMicro(t.micros)
	return nil
}
