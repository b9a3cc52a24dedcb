package postgres

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
)

// The log has values as text, since only the server can print all types. A backfill has the common ones in binary.

var errBadValue = errors.New("a value does not fit its column's type")

// transcoder adds a value that is not NULL to a row.
type transcoder func(o *output, v []byte) error

// output is a row, and the memory for making one.
type output struct {
	avro.Row
	scratch, element []byte
}

// vanish adds a value that no warehouse holds.
func (o *output) vanish(key, text []byte) error {
	if bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return errBadValue
	}
	o.Null()
	o.Original(key, text)
	return nil
}

// valid gives text that is not UTF-8, as a database in SQL_ASCII may have, its bytes as an original.
func (o *output) valid(key, v []byte) []byte {
	if utf8.Valid(v) {
		return v
	}
	o.Original(key, hex.AppendEncode([]byte("0x"), v))
	return bytes.ToValidUTF8(v, []byte("\ufffd"))
}

func (o *output) float(c *change.Column, key []byte, f float64) error {
	var bits [8]byte
	if c.Special && math.IsNaN(f) {
		return o.vanish(key, []byte("NaN"))
	} else if math.IsNaN(f) { // text has only one
		f = math.Float64frombits(0x7ff8 << 48)
	}
	if c.Kind == change.Float {
		o.Float(binary.LittleEndian.AppendUint32(bits[:0], math.Float32bits(float32(f))))
	} else {
		o.Float(binary.LittleEndian.AppendUint64(bits[:0], math.Float64bits(f)))
	}
	return nil
}

// finite is false for NaN and the infinities.
func finite(number []byte) bool { return len(number) > 0 && number[len(number)-1] <= '9' }

// decimal takes the digits of a number, or of an amount of money, whose point is not where its currency has it.
func (o *output) decimal(c *change.Column, v []byte, money bool) error {
	var d row.Decimal
	var small int64
	places, digits := 0, 0
	shift := func(digit byte) {
		if digits++; c.Precision <= 18 {
			small = small*10 + int64(digit)
		} else {
			d.Shift(10, uint64(digit))
		}
	}
	for i, b := range v {
		if b-'0' <= 9 {
			shift(b - '0')
		} else if b == '.' {
			places = len(v) - i - 1
		}
	}
	for ; !money && places < c.Scale; places++ {
		shift(0)
	}
	if !money && places != c.Scale || digits > c.Precision+1 {
		return errBadValue
	}
	if d.Negative = v[0] == '-'; c.Precision > 18 {
		o.Decimal(&d)
	} else if d.Negative {
		o.SmallDecimal(-small)
	} else {
		o.SmallDecimal(small)
	}
	return nil
}

func fromText(c change.Column, base uint32) transcoder {
	key := avro.OriginalKey(c)
	switch c.Kind {
	case change.Bool:
		return func(o *output, v []byte) error { o.Bool(string(v) == "t"); return nil }
	case change.Int32, change.Int64:
		return func(o *output, v []byte) error {
			n, err := strconv.ParseInt(string(v), 10, 64)
			o.Long(n)
			return unless(err == nil)
		}
	case change.Float, change.Double:
		size := avro.FloatSize(c.Kind)
		return func(o *output, v []byte) error {
			f, err := strconv.ParseFloat(string(v), size)
			if err != nil {
				return errBadValue
			}
			return o.float(&c, key, f)
		}
	case change.Decimal:
		return func(o *output, v []byte) error {
			if !finite(v) {
				return o.vanish(key, v)
			}
			return o.decimal(&c, v, base == moneyOID)
		}
	case change.Bytes:
		return func(o *output, v []byte) error {
			digits, ok := bytes.CutPrefix(v, []byte(`\x`))
			o.String(digits)
			return unless(ok && len(digits)%2 == 0)
		}
	case change.Date, change.DateTime, change.Timestamp:
		return func(o *output, v []byte) error { return o.printedMoment(key, v) }
	case change.Time:
		return func(o *output, v []byte) error {
			micros, _ := avro.ParseClock(v)
			return o.clock(key, micros)
		}
	}
	return formedText(c, key)
}

func formedText(c change.Column, key []byte) transcoder {
	switch element := avro.Element(c.Form); {
	case element != "":
		return func(o *output, v []byte) error { return o.array(key, v, element) }
	case c.Form == avro.FormNumber:
		return func(o *output, v []byte) error {
			if !finite(v) {
				return o.vanish(key, v)
			}
			o.String(v)
			return nil
		}
	case c.Form == avro.FormInterval:
		return func(o *output, v []byte) error {
			if _, days, _, ok := avro.ParseInterval(v); !ok || 24*days != int64(int32(24*days)) { // a file counts them in hours
				return o.vanish(key, v)
			}
			o.String(v)
			return nil
		}
	}
	return func(o *output, v []byte) error { o.String(o.valid(key, v)); return nil }
}

// fromCopy returns what a backfill selects for a column, and the way to read that.
func fromCopy(c change.Column, base uint32, e *encoding) (selected string, _ transcoder) {
	name, key, text := quoteName(c.Name), avro.OriginalKey(c), e.before(fromText(c, base))
	fixed := func(size int, add func(o *output, n int64) error) (string, transcoder) {
		return name, func(o *output, v []byte) error {
			switch {
			case len(v) != size:
				return errBadValue
			case size == 8:
				return add(o, int64(binary.BigEndian.Uint64(v)))
			case size == 4:
				return add(o, int64(int32(binary.BigEndian.Uint32(v))))
			}
			return add(o, int64(int16(binary.BigEndian.Uint16(v))))
		}
	}
	long := func(o *output, n int64) error { o.Long(n); return nil }
	switch base {
	case pgtype.BoolOID:
		return name, func(o *output, v []byte) error { o.Bool(string(v) == "\x01"); return nil }
	case pgtype.Int2OID:
		return fixed(2, long)
	case pgtype.Int4OID:
		return fixed(4, long)
	case pgtype.Int8OID:
		return fixed(8, long)
	case pgtype.Float4OID:
		return fixed(4, func(o *output, n int64) error { return o.float(&c, key, float64(math.Float32frombits(uint32(n)))) })
	case pgtype.Float8OID:
		return fixed(8, func(o *output, n int64) error { return o.float(&c, key, math.Float64frombits(uint64(n))) })
	case pgtype.DateOID:
		return fixed(4, func(o *output, n int64) error { return o.date(key, n) })
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return fixed(8, func(o *output, n int64) error { return o.timestamp(key, n, c.Kind) })
	case pgtype.TimeOID:
		return fixed(8, func(o *output, n int64) error { return o.clock(key, n) })
	case pgtype.ByteaOID:
		return name, func(o *output, v []byte) error { o.Hex(v, 0); return nil }
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.JSONOID:
		return name, text
	case pgtype.JSONBOID: // after the number of its format
		return name, func(o *output, v []byte) error { return text(o, bytes.TrimPrefix(v, []byte{1})) }
	case pgtype.NumericOID, pgtype.UUIDOID:
		return name + "::text", text
	}
	return printed(name), text
}

// printed is a value as the log has it. A cast to text differs from that for some types, and IS NULL is true of a record of NULLs.
func printed(value string) string {
	return "CASE num_nulls(" + value + ") WHEN 0 THEN concat(" + value + ") END"
}

func unless(ok bool) error {
	if ok {
		return nil
	}
	return errBadValue
}
