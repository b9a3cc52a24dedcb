package parquetfile

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"millrace/change"
	"millrace/change/row"
)

const (
	// seekGap is how many rows are worth a look at the index of pages.
	seekGap = 16 << 10
	// fewRows is the most of a row group for which only their pages are fetched.
	fewRows = 8
)

// Visit takes some rows, and their positions in their file. Both are good only during the call.
type Visit func(positions []uint32, columns []row.Vector) error

// Read gives some fields of the rows at some positions, in order. A field that the file lacks is NULL.
func Read(from io.ReaderAt, size int64, fields []Field, rows *roaring.Bitmap, visit Visit) (err error) {
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferSize = 2 * pageBytes
	in, err := file.NewParquetReader(io.NewSectionReader(from, 0, size), file.WithReadProps(properties))
	if err != nil {
		return err
	}
	places := map[int]int{}
	for i := range in.MetaData().Schema.NumColumns() {
		places[int(in.MetaData().Schema.Column(i).SchemaNode().FieldID())] = i
	}
	columns, cursors, shared := make([]row.Vector, len(fields)), make([]cursor, len(fields)), new(scratch)
	wanted, positions := rows.ManyIterator(), make([]uint32, row.BatchRows)
	for g, first := 0, int64(0); g < in.NumRowGroups(); g++ {
		group := in.RowGroup(g)
		left := int(rows.CardinalityInRange(uint64(first), uint64(first+group.NumRows())))
		properties.BufferedStreamEnabled = left <= fewRows
		for i := 0; i < len(fields) && left > 0; i++ {
			cursors[i] = cursor{scratch: shared, Type: fields[i].Type, first: first, next: first}
			if at, ok := places[fields[i].ID]; ok {
				if err := cursors[i].open(group, at); err != nil {
					return err
				}
			}
		}
		most := int(max(1, min(row.BatchRows, row.BatchBytes*group.NumRows()/max(1, group.ByteSize()))))
		for ; left > 0; left -= most {
			some := positions[:wanted.NextMany(positions[:min(left, most)])]
			for i := range cursors {
				columns[i].Reset()
				if err := cursors[i].read(some, &columns[i]); err != nil {
					return fmt.Errorf("read the column %s: %w", fields[i].Name, err)
				}
			}
			if err := visit(some, columns); err != nil {
				return err
			}
		}
		first += group.NumRows()
	}
	return nil
}

// cursor reads one column of one row group, forwards.
type cursor struct {
	*scratch
	change.Type
	in file.ColumnChunkReader
	// first is the group's first position, and next the one that would be read now.
	first, next int64
	indexed     bool
}

func (c *cursor) open(group *file.RowGroupReader, column int) error {
	chunk, err := group.MetaData().ColumnChunk(column)
	if err == nil {
		c.indexed = chunk.GetOffsetIndexLocation() != nil
		c.in, err = group.Column(column)
	}
	return err
}

func (c *cursor) read(positions []uint32, into *row.Vector) (err error) {
	if c.in == nil {
		into.Pad(len(positions))
		return nil
	}
	whole := into.AddInt
	switch c.Kind {
	case change.Date:
		whole = func(n int64) { into.AddInt(n * day) }
	case change.Decimal:
		whole = func(n int64) {
			var b [8]byte
			into.AddBytes(row.Shortest(binary.BigEndian.AppendUint64(b[:0], uint64(n))))
		}
	}
	switch in := c.in.(type) {
	case *file.BooleanColumnChunkReader:
		return pick(c, in.ReadBatch, &c.bools, positions, into, into.AddBool)
	case *file.Int32ColumnChunkReader:
		return pick(c, in.ReadBatch, &c.ints, positions, into, func(n int32) { whole(int64(n)) })
	case *file.Int64ColumnChunkReader:
		return pick(c, in.ReadBatch, &c.longs, positions, into, whole)
	case *file.Float32ColumnChunkReader:
		return pick(c, in.ReadBatch, &c.floats, positions, into, func(f float32) {
			if c.Kind == change.Double {
				into.AddInt(int64(math.Float64bits(float64(f))))
			} else {
				into.AddInt(int64(math.Float32bits(f)))
			}
		})
	case *file.Float64ColumnChunkReader:
		return pick(c, in.ReadBatch, &c.doubles, positions, into, func(f float64) { into.AddInt(int64(math.Float64bits(f))) })
	case *file.FixedLenByteArrayColumnChunkReader:
		return pick(c, in.ReadBatch, &c.fixed, positions, into, func(b parquet.FixedLenByteArray) {
			if c.Kind == change.Decimal {
				into.AddBytes(row.Shortest(b))
			} else {
				_, low := row.Int128(b)
				into.AddInt(int64(low))
			}
		})
	case *file.ByteArrayColumnChunkReader:
		add := func(b parquet.ByteArray) { into.AddBytes(b) }
		if c.Kind == change.Decimal || c.Kind == change.Time {
			add = func(b parquet.ByteArray) { err = cmp.Or(err, into.AddText(string(b), c.Type)) }
		}
		failure := pick(c, in.ReadBatchInPage, &c.arrays, positions, into, add)
		return cmp.Or(failure, err)
	}
	return fmt.Errorf("it has the type %s", c.in.Type())
}

// value is one as Parquet stores it.
type value interface {
	bool | int32 | int64 | float32 | float64 | parquet.ByteArray | parquet.FixedLenByteArray
}

// pick reads on to the last of some positions, and adds the values at those.
func pick[T value](c *cursor, read func(int64, []T, []int16, []int16) (int64, int, error), buffer *[]T, positions []uint32, into *row.Vector, add func(T)) error {
	*buffer, c.levels = slices.Grow((*buffer)[:0], row.BatchRows), slices.Grow(c.levels[:0], row.BatchRows)
	values, levels, required := (*buffer)[:row.BatchRows], c.levels[:row.BatchRows], c.in.Descriptor().MaxDefinitionLevel() == 0
	for len(positions) > 0 {
		if wanted := int64(positions[0]); c.indexed && wanted-c.next >= seekGap {
			if err := c.in.SeekToRow(wanted - c.first); err != nil {
				return err
			}
			c.next = wanted
		}
		within, _ := slices.BinarySearch(positions, uint32(c.next+row.BatchRows))
		count := int64(row.BatchRows)
		if within > 0 {
			count = int64(positions[within-1]) + 1 - c.next
		}
		count, _, err := read(count, values, levels, nil)
		if err != nil || count == 0 {
			return cmp.Or(err, c.in.Err(), io.ErrUnexpectedEOF)
		}
		for i, n := int64(0), 0; i < count; i++ {
			present := required || levels[i] != 0
			if len(positions) > 0 && int64(positions[0]) == c.next+i {
				if positions = positions[1:]; present {
					add(values[n])
				} else {
					into.AddNull()
				}
			}
			if present {
				n++
			}
		}
		c.next += count
	}
	return nil
}
