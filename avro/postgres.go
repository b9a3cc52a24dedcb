package avro

import (
	"encoding/binary"
	"encoding/hex"

	"millrace/change"
	"millrace/change/row"
)

const postgresMetadata = `{"name":"schema","type":"string"},` +
	`{"name":"table","type":"string"},` +
	`{"name":"is_deleted","type":["null","boolean"]},` +
	`{"name":"change_type","type":["null","string"]},` +
	`{"name":"tx_id","type":["null","long"]},` +
	`{"name":"lsn","type":["null","string"]},` +
	`{"name":"primary_keys","type":["null",{"type":"array","items":"string"}]},`

// postgresEnvelope is the part of an envelope that only PostgreSQL's have.
type postgresEnvelope struct {
	former
	keys []byte
	// pair is the sequence at which an update would be the second half of a key's change.
	pair int64
	// partial rows say themselves which kind of update they are.
	partial bool
}

// place goes on from the last of the sort_keys to the end of Datastream's source_metadata.
func (p *postgresEnvelope) place(b, table []byte, h *Header) []byte {
	start := len(b)
	b = appendLSN(b, h.Stamp.Position)
	lsn, op := b[start:], h.Op.String()
	if h.Op == change.UpdateDelete {
		p.pair = h.Sequence + 1
	} else if h.Op == change.UpdateInsert && h.Sequence != p.pair && !p.partial {
		op = "UPDATE"
	}
	b = appendString(append(appendBool(append(append(b, 0), table...), h.Op.Deletes()), branchValue), op)
	if h.Stamp.Transaction == 0 {
		b = append(b, branchNull)
	} else {
		b = binary.AppendVarint(append(b, branchValue), h.Stamp.Transaction)
	}
	return append(append(append(append(b, branchValue), lsn...), branchValue), p.keys...)
}

// lsnSize has all the leading zeros, since Datastream's consumers compare the text.
const lsnSize = len("00000016/CB002DB0")

// appendLSN adds a string, which is empty for a backfilled row.
func appendLSN(b []byte, lsn int64) []byte {
	if lsn == 0 {
		return append(b, 0)
	}
	b = append(b, byte(2*lsnSize))
	for shift := 60; shift >= 0; shift -= 4 {
		if b = append(b, "0123456789ABCDEF"[lsn>>shift&15]); shift == 32 {
			b = append(b, '/')
		}
	}
	return b
}

// parseLSN gives 0 for anything but what appendLSN writes.
func parseLSN(text []byte) int64 {
	var lsn [8]byte
	if len(text) != lsnSize {
		return 0
	} else if _, err := hex.Decode(lsn[:4], text[:8]); err != nil {
		return 0
	} else if _, err := hex.Decode(lsn[4:], text[9:]); err != nil {
		return 0
	}
	return int64(binary.BigEndian.Uint64(lsn[:]))
}

// postgresPlace gives the LSN as the log's file, and as its position.
func postgresPlace(b *row.Batch, c *cursor) {
	c.bytes() // schema
	c.bytes() // table
	c.value(&b.Deleted, change.Bool)
	c.value(&b.ChangeType, change.Text)
	c.value(&b.Transaction, change.Int64)
	c.value(&b.LogFile, change.Text)
	b.LogPosition.AddInt(parseLSN(b.LogFile.Bytes(b.Rows)))
	if c.take(1)[0] != branchNull {
		c.skipArray(func() { c.bytes() }) // primary_keys
	}
}
