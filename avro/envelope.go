package avro

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"

	"millrace/change"
)

// Datastream's names for how a MySQL row was read.
const (
	MethodLog      = "mysql-cdc-binlog"
	MethodBackfill = "mysql-backfill-incremental"
)

// Method is the read method of logged or of backfilled rows.
func Method(backfill bool) string {
	if backfill {
		return MethodBackfill
	}
	return MethodLog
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
	count  uint64
	buf    []byte
}

// NewEnvelope returns the envelope for a table's logged or backfilled rows.
func NewEnvelope(t *change.Table, stream string, backfill bool) *Envelope {
	e := &Envelope{}
	for _, s := range []string{t.Name.Schema + "_" + t.Name.Table, Method(backfill), stream, SchemaKey(t)} {
		e.origin = appendString(e.origin, s)
	}
	e.table = appendString(appendString(nil, t.Name.Table), t.Name.Schema)
	if len(t.Key) > 0 {
		names := FieldNames(t)
		e.table = binary.AppendVarint(e.table, int64(len(t.Key)))
		for _, i := range t.Key {
			e.table = appendString(e.table, names[i])
		}
	}
	e.table = append(e.table, 0)

	// As in Datastream, a batch shares the start of its uuids and counts in the end.
	for i, c := range "xxxxxxxx-xxxx-4xxx-8xxx-" {
		if e.uuid[i] = byte(c); c == 'x' {
			e.uuid[i] = "0123456789abcdef"[rand.IntN(16)]
		}
	}
	return e
}

// Write appends a row to an output as one record.
func (e *Envelope) Write(out change.Output, h *Header, row *Row) error {
	var count [8]byte
	binary.BigEndian.PutUint64(count[:], e.count)
	hex.Encode(e.uuid[24:], count[2:])
	e.count++

	millis := h.Stamp.Second * 1000
	b := appendString(e.buf[:0], e.uuid[:])
	b = binary.AppendVarint(b, h.ReadMillis)
	b = binary.AppendVarint(b, millis)
	b = append(b, e.origin...)

	const threeItems, stringItem, longItem = 6, 0, 2
	b = binary.AppendVarint(append(b, threeItems, longItem), millis)
	b = appendString(append(b, stringItem), h.Stamp.File)
	b = binary.AppendVarint(append(b, longItem), h.Stamp.Position)
	b = append(b, 0)

	b = append(b, e.table...)
	b = appendString(append(b, branchValue), h.Stamp.File)
	b = binary.AppendVarint(append(b, branchValue), h.Stamp.Position)
	b = appendString(append(b, branchValue), h.Op.String())
	if h.Op.Deletes() {
		b = append(b, branchValue, 1)
	} else {
		b = append(b, branchValue, 0)
	}
	b = binary.AppendVarint(b, h.Sequence)
	if len(row.original) == 0 {
		b = append(b, branchNull)
	} else {
		b = appendString(append(b, branchValue), row.original)
	}
	e.buf = Recycle(b)
	return out.Append(h.Sequence, b, row.payload)
}
