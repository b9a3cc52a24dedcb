package bigquery

import (
	"bytes"
	"slices"

	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"strings"

	bq "cloud.google.com/go/bigquery"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

const (
	blockSize = 1 << 20
	// largeRow is the size from which a row is loaded as JSON. BigQuery takes Avro
	// blocks of up to 16 MB, and a row cannot span two.
	largeRow = 12 << 20
)

// segment is a table's rows of one schema within a transaction. The loads call
// its columns c0, c1 and so on, since Avro allows fewer names than BigQuery.
type segment struct {
	// columns are staging's, with the metadata.
	columns  []warehouse.Column
	source   change.Name
	stagedAt string
	bounds   []bounds

	container   *avro.Container
	rows, large spool
	// tables hold what is loaded.
	tables []change.Name
}

// newSegment keeps bounds for the columns that have some names.
func newSegment(columns []warehouse.Column, bounded []string, dir, marker string) *segment {
	s := &segment{columns: warehouse.WithMetadata(columns), rows: spool{dir: dir}, large: spool{dir: dir}}
	var fields []string
	for i, c := range s.columns {
		if s.loads(i) {
			fields = append(fields, fmt.Sprintf(`{"name":"%s","type":["null",%s]}`, position(i), avroType(c.Type)))
		}
		if slices.Contains(bounded, c.Name) {
			s.bounds = append(s.bounds, bounds{column: i, of: c.Type})
		}
	}
	schema := `{"type":"record","name":"staged","fields":[` + strings.Join(fields, ",") + `]}`
	s.container = avro.ContainerOf([]byte(schema), avro.Snappy, marker)
	return s
}

func position(i int) string { return sqlplan.Position(i) }

// loads is false for the time of staging, so that the same rows always make the same load.
func (s *segment) loads(column int) bool { return s.columns[column].Name != warehouse.StagedAtColumn }

func (s *segment) loadSchema() (schema bq.Schema) {
	for i, c := range s.columns {
		if s.loads(i) {
			schema = append(schema, &bq.FieldSchema{Name: position(i), Type: loadType(c.Type)})
		}
	}
	return schema
}

// add encodes a piece's rows.
func (s *segment) add(piece string, next func(*row.Batch) error) error {
	var batch row.Batch
	var block, scratch []byte
	count := 0
	flush := func() (err error) {
		if count > 0 {
			err = s.rows.write(piece, s.container.Block(&scratch, block, count))
		}
		block, count = block[:0], 0
		return err
	}
	for {
		if err := next(&batch); errors.Is(err, io.EOF) {
			return flush()
		} else if err != nil {
			return err
		}
		s.stagedAt = string(batch.StagedAt.Bytes(0))
		for i := range s.bounds {
			s.bounds[i].widen(&batch.Payload[s.bounds[i].column])
		}
		vectors, large := warehouse.Vectors(&batch), batch.Size() >= largeRow
		for row := range batch.Rows {
			var err error
			if large && batch.RowSize(row) >= largeRow {
				err = s.large.write(piece, s.line(vectors, row))
			} else if block, count = s.appendRow(block, vectors, row), count+1; len(block) >= blockSize {
				err = flush()
			}
			if err != nil {
				return err
			}
		}
	}
}

func (s *segment) appendRow(b []byte, vectors []*row.Vector, row int) []byte {
	const null, value, day = 0, 2, 86400_000_000
	sized := func(b, data []byte) []byte { return append(binary.AppendVarint(b, int64(len(data))), data...) }
	for i, v := range vectors {
		if !s.loads(i) {
			continue
		}
		if v.Null[row] {
			b = append(b, null)
			continue
		}
		b = append(b, value)
		switch t := s.columns[i].Type; t.Kind {
		case change.Bool:
			b = append(b, byte(v.Ints[row]))
		case change.Uint64, change.Bits64:
			b = binary.BigEndian.AppendUint64(append(binary.AppendVarint(b, 9), 0), uint64(v.Ints[row]))
		case change.Float, change.Double:
			b = binary.LittleEndian.AppendUint64(b, math.Float64bits(v.Float(row, t.Kind)))
		case change.Date:
			b = binary.AppendVarint(b, v.Ints[row]/day)
		case change.Text, change.JSON, change.Bytes:
			b = sized(b, v.Bytes(row))
		case change.Decimal:
			if loadType(t) == bq.NumericFieldType {
				b = sized(b, v.Bytes(row))
			} else {
				b = sized(b, []byte(v.Text(row, t)))
			}
		default:
			b = binary.AppendVarint(b, v.Ints[row])
		}
	}
	return b
}

func (s *segment) line(vectors []*row.Vector, row int) []byte {
	var line bytes.Buffer
	separator := "{"
	for i, v := range vectors {
		if s.loads(i) {
			fmt.Fprintf(&line, `%s"%s":`, separator, position(i))
			v.WriteJSON(&line, row, s.columns[i].Type)
			separator = ","
		}
	}
	return append(line.Bytes(), "}\n"...)
}

func (s *segment) close() { s.rows.close(); s.large.close() }

// loaded selects some of staging's columns from the scratch tables. Those that the segment lacks are NULL.
func (s *segment) loaded(columns []warehouse.Column, named bool) string {
	tables := make([]string, len(s.tables))
	for i, t := range s.tables {
		tables[i] = "SELECT * FROM " + quoteTable(t)
	}
	values := sqlplan.List(columns, func(_ int, c warehouse.Column) string {
		value := "CAST(NULL AS " + sqlType(fieldType(c.Type)) + ")"
		if i := slices.IndexFunc(s.columns, func(own warehouse.Column) bool { return own.Name == c.Name }); i >= 0 && s.loads(i) {
			value = typed("l."+position(i), c.Type)
		} else if i >= 0 {
			value = quoteText(s.stagedAt)
		}
		if named { // a script's length is limited, and names are most of it
			value += " AS " + quoteName(c.Name)
		}
		return value
	})
	return "SELECT " + values + " FROM (" + strings.Join(tables, " UNION ALL ") + ") l"
}
