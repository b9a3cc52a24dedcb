package mysql

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"millrace/avro"
	"millrace/change"
)

type counted struct{ bytes int }

func (c *counted) Append(_ int64, envelope, payload []byte) error {
	c.bytes += len(envelope) + len(payload)
	return nil
}

func TestRowsDoNotAllocate(t *testing.T) {
	latin := &codeTable{}
	latin.single[0xe9] = character{'é', true, true}
	samples := []struct {
		declaration
		stored, want string
	}{
		{declaration{dataType: "bigint", columnType: "bigint unsigned"}, "ffffffffffffffff", "18446744073709551615"},
		{declaration{dataType: "decimal", precision: 5, scale: 2}, "7ffffa", "\x02\x02\xfb"},
		{declaration{dataType: "datetime"}, "8000000000", ""},
		{declaration{dataType: "datetime", fraction: 6}, "99b2420000000001", ""},
		{declaration{dataType: "timestamp", fraction: 3}, "000000010010", ""},
		{declaration{dataType: "time", fraction: 1}, "7fffffe7", ""},
		{declaration{dataType: "varchar", charset: "latin1", octets: 9}, "02e998", "é?"},
		{declaration{dataType: "binary", octets: 3}, "017a", "7a0000"},
		{declaration{dataType: "set", columnType: "set('a','b')"}, "03", "a,b"},
		{declaration{dataType: "json"}, "15000000" + "0001001400" + "0b0001000b0c00" + "0a" + "000000000000f83f", `{"\n": 1.5}`},
	}
	table, image := &change.Table{}, make([]byte, bitmapSize(len(samples)))
	var extents []extent
	var transcoders []transcoder
	for _, sample := range samples {
		public, stored, err := sample.resolve()
		value, _ := hex.DecodeString(sample.stored)
		if err != nil {
			t.Fatal(err)
		}
		table.Columns, image = append(table.Columns, public), append(image, value...)
		extents, transcoders = append(extents, stored.extent()), append(transcoders, compile(public, &stored, latin.convert, fromLog, false))
	}

	var out output
	var sink counted
	values, envelope := make([][]byte, len(samples)), avro.NewEnvelope(table, "", false)
	allocations := testing.AllocsPerRun(100, func() {
		rest, err := splitImage(image, extents, values)
		if err != nil || len(rest) > 0 || out.transcode(transcoders, values) != nil || envelope.Write(&sink, &avro.Header{}, &out.Row) != nil {
			t.Fatal("the row was not read")
		}
	})
	if allocations != 0 {
		t.Errorf("a row takes %v allocations", allocations)
	}
	for _, sample := range samples {
		if !strings.Contains(string(out.Payload()), sample.want) {
			t.Errorf("%q lacks %q", out.Payload(), sample.want)
		}
	}
	for end := range image {
		if _, err := splitImage(slices.Clone(image[:end]), extents, values); err == nil {
			t.Errorf("the first %d bytes passed for a row", end)
		}
	}
}

func TestSmallDecimalsAgreeWithTheOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		precision := rapid.IntRange(1, maxSmallDigits).Draw(t, "precision")
		scale, negative := rapid.IntRange(0, precision).Draw(t, "scale"), rapid.Bool().Draw(t, "negative")
		var stored []byte
		for g, _ := groupsOf(make([]byte, decimalSize(precision, scale)), precision, scale); len(g.rest) > 0; {
			_, digits := g.next()
			group := binary.BigEndian.AppendUint64(nil, rapid.Uint64Max(powersOfTen[digits]-1).Draw(t, "group"))
			stored = append(stored, group[8-groupBytes[digits]:]...)
		}
		stored[0] ^= 0x80
		for i := 0; negative && i < len(stored); i++ {
			stored[i] = ^stored[i]
		}
		var want, logged, sent output
		d, text := storedDecimal(stored, precision, scale), appendDecimal(nil, stored, precision, scale)
		want.Decimal(&d)
		err := errors.Join(decimalTranscoder(precision, scale, fromLog)(&logged, stored), decimalTranscoder(precision, scale, fromResult)(&sent, text))
		if err != nil || !bytes.Equal(logged.Payload(), want.Payload()) || !bytes.Equal(sent.Payload(), want.Payload()) {
			t.Fatalf("%s gave %x and %x, want %x: %v", text, logged.Payload(), sent.Payload(), want.Payload(), err)
		}
	})
}
