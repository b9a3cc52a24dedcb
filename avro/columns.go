package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"math/big"

	"github.com/cespare/xxhash/v2"

	"millrace/change"
	"millrace/change/row"
)

// ErrIrregular means that a file must be read as Events, which say what is wrong with it, if anything is.
var ErrIrregular = errors.New("the file cannot be read by columns")

// Record is one of the three that an event has, for a run of events.
type Record struct {
	// Names are those in the file, and Columns have the true ones if the file says.
	Names   []string
	Columns []change.Column
	Vectors []row.Vector
	fields  []fieldDecoder
}

// Find returns the place of a field, or -1.
func (r *Record) Find(name string) int {
	for i := range r.Names {
		if r.Names[i] == name {
			return i
		}
	}
	return -1
}

// ColumnReader decodes an Avro file of Datastream's, or of Millrace's, by the file's own schema.
type ColumnReader struct {
	Envelope, Source, Payload Record
	Rows                      int
	// Sums has a hash of each event's source_metadata and payload.
	Sums []uint64

	blocks *Reader
	top    []topField
}

// topField is a field of the envelope, or one of the two records in it.
type topField struct {
	record *Record
	field  *fieldDecoder
	vector int
}

// NewColumnReader reads the file's header. Of the envelope it keeps only some fields.
func NewColumnReader(in io.Reader, size int64, envelope ...string) (*ColumnReader, error) {
	blocks, schema, err := openContainer(in, size)
	if err != nil {
		return nil, err
	}
	top, err := (schemaParser{}).parse(schema, 0)
	if err != nil {
		return nil, err
	}
	source, payload := top.member("source_metadata"), top.member("payload")
	if top.kind != "record" || source == nil || payload == nil || source.kind != "record" || payload.kind != "record" {
		return nil, ErrIrregular
	}
	r, mysql := &ColumnReader{blocks: blocks}, source.member("schema") == nil
	for i := range top.members {
		m, f := &top.members[i], topField{vector: -1}
		switch m {
		case source:
			f.record = &r.Source
		case payload:
			f.record = &r.Payload
		default:
			f.field = new(newFieldDecoder(m, mysql))
		}
		for j := 0; f.record != nil && j < len(m.members); j++ {
			f.record.add(&m.members[j], mysql)
		}
		for _, name := range envelope {
			if m.name == name {
				f.vector = len(r.Envelope.Names)
				r.Envelope.add(m, mysql)
			}
		}
		r.top = append(r.top, f)
	}
	return r, nil
}

func (r *Record) add(m *member, mysql bool) {
	f := newFieldDecoder(m, mysql)
	r.Names, r.Columns = append(r.Names, m.name), append(r.Columns, f.column)
	r.Vectors, r.fields = append(r.Vectors, row.Vector{}), append(r.fields, f)
}

// Read replaces the vectors' values with those of the next events, and returns io.EOF when there are none.
func (r *ColumnReader) Read() error {
	records := []*Record{&r.Envelope, &r.Source, &r.Payload}
	for _, record := range records {
		for i := range record.Vectors {
			record.Vectors[i].Reset()
		}
	}
	r.Rows, r.Sums = 0, r.Sums[:0]
	c := &r.blocks.records
	for size := 0; r.Rows < row.BatchRows && size < row.BatchBytes; r.Rows++ {
		if err := r.blocks.advance(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		size += len(c.rest)
		r.decode(c)
		size -= len(c.rest)
		r.blocks.left--
		if c.bad || r.blocks.left == 0 && len(c.rest) > 0 {
			return ErrIrregular
		}
	}
	if r.Rows == 0 {
		return io.EOF
	}
	for _, record := range records {
		for i, column := range record.Columns {
			if (column.Kind == change.Text || column.Kind == change.JSON) && !record.Vectors[i].ValidText() {
				return ErrIrregular
			}
		}
	}
	return nil
}

func (r *ColumnReader) decode(c *cursor) {
	var sum uint64
	for _, f := range r.top {
		switch start := c.rest; {
		case f.record != nil:
			for i := range f.record.fields {
				f.record.fields[i].decode(c, &f.record.Vectors[i])
			}
			sum = sum*31 + xxhash.Sum64(start[:len(start)-len(c.rest)])
		case f.vector >= 0:
			f.field.decode(c, &r.Envelope.Vectors[f.vector])
		default:
			c.pass(f.field.member.node, 0)
		}
	}
	r.Sums = append(r.Sums, sum)
}

// pass reads a value, and keeps nothing of it.
func (c *cursor) pass(n *node, depth int) {
	switch {
	case n.kind == "string" || n.kind == "bytes":
		c.bytes()
	case n.kind == "int" || n.kind == "long":
		c.long()
	case n.kind == "union" && depth < maxDepth:
		if branch := c.long(); uint64(branch) < uint64(len(n.members)) {
			c.pass(n.members[branch].node, depth+1)
		} else {
			c.bad = true
		}
	case n.kind == "array" && depth == 0 && len(n.members) == 1 && n.members[0].kind == "union":
		c.skipArray(func() { c.pass(n.members[0].node, depth+1) })
	case n.kind != "null":
		(&decoder{c, 1<<16 + 4*len(c.rest)}).decode(n, depth)
	}
}

// encoding is how a field's values are read.
type encoding uint8

const (
	// asDatum goes the way of an Event's field. It is for all that is not common.
	asDatum encoding = iota
	asOwn
	asBool
	asInt
	asLong
	asFloat
	asDouble
	asBytes
	asJSON
	asDecimal
	asMoment
)

// fieldDecoder reads one field into a vector.
type fieldDecoder struct {
	member   *member
	column   change.Column
	mysql    bool
	encoding encoding
	// null is the branch of a union of two that is null, or -1 if the field is no union.
	null int64
	// unit is that of a moment, in microseconds. safeBytes is how many a decimal can have and surely fit, and limit the least that does not.
	unit      int64
	safeBytes int
	limit     *big.Int
	// last is the latest value that was read as a datum, since the next is often the same.
	lastBytes []byte
	last      row.Vector
}

func newFieldDecoder(m *member, mysql bool) fieldDecoder {
	f, n := fieldDecoder{member: m, column: m.describe(mysql), mysql: mysql, null: -1}, m.sole()
	if m.kind == "union" {
		if len(m.members) != 2 || n.kind == "union" || n.kind == "null" {
			return f
		}
		if f.null = 1; m.members[0].kind == "null" {
			f.null = 0
		}
	}
	switch kind := f.column.Kind; {
	case m.column != nil:
		if f.null == 0 && (m.column.Form != "" || n.kind != "record") {
			f.encoding = asOwn
		}
	case n.kind == "boolean":
		f.encoding = asBool
	case n.kind == "int" && kind == change.Int32:
		f.encoding = asInt
	case n.kind == "long" && (kind == change.Int64 || kind == change.Duration):
		f.encoding = asLong
	case n.kind == "float":
		f.encoding = asFloat
	case n.kind == "double":
		f.encoding = asDouble
	case n.kind == "string" && kind == change.Text, n.kind == "bytes" && kind == change.Bytes:
		f.encoding = asBytes
	case n.kind == "string" && kind == change.JSON:
		f.encoding = asJSON
	case n.kind == "bytes" && kind == change.Decimal:
		f.encoding, f.limit = asDecimal, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(f.column.Precision)), nil)
		f.safeBytes = (f.limit.BitLen() - 1) / 8
	case n.kind == "int" && kind == change.Date:
		f.encoding, f.unit = asMoment, microsPerDay
	case n.kind == "long" && kind == change.Timestamp:
		f.encoding, f.unit = asMoment, map[bool]int64{false: 1, true: 1000}[n.logical == "timestamp-millis"]
	}
	return f
}

// The years 1 to 9999, in microseconds.
const firstMoment, lastMoment = -62135596800_000_000, 253402300800_000_000 - 1

// decode leaves the cursor bad at a value that needs more care, such as one that no warehouse holds.
func (f *fieldDecoder) decode(c *cursor, v *row.Vector) {
	switch {
	case f.encoding == asDatum:
		f.decodeDatum(c, v)
		return
	case f.encoding == asOwn:
		c.formed(v, &f.column)
		return
	case f.null >= 0:
		if branch := c.long(); branch == f.null {
			v.AddNull()
			return
		} else if branch != 1-f.null {
			c.bad = true
		}
	}
	switch f.encoding {
	case asBool:
		v.AddInt(int64(min(c.take(1)[0], 1)))
	case asInt:
		n := c.long()
		c.bad = c.bad || n != int64(int32(n))
		v.AddInt(n)
	case asLong:
		v.AddInt(c.long())
	case asFloat:
		v.AddInt(int64(binary.LittleEndian.Uint32(c.take(4))))
	case asDouble:
		v.AddInt(int64(binary.LittleEndian.Uint64(c.take(8))))
	case asMoment:
		n := c.long()
		c.bad = c.bad || n < firstMoment/f.unit || n > lastMoment/f.unit
		v.AddInt(n * f.unit)
	default:
		data := c.bytes()
		c.bad = c.bad || f.encoding == asJSON && !json.Valid(data) || f.encoding == asDecimal && !f.holdsDecimal(data)
		v.AddBytes(data)
	}
}

func (f *fieldDecoder) holdsDecimal(data []byte) bool {
	if len(data) == 0 || len(data) <= f.safeBytes {
		return len(data) > 0
	}
	n := new(big.Int).SetBytes(data)
	if data[0] >= 0x80 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), 8*uint(len(data))), n)
	}
	return n.Cmp(f.limit) < 0
}

func (f *fieldDecoder) decodeDatum(c *cursor, v *row.Vector) {
	if !c.skipSame(f.lastBytes) {
		start := c.rest
		d := (&decoder{c, 1<<16 + 4*len(c.rest)}).decode(f.member.node, 1)
		d.raw = start[:len(start)-len(c.rest)]
		f.lastBytes = bytes.Clone(d.raw)
		f.last.Reset()
		var field Field
		ok := !c.bad
		if ok {
			field, ok = f.member.field(&d, f.mysql)
		}
		if !ok || field.Original != "" || !field.Null && f.last.AddText(field.Text, f.column.Type) != nil {
			c.bad = true
			f.last.Reset()
		}
		f.last.Pad(1)
	}
	v.AddFrom(&f.last, 0)
}
