package row

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// Vector holds one column of a batch, in one of two ways. Integers, booleans,
// microseconds and the bits of floats are in Ints. Text, bytes and decimals
// (in Avro's form) are read with Bytes. A NULL has a zero or empty value.
type Vector struct {
	Null []bool
	Ints []int64
	// Data holds the values that Bytes returns, end to end.
	Data []byte
	ends []int
}

// Bytes returns the value in a row.
func (v *Vector) Bytes(row int) []byte {
	if row == 0 {
		return v.Data[:v.ends[0]]
	}
	return v.Data[v.ends[row-1]:v.ends[row]]
}

// Reset empties the vector.
func (v *Vector) Reset() {
	v.Null, v.Ints, v.Data, v.ends = v.Null[:0], v.Ints[:0], v.Data[:0], v.ends[:0]
}

// Set makes the vector a copy of another.
func (v *Vector) Set(from *Vector) {
	v.Null, v.Ints = append(v.Null[:0], from.Null...), append(v.Ints[:0], from.Ints...)
	v.Data, v.ends = append(v.Data[:0], from.Data...), append(v.ends[:0], from.ends...)
}

// AddBytes appends a value that is not NULL.
func (v *Vector) AddBytes(b []byte) {
	v.Data = append(v.Data, b...)
	v.Null, v.ends = append(v.Null, false), append(v.ends, len(v.Data))
}

// AddInt appends a value that Ints holds.
func (v *Vector) AddInt(n int64) { v.Null, v.Ints = append(v.Null, false), append(v.Ints, n) }

// AddBool appends a boolean.
func (v *Vector) AddBool(b bool) {
	if b {
		v.AddInt(1)
	} else {
		v.AddInt(0)
	}
}

// AddNull appends a NULL.
func (v *Vector) AddNull() {
	v.Null, v.Ints, v.ends = append(v.Null, true), append(v.Ints, 0), append(v.ends, len(v.Data))
}

// Uniform reports whether Bytes gives the same for every row.
func (v *Vector) Uniform() bool {
	if len(v.ends) == 0 {
		return true
	}
	size := v.ends[0]
	for row, end := range v.ends {
		if end != (row+1)*size {
			return false
		}
	}
	return bytes.Equal(v.Data[size:], v.Data[:len(v.Data)-size])
}

// size is the length of a value, or 0 for one of a fixed length.
func (v *Vector) size(row int) int {
	if len(v.Data) == 0 {
		return 0
	}
	return len(v.Bytes(row))
}

// ValidText reports whether each value is UTF-8: then all are together, and none begins within a character.
func (v *Vector) ValidText() bool {
	for _, end := range v.ends {
		if end < len(v.Data) && !utf8.RuneStart(v.Data[end]) {
			return false
		}
	}
	return utf8.Valid(v.Data)
}

// Clear makes a value NULL, unless it takes no room.
func (v *Vector) Clear(row int) {
	size := v.size(row)
	if size == 0 {
		return
	}
	v.Data, v.Null[row] = slices.Delete(v.Data, v.ends[row]-size, v.ends[row]), true
	for i := row; i < len(v.ends); i++ {
		v.ends[i] -= size
	}
}

// DropInt takes the last value out of a vector of those that Ints holds.
func (v *Vector) DropInt() {
	last := len(v.Null) - 1
	if v.Null[last] {
		v.ends = v.ends[:len(v.ends)-1]
	}
	v.Null, v.Ints = v.Null[:last], v.Ints[:last]
}

// keep leaves only the rows that are marked.
func (v *Vector) keep(marked []bool) {
	rows := len(v.Null)
	if rows == 0 {
		return
	}
	if len(v.ends) == rows {
		data, ends, start := v.Data[:0], v.ends[:0], 0
		for row, end := range v.ends {
			if marked[row] {
				data = append(data, v.Data[start:end]...)
				ends = append(ends, len(data))
			}
			start = end
		}
		v.Data, v.ends = data, ends
	} else { // it has one for each NULL, and must not come to have one for each row
		v.ends = v.ends[:0]
	}
	if len(v.Ints) == rows {
		v.Ints = keepMarked(v.Ints, marked)
	}
	v.Null = keepMarked(v.Null, marked)
}

func keepMarked[T bool | int64](values []T, marked []bool) []T {
	kept := values[:0]
	for i, v := range values {
		if marked[i] {
			kept = append(kept, v)
		}
	}
	return kept
}

// AddFrom appends a value of another vector of the same type.
func (v *Vector) AddFrom(from *Vector, row int) {
	switch {
	case from.Null[row]:
		v.AddNull()
	case len(from.ends) == len(from.Null):
		v.AddBytes(from.Bytes(row))
	default:
		v.AddInt(from.Ints[row])
	}
}

// Pad appends NULLs until the vector has that many rows.
func (v *Vector) Pad(rows int) {
	for len(v.Null) < rows {
		v.AddNull()
	}
}
