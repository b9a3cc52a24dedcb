package postgres

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strings"

	"millrace/change"
	"millrace/change/row"
)

// Text cannot hold a zero byte, so a noncharacter stands for it. Unicode keeps those for such uses.
// If text has one of these two itself, it gets the second in front.
const zeroByte, escape = '\uFDD0', '\uFDD1'

// needsEscape may also be true for text that has a neighbour of those.
func needsEscape(text []byte) bool {
	return bytes.IndexByte(text, 0) >= 0 || bytes.Contains(text, []byte("\xef\xb7"))
}

func appendEscaped(out, text []byte) []byte {
	for _, r := range string(text) {
		switch r {
		case zeroByte, escape:
			out = append(out, string(escape)...)
		case 0:
			r = zeroByte
		}
		out = append(out, string(r)...)
	}
	return out
}

func appendUnescaped(out, text []byte, zero string) []byte {
	escaped := false
	for _, r := range string(text) {
		switch {
		case !escaped && r == zeroByte:
			out = append(out, zero...)
		case escaped || r != escape:
			out = append(out, string(r)...)
		}
		escaped = !escaped && r == escape
	}
	return out
}

// The server counts from the year 2000.
const epoch, day = 946684800_000_000, 86400_000_000

// appendValue appends one that is not NULL in the binary form of COPY. Its text needs escapes if some of the vector's does.
func appendValue(out []byte, v *row.Vector, at int, t change.Type, escapes bool) []byte {
	be := binary.BigEndian
	start := len(out) + 4
	out = append(out, 0, 0, 0, 0)
	switch t.Kind {
	case change.Text, change.JSON, change.Bytes:
		if escapes {
			out = appendEscaped(out, v.Bytes(at))
		} else {
			out = append(out, v.Bytes(at)...)
		}
	case change.Bool:
		out = append(out, byte(v.Ints[at]))
	case change.Int32, change.Float:
		out = be.AppendUint32(out, uint32(v.Ints[at]))
	case change.Date:
		out = be.AppendUint32(out, uint32((v.Ints[at]-epoch)/day))
	case change.DateTime, change.Timestamp:
		out = be.AppendUint64(out, uint64(v.Ints[at]-epoch))
	case change.Duration:
		out = be.AppendUint64(be.AppendUint64(out, uint64(v.Ints[at])), 0)
	case change.Uint64, change.Bits64:
		var unsigned [9]byte
		be.PutUint64(unsigned[1:], uint64(v.Ints[at]))
		out = appendNumeric(out, unsigned[:], 0)
	case change.Decimal:
		out = appendNumeric(out, v.Bytes(at), t.Scale)
	default:
		out = be.AppendUint64(out, uint64(v.Ints[at]))
	}
	be.PutUint32(out[start-4:], uint32(len(out)-start))
	return out
}

// appendNumeric takes an unscaled value in two's complement. The server has digits of base 10,000, with the point between two of them.
func appendNumeric(out, unscaled []byte, scale int) []byte {
	var words [row.DecimalBytes/8 + 1]uint64 // the magnitude, least significant first
	var sign uint16
	var flip byte
	var carry uint64
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		sign, flip, carry = 0x4000, 0xff, 1
	}
	for i, b := range unscaled {
		place := len(unscaled) - 1 - i
		words[min(place/8, len(words)-1)] |= uint64(b^flip) << (place % 8 * 8)
	}
	padding := -scale & 3
	factor, used := [...]uint64{1, 10, 100, 1000}[padding], 0
	carry *= factor
	for i, word := range words {
		high, low := bits.Mul64(word, factor)
		low, overflow := bits.Add64(low, carry, 0)
		words[i], carry = low, high+overflow
		if low != 0 {
			used = i + 1
		}
	}
	var digits [len(words) * 5]uint16
	count := 0
	for ; used > 0; count++ {
		var rest uint64
		for i := used - 1; i >= 0; i-- {
			words[i], rest = bits.Div64(rest, words[i], 10000)
		}
		digits[count] = uint16(rest)
		if words[used-1] == 0 {
			used--
		}
	}
	for _, field := range [...]uint16{uint16(count), uint16(count - 1 - (scale+padding)/4), sign, uint16(scale)} {
		out = binary.BigEndian.AppendUint16(out, field)
	}
	for i := count - 1; i >= 0; i-- {
		out = binary.BigEndian.AppendUint16(out, digits[i])
	}
	return out
}

// readAsText reports whether a kind is read as the server prints it. All others are read in their binary form.
func readAsText(kind change.Kind) bool {
	return kind == change.Decimal || kind == change.Uint64 || kind == change.Bits64
}

// addValue undoes appendValue.
func addValue(v *row.Vector, data []byte, t change.Type) error {
	be := binary.BigEndian
	switch {
	case data == nil:
		v.AddNull()
	case readAsText(t.Kind):
		return v.AddText(string(data), t)
	case t.Kind == change.Text && needsEscape(data):
		v.AddBytes(appendUnescaped(nil, data, "\x00"))
	case t.Kind == change.JSON && needsEscape(data):
		v.AddBytes(appendUnescaped(nil, data, `\u0000`))
	case t.Kind == change.Text || t.Kind == change.JSON || t.Kind == change.Bytes:
		v.AddBytes(data)
	case t.Kind == change.Bool:
		v.AddInt(int64(data[0]))
	case t.Kind == change.Int32:
		v.AddInt(int64(int32(be.Uint32(data))))
	case t.Kind == change.Float:
		v.AddInt(int64(be.Uint32(data)))
	case t.Kind == change.Date:
		v.AddInt(int64(int32(be.Uint32(data)))*day + epoch)
	case t.Kind == change.DateTime || t.Kind == change.Timestamp:
		v.AddInt(int64(be.Uint64(data)) + epoch)
	case t.Kind == change.Duration && strings.Trim(string(data[8:]), "\x00") != "":
		return errors.New("must be an interval of hours and less")
	default:
		v.AddInt(int64(be.Uint64(data)))
	}
	return nil
}

const (
	// maxTuple is what a page holds. Text, bytes and decimals of over inlineBytes can be moved out of it, and leave pointerBytes.
	maxTuple, inlineBytes, pointerBytes = 8160, 24, 18
	// metadataBytes is the most that a tuple's header and the metadata take.
	metadataBytes = 24 + 11*inlineBytes
)

var fixedBytes = map[change.Kind]int{
	change.Bool: 1, change.Int32: 4, change.Float: 4, change.Date: 4, change.Int64: 8, change.Double: 8,
	change.DateTime: 8, change.Timestamp: 8, change.Time: 8, change.Duration: 16,
}

// checkRows refuses the rows that are too large for a page. Only a table of hundreds of columns can have one.
func checkRows(columns []change.Column, b *row.Batch) func(int) string {
	if metadataBytes+len(columns)*(inlineBytes+1) <= maxTuple {
		return nil
	}
	return func(at int) string {
		size := metadataBytes + len(columns)/8
		for i, c := range columns {
			width, fixed := fixedBytes[c.Kind]
			switch {
			case b.Payload[i].Null[at]:
			case fixed:
				size += -size&(min(width, 8)-1) + width
			default:
				if width = len(appendValue(nil, &b.Payload[i], at, c.Type, false)) - 3; readAsText(c.Kind) {
					width -= 6
				}
				if width > inlineBytes {
					width = pointerBytes
				}
				size += width
			}
		}
		if size <= maxTuple {
			return ""
		}
		return fmt.Sprintf("the row takes %d bytes without its long values, and a page of PostgreSQL's holds %d", size, maxTuple)
	}
}
