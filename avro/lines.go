package avro

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"millrace/change"
	"millrace/change/row"
)

// SchemaExtension ends the name of the schema that may lie beside a file of JSON.
const SchemaExtension = ".schema"

// lines frames a table's records as Datastream's JSON, one to a line.
type lines struct {
	table *change.Table
	names []string
}

// block turns records into lines. With gzip, each block is a member of its own.
func (l *lines) block(scratch *[]byte, records []byte, count int, codec Codec) []byte {
	var b row.Batch
	last := repeated{postgres: l.table.Dialect == change.PostgreSQL}
	b.Reset(len(l.table.Columns))
	for c := (&cursor{rest: records}); b.Rows < count; {
		decodeRecord(&b, c, l.table.Columns, &last)
	}
	origin := cursor{rest: last.origin}
	shared := fmt.Sprintf(`"object":%s,"read_method":%s,"stream_name":%s,"schema_key":%s`,
		row.Quote(string(origin.bytes())), row.Quote(string(origin.bytes())), row.Quote(string(origin.bytes())), row.Quote(string(origin.bytes())))
	keys := make([]string, len(l.table.Key))
	for i, column := range l.table.Key {
		keys[i] = row.Quote(l.names[column])
	}
	table, schema, keyList := row.Quote(l.table.Name.Table), row.Quote(l.table.Name.Schema), strings.Join(keys, ",")

	out := (*scratch)[:0]
	for at := range b.Rows {
		out = fmt.Appendf(out, `{"uuid":"%s","read_timestamp":%s,"source_timestamp":%s,%s,"sort_keys":[%d,`,
			b.UUID.Bytes(at), instant(b.ReadTime.Ints[at]), instant(b.SourceTime.Ints[at]), shared, b.SourceTime.Ints[at]/1000)
		if file, deleted := row.Quote(string(b.LogFile.Bytes(at))), b.Deleted.Ints[at] != 0; last.postgres {
			out = fmt.Appendf(out, `%s],"source_metadata":{"schema":%s,"table":%s,"is_deleted":%t,"change_type":"%s","tx_id":%s,"lsn":%[1]s,"primary_keys":[%[7]s]`,
				file, schema, table, deleted, b.ChangeType.Bytes(at), lineValue(&b.Transaction, at, change.Type{Kind: change.Int64}), keyList)
		} else {
			out = fmt.Appendf(out, `%s,%d],"source_metadata":{"table":%s,"database":%s,"primary_keys":[%s],"log_file":%[1]s,"log_position":%[2]d,"change_type":"%[6]s","is_deleted":%t`,
				file, b.LogPosition.Ints[at], table, schema, keyList, b.ChangeType.Bytes(at), deleted)
		}
		out = fmt.Appendf(out, `,"sequence":%d,"original":%s},"payload":{`, b.Sequence.Ints[at], lineValue(&b.Original, at, change.Type{Kind: change.JSON}))
		for i, c := range l.table.Columns {
			out = append(append(append(append(append(out, '"'), l.names[i]...), `":`...), formedLine(&b.Payload[i], at, c)...), ',')
		}
		out = append(bytes.TrimSuffix(out, []byte(",")), "}}\n"...)
	}
	if *scratch = Recycle(out); codec != GzipLines {
		return out
	}
	var packed bytes.Buffer
	z, _ := gzip.NewWriterLevel(&packed, gzip.StatelessCompression) // the level is valid, and a buffer takes every write
	_, _ = z.Write(out)
	_ = z.Close()
	return packed.Bytes()
}

func instant(micros int64) string {
	if micros%1000 == 0 {
		return time.UnixMicro(micros).UTC().Format(`"2006-01-02T15:04:05.000Z"`)
	}
	return time.UnixMicro(micros).UTC().Format(`"2006-01-02T15:04:05.000000Z"`)
}

// lineValue is a value in Datastream's JSON.
func lineValue(v *row.Vector, at int, t change.Type) string {
	switch {
	case v.Null[at]:
		return "null"
	case t.Kind.Dated():
		return instant(v.Ints[at])
	case t.Kind == change.Bits64:
		return strconv.FormatInt(v.Ints[at], 10)
	case t.Kind == change.Bytes:
		return `"` + hex.EncodeToString(v.Bytes(at)) + `"`
	case t.Kind == change.Text || t.Kind == change.JSON || t.Kind == change.Uint64 || t.Kind == change.Time:
		return row.Quote(v.Text(at, t))
	case row.Floating(t) && (math.IsNaN(v.Float(at, t.Kind)) || math.IsInf(v.Float(at, t.Kind), 0)):
		return row.Quote(strings.NewReplacer("+", "", "Inf", "Infinity").Replace(v.Text(at, t)))
	case t.Kind == change.Float:
		return row.Spell(v.Text(at, t), t, true)
	}
	return v.Text(at, t)
}

// IsLines reports whether a file's name is that of JSON.
func IsLines(name string) bool {
	name = strings.TrimSuffix(strings.ToLower(name), ".gz")
	return strings.HasSuffix(name, ".jsonl") || strings.HasSuffix(name, ".json")
}

func unzipped(name string, in io.Reader) (io.Reader, error) {
	if !strings.HasSuffix(strings.ToLower(name), ".gz") {
		return in, nil
	}
	z, err := gzip.NewReader(in)
	if err != nil {
		return nil, fmt.Errorf("%w: it is not gzip", ErrDamaged)
	}
	return inflated{z}, nil
}

// inflated calls every failure damage. Whoever gives the bytes knows if they were cut off.
type inflated struct{ io.Reader }

func (z inflated) Read(p []byte) (int, error) {
	n, err := z.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: it cannot be inflated", ErrDamaged)
	}
	return n, err
}

// Open reads a file of a cut. JSON does not say what its columns are, so it is read as having the given ones unless the cut says.
func Open(in io.Reader, f *change.File, columns []change.Column) (*Reader, error) {
	if !IsLines(f.Name) {
		return NewReader(in, f.Size)
	}
	if f.Schema != nil {
		columns = f.Schema.Columns
	}
	in, err := unzipped(f.Name, in)
	return &Reader{Columns: columns, lines: json.NewDecoder(in), names: FieldNames(&change.Table{Columns: columns})}, err
}

// ErrOtherColumns refuses a file that is not of the columns that were expected.
var ErrOtherColumns = errors.New("its columns are not the ones that the table has now")

func (r *Reader) readLines(b *row.Batch) error {
	for b.Reset(len(r.Columns)); !b.Full(); b.Rows++ {
		var line struct {
			UUID     string    `json:"uuid"`
			ReadTime time.Time `json:"read_timestamp"`
			Time     time.Time `json:"source_timestamp"`
			Method   string    `json:"read_method"`
			Source   struct {
				File       string  `json:"log_file"`
				LSN        string  `json:"lsn"`
				Position   int64   `json:"log_position"`
				ChangeType string  `json:"change_type"`
				Deleted    bool    `json:"is_deleted"`
				Sequence   int64   `json:"sequence"`
				Original   *string `json:"original"`
			} `json:"source_metadata"`
			Payload map[string]json.RawMessage `json:"payload"`
		}
		if err := r.lines.Decode(&line); errors.Is(err, io.EOF) && b.Rows > 0 {
			return nil
		} else if errors.Is(err, io.EOF) {
			return io.EOF
		} else if err != nil {
			return fmt.Errorf("%w: a line is not a record", ErrDamaged)
		}
		sourceType, _, _ := strings.Cut(line.Method, "-")
		b.UUID.AddBytes([]byte(line.UUID))
		b.ReadTime.AddInt(line.ReadTime.UnixMicro())
		b.SourceTime.AddInt(line.Time.UnixMicro())
		b.ReadMethod.AddBytes([]byte(line.Method))
		b.SourceType.AddBytes([]byte(sourceType))
		b.LogFile.AddBytes([]byte(line.Source.File + line.Source.LSN))
		b.LogPosition.AddInt(line.Source.Position + parseLSN([]byte(line.Source.LSN)))
		b.ChangeType.AddBytes([]byte(line.Source.ChangeType))
		_ = b.Deleted.AddText(strconv.FormatBool(line.Source.Deleted), change.Type{Kind: change.Bool})
		if b.Sequence.AddInt(line.Source.Sequence); line.Source.Original == nil {
			b.Original.AddNull()
		} else {
			b.Original.AddBytes([]byte(*line.Source.Original))
		}
		for i, c := range r.Columns {
			if raw := line.Payload[r.names[i]]; raw == nil || len(line.Payload) != len(r.Columns) {
				return ErrOtherColumns
			} else if raw[0] == 'n' {
				b.Payload[i].AddNull()
			} else if c.Kind == change.JSON { // the source's may be deeper than a parser goes
				b.Payload[i].AddBytes([]byte(Unquote(raw)))
			} else if text, ok := fromLine(Unquote(raw), c); !ok || b.Payload[i].AddText(text, c.Type) != nil {
				return ErrOtherColumns
			}
		}
	}
	return nil
}
