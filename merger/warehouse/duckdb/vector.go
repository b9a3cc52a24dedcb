package duckdb

import (
	"math"
	"runtime"
	"unsafe"

	duck "github.com/duckdb/duckdb-go-bindings"

	"millrace/change"
	"millrace/change/row"
)

// stringT is duckdb_string_t. A short string lies in it whole; a longer one has
// its first bytes here, and then its address.
type stringT struct {
	length uint32
	inline [12]byte
}

func (s *stringT) address() *uintptr { return (*uintptr)(unsafe.Pointer(&s.inline[4])) }

func (s *stringT) bytes() []byte {
	if int(s.length) <= len(s.inline) {
		return s.inline[:s.length]
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&s.inline[4])), s.length)
}

// set points at b, which must be pinned for as long as DuckDB may look.
func (s *stringT) set(b []byte) {
	*s = stringT{length: uint32(len(b))}
	if copy(s.inline[:], b) < len(b) {
		*s.address() = uintptr(unsafe.Pointer(&b[0]))
	}
}

type interval struct {
	months, days int32
	micros       int64
}

type hugeint struct {
	lower uint64
	upper int64
}

type slot interface {
	int8 | int16 | int32 | int64 | stringT | interval | hugeint
}

// slots is a vector's own memory.
func slots[T slot](v duck.Vector, rows int) []T {
	return unsafe.Slice((*T)(duck.VectorGetData(v)), rows)
}

// fill copies a column of a batch into a vector of the type that sqlType gives.
func fill(v duck.Vector, t change.Type, from *row.Vector, pins *runtime.Pinner) {
	rows := len(from.Null)
	var valid []uint64
	for r, null := range from.Null {
		if !null {
			continue
		}
		if valid == nil {
			duck.VectorEnsureValidityWritable(v)
			valid = unsafe.Slice((*uint64)(duck.VectorGetValidity(v)), (rows+63)/64)
		}
		valid[r/64] &^= 1 << (r % 64)
	}

	switch t.Kind {
	case change.Bool:
		narrow(slots[int8](v, rows), from.Ints, 1)
	case change.Int32:
		narrow(slots[int32](v, rows), from.Ints, 1)
	case change.Float:
		floats(slots[int32](v, rows), from.Ints, math.MinInt32)
	case change.Double:
		floats(slots[int64](v, rows), from.Ints, math.MinInt64)
	case change.Date:
		narrow(slots[int32](v, rows), from.Ints, 86400_000_000)
	case change.Duration:
		for r, out := 0, slots[interval](v, rows); r < rows; r++ {
			out[r] = interval{micros: from.Ints[r]}
		}
	case change.Decimal:
		fillDecimal(v, t, from, pins)
	case change.Text, change.JSON, change.Bytes:
		fillStrings(v, from, pins)
	default:
		copy(slots[int64](v, rows), from.Ints)
	}
}

func narrow[T int8 | int32](out []T, values []int64, unit int64) {
	for r, n := range values {
		out[r] = T(n / unit)
	}
}

// floats copies the bits of floats, with 0 for -0. DuckDB's compression takes the
// two for one value, and would otherwise give either sign to either.
func floats[T int32 | int64](out []T, bits []int64, negativeZero T) {
	for r, n := range bits {
		if out[r] = T(n); out[r] == negativeZero {
			out[r] = 0
		}
	}
}

func fillStrings(v duck.Vector, from *row.Vector, pins *runtime.Pinner) {
	if len(from.Data) > 0 {
		pins.Pin(&from.Data[0])
	}
	for r, out := 0, slots[stringT](v, len(from.Null)); r < len(out); r++ {
		out[r].set(from.Bytes(r))
	}
}

// fillDecimal stores decimals in the smallest integer that DuckDB finds wide enough.
func fillDecimal(v duck.Vector, t change.Type, from *row.Vector, pins *runtime.Pinner) {
	rows := len(from.Null)
	switch width := decimalWidth(t); {
	case width <= 4:
		smallDecimals(slots[int16](v, rows), from)
	case width <= 9:
		smallDecimals(slots[int32](v, rows), from)
	case width <= 18:
		smallDecimals(slots[int64](v, rows), from)
	case width <= maxDecimalWidth:
		for r, out := 0, slots[hugeint](v, rows); r < rows; r++ {
			out[r].upper, out[r].lower = row.Int128(from.Bytes(r))
		}
	default:
		var text row.Vector
		for r := range rows {
			text.AddBytes([]byte(row.DecimalText(from.Bytes(r), t.Scale)))
		}
		fillStrings(v, &text, pins)
	}
}

func smallDecimals[T int16 | int32 | int64](out []T, from *row.Vector) {
	for r := range out {
		_, low := row.Int128(from.Bytes(r))
		out[r] = T(low)
	}
}
