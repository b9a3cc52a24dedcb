package parquetfile

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

const (
	// A row group is held in memory, and ends at either of these.
	groupRows, groupBytes = 1 << 17, 32 << 20
	// pageBytes is about the least that is decoded to get at one value.
	pageBytes = 64 << 10
	// maxBound is the longest value that may bound a column. Parquet leaves longer ones out of its statistics.
	maxBound = 1 << 10
)

// Writer writes one file.
type Writer struct {
	fields   []Field
	names    []string
	required bool
	out      *file.Writer
	group    file.BufferedRowGroupWriter
	// rows and bytes are those of the open row group.
	rows  int
	bytes atomic.Int64
	// unbounded marks the fields whose statistics may not enclose all their values.
	unbounded []bool
	// dictionaries has one for each field, in the open row group.
	dictionaries []dictionary
}

// scratch holds one column's values on their way to or from a page.
type scratch struct {
	levels  []int16
	bools   []bool
	ints    []int32
	longs   []int64
	floats  []float32
	doubles []float64
	arrays  []parquet.ByteArray
	fixed   []parquet.FixedLenByteArray
	data    []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// NewWriter begins a file. Its columns may hold NULL, unless they are required.
func NewWriter(out io.Writer, fields []Field, required bool) (*Writer, error) {
	w := &Writer{fields: fields, required: required, unbounded: make([]bool, len(fields)), dictionaries: make([]dictionary, len(fields))}
	properties := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Snappy), parquet.WithDataPageSize(pageBytes), parquet.WithPageIndexEnabled(true),
		parquet.WithDictionaryDefault(false), parquet.WithDictionaryPageSizeLimit(pageBytes), parquet.WithBatchSize(row.BatchRows),
	}
	var nodes schema.FieldList
	for _, f := range fields {
		name := f.Name
		for !plainName.MatchString(name) || name != f.Name && slices.ContainsFunc(fields, func(o Field) bool { return o.Name == name }) {
			name = fmt.Sprintf("_%d%s", f.ID, strings.Repeat("_", len(name))) // not every reader takes any name
		}
		n, err := node(name, f, required)
		if err != nil {
			return nil, err
		}
		w.names, nodes = append(w.names, name), append(nodes, n)
		isUUID := name == warehouse.UUIDColumn // none repeats, and no reader looks for a range of them
		properties = append(properties, parquet.WithDictionaryFor(name, f.Kind == change.Text && !isUUID), parquet.WithStatsFor(name, !isUUID))
	}
	root, err := schema.NewGroupNode("table", parquet.Repetitions.Required, nodes, -1)
	if err == nil {
		w.out, err = file.NewParquetWriterWithError(out, root, file.WithWriterProps(parquet.NewWriterProperties(properties...)))
	}
	return w, err
}

// Write appends some rows of some columns, which begin with the file's.
func (w *Writer) Write(columns []row.Vector, rows []int32) (err error) {
	for some := range slices.Chunk(rows, row.BatchRows) {
		if w.group == nil {
			if w.group, err = w.out.AppendBufferedRowGroupChecked(); err != nil {
				return err
			}
		}
		if err := w.writeColumns(columns, some); err != nil {
			return err
		}
		if w.rows += len(some); w.rows >= groupRows || w.bytes.Load() >= groupBytes {
			if err := w.EndGroup(); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeColumns shares them among a few goroutines, if there are enough rows.
func (w *Writer) writeColumns(columns []row.Vector, rows []int32) error {
	var next atomic.Int32
	work := func() error {
		s := scratches.Get().(*scratch)
		defer scratches.Put(s)
		for i := int(next.Add(1) - 1); i < len(w.fields); i = int(next.Add(1) - 1) {
			if err := w.writeColumn(s, i, &columns[i], rows); err != nil {
				return fmt.Errorf("write the column %s: %w", w.fields[i].Name, err)
			}
		}
		return nil
	}
	var helpers errgroup.Group
	for range min(runtime.GOMAXPROCS(0)-1, len(rows)/512) {
		helpers.Go(work)
	}
	return cmp.Or(work(), helpers.Wait())
}

// EndGroup writes out the rows that are in memory.
func (w *Writer) EndGroup() error {
	group := w.group
	w.bytes.Store(0)
	clear(w.dictionaries)
	if w.group, w.rows = nil, 0; group == nil {
		return nil
	}
	return group.Close()
}

// value is one as Parquet stores it.
type value interface {
	bool | int32 | int64 | float32 | float64 | parquet.ByteArray | parquet.FixedLenByteArray
}

// collect converts the values of some rows that are not NULL.
func collect[T value](into *[]T, v *row.Vector, rows []int32, value func(at int) T) []T {
	values := (*into)[:0]
	for _, at := range rows {
		if !v.Null[at] {
			values = append(values, value(int(at)))
		}
	}
	*into = values
	return values
}

func (w *Writer) writeColumn(s *scratch, i int, v *row.Vector, rows []int32) error {
	column, err := w.group.Column(i)
	if err != nil {
		return err
	}
	var levels []int16
	if !w.required {
		s.levels = slices.Grow(s.levels[:0], len(rows))[:len(rows)]
		levels = s.levels
		for n, at := range rows {
			if levels[n] = 1; v.Null[at] {
				levels[n] = 0
			}
		}
	}
	t := w.fields[i].Type
	whole := func(at int) int64 { return v.Ints[at] }
	switch t.Kind {
	case change.Date:
		whole = func(at int) int64 { return v.Ints[at] / day }
	case change.Decimal:
		whole = func(at int) int64 { _, low := row.Int128(v.Bytes(at)); return int64(low) }
	}
	size := 8 * len(rows)
	switch out := column.(type) {
	case *file.BooleanColumnChunkWriter:
		_, err = out.WriteBatch(collect(&s.bools, v, rows, func(at int) bool { return v.Ints[at] != 0 }), levels, nil)
	case *file.Int32ColumnChunkWriter:
		_, err = out.WriteBatch(collect(&s.ints, v, rows, func(at int) int32 { return int32(whole(at)) }), levels, nil)
	case *file.Int64ColumnChunkWriter:
		_, err = out.WriteBatch(collect(&s.longs, v, rows, whole), levels, nil)
	case *file.Float32ColumnChunkWriter:
		w.unbounded[i] = true // for NaN and -0
		_, err = out.WriteBatch(collect(&s.floats, v, rows, func(at int) float32 { return math.Float32frombits(uint32(v.Ints[at])) }), levels, nil)
	case *file.Float64ColumnChunkWriter:
		w.unbounded[i] = true
		_, err = out.WriteBatch(collect(&s.doubles, v, rows, func(at int) float64 { return math.Float64frombits(uint64(v.Ints[at])) }), levels, nil)
	case *file.FixedLenByteArrayColumnChunkWriter:
		length := out.Descr().TypeLength()
		s.data = slices.Grow(s.data[:0], 16*len(rows))
		_, err = out.WriteBatch(collect(&s.fixed, v, rows, func(at int) parquet.FixedLenByteArray {
			high, low := Unscaled(v, at, t)
			s.data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(s.data, uint64(high)), low)
			return s.data[len(s.data)-length:]
		}), levels, nil)
	case *file.ByteArrayColumnChunkWriter:
		if v.Data == nil { // the library would leave values that are nil out of its statistics
			empty := *v
			empty.Data, v = []byte{}, &empty
		}
		d := &w.dictionaries[i]
		if encodesByDictionary(out) && d.number(s, v, rows) {
			size += d.bytes
			err = d.write(out, s.ints, levels)
			break
		}
		value := func(at int) parquet.ByteArray { return v.Bytes(at) }
		if t.Kind == change.Decimal || t.Kind == change.Time {
			value = func(at int) parquet.ByteArray { return []byte(v.Text(at, t)) }
		}
		values := collect(&s.arrays, v, rows, value)
		for _, b := range values {
			if size += len(b); len(b) > maxBound {
				w.unbounded[i] = true
			}
		}
		if _, err = out.WriteBatch(values, levels, nil); encodesByDictionary(out) {
			d.learn(values)
		}
	}
	w.bytes.Add(int64(size))
	return err
}

// Unscaled returns the halves of a value that Iceberg holds as a decimal.
func Unscaled(v *row.Vector, at int, t change.Type) (high int64, low uint64) {
	if t.Kind == change.Decimal {
		return row.Int128(v.Bytes(at))
	}
	return 0, uint64(v.Ints[at])
}

// Footer describes a file that has been written.
type Footer struct {
	Metadata *metadata.FileMetaData
	// Schema has the names that the file gives its columns. Unbounded are those whose statistics must not be used as bounds.
	Schema    *iceberg.Schema
	Unbounded []string
}

// Close ends the file, and does not close what it is written to.
func (w *Writer) Close() (f Footer, err error) {
	if err := cmp.Or(w.EndGroup(), w.out.Close()); err != nil {
		return f, err
	}
	var fields []iceberg.NestedField
	for i, field := range w.fields {
		fields = append(fields, iceberg.NestedField{ID: field.ID, Name: w.names[i], Type: TypeOf(field.Type), Required: w.required})
		if w.unbounded[i] {
			f.Unbounded = append(f.Unbounded, w.names[i])
		}
	}
	f.Schema = iceberg.NewSchema(0, fields...)
	f.Metadata, err = w.out.FileMetadata()
	return f, err
}
