package parquetfile

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/klauspost/compress/s2"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

// A page is the least that is decoded to get at one value. It ends at about either of these.
const pageRows, pageBytes = 16 << 10, 64 << 10

// column encodes one column of a row group. The library's own encoders need a slice for each value, and take twice as long.
type column struct {
	*schema.Column
	of change.Type
	// opaque is true if no value repeats, and no reader looks for a range of them.
	opaque bool
	// usesDictionary is true until the dictionary is full.
	usesDictionary bool
	dictionary     dictionary

	// The open page has so many rows. Its levels are 0 for NULL, and are empty while it has none.
	rows   int
	page   bounds
	levels []uint16
	// It has plain values, or else indices into the dictionary. Booleans are held as indices too.
	values  []byte
	indices []uint16

	// pages are the finished ones, whose compressed bytes are end to end in data.
	pages []page
	data  []byte
	all   bounds
	// size is about the memory that a reader needs for the values.
	size int
	// unshrunk counts the latest pages in a row that compression has not shrunk.
	unshrunk int
}

type page struct {
	file.DataPageConfig
	length int
}

// begin starts a row group, in the memory of the last.
func (c *column) begin(stored *schema.Column, f Field) {
	opaque := f.Name == warehouse.UUIDColumn
	*c = column{
		Column: stored, of: f.Type, opaque: opaque, usesDictionary: f.Kind == change.Text && !opaque,
		levels: c.levels[:0], values: c.values[:0], indices: c.indices[:0], pages: c.pages[:0], data: c.data[:0], unshrunk: c.unshrunk,
	}
}

func (c *column) add(s *scratch, v *row.Vector, rows []int32) error {
	for some := range slices.Chunk(rows, max(1, pageBytes*len(v.Null)/max(1, len(v.Data)))) {
		present := s.present(v, some)
		if c.usesDictionary && !c.addIndices(v, present) {
			if err := c.endPage(s); err != nil {
				return err
			}
			c.usesDictionary = false
		}
		if !c.usesDictionary && len(present) > 0 {
			c.addPlain(s, v, present)
		}
		c.addLevels(v, some, len(some)-len(present))
		if c.rows >= pageRows || len(c.values) >= pageBytes {
			if err := c.endPage(s); err != nil {
				return err
			}
		}
	}
	return nil
}

// present returns the rows that are not NULL.
func (s *scratch) present(v *row.Vector, rows []int32) []int32 {
	null := v.Null
	for first, at := range rows {
		if null[at] {
			present := append(s.ints[:0], rows[:first]...)
			for _, at := range rows[first:] {
				if !null[at] {
					present = append(present, at)
				}
			}
			s.ints = present
			return present
		}
	}
	return rows
}

func (c *column) addLevels(v *row.Vector, rows []int32, nulls int) {
	c.page.nulls += nulls
	if c.page.nulls > 0 {
		levels := c.levels
		for len(levels) < c.rows {
			levels = append(levels, 1)
		}
		for _, at := range rows {
			level := uint16(1)
			if v.Null[at] {
				level = 0
			}
			levels = append(levels, level)
		}
		c.levels = levels
	}
	c.rows += len(rows)
}

func (c *column) endPage(s *scratch) error {
	if c.rows == 0 {
		return nil
	}
	body, encoding := s.data[:0], parquet.Encodings.Plain
	if c.MaxDefinitionLevel() > 0 {
		body = append(body, 0, 0, 0, 0) // for the length of the levels
		if c.page.nulls == 0 {
			body = appendRun(body, 1, c.rows, 1)
		}
		body = appendHybrid(body, c.levels, 1)
		binary.LittleEndian.PutUint32(body, uint32(len(body)-4))
	}
	switch {
	case c.usesDictionary:
		width := bits.Len(uint(max(1, len(c.dictionary.lastPage)-1)))
		body, encoding = appendHybrid(append(body, byte(width)), c.indices, width), parquet.Encodings.RLEDict
	case c.PhysicalType() == parquet.Types.Boolean:
		body = appendPacked(body, c.indices, 1)
	default:
		body = append(body, c.values...)
	}
	if len(body) > math.MaxInt32 {
		return fmt.Errorf("%d bytes of values are more than a page of Parquet holds", len(body))
	}
	start := len(c.data)
	c.compress(body)
	c.pages = append(c.pages, page{length: len(c.data) - start, DataPageConfig: file.DataPageConfig{
		Num: int32(c.rows), Encoding: encoding, UncompressedSize: int32(len(body)), Stats: c.page.statistics(c.Column),
	}})
	c.all.add(&c.page, c.PhysicalType())
	s.data, c.size = body, c.size+len(body)
	c.rows, c.page, c.levels, c.values, c.indices = 0, bounds{}, c.levels[:0], c.values[:0], c.indices[:0]
	return nil
}

// compress appends a page to the data. Hashes take longest and gain nothing, so once a few pages in a row have not shrunk, it tries only now and then.
func (c *column) compress(body []byte) {
	const few, tryEvery, longLiteral = 8, 8, 63 << 2
	start := len(c.data)
	c.data = slices.Grow(c.data, s2.MaxEncodedLen(len(body)))
	if c.unshrunk < few || c.unshrunk%tryEvery == 0 || len(body) > 4*pageBytes {
		c.data = c.data[:start+len(s2.EncodeSnappy(c.data[start:cap(c.data)], body))]
	} else { // Snappy's format lets all of it be one literal
		c.data = append(binary.AppendUvarint(c.data, uint64(len(body))), longLiteral)
		c.data = append(binary.LittleEndian.AppendUint32(c.data, uint32(len(body)-1)), body...)
	}
	c.unshrunk++
	if len(c.data)-start < len(body) {
		c.unshrunk = 0
	}
}

// writeTo takes the finished pages.
func (c *column) writeTo(out file.PageWriter) error {
	hasDictionary := c.pages[0].Encoding == parquet.Encodings.RLEDict
	if d := &c.dictionary; hasDictionary {
		if _, err := out.WriteDictionaryPage(file.NewDictionaryPage(memory.NewBufferBytes(d.values), int32(len(d.lastPage)), parquet.Encodings.Plain)); err != nil {
			return err
		}
	}
	data, first := c.data, int64(0)
	for _, p := range c.pages {
		p.FirstRowIndex = first
		stored := file.NewDataPageV1WithConfig(memory.NewBufferBytes(data[:p.length]), parquet.Encodings.RLE, parquet.Encodings.RLE, p.DataPageConfig)
		if _, err := out.WriteDataPage(stored); err != nil {
			return err
		}
		data, first = data[p.length:], first+int64(p.Num)
	}
	return out.Close(hasDictionary, hasDictionary && !c.usesDictionary)
}
