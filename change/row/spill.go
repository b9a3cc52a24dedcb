package row

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// AppendRaw appends the batch as it lies in memory. Only this process can read that back.
func (b *Batch) AppendRaw(out []byte) []byte {
	out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(b.Rows)), uint64(len(b.Payload)))
	b.each(func(v *Vector) {
		out = appendRaw(appendRaw(appendRaw(appendRaw(out, v.Null), v.Ints), v.Data), v.ends)
	})
	return out
}

// SetRaw makes the batch the one that AppendRaw has written.
func (b *Batch) SetRaw(in []byte) {
	rows, in := takeCount(in)
	columns, in := takeCount(in)
	b.Reset(columns)
	b.Rows = rows
	b.each(func(v *Vector) {
		in = takeRaw(takeRaw(takeRaw(takeRaw(in, &v.Null), &v.Ints), &v.Data), &v.ends)
	})
}

type element interface{ bool | byte | int | int64 }

func memoryOf[T element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(*new(T))))
}

func appendRaw[T element](out []byte, values []T) []byte {
	return append(binary.AppendUvarint(out, uint64(len(values))), memoryOf(values)...)
}

func takeCount(in []byte) (count int, rest []byte) {
	n, size := binary.Uvarint(in)
	return int(n), in[size:]
}

func takeRaw[T element](in []byte, values *[]T) (rest []byte) {
	count, in := takeCount(in)
	*values = slices.Grow((*values)[:0], count)[:count]
	return in[copy(memoryOf(*values), in):]
}
