package parquetfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/change"
	"millrace/change/row"
)

func TestEveryTypeComesBack(t *testing.T) {
	decimal := func(precision, scale int) change.Type {
		return change.Type{Kind: change.Decimal, Precision: precision, Scale: scale}
	}
	samples := map[change.Type][]string{
		{Kind: change.Bool}: {"true", "false"}, {Kind: change.Int32}: {"-2147483648", "7"}, {Kind: change.Int64}: {"-9223372036854775808", "9223372036854775807"},
		{Kind: change.Uint64}: {"18446744073709551615", "0"}, {Kind: change.Bits64}: {"9223372036854775808"}, {Kind: change.Duration}: {"-3020399000000"},
		{Kind: change.Float}: {"NaN", "-0", "0.10000000149011612"}, {Kind: change.Double}: {"-Inf", "5e-324"},
		{Kind: change.Text}: {"", "é\x00", "text"}, {Kind: change.JSON}: {`{ "a": 1.50 }`}, {Kind: change.Bytes}: {"", "AP8="},
		{Kind: change.Date}: {"0001-01-01", "1969-12-31"}, {Kind: change.DateTime}: {"9999-12-31T23:59:59.999999"}, {Kind: change.Timestamp}: {"1969-12-31T23:59:59.5Z"},
		{Kind: change.Time}: {"00:00:00", "23:59:59.000001"},
		decimal(9, 2):       {"-9999999.99", "0.00"}, decimal(18, 18): {"-0.999999999999999999"}, decimal(19, 0): {"-9999999999999999999", "128"},
		decimal(38, 1): {strings.Repeat("9", 37) + ".9", "-0.1"}, decimal(65, 30): {"-" + strings.Repeat("9", 35) + "." + strings.Repeat("0", 29) + "1"},
	}
	var fields []Field
	for of := range samples {
		fields = append(fields, Field{ID: len(fields) + 1, Name: fmt.Sprint("a.b ", len(fields)), Type: of})
	}
	// Every fifth row is NULL, and the last column has each row's position.
	const rows = groupRows + 50_000
	want := func(f Field, position int) string {
		if position%5 == 4 {
			return "NULL"
		}
		return samples[f.Type][position%len(samples[f.Type])]
	}
	all := append(slices.Clone(fields), Field{ID: 99, Name: "position", Type: change.Type{Kind: change.Text}})
	columns, chosen := make([]row.Vector, len(all)), make([]int32, rows)
	for i, f := range fields {
		var period row.Vector
		for at := range 30 {
			if text := want(f, at); text == "NULL" {
				period.AddNull()
			} else if err := period.AddText(text, f.Type); err != nil {
				t.Fatal(text, err)
			}
		}
		for at := range rows {
			columns[i].AddFrom(&period, at%30)
		}
	}
	for at := range chosen {
		chosen[at] = int32(at)
		columns[len(fields)].AddBytes(strconv.AppendInt(nil, int64(at), 10))
	}
	var file bytes.Buffer
	w, err := NewWriter(&file, all, false)
	if err == nil {
		err = w.Write(columns, chosen)
	}
	if _, failure := w.Close(); err != nil || failure != nil {
		t.Fatal(err, failure)
	}

	dense, scattered := roaring.New(), roaring.New()
	dense.AddRange(groupRows-3000, groupRows+3000)
	for at := uint32(0); at < rows; at += 997 {
		scattered.Add(at)
	}
	for _, wanted := range []*roaring.Bitmap{dense, scattered, roaring.BitmapOf(0, 40_001, 40_002, 99_999, groupRows-1, groupRows, rows-1)} {
		got := roaring.New()
		err := Read(bytes.NewReader(file.Bytes()), int64(file.Len()), append(all, Field{ID: 100}), wanted, func(positions []uint32, columns []row.Vector) error {
			for at, position := range positions {
				for i, f := range fields {
					text := "NULL"
					if !columns[i].Null[at] {
						text = columns[i].Text(at, f.Type)
					}
					if text != want(f, int(position)) {
						return fmt.Errorf("row %d has the %v %q, not %q", position, f.Type, text, want(f, int(position)))
					}
				}
				if got.Add(position); string(columns[len(fields)].Bytes(at)) != fmt.Sprint(position) || !columns[len(all)].Null[at] {
					return fmt.Errorf("row %d is row %s", position, columns[len(fields)].Bytes(at))
				}
			}
			return nil
		})
		if err != nil || !got.Equals(wanted) {
			t.Errorf("it gave %d rows of %d: %v", got.GetCardinality(), wanted.GetCardinality(), err)
		}
	}
}

func TestTextThatRepeatsKeepsItsValuesAndItsBounds(t *testing.T) {
	const rows = groupRows + 40_000
	patterns := []func(at int) string{
		func(int) string { return "one" },
		func(at int) string { return strconv.Itoa(at / 5000 % 7) },
		// Each row group meets the values in another order, and some only late.
		func(at int) string { return strconv.Itoa((at%3 + at/groupRows*2 + at/30_000) % 11) },
		func(at int) string { return []string{"", "NULL"}[at/9000%2] },
		// These outgrow the dictionary, and then repeat again.
		func(at int) string { return strconv.Itoa(min(max(at, 10_000), 50_000)) },
	}
	fields, columns, chosen := make([]Field, len(patterns)), make([]row.Vector, len(patterns)), make([]int32, rows)
	for i, pattern := range patterns {
		fields[i] = Field{ID: i + 1, Name: fmt.Sprint("c", i), Type: change.Type{Kind: change.Text}}
		for at := range chosen {
			if chosen[at] = int32(at); pattern(at) == "NULL" {
				columns[i].AddNull()
			} else {
				columns[i].AddBytes([]byte(pattern(at)))
			}
		}
	}
	var file bytes.Buffer
	w, err := NewWriter(&file, fields, false)
	if err == nil {
		err = w.Write(columns, chosen)
	}
	footer, failure := w.Close()
	if err != nil || failure != nil {
		t.Fatal(err, failure)
	}

	all := roaring.New()
	all.AddRange(0, rows)
	for _, wanted := range []*roaring.Bitmap{all, roaring.BitmapOf(1, 45_000, 99_999, groupRows, rows-1)} {
		var count uint64
		err := Read(bytes.NewReader(file.Bytes()), int64(file.Len()), fields, wanted, func(positions []uint32, got []row.Vector) error {
			count += uint64(len(positions))
			for at, position := range positions {
				for i := range fields {
					if row.Compare(&got[i], at, &columns[i], int(position), fields[i].Type) != 0 {
						return fmt.Errorf("row %d has %q in column %d, not %q", position, got[i].Bytes(at), i, patterns[i](int(position)))
					}
				}
			}
			return nil
		})
		if err != nil || count != wanted.GetCardinality() {
			t.Errorf("it gave %d rows of %d: %v", count, wanted.GetCardinality(), err)
		}
	}

	for g, first := range []int{0, groupRows} {
		for i, pattern := range patterns {
			var values []string
			nulls := 0
			for at := first; at < min(rows, first+groupRows); at++ {
				if columns[i].Null[at] {
					nulls++
				} else {
					values = append(values, pattern(at))
				}
			}
			got := statistics(t, footer, g, i)
			if want := fmt.Sprintf("%q to %q, %d values, %d NULL", slices.Min(values), slices.Max(values), len(values), nulls); got != want {
				t.Errorf("column %d of row group %d has %s, not %s", i, g, got, want)
			}
		}
	}
}

// An engine skips a file or a row group whose bounds leave out the value that it looks for.
func TestBoundsEncloseEmptyValues(t *testing.T) {
	// Each letter is a batch of that value, _ one of empty values, and a space ends a row group.
	for _, batches := range []string{"_", "_x", "x_", "__x", "x_x", "_ x", "x _", "_x__ x", "x_ __"} {
		for _, kind := range []change.Kind{change.Text, change.Bytes} {
			w, err := NewWriter(io.Discard, []Field{{ID: 1, Name: "c", Type: change.Type{Kind: kind}}}, false)
			if err != nil {
				t.Fatal(err)
			}
			groups := strings.Fields(batches)
			for _, group := range groups {
				for _, letter := range group {
					var v row.Vector
					v.AddBytes([]byte(strings.Trim(string(letter), "_")))
					err = errors.Join(err, w.Write([]row.Vector{v}, []int32{0}))
				}
				err = errors.Join(err, w.EndGroup())
			}
			footer, failure := w.Close()
			if err != nil || failure != nil {
				t.Fatal(err, failure)
			}
			for g, group := range groups {
				letters := strings.Split(group, "")
				want := strings.ReplaceAll(fmt.Sprintf("%q to %q, %d values, 0 NULL", slices.Min(letters), slices.Max(letters), len(letters)), "_", "")
				if got := statistics(t, footer, g, 0); got != want {
					t.Errorf("%s %q: row group %d has %s, not %s", kind, batches, g, got, want)
				}
			}
			file, err := table.DataFileFromMetadata(table.DataFileArgs{
				Schema: footer.Schema, Metadata: footer.Metadata, Format: iceberg.ParquetFile, FilePath: "f", FileSize: 1, Spec: *iceberg.UnpartitionedSpec,
			})
			if err != nil {
				t.Fatal(err)
			} else if lower := file.LowerBoundValues()[1]; len(lower) > 0 {
				t.Errorf("%s %q: the manifest has the lower bound %q", kind, batches, lower)
			}
		}
	}
}

func statistics(t *testing.T, footer Footer, group, column int) string {
	chunk, err := footer.Metadata.RowGroup(group).ColumnChunk(column)
	if err != nil {
		t.Fatal(err)
	}
	s, err := chunk.Statistics()
	if err != nil {
		t.Fatal(err)
	} else if s == nil || !s.HasMinMax() {
		return "no bounds"
	}
	return fmt.Sprintf("%q to %q, %d values, %d NULL", s.EncodeMin(), s.EncodeMax(), s.NumValues(), s.NullCount())
}

// writeValues returns a file of one column.
func writeValues(t *testing.T, field Field, rows int, value func(at int) []byte) []byte {
	var file bytes.Buffer
	var v row.Vector
	w, err := NewWriter(&file, []Field{field}, false)
	for at := 0; at < rows && err == nil; at++ {
		v.Reset()
		v.AddBytes(value(at))
		err = w.Write([]row.Vector{v}, []int32{0})
	}
	if _, failure := w.Close(); err != nil || failure != nil {
		t.Fatal(err, failure)
	}
	return file.Bytes()
}

// A reader cannot tell from the file how large the values of a dictionary are together.
func TestLargeTextThatRepeatsIsReadInBoundedBatches(t *testing.T) {
	const rows = 3000
	field, text := Field{ID: 1, Name: "c", Type: change.Type{Kind: change.Text}}, bytes.Repeat([]byte("x"), 60_000)
	file, all := writeValues(t, field, rows, func(int) []byte { return text }), roaring.New()
	all.AddRange(0, rows)
	largest, total := 0, 0
	err := Read(bytes.NewReader(file), int64(len(file)), []Field{field}, all, func(_ []uint32, columns []row.Vector) error {
		largest, total = max(largest, len(columns[0].Data)), total+len(columns[0].Data)
		return nil
	})
	if err != nil || total != rows*len(text) || largest > groupBytes+len(text) {
		t.Errorf("it read %d bytes, up to %d at once: %v", total, largest, err)
	}
}

func TestValuesThatShrinkAreCompressedAmongOthers(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for name, isRandom := range map[string]func(at int) bool{
		"every tenth": func(at int) bool { return at%10 == 0 }, "every other": func(at int) bool { return at%2 == 0 }, "the first half": func(at int) bool { return at < 200 },
	} {
		const rows, size = 400, 70_000
		least := 0
		file := writeValues(t, Field{ID: 1, Name: "c", Type: change.Type{Kind: change.Bytes}}, rows, func(at int) []byte {
			value := make([]byte, size)
			if isRandom(at) {
				n, _ := random.Read(value)
				least += n
			}
			return value
		})
		if len(file) > least+rows*size/10 {
			t.Errorf("where %s is random, the file has %d bytes, of which %d cannot shrink", name, len(file), least)
		}
	}
}
