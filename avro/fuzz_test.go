package avro

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"millrace/change"
	"millrace/change/row"
	"millrace/internal/fuzztest"
)

// readThrough uses each row as the merger would.
func readThrough(t *testing.T, file []byte) {
	fuzztest.Bounded(t, len(file), func() {
		var b row.Batch
		var row Row
		r, err := NewReader(bytes.NewReader(file), int64(len(file)))
		for err == nil {
			if err = r.Read(&b); err == nil {
				for i := range b.Rows {
					row.Load(&b, i, r.Columns)
					row.Values(r.Columns, nil)
				}
			}
		}
		if !errors.Is(err, io.EOF) && !errors.Is(err, ErrDamaged) {
			t.Errorf("it gave %v", err)
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add(sampleFile(f, Snappy))
	f.Add(sampleFile(f, Uncompressed))
	f.Fuzz(readThrough)
}

// The block is framed soundly, so that the records are reached, and has a column of each kind.
func FuzzBlock(f *testing.F) {
	table := &change.Table{Name: sample.Name}
	var row Row
	for _, kind := range []change.Kind{
		change.Int32, change.Int64, change.Uint64, change.Decimal, change.Float, change.Double, change.Text, change.Bytes,
		change.JSON, change.Date, change.DateTime, change.Timestamp, change.Duration,
	} {
		table.Columns = append(table.Columns, column(string(rune('a'+len(table.Columns))), kind))
		row.Null()
	}
	var b block
	if err := NewEnvelope(table, "", false).Write(&b, new(Header), &row); err != nil {
		f.Fatal(err)
	}
	f.Add(b.records, 1)
	container := NewContainer(table, Uncompressed)
	f.Fuzz(func(t *testing.T, records []byte, count int) {
		readThrough(t, slices.Concat(container.Header, container.Block(new([]byte), records, count)))
	})
}

// Datastream's files are read by their own schemas, so each part is fuzzed apart.
func FuzzEvents(f *testing.F) {
	var b block
	var row Row
	for range sample.Columns {
		row.Null()
	}
	if err := NewEnvelope(sample, "", false).Write(&b, new(Header), &row); err != nil {
		f.Fatal(err)
	}
	f.Add(Schema(sample), b.records, NewContainer(sample, Lines).Block(new([]byte), b.records, 1))
	f.Fuzz(func(t *testing.T, schema, records, line []byte) {
		container := ContainerOf(schema, Uncompressed, "0123456789abcdef")
		for name, file := range map[string][]byte{"x.avro": slices.Concat(container.Header, container.Block(new([]byte), records, 1)), "x.jsonl": line} {
			fuzztest.Bounded(t, len(file)+len(schema), func() {
				for _, err := range Events(name, bytes.NewReader(file), int64(len(file)), schema) {
					if err != nil && !errors.Is(err, ErrDamaged) {
						t.Errorf("it gave %v", err)
					}
				}
			})
		}
	})
}
