package avro

import (
	"bytes"
	"encoding/hex"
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
	origin := cursor{rest: last.head}
	origin.long() // read_timestamp
	origin.long() // source_timestamp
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
