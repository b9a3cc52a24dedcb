package avro

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"millrace/change"
)

// Datastream's names for how a MySQL row was read.
const (
	MethodLog      = "mysql-cdc-binlog"
	MethodBackfill = "mysql-backfill-incremental"
)

// MaxRow is the most bytes that a row's values take in a record: a BLOB of 128 MiB as hex, and room for its other columns.
const MaxRow = 270_000_000

// ErrTooLarge refuses a larger one.
var ErrTooLarge error = &change.Problem{
	Cause: "a row is larger than the limit of 270 MB (binary values count twice)",
	Fix:   "make it smaller or delete it, and the table is backfilled; or exclude the table",
}

// Method is the read method of logged or of backfilled rows.
func Method(d change.Dialect, backfill bool) string {
	switch {
	case d == change.PostgreSQL && backfill:
		return "postgresql-backfill"
	case d == change.PostgreSQL:
		return "postgresql-cdc"
	case backfill:
		return MethodBackfill
	}
	return MethodLog
}

// IsMethod reports whether some dialect has that Method.
func IsMethod(method string, backfill bool) bool {
	return method == Method(change.MySQL, backfill) || method == Method(change.PostgreSQL, backfill)
}

// Header is what differs from one record's envelope to the next.
type Header struct {
	Op         change.Op
	Sequence   int64
	Stamp      change.Stamp
	ReadMillis int64
}

// Envelope encodes all that precedes the payload in one table's records.
type Envelope struct {
	origin []byte // object, read_method, stream_name, schema_key
	table  []byte // table, database, primary_keys
	uuid   [36]byte
	// postgres is nil for MySQL.
	postgres *postgresEnvelope

	// Records in a row mostly share their times and file. So buf keeps what comes before
	// the first position, up to head, and middle is what lies between the two positions.
	buf, middle  []byte
	head         int
	read, millis int64
	file         string
}

// NewEnvelope returns the envelope for a table's logged or backfilled rows.
func NewEnvelope(t *change.Table, stream string, backfill bool) *Envelope {
	e := &Envelope{}
	for _, s := range []string{t.Name.Schema + "_" + t.Name.Table, Method(t.Dialect, backfill), stream, SchemaKey(t)} {
		e.origin = appendString(e.origin, s)
	}
	var keys []byte
	if len(t.Key) > 0 {
		names := FieldNames(t)
		keys = binary.AppendVarint(keys, int64(len(t.Key)))
		for _, i := range t.Key {
			keys = appendString(keys, names[i])
		}
	}
	if keys = append(keys, 0); t.Dialect == change.PostgreSQL {
		e.table, e.postgres = appendString(appendString(nil, t.Name.Schema), t.Name.Table), &postgresEnvelope{keys: keys, former: newFormer(t.Columns)}
		e.postgres.partial = slices.Contains(t.Columns, change.Missing)
	} else {
		e.table = append(appendString(appendString(nil, t.Name.Table), t.Name.Schema), keys...)
	}

	// As in Datastream, a batch shares the start of its uuids and counts in the end.
	for i, c := range "xxxxxxxx-xxxx-4xxx-8xxx-000000000000" {
		if e.uuid[i] = byte(c); c == 'x' {
			e.uuid[i] = "0123456789abcdef"[rand.IntN(16)]
		}
	}
	return e
}

// The branches of an item of sort_keys.
const stringItem, longItem = 0, 2

// prepare encodes the parts that only depend on a header's times and file.
func (e *Envelope) prepare(h *Header, millis int64) {
	const twoItems, threeItems = 4, 6
	b := appendString(e.buf[:0], e.uuid[:])
	b = binary.AppendVarint(b, h.ReadMillis)
	b = binary.AppendVarint(b, millis)
	if b = append(b, e.origin...); e.postgres != nil {
		e.buf = append(binary.AppendVarint(append(b, twoItems, longItem), millis), stringItem)
	} else {
		b = binary.AppendVarint(append(b, threeItems, longItem), millis)
		e.buf = append(appendString(append(b, stringItem), h.Stamp.File), longItem)
		b = append(append(e.middle[:0], 0), e.table...)
		e.middle = append(appendString(append(b, branchValue), h.Stamp.File), branchValue)
	}
	e.head, e.read, e.millis, e.file = len(e.buf), h.ReadMillis, millis, h.Stamp.File
}

// nextUUID counts on in its last 12 digits.
func (e *Envelope) nextUUID() {
	for i := len(e.uuid) - 1; e.uuid[i] != '-'; i-- {
		switch e.uuid[i] {
		case '9':
			e.uuid[i] = 'a'
		case 'f':
			e.uuid[i] = '0'
			continue
		default:
			e.uuid[i]++
		}
		return
	}
}

// Write appends a row to an output as one record.
func (e *Envelope) Write(out change.Output, h *Header, row *Row) error {
	if len(row.payload) > MaxRow {
		return ErrTooLarge
	}
	if millis := h.Stamp.Second*1000 + h.Stamp.Millis; e.head == 0 || h.ReadMillis != e.read || millis != e.millis || h.Stamp.File != e.file {
		e.prepare(h, millis)
	}
	*(*[len(e.uuid)]byte)(e.buf[1:]) = e.uuid
	b, payload := e.buf[:e.head], row.payload
	if e.postgres != nil {
		b, payload = e.postgres.place(b, e.table, h), e.postgres.apply(payload)
	} else {
		b = binary.AppendVarint(b, h.Stamp.Position)
		position := b[e.head:]
		b = append(append(b, e.middle...), position...)
		b = appendBool(appendString(append(b, branchValue), h.Op.String()), h.Op.Deletes())
	}
	b = binary.AppendVarint(b, h.Sequence)
	if len(row.original) == 0 {
		b = append(b, branchNull)
		e.buf = b
	} else if b = appendString(append(b, branchValue), row.original); Recycle(b) != nil {
		e.buf = b
	}
	e.nextUUID()
	return out.Append(h.Sequence, b, payload)
}
