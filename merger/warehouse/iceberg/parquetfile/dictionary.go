package parquetfile

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"millrace/change/row"
)

// dictionary numbers one column's values in a row group as the library does, in order of first appearance.
// A batch with no new value and no NULL is then written as numbers, which takes a fraction of the time.
type dictionary struct {
	numbers map[string]int32
	// seen and distinct are the values of the latest batch, by number and as a list.
	seen     []bool
	distinct []parquet.ByteArray
	// bytes is the size of all that batch's values.
	bytes int
}

func encodesByDictionary(out *file.ByteArrayColumnChunkWriter) bool {
	return out.CurrentEncoder().Encoding() == parquet.Encodings.PlainDict
}

// learn takes the values that the library has just been given.
func (d *dictionary) learn(values []parquet.ByteArray) {
	if d.numbers == nil {
		d.numbers = map[string]int32{}
	}
	for _, value := range values {
		if _, known := d.numbers[string(value)]; !known {
			d.numbers[string(value)], d.seen = int32(len(d.numbers)), append(d.seen, false)
		}
	}
}

// number reports whether it knows the value in each of some rows, and then leaves their numbers in s.ints.
func (d *dictionary) number(s *scratch, v *row.Vector, rows []int32) bool {
	clear(d.seen)
	s.ints, d.distinct, d.bytes = s.ints[:0], d.distinct[:0], 0
	var last []byte
	var number int32
	for i, at := range rows {
		if v.Null[at] {
			return false
		}
		if value := v.Bytes(int(at)); i == 0 || !bytes.Equal(value, last) {
			var known bool
			if number, known = d.numbers[string(value)]; !known {
				return false
			}
			if !d.seen[number] {
				d.seen[number], d.distinct = true, append(d.distinct, value)
			}
			last = value
		}
		s.ints, d.bytes = append(s.ints, number), d.bytes+len(last)
	}
	return true
}

// write takes the numbers of the latest batch.
func (d *dictionary) write(out *file.ByteArrayColumnChunkWriter, numbers []int32, levels []int16) error {
	if statistics, kept := out.PageStatistics().(*metadata.ByteArrayStatistics); kept {
		statistics.Update(d.distinct, 0)
		statistics.IncNumValues(int64(len(numbers) - len(d.distinct)))
	}
	if encoder, counts := out.CurrentEncoder().(interface{ AddRawSize(int64) }); counts { // by which the library ends a page
		encoder.AddRawSize(int64(d.bytes + arrow.Uint32SizeBytes*len(numbers)))
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(numbers))}
	return out.WriteDictIndices(array.NewInt32Data(array.NewData(arrow.PrimitiveTypes.Int32, len(numbers), buffers, nil, 0, 0)), levels, nil)
}
