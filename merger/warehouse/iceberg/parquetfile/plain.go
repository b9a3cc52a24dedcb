package parquetfile

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"

	"millrace/change"
	"millrace/change/row"
)

// addPlain puts some values in the open page as they are. There is at least one, and none is NULL.
func (c *column) addPlain(s *scratch, v *row.Vector, rows []int32) {
	switch c.PhysicalType() {
	case parquet.Types.ByteArray:
		c.addArrays(v, rows)
	case parquet.Types.FixedLenByteArray:
		c.addWideDecimals(v, rows)
	case parquet.Types.Float, parquet.Types.Double:
		c.addFloats(c.words(s, v, rows))
	case parquet.Types.Boolean:
		for _, at := range rows {
			c.indices = append(c.indices, uint16(min(uint64(v.Ints[at]), 1)))
		}
		added := c.indices[len(c.indices)-len(rows):]
		c.page.enclose([]byte{byte(slices.Min(added))}, []byte{byte(slices.Max(added))}, c.PhysicalType())
	default:
		words := c.words(s, v, rows)
		least, most := words[0], words[0]
		for _, n := range words {
			least, most = min(least, n), max(most, n)
		}
		c.addWords(words, least, most)
	}
}

// words returns the values as the numbers that Parquet stores.
func (c *column) words(s *scratch, v *row.Vector, rows []int32) []int64 {
	s.longs = slices.Grow(s.longs[:0], len(rows))
	words := s.longs[:len(rows)]
	switch c.of.Kind {
	case change.Decimal:
		for i, at := range rows {
			_, low := row.Int128(v.Bytes(int(at)))
			words[i] = int64(low)
		}
	case change.Date:
		for i, at := range rows {
			words[i] = v.Ints[at] / day
		}
	default:
		for i, at := range rows {
			words[i] = v.Ints[at]
		}
	}
	return words
}

func (c *column) addWords(words []int64, least, most int64) {
	var ends [16]byte
	both := appendWords(ends[:0], []int64{least, most}, c.PhysicalType())
	c.page.enclose(both[:len(both)/2], both[len(both)/2:], c.PhysicalType())
	c.values = appendWords(c.values, words, c.PhysicalType())
}

func appendWords(out []byte, words []int64, of parquet.Type) []byte {
	if of.ByteSize() == 4 {
		for _, n := range words {
			out = binary.LittleEndian.AppendUint32(out, uint32(n))
		}
		return out
	}
	for _, n := range words {
		out = binary.LittleEndian.AppendUint64(out, uint64(n))
	}
	return out
}

// addFloats takes their bits. Engines differ on where NaN sorts, so it leaves no bounds. A bound of zero encloses both zeros.
func (c *column) addFloats(words []int64) {
	least, most, single := math.Inf(1), math.Inf(-1), c.PhysicalType() == parquet.Types.Float
	for _, bits := range words {
		f := math.Float64frombits(uint64(bits))
		if single {
			f = float64(math.Float32frombits(uint32(bits)))
		}
		if f < least {
			least = f
		}
		if f > most {
			most = f
		}
		if math.IsNaN(f) {
			c.page.unknown = true
		}
	}
	bits := func(f, zero float64) int64 {
		if f == 0 {
			f = zero
		}
		if single {
			return int64(math.Float32bits(float32(f)))
		}
		return int64(math.Float64bits(f))
	}
	c.addWords(words, bits(least, math.Copysign(0, -1)), bits(most, 0))
}

func (c *column) addWideDecimals(v *row.Vector, rows []int32) {
	type wide struct {
		high int64
		low  uint64
	}
	less := func(a, b wide) bool { return a.high < b.high || a.high == b.high && a.low < b.low }
	length, start := c.TypeLength(), len(c.values)
	values := slices.Grow(c.values, length*len(rows))[:start+length*len(rows)]
	var least, most wide
	var leastAt, mostAt int
	for i, at := range rows {
		var n wide
		n.high, n.low = Unscaled(v, int(at), c.of)
		if i == 0 || less(n, least) {
			least, leastAt = n, start
		}
		if i == 0 || less(most, n) {
			most, mostAt = n, start
		}
		// It has more than 8 bytes, so the low half overwrites the high half's padding.
		binary.BigEndian.PutUint64(values[start:], uint64(n.high)<<(8*(16-length)))
		start += length
		binary.BigEndian.PutUint64(values[start-8:], n.low)
	}
	c.values = values
	c.page.enclose(values[leastAt:][:length], values[mostAt:][:length], c.PhysicalType())
}

func (c *column) addArrays(v *row.Vector, rows []int32) {
	values, asText := c.values, c.of.Kind == change.Decimal || c.of.Kind == change.Time
	var least, most []byte
	for i, at := range rows {
		var value []byte
		if asText {
			value = []byte(v.Text(int(at), c.of))
		} else {
			value = v.Bytes(int(at))
		}
		values = appendArray(values, value)
		switch {
		case c.opaque:
		case i == 0:
			least, most = value, value
		case bytes.Compare(value, most) > 0:
			most = value
		case bytes.Compare(value, least) < 0:
			least = value
		}
	}
	c.values, c.page.unknown = values, c.page.unknown || c.opaque
	c.page.enclose(least, most, c.PhysicalType())
}

func appendArray(out, value []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(out, uint32(len(value))), value...)
}

// Unscaled returns the halves of a value that Iceberg holds as a decimal.
func Unscaled(v *row.Vector, at int, t change.Type) (high int64, low uint64) {
	if t.Kind == change.Decimal {
		return row.Int128(v.Bytes(at))
	}
	return 0, uint64(v.Ints[at])
}
