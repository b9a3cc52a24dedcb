package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"unicode/utf8"

	"millrace/change"
)

const (
	// BatchRows is the most rows in a batch.
	BatchRows = 2048
	// batchBytes ends a batch of large rows early.
	batchBytes = 8 << 20
)

// Batch is a run of records, by column. Its times are in microseconds.
type Batch struct {
	Rows    int
	Payload []Vector

	UUID, ReadTime, SourceTime, ReadMethod    Vector
	LogFile, LogPosition, ChangeType, Deleted Vector
	Sequence, Original, SourceType            Vector
	// StagedAt is for the merger to fill.
	StagedAt Vector
}

// Reset empties the batch, for rows of that many columns.
func (b *Batch) Reset(columns int) {
	b.Rows = 0
	if len(b.Payload) != columns {
		b.Payload = make([]Vector, columns)
	}
	b.each((*Vector).Reset)
}

func (b *Batch) each(do func(*Vector)) {
	for i := range b.Payload {
		do(&b.Payload[i])
	}
	for _, v := range []*Vector{
		&b.UUID, &b.ReadTime, &b.SourceTime, &b.ReadMethod, &b.LogFile,
		&b.LogPosition, &b.ChangeType, &b.Deleted, &b.Sequence, &b.Original, &b.SourceType, &b.StagedAt,
	} {
		do(v)
	}
}

// Full reports whether the batch should take no more rows.
func (b *Batch) Full() bool { return b.Rows == BatchRows || b.Size() >= batchBytes }

// Size is the length of all text, bytes and decimals in the source's columns.
func (b *Batch) Size() int {
	size := len(b.Original.Data)
	for i := range b.Payload {
		size += len(b.Payload[i].Data)
	}
	return size
}

// RowSize is one row's part of Size.
func (b *Batch) RowSize(row int) int {
	size := b.Original.size(row)
	for i := range b.Payload {
		size += b.Payload[i].size(row)
	}
	return size
}

// Remove takes a row out.
func (b *Batch) Remove(row int) {
	b.each(func(v *Vector) { v.remove(row) })
	b.Rows--
}

// decode adds one record, in the order of schemaTemplate.
func (b *Batch) decode(c *cursor, columns []change.Column) {
	b.UUID.AddBytes(c.text())
	b.ReadTime.AddInt(c.long() * 1000)
	b.SourceTime.AddInt(c.long() * 1000)
	c.bytes() // object
	method := c.text()
	sourceType, _, _ := bytes.Cut(method, []byte("-"))
	b.ReadMethod.AddBytes(method)
	b.SourceType.AddBytes(sourceType)
	c.bytes()            // stream_name
	c.bytes()            // schema_key
	c.skipArray(func() { // sort_keys
		if c.long() == 0 {
			c.bytes()
		} else {
			c.long()
		}
	})
	c.bytes()                         // table
	c.bytes()                         // database
	c.skipArray(func() { c.bytes() }) // primary_keys
	c.value(&b.LogFile, change.Text)
	c.value(&b.LogPosition, change.Int64)
	c.value(&b.ChangeType, change.Text)
	c.value(&b.Deleted, change.Bool)
	b.Sequence.AddInt(c.long())
	c.value(&b.Original, change.JSON)
	for i := range columns {
		c.value(&b.Payload[i], columns[i].Kind)
	}
	b.Rows++
}

// cursor reads Avro's primitives. After bad input it yields zeros.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) long() int64 {
	v, n := binary.Varint(c.rest)
	if n <= 0 {
		c.bad = true
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

func (c *cursor) take(n int64) []byte {
	if n < 0 || n > int64(len(c.rest)) {
		c.bad = true
		return make([]byte, 8)
	}
	b := c.rest[:n]
	c.rest = c.rest[n:]
	return b
}

func (c *cursor) bytes() []byte { return c.take(c.long()) }

func (c *cursor) text() []byte {
	b := c.bytes()
	c.bad = c.bad || !utf8.Valid(b)
	return b
}

func (c *cursor) skipArray(item func()) {
	for n := c.long(); n > 0 && !c.bad; n = c.long() {
		for ; n > 0 && !c.bad; n-- {
			item()
		}
	}
}

// value reads a nullable field.
func (c *cursor) value(v *Vector, kind change.Kind) {
	if c.take(1)[0] == branchNull {
		v.AddNull()
		return
	}
	switch kind {
	case change.Text, change.JSON:
		v.AddBytes(c.text())
	case change.Decimal:
		v.AddBytes(c.bytes())
	case change.Bytes:
		var err error
		v.Data, err = hex.AppendDecode(v.Data, c.bytes())
		c.bad = c.bad || err != nil
		v.AddBytes(nil)
	case change.Uint64:
		n, err := strconv.ParseUint(string(c.bytes()), 10, 64)
		c.bad = c.bad || err != nil
		v.AddInt(int64(n))
	case change.Bool:
		v.AddInt(int64(c.take(1)[0]))
	case change.Float:
		v.AddInt(int64(binary.LittleEndian.Uint32(c.take(4))))
	case change.Double:
		v.AddInt(int64(binary.LittleEndian.Uint64(c.take(8))))
	default:
		v.AddInt(c.long())
	}
}
