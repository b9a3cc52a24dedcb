package avro

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strconv"

	"millrace/change"
	"millrace/change/row"
)

// Every payload field is a union of null and one type. These are its branches.
const (
	branchNull  = 0
	branchValue = 2
)

// Row collects the payload of one record, a column at a time, in order. Each value is in the
// plain form of its kind, and gets its column's Form only on its way into a file.
type Row struct {
	payload  []byte
	original []byte
}

// Reset empties the row and keeps its memory, unless a huge row grew it.
func (r *Row) Reset() {
	r.payload, r.original = Recycle(r.payload), Recycle(r.original)
}

// Recycle empties a buffer for reuse. It lets go of one that a huge row grew.
func Recycle(buf []byte) []byte {
	if cap(buf) > 8<<20 {
		return nil
	}
	return buf[:0]
}

// CopyFrom makes the row equal to another.
func (r *Row) CopyFrom(other *Row) {
	r.Reset()
	r.payload, r.original = append(r.payload, other.payload...), append(r.original, other.original...)
}

// Payload is the encoded columns so far.
func (r *Row) Payload() []byte { return r.payload }

// Null adds a NULL.
func (r *Row) Null() { r.payload = append(r.payload, branchNull) }

// Bool adds a Bool.
func (r *Row) Bool(v bool) { r.payload = appendBool(r.payload, v) }

func appendBool(b []byte, v bool) []byte {
	if v {
		return append(b, branchValue, 1)
	}
	return append(b, branchValue, 0)
}

// Long adds an integer, the bits of a Bits64, or microseconds of any time kind.
func (r *Row) Long(v int64) { r.payload = binary.AppendVarint(append(r.payload, branchValue), v) }

// Number adds a Uint64.
func (r *Row) Number(v uint64) {
	var digits [20]byte
	r.String(strconv.AppendUint(digits[:0], v, 10))
}

// Float adds a Float or a Double from its 4 or 8 little-endian bytes.
func (r *Row) Float(v []byte) { r.payload = append(append(r.payload, branchValue), v...) }

// String adds Text or JSON, which must be UTF-8.
func (r *Row) String(v []byte) { r.payload = appendString(append(r.payload, branchValue), v) }

// Hex adds Bytes, followed by zeros up to the given length.
func (r *Row) Hex(v []byte, length int) {
	length = max(length, len(v))
	r.Long(2 * int64(length))
	r.payload = hex.AppendEncode(r.payload, v)
	for range length - len(v) {
		r.payload = append(r.payload, '0', '0')
	}
}

// Decimal adds a Decimal.
func (r *Row) Decimal(d *row.Decimal) {
	var buf [row.DecimalBytes]byte
	r.String(d.Bytes(&buf))
}

// SmallDecimal adds a Decimal of up to 18 digits, from its unscaled value.
func (r *Row) SmallDecimal(v int64) {
	size := bits.Len64(uint64(v^v>>63))/8 + 1
	r.payload = binary.BigEndian.AppendUint64(append(r.payload, branchValue, byte(2*size)), uint64(v)<<(64-8*size))
	r.payload = r.payload[:len(r.payload)-8+size]
}

// OriginalKey prepares a column's name for Original.
func OriginalKey(c change.Column) []byte { return append(marshal(c.Name), ':') }

// Original notes the source's text for a value that the payload cannot hold.
// The text must need no escaping in JSON.
func (r *Row) Original(key, text []byte) {
	if len(r.original) == 0 {
		r.original = append(r.original, '{')
	} else {
		r.original[len(r.original)-1] = ','
	}
	r.original = append(append(r.original, key...), '"')
	r.original = append(append(r.original, text...), '"', '}')
}

func appendString[T string | []byte](buf []byte, v T) []byte {
	return append(binary.AppendVarint(buf, int64(len(v))), v...)
}
