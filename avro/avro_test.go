package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"pgregory.net/rapid"

	"millrace/change"
	"millrace/change/row"
)

func column(name string, kind change.Kind) change.Column {
	c := change.Column{Name: name, Type: change.Type{Kind: kind}}
	if kind == change.Decimal {
		c.Precision, c.Scale = 10, 2
	}
	return c
}

type block struct{ records []byte }

func (b *block) Append(_ int64, envelope, payload []byte) error {
	b.records = slices.Concat(b.records, envelope, payload)
	return nil
}

var sample = &change.Table{
	Name:    change.Name{Schema: "source", Table: "metadata"},
	Columns: []change.Column{column("a b", change.Uint64), column("a_b", change.Bytes), column("1é", change.Date)},
	Key:     []int{0},
}

func sampleFile(t testing.TB, codec Codec) []byte {
	var row Row
	var b block
	row.Number(1 << 63)
	row.Hex([]byte{0xab}, 2)
	row.Null()
	row.Original(OriginalKey(sample.Columns[2]), []byte("0000-00-00"))
	header := Header{Op: change.Delete, Sequence: 7, Stamp: change.Stamp{Second: 5, File: "log.1", Position: 9}, ReadMillis: 6}
	if err := NewEnvelope(sample, "stream", false).Write(&b, &header, &row); err != nil {
		t.Fatal(err)
	}
	container := NewContainer(sample, codec)
	return slices.Concat(container.Header, container.Block(new([]byte), b.records, 1))
}

func TestGoavroReadsWhatWeWrite(t *testing.T) {
	for _, codec := range []Codec{Snappy, Uncompressed} {
		in, err := goavro.NewOCFReader(bytes.NewReader(sampleFile(t, codec)))
		if err != nil || !in.Scan() {
			t.Fatal(err, in.Err())
		}
		datum, err := in.Read()
		if err != nil {
			t.Fatal(err)
		}
		record := datum.(map[string]any)
		got, err := json.Marshal([]any{record["sort_keys"], record["source_metadata"], record["payload"]})
		const want = `[[{"long":5000},{"string":"log.1"},{"long":9}],{"change_type":{"string":"DELETE"},"database":"source",` +
			`"is_deleted":{"boolean":true},"log_file":{"string":"log.1"},"log_position":{"long":9},"original":{"string":"{\"1é\":\"0000-00-00\"}"},` +
			`"primary_keys":["a_b_2"],"sequence":7,"table":"metadata"},{"_1_":null,"a_b":{"string":"ab00"},"a_b_2":{"string":"9223372036854775808"}}]`
		if err != nil || string(got) != want {
			t.Errorf("%s: %s, %v", codec, got, err)
		}
	}
}

func readAll(file []byte) (b row.Batch, r *Reader, err error) {
	if r, err = NewReader(bytes.NewReader(file), int64(len(file))); err == nil {
		if err = r.Read(&b); err == nil && !errors.Is(r.Read(new(row.Batch)), io.EOF) {
			err = ErrDamaged
		}
	}
	return b, r, err
}

func TestReaderRestoresColumns(t *testing.T) {
	b, r, err := readAll(sampleFile(t, Snappy))
	if err != nil || !slices.Equal(r.Columns, sample.Columns) {
		t.Fatal(r, err)
	}
	if uint64(b.Payload[0].Ints[0]) != 1<<63 || string(b.Payload[1].Bytes(0)) != "\xab\x00" || !b.Payload[2].Null[0] ||
		b.Sequence.Ints[0] != 7 || b.Deleted.Ints[0] != 1 || b.SourceTime.Ints[0] != 5e6 || string(b.SourceType.Bytes(0)) != "mysql" {
		t.Errorf("%+v", b)
	}
}

func TestReaderNoticesDamage(t *testing.T) {
	file := sampleFile(t, Snappy)
	header := len(NewContainer(sample, Snappy).Header)
	for i := range file {
		if _, _, err := readAll(file[:i]); i != header && !errors.Is(err, ErrDamaged) {
			t.Fatalf("cut short at %d: %v", i, err)
		}
		flipped := slices.Clone(file)
		flipped[i] ^= 0x10
		// The header has only the cut's checksum to guard it, and snappy can spell the same bytes two ways.
		if b, _, err := readAll(flipped); i >= header && !errors.Is(err, ErrDamaged) {
			if want, _, _ := readAll(file); !reflect.DeepEqual(b, want) {
				t.Fatalf("flipped at %d: %v", i, err)
			}
		}
	}
}

func TestDecimalAgreesWithBigInt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		digits := rapid.StringMatching(`[0-9]{1,76}`).Draw(t, "digits")
		d := row.Decimal{Negative: rapid.Bool().Draw(t, "negative")}
		for _, c := range digits {
			d.Shift(10, uint64(c-'0'))
		}
		want, _ := new(big.Int).SetString(digits, 10)
		if d.Negative {
			want.Neg(want)
		}
		b := d.Bytes(new([row.DecimalBytes]byte))
		if got, want := row.DecimalText(b, 3), new(big.Rat).SetFrac(want, big.NewInt(1000)).FloatString(3); got != want {
			t.Fatalf("%s is not %s", got, want)
		}
		var small, general Row
		small.SmallDecimal(want.Int64())
		if general.Decimal(&d); len(digits) <= 18 && !bytes.Equal(small.payload, general.payload) {
			t.Fatalf("%s is %x as a small decimal, and otherwise %x", want, small.payload, general.payload)
		}
		hi, lo := row.Int128(b)
		if got := new(big.Int).Lsh(big.NewInt(hi), 64); len(digits) <= 38 && got.Add(got, new(big.Int).SetUint64(lo)).Cmp(want) != 0 {
			t.Fatalf("%s is not %s", got, want)
		}
	})
}

func TestLongAgreesWithTheLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Int64().Draw(t, "value") >> rapid.IntRange(0, 63).Draw(t, "shift")
		rest := rapid.SliceOf(rapid.Byte()).Draw(t, "rest")
		c := cursor{rest: append(binary.AppendVarint(nil, want), rest...)}
		if got := c.long(); got != want || c.bad || !bytes.Equal(c.rest, rest) {
			t.Fatalf("%d was read as %d, before %x", want, got, c.rest)
		}
	})
}

// texts is a file with a row for each text. Its headers change at different paces.
func texts(t *testing.T, values ...string) (file []byte, headers []Header) {
	table := &change.Table{Columns: []change.Column{column("c", change.Text)}}
	envelope, container := NewEnvelope(table, "", false), NewContainer(table, Snappy)
	var b block
	for i, value := range values {
		var row Row
		row.String([]byte(value))
		n := int64(i)
		h := Header{Op: change.Op(i % 4), Sequence: n, ReadMillis: n / 3, Stamp: change.Stamp{Second: n / 5, File: strings.Repeat("f", i/7), Position: n << (i % 40)}}
		if headers = append(headers, h); envelope.Write(&b, &h, &row) != nil {
			t.Fatal("the row was not written")
		}
	}
	return slices.Concat(container.Header, container.Block(new([]byte), b.records, len(values))), headers
}

func TestEachRecordHasItsOwnEnvelope(t *testing.T) {
	file, headers := texts(t, make([]string, 300)...)
	b, _, err := readAll(file)
	if err != nil || b.Rows != len(headers) {
		t.Fatal(b.Rows, err)
	}
	for i, want := range headers {
		got := Header{want.Op, b.Sequence.Ints[i], change.Stamp{Second: b.SourceTime.Ints[i] / 1e6, File: string(b.LogFile.Bytes(i)), Position: b.LogPosition.Ints[i]}, b.ReadTime.Ints[i] / 1000}
		if uuid := string(b.UUID.Bytes(i)); got != want || string(b.ChangeType.Bytes(i)) != want.Op.String() || uuid[23:] != fmt.Sprintf("-%012x", i) {
			t.Fatalf("record %d is %s %+v, want %+v", i, uuid, got, want)
		}
	}
}

func TestReaderRefusesTextThatIsNotUTF8(t *testing.T) {
	for _, values := range [][]string{{"a", "\xff"}, {"\xc3", "\xa9"}, {"a\xc3", "", "\xa9b"}} {
		file, _ := texts(t, values...)
		if _, _, err := readAll(file); !errors.Is(err, ErrDamaged) {
			t.Errorf("%q gave %v", values, err)
		}
	}
}

// TestSchemaMatchesDatastream takes the documented additions out of our schema,
// and compares the rest with that of a real file of the same table.
func TestSchemaMatchesDatastream(t *testing.T) {
	file, err := os.Open("../../shared/datastream-files/mysql-cdc-alltypes-update.avro")
	if os.IsNotExist(err) {
		t.Skip("the real Datastream files are not beside the project")
	} else if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	in, err := goavro.NewOCFReader(file)
	if err != nil {
		t.Fatal(err)
	}
	parse := func(schema []byte) (top map[string]any, meta, payload map[string]any) {
		if err := json.Unmarshal(schema, &top); err != nil {
			t.Fatal(err)
		}
		fields := top["fields"].([]any)
		return top, fields[8].(map[string]any)["type"].(map[string]any), fields[9].(map[string]any)["type"].(map[string]any)
	}
	theirs, _, payload := parse(in.MetaData()["avro.schema"])

	kinds := map[string]change.Kind{
		"tinyint": change.Int32, "smallint": change.Int32, "mediumint": change.Int32, "int": change.Int32, "year": change.Int32,
		"bool": change.Int32, "other_bool": change.Int32, "bigint": change.Int64, "bit": change.Int64, "float": change.Float,
		"double": change.Double, "decimal": change.Decimal, "date": change.Date, "datetime": change.DateTime,
		"timestamp": change.Timestamp, "time": change.Duration, "blob": change.Bytes, "binary": change.Bytes,
	}
	table := &change.Table{Name: change.Name{Schema: "l1", Table: "AllDatatypeColumns"}}
	for _, field := range payload["fields"].([]any) {
		name := field.(map[string]any)["name"].(string)
		kind, ok := kinds[name[:len(name)-len("_column")]]
		if !ok {
			kind = change.Text
		}
		table.Columns = append(table.Columns, column(name, kind))
	}
	ours, meta, payload := parse(Schema(table))
	meta["fields"] = meta["fields"].([]any)[:7]
	for _, field := range payload["fields"].([]any) {
		delete(field.(map[string]any), "millrace")
	}
	if !reflect.DeepEqual(ours, theirs) {
		t.Errorf("ours:   %v\ntheirs: %v", ours, theirs)
	}
}
