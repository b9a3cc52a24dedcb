package avro

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"millrace/change"
	"millrace/change/row"
)

// Value is one column of a row. Two are the same value if their bytes are equal.
type Value struct {
	// Data is its Avro form, with the branch of its union.
	Data     []byte
	Original []byte
}

// Null is a NULL that has no original.
func Null() Value { return Value{Data: []byte{branchNull}} }

// IsNull is true also for a value that only its original holds.
func (v Value) IsNull() bool { return v.Data[0] == branchNull }

// Bytes is the content of Text or JSON that is not NULL.
func (v Value) Bytes() []byte { return (&cursor{rest: v.Data[1:]}).bytes() }

// Values are a row taken apart, or some columns of one.
type Values []Value

// Values takes the row apart, into a list whose memory it may reuse. The result lies in the row's own memory.
func (r *Row) Values(columns []change.Column, into Values) Values {
	into, c := into[:0], cursor{rest: r.payload}
	for i := range columns {
		start := c.rest
		c.skip(columns[i].Kind)
		into = append(into, Value{Data: start[:len(start)-len(c.rest)]})
	}
	if len(r.original) > 0 {
		var originals map[string]string
		_ = json.Unmarshal(r.original, &originals) // one that was edited into something else names no value
		for i := range columns {
			if text, ok := originals[columns[i].Name]; ok {
				into[i].Original = []byte(text)
			}
		}
	}
	return into
}

func (c *cursor) skip(kind change.Kind) {
	if c.take(1)[0] == branchNull {
		return
	}
	switch kind {
	case change.Text, change.JSON, change.Decimal, change.Bytes, change.Uint64:
		c.bytes()
	case change.Bool:
		c.take(1)
	case change.Float:
		c.take(4)
	case change.Double:
		c.take(8)
	default:
		c.long()
	}
}

// Set makes the row of some values.
func (r *Row) Set(values Values, columns []change.Column) {
	r.Reset()
	for i, v := range values {
		if r.payload = append(r.payload, v.Data...); len(v.Original) > 0 {
			r.Original(OriginalKey(columns[i]), v.Original)
		}
	}
}

// Unsign gives a float's -0 the bits of 0, and every NaN the same bits, in place. The source compares them as equal, and a warehouse may hold one.
func (v Values) Unsign(columns []change.Column) {
	for i := range columns {
		if !row.Floating(columns[i].Type) || v[i].IsNull() {
			continue
		}
		var f float64
		bits := v[i].Data[1:]
		if columns[i].Kind == change.Float {
			f = float64(math.Float32frombits(binary.LittleEndian.Uint32(bits)))
		} else {
			f = math.Float64frombits(binary.LittleEndian.Uint64(bits))
		}
		if f == 0 {
			clear(bits)
		} else if math.IsNaN(f) {
			copy(bits, "\xff\xff\xff\xff\xff\xff\xff\xff")
		}
	}
}

// Pack appends the values at some places, in a form that is equal only for equal values.
func (v Values) Pack(to []byte, places []int) []byte {
	for _, i := range places {
		to = appendString(appendString(to, v[i].Data), v[i].Original)
	}
	return to
}

// Unpack undoes Pack, for values of the given columns. The result lies in the same memory.
func Unpack(packed []byte, columns []change.Column) (Values, error) {
	values, c := make(Values, len(columns)), cursor{rest: packed}
	for i := range values {
		values[i] = Value{c.bytes(), c.bytes()}
		data := cursor{rest: values[i].Data}
		data.skip(columns[i].Kind)
		c.bad = c.bad || data.bad || len(data.rest) > 0
	}
	if c.bad || len(c.rest) > 0 {
		return nil, fmt.Errorf("%w: a key does not match its columns", ErrDamaged)
	}
	return values, nil
}

// AddTo appends the value to a vector. Its original is lost.
func (v Value) AddTo(to *row.Vector, kind change.Kind) { (&cursor{rest: v.Data}).value(to, kind) }

// Text prints a value that is not NULL, as Vector.Text does.
func (v Value) Text(t change.Type) string {
	var one row.Vector
	v.AddTo(&one, t.Kind)
	return one.Text(0, t)
}

// AddTo appends the row's payload and original to a batch. The other vectors are the caller's to fill.
func (r *Row) AddTo(b *row.Batch, columns []change.Column) {
	c := cursor{rest: r.payload}
	for i := range columns {
		c.value(&b.Payload[i], columns[i].Kind)
	}
	if b.Rows++; len(r.original) == 0 {
		b.Original.AddNull()
	} else {
		b.Original.AddBytes(r.original)
	}
}

// Load encodes one row of a batch, exactly as its source's reader did.
func (r *Row) Load(b *row.Batch, at int, columns []change.Column) {
	r.Reset()
	r.original = append(r.original, b.Original.Bytes(at)...)
	for i := range columns {
		v := &b.Payload[i]
		if v.Null[at] {
			r.Null()
			continue
		}
		switch columns[i].Kind {
		case change.Text, change.JSON:
			r.String(v.Bytes(at))
		case change.Decimal:
			r.String(row.Shortest(v.Bytes(at)))
		case change.Bytes:
			r.Hex(v.Bytes(at), 0)
		case change.Uint64:
			r.Number(uint64(v.Ints[at]))
		case change.Bool:
			r.payload = append(r.payload, branchValue, byte(v.Ints[at]))
		case change.Float:
			r.payload = binary.LittleEndian.AppendUint32(append(r.payload, branchValue), uint32(v.Ints[at]))
		case change.Double:
			r.payload = binary.LittleEndian.AppendUint64(append(r.payload, branchValue), uint64(v.Ints[at]))
		default:
			r.Long(v.Ints[at])
		}
	}
}
