package mysql

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	proto "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// maxDML is as much of a statement within a transaction as is needed to
// classify it. The rest may be a gigabyte of values.
const maxDML = 1 << 20

// queryEvent is a statement in the log, with the settings that it ran under.
type queryEvent struct {
	text   []byte
	schema string
	mode   uint64
	// These are the ids of collations.
	client, connection, server uint64
	defaults                   []uint64
	zone                       string
	explicitTimestamps         bool
	// done is true if it was logged in the course of changing a definition, and odd if it
	// failed or ran in two phases.
	done, odd bool
	// touched are the schemas that it used, through triggers and views too.
	// It is nil if the server does not say.
	touched []string
}

func parseQuery(kind replication.EventType, body []byte) (q queryEvent, err error) {
	const schemaSizeAt, errorAt, statusSizeAt = 8, 9, 11
	fixed := 13
	if kind == replication.EXECUTE_LOAD_QUERY_EVENT {
		fixed = 26
	}
	if len(body) < fixed {
		return q, errBadEvent
	}
	statusEnd := fixed + int(binary.LittleEndian.Uint16(body[statusSizeAt:]))
	schemaEnd := statusEnd + int(body[schemaSizeAt])
	if len(body) <= schemaEnd {
		return q, errBadEvent
	}
	q.text = body[schemaEnd+1:]
	if kind == replication.MARIADB_QUERY_COMPRESSED_EVENT {
		if q.text, err = proto.DecompressMariadbData(q.text); err != nil {
			return q, errBadEvent
		}
	}
	if string(q.text) != "BEGIN" {
		q.schema, q.odd = string(body[statusEnd:schemaEnd]), binary.LittleEndian.Uint16(body[errorAt:]) != 0
		q.readStatus(body[fixed:statusEnd])
	}
	return q, nil
}

// The codes of a statement's status variables. Those from 128 on are MariaDB's.
const (
	statusFlags, statusMode, statusCharsets, statusZone, statusCatalog = 0, 1, 4, 5, 6
	statusInvoker, statusSchemas, statusTimestamps, statusXID          = 11, 12, 16, 17
	statusUTF8MB4, statusMariaXID, statusPhase, statusCollations       = 18, 129, 130, 131
)

var statusSizes = map[byte]int{
	statusFlags: 4, statusMode: 8, 3: 4, statusCharsets: 6, 7: 2, 8: 2, 9: 8, 10: 4, 13: 3,
	statusTimestamps: 1, statusXID: 8, statusUTF8MB4: 2, 19: 1, 20: 1, 128: 3, statusMariaXID: 8,
}

// readStatus reads status variables up to the first whose length it cannot know.
func (q *queryEvent) readStatus(b []byte) {
	const tooMany, mariaTimestamps = 254, 1 << 24
	for len(b) > 1 {
		code, size := b[0], statusSizes[b[0]]
		b = b[1:]
		switch code {
		case statusZone, statusCatalog:
			size = 1 + int(b[0])
		case statusInvoker:
			if size = 1 + int(b[0]); size < len(b) {
				size += 1 + int(b[size])
			}
		case statusSchemas:
			count, names := b[0], b[1:]
			for i := byte(0); i < count && count != tooMany; i++ {
				var name string
				name, names = cString(names)
				q.touched = append(q.touched, name)
			}
			size = len(b) - len(names)
		case statusCollations:
			size = 1 + 4*int(b[0])
		case statusPhase:
			q.odd = true
		}
		if size == 0 || size > len(b) {
			return
		}
		switch code {
		case statusFlags:
			q.explicitTimestamps = littleEndian(b[:size])&mariaTimestamps != 0
		case statusMode:
			q.mode = littleEndian(b[:size])
		case statusCharsets:
			q.client, q.connection, q.server = littleEndian(b[:2]), littleEndian(b[2:4]), littleEndian(b[4:6])
		case statusZone:
			q.zone = string(b[1:size])
		case statusTimestamps:
			q.explicitTimestamps = b[0] != 0
		case statusXID, statusMariaXID:
			q.done = true
		case statusUTF8MB4:
			q.defaults = append(q.defaults, littleEndian(b[:size]))
		case statusCollations: // pairs of a character set and its collation
			for pair := range slices.Chunk(b[1:size], 4) {
				q.defaults = append(q.defaults, littleEndian(pair[2:]))
			}
		}
		b = b[size:]
	}
}

// query handles a statement. The server writes those that steer a transaction
// itself, so they have one spelling.
func (f *follower) query(event []byte, offset uint64) error {
	q, err := parseQuery(replication.EventType(event[typeOffset]), event[replication.EventHeaderSize:])
	if err != nil {
		return err
	}
	t := &f.trx
	after := func(prefix string) (string, bool) {
		if rest, ok := bytes.CutPrefix(q.text, []byte(prefix)); ok {
			return string(rest), true
		}
		return "", false
	}
	savepoint := func(quoted string) string { return (&parser{tokens: lex(quoted, q.mode)}).next().text }
	switch string(q.text) {
	case "BEGIN":
		t.explicit = true
		return nil
	case "COMMIT":
		return f.commit()
	case "ROLLBACK":
		if err := f.takeBack(0); err != nil {
			return err
		}
		return f.commit()
	}
	if name, ok := after("SAVEPOINT "); ok {
		f.savepoint(savepoint(name))
	} else if name, ok := after("ROLLBACK TO "); ok {
		return f.rollbackTo(savepoint(name))
	} else if _, ok := after("XA START "); ok {
		t.explicit, t.xa = true, true
	} else if xid, ok := after("XA END "); ok {
		t.xid = xid
	} else if xid, ok := after("XA COMMIT "); ok {
		return f.endXA(xid, true, offset)
	} else if xid, ok := after("XA ROLLBACK "); ok {
		return f.endXA(xid, false, offset)
	} else {
		return f.statement(&q, binary.LittleEndian.Uint16(event[flagOffset:])&replication.LOG_EVENT_THREAD_SPECIFIC_F != 0)
	}
	return nil
}

// statement applies a user's statement, or resyncs whatever it may have changed.
// It is private if it may have used a temporary table.
func (f *follower) statement(q *queryEvent, private bool) error {
	d := f.dialectOf(q)
	convert, err := f.converter(f.ctx, d.client)
	if err != nil {
		return err
	}
	text := q.text
	if f.trx.explicit {
		text = text[:min(len(text), maxDML)]
	}
	converted, exact := convert(new([]byte), text)
	s := &ddl{follower: f, dialect: d, tokens: lex(string(converted), d.mode), schema: q.schema, done: q.done, serverCollation: f.server.collations[q.server]}
	s.effect = effectOf(s.tokens, q.schema)
	e, dropping := s.effect, strings.HasPrefix(s.verb, "DROP ") && s.verb != "DROP INDEX"
	// A temporary table can hide only one that is there already.
	private = private && (s.verb != "CREATE TABLE" || slices.ContainsFunc(s.tokens, func(t token) bool { return t.is("LIKE") }))
	switch {
	case !bytes.Equal(converted, text) && utf8.Valid(text):
		// The server writes some statements itself, in UTF-8, under the client's character set.
		s.tables, s.doubt = append(s.tables, effectOf(lex(string(text), d.mode), q.schema).tables...), "text in an uncertain character set"
	case !exact || q.odd || !dropping && (private || d.mode&modeUnusual != 0 || d.mariaDB && d.mode&modeEmptyIsNull != 0):
		s.doubt = "unusual settings"
	}

	if !e.rows {
		s.followPrograms()
	}
	switch {
	case e.unknown:
		f.distrust("the log holds a statement that is not understood")
	case e.rows:
		if err := s.statementRows(q.touched, len(text) == len(q.text)); err != nil {
			return err
		}
	case e.tables != nil || e.rest != nil:
		if err := s.apply(); err != nil {
			return err
		}
	}
	// CREATE TABLE ... SELECT is logged as the table, then its rows.
	if f.trx.explicit = f.trx.explicit || e.verb == "CREATE TABLE" && bytes.HasSuffix(q.text, []byte(" START TRANSACTION")); f.trx.explicit {
		return nil
	}
	return f.commit()
}

func (f *follower) dialectOf(q *queryEvent) *dialect {
	v := &f.server
	d := &dialect{
		repertoire: &v.repertoire, mariaDB: v.mariaDB, old: v.version[0] < 8, mode: q.mode, client: v.charsetAt(q.client), connection: v.charsetAt(q.connection),
		defaults: q.defaults, explicitTimestamps: q.explicitTimestamps, engine: strings.ToLower(v.variables["default_storage_engine"]),
	}
	if d.inlineKeys = v.mariaDB || v.version[0] >= 9; !v.mariaDB {
		d.mode |= modeMySQL
	}
	zone := q.zone // so that the event stays on the stack
	d.unixTime = func(text string) string { return f.unixTime(f.ctx, text, zone) }
	if offset, err := time.Parse("-07:00", q.zone); err == nil {
		_, seconds := offset.Zone()
		d.zone = time.FixedZone(q.zone, seconds)
	} else if q.zone == "UTC" || q.zone == "SYSTEM" && v.variables["system_time_zone"] == "UTC" {
		d.zone = time.UTC
	}
	return d
}
