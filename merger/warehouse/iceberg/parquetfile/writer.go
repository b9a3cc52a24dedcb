package parquetfile

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/change/row"
)

// A row group is held in memory, and ends at either of these.
const groupRows, groupBytes = 1 << 17, 32 << 20

const magic = "PAR1"

// Writer writes one file. It encodes the pages, and the library frames them and writes their indexes and the footer.
type Writer struct {
	fields []Field
	schema *schema.Schema
	out    *sink
	footer *metadata.FileMetaDataBuilder
	index  metadata.PageIndexBuilder
	groups int16
	// columns and rows are those of the open row group.
	columns []column
	rows    int
	// stored are the columns of the row group before, which is written out while that one is encoded.
	stored  []column
	storing errgroup.Group
	// size is about what the file will have of the row groups before the open one.
	size int64
	// unbounded marks the fields whose statistics may not enclose all their values.
	unbounded []bool
}

// sink gathers small writes, and knows the offset in the file.
type sink struct {
	to      io.Writer
	pending []byte
	offset  int64
}

func (s *sink) Write(p []byte) (int, error) {
	const enough = 1 << 20
	s.pending = append(s.pending, p...)
	s.offset += int64(len(p))
	if len(s.pending) < enough {
		return len(p), nil
	}
	return len(p), s.flush()
}

func (s *sink) flush() error {
	_, err := s.to.Write(s.pending)
	s.pending = s.pending[:0]
	return err
}

func (s *sink) Tell() int64 { return s.offset }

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
		nodes = append(nodes, n)
	}
	root, err := schema.NewGroupNode("table", parquet.Repetitions.Required, nodes, -1)
	if err != nil {
		return nil, err
	}
	w := &Writer{fields: fields, schema: schema.NewSchema(root), out: &sink{to: out}, unbounded: make([]bool, len(fields))}
	w.footer = metadata.NewFileMetadataBuilder(w.schema, parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy)), nil)
	w.index.Schema = w.schema
	_, err = io.WriteString(w.out, magic)
	return w, err
}

// Write appends some rows of some columns, which begin with the file's.
func (w *Writer) Write(columns []row.Vector, rows []int32) error {
	for some := range slices.Chunk(rows, row.BatchRows) {
		if w.rows == 0 {
			w.beginGroup()
		}
		if err := w.addColumns(columns, some); err != nil {
			return err
		}
		size := 0
		for i := range w.columns {
			size += w.columns[i].size
		}
		w.rows += len(some)
		if w.rows >= groupRows || size >= groupBytes {
			if err := w.storeGroup(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) beginGroup() {
	if w.columns == nil {
		w.columns = make([]column, len(w.fields))
	}
	for i, f := range w.fields {
		w.columns[i].begin(w.schema.Column(i), f)
	}
}

// addColumns shares them among a few goroutines, if there are enough rows.
func (w *Writer) addColumns(columns []row.Vector, rows []int32) error {
	var next atomic.Int32
	work := func() error {
		s := scratches.Get().(*scratch)
		defer scratches.Put(s)
		for i := int(next.Add(1) - 1); i < len(w.fields); i = int(next.Add(1) - 1) {
			if err := w.columns[i].add(s, &columns[i], rows); err != nil {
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

// Size is about how long the file is, without its open row group.
func (w *Writer) Size() int64 { return w.size }

// EndGroup writes out the rows that are in memory, and lets that memory go.
func (w *Writer) EndGroup() error {
	if err := cmp.Or(w.storeGroup(), w.storing.Wait()); err != nil {
		return err
	}
	err := w.out.flush()
	w.columns, w.stored, w.out.pending = nil, nil, nil
	return err
}

// Abort gives the file up. Nothing more is written once it returns.
func (w *Writer) Abort() { _ = w.storing.Wait() }

func (w *Writer) storeGroup() error {
	if err := w.storing.Wait(); err != nil || w.rows == 0 {
		return err
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	for i := range w.columns {
		if err := w.columns[i].endPage(s); err != nil {
			return fmt.Errorf("write the column %s: %w", w.fields[i].Name, err)
		}
		w.size += int64(len(w.columns[i].data))
	}
	rows := w.rows
	w.columns, w.stored, w.rows = w.stored, w.columns, 0
	w.storing.Go(func() error { return w.writeGroup(rows) })
	return nil
}

func (w *Writer) writeGroup(rows int) error {
	if err := w.index.AppendRowGroup(); err != nil {
		return err
	}
	group := w.footer.AppendRowGroup()
	for i := range w.stored {
		if err := w.writeColumn(i, group.NextColumnChunk()); err != nil {
			return err
		}
	}
	group.SetNumRows(rows)
	w.groups++
	return group.Finish(0, w.groups-1)
}

func (w *Writer) writeColumn(i int, chunk *metadata.ColumnChunkMetaDataBuilder) error {
	c := &w.stored[i]
	chunk.SetStats(c.all.statistics(c.Column))
	w.unbounded[i] = w.unbounded[i] || c.all.unknown
	pages, err := file.NewPageWriter(w.out, compress.Codecs.Snappy, compress.DefaultCompressionLevel, chunk, w.groups, int16(i), memory.DefaultAllocator, false, nil, nil)
	if err != nil {
		return err
	}
	pageBounds, err := w.index.GetColumnIndexBuilder(i)
	if err != nil {
		return err
	}
	offsets, err := w.index.GetOffsetIndexBuilder(i)
	if err != nil {
		return err
	}
	pages.SetIndexBuilders(pageBounds, offsets)
	return c.writeTo(pages)
}

// Footer describes a file that has been written.
type Footer struct {
	Size     int64
	Metadata *metadata.FileMetaData
	// Schema has the names that the file gives its columns. Unbounded are those whose statistics must not be used as bounds.
	Schema    *iceberg.Schema
	Unbounded []string
}

// Close ends the file, and does not close what it is written to.
func (w *Writer) Close() (f Footer, err error) {
	if err := cmp.Or(w.storeGroup(), w.storing.Wait()); err != nil {
		return f, err
	}
	var indexes metadata.PageIndexLocation
	w.index.Finish()
	if err := w.index.WriteTo(w.out, &indexes); err != nil {
		return f, err
	} else if err := w.footer.SetPageIndexLocation(indexes); err != nil {
		return f, err
	} else if f.Metadata, err = w.footer.Finish(); err != nil {
		return f, err
	}
	length, err := f.Metadata.WriteTo(w.out, nil)
	if err != nil {
		return f, err
	}
	var fields []iceberg.NestedField
	for i, field := range w.fields {
		c := w.schema.Column(i)
		fields = append(fields, iceberg.NestedField{ID: field.ID, Name: c.Name(), Type: TypeOf(field.Type), Required: c.MaxDefinitionLevel() == 0})
		if w.unbounded[i] || field.Kind == change.Float || field.Kind == change.Double { // Iceberg tells the two zeros apart
			f.Unbounded = append(f.Unbounded, c.Name())
		}
	}
	f.Schema = iceberg.NewSchema(0, fields...)
	_, err = w.out.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(length)), magic...))
	f.Size = w.out.offset
	return f, cmp.Or(err, w.out.flush())
}
