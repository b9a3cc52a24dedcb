package mysql

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

	proto "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/change"
)

// maxDML is as much of a statement within a transaction as is needed to
// classify it. The rest may be a gigabyte of values.
const maxDML = 1 << 20

// queryEvent is a statement in the log, with the settings that it ran under.
type queryEvent struct {
	text      []byte
	schema    string
	mode      uint64
	collation uint64
	// touched are the schemas that it used, through triggers and views too.
	// It is nil if the server does not say.
	touched []string
}

func parseQuery(kind replication.EventType, body []byte) (q queryEvent, err error) {
	const schemaSizeAt, statusSizeAt = 8, 11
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
		q.schema = string(body[statusEnd:schemaEnd])
		q.readStatus(body[fixed:statusEnd])
	}
	return q, nil
}

// readStatus reads status variables up to the first whose length it cannot
// know. Those that matter come before any such.
func (q *queryEvent) readStatus(b []byte) {
	const sqlMode, charset, timeZone, catalog, invoker, schemas, tooMany = 1, 4, 5, 6, 11, 12, 254
	sizes := [...]int{0: 4, sqlMode: 8, 3: 4, charset: 6, 7: 2, 8: 2, 9: 8, 10: 4, schemas: 0}
	for len(b) > 1 && int(b[0]) < len(sizes) {
		code, size := b[0], sizes[b[0]]
		b = b[1:]
		switch code {
		case timeZone, catalog:
			size = 1 + int(b[0])
		case invoker:
			if size = 1 + int(b[0]); size < len(b) {
				size += 1 + int(b[size])
			}
		case schemas:
			count, names := b[0], b[1:]
			for i := byte(0); i < count && count != tooMany; i++ {
				var name string
				name, names = cString(names)
				q.touched = append(q.touched, name)
			}
		}
		if size == 0 || size > len(b) {
			return
		}
		switch code {
		case sqlMode:
			q.mode = binary.LittleEndian.Uint64(b)
		case charset:
			q.collation = uint64(binary.LittleEndian.Uint16(b))
		}
		b = b[size:]
	}
}

// query handles a statement. The server writes those that steer a transaction
// itself, so they have one spelling.
func (f *follower) query(kind replication.EventType, body []byte) error {
	q, err := parseQuery(kind, body)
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
		return f.endXA(xid, true)
	} else if xid, ok := after("XA ROLLBACK "); ok {
		return f.endXA(xid, false)
	} else {
		return f.statement(&q)
	}
	return nil
}

// statement resyncs whatever a user's statement may have changed.
func (f *follower) statement(q *queryEvent) error {
	convert, err := f.converter(f.ctx, f.server.collations[q.collation])
	if err != nil {
		return err
	}
	text := q.text
	if f.trx.explicit {
		text = text[:min(len(text), maxDML)]
	}
	converted, _ := convert(new([]byte), text)
	e := effectOf(lex(string(converted), q.mode), q.schema)
	// The server writes some statements itself, in UTF-8, under the client's character set.
	if !bytes.Equal(converted, text) && utf8.Valid(text) {
		e.tables = append(e.tables, effectOf(lex(string(text), q.mode), q.schema).tables...)
	}

	switch {
	case e.unknown:
		f.distrust("the log holds a statement that is not understood")
	case e.rows:
		f.statementRows(q.touched)
	case e.schema != "":
		dropped := f.server.name(e.schema, "").Schema
		e.tables = slices.DeleteFunc(f.capture.Names(), func(n change.Name) bool { return n.Schema != dropped })
	}
	for _, name := range e.tables {
		name = f.server.name(name.Schema, name.Table)
		if e.ifAbsent && slices.ContainsFunc(f.capture.Schemas(), func(t *change.Table) bool { return t.Name == name }) {
			continue
		}
		f.capture.Changed(name, f.because(e.verb))
		for _, d := range f.decoder.dependents[name] {
			f.capture.Changed(d.table, f.because(e.verb+" on "+name.String()+", which its foreign keys refer to"))
		}
	}
	// CREATE TABLE ... SELECT is logged as the table, then its rows.
	if f.trx.explicit = f.trx.explicit || e.verb == "CREATE TABLE" && bytes.HasSuffix(q.text, []byte(" START TRANSACTION")); f.trx.explicit {
		return nil
	}
	return f.commit()
}

// statementRows deals with changes that were logged as a statement. Triggers,
// views and functions can take those to any table of the schemas it touched.
func (f *follower) statementRows(touched []string) {
	names := f.capture.Names()
	for parent := range f.decoder.dependents {
		names = append(names, parent)
	}
	for _, name := range names {
		if touched != nil && !slices.ContainsFunc(touched, func(s string) bool { return strings.EqualFold(s, name.Schema) }) {
			continue
		}
		if f.trx.xa {
			f.trx.note(name)
		} else {
			f.lose(name, "a client logged its changes as a statement")
		}
	}
}
