package postgres

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/fuzztest"
)

// samples are a type, the type of its elements if it has any, and a value as the log has it.
var samples = []struct {
	oid, element uint32
	text         string
}{
	{pgtype.BoolOID, 0, "t"}, {pgtype.Int8OID, 0, "-9223372036854775808"}, {pgtype.Float4OID, 0, "0.1"}, {pgtype.NumericOID, 0, "-12.50"}, {moneyOID, 0, "-$1,234.50"},
	{pgtype.TextOID, 0, "né"}, {pgtype.ByteaOID, 0, `\x00ff`}, {pgtype.JSONBOID, 0, `{"a": 1}`}, {pgtype.DateOID, 0, "2024-02-29"}, {pgtype.TimeOID, 0, "01:02:03.5"},
	{pgtype.TimestamptzOID, 0, "2001-09-09 01:46:40.5+00"}, {pgtype.TimetzOID, 0, "01:02:03-05:30"}, {pgtype.IntervalOID, 0, "P-1Y2DT-3.5S"},
	{pgtype.Int4ArrayOID, pgtype.Int4OID, "[0:1][1:1]={{1},{NULL}}"}, {pgtype.TextArrayOID, pgtype.TextOID, `{"a \"b",c}`},
	{pgtype.ByteaArrayOID, pgtype.ByteaOID, `{"\\x00"}`}, {pgtype.Float8ArrayOID, pgtype.Float8OID, "{0.5,NaN}"},
}

// sampled is a relation of all the samples, and a tuple with their values.
func sampled() (r *relation, bases []uint32, tuple []byte) {
	r, tuple = &relation{schema: &change.Table{Dialect: change.PostgreSQL}}, binary.BigEndian.AppendUint16([]byte{'N'}, uint16(len(samples)))
	for i, s := range samples {
		e := &entry{types: map[uint32]*dataType{s.oid: {OID: s.oid, Element: s.element}}}
		c := (&Source{server: server{moneyScale: 2}}).column(e, attribute{Name: string(rune('a' + i)), Type: s.oid, Modifier: 7<<16 + 2 + modifierBase}, false)
		r.schema.Columns, r.transcoders, r.places = append(r.schema.Columns, c), append(r.transcoders, fromText(c, s.oid)), append(r.places, i)
		r.Columns, bases = append(r.Columns, new(pglogrepl.RelationMessageColumn)), append(bases, s.oid)
		tuple = append(binary.BigEndian.AppendUint32(append(tuple, present), uint32(len(s.text))), s.text...)
	}
	return r, bases, tuple
}

type discard struct{}

func (discard) Append(int64, []byte, []byte) error { return nil }

// writer takes a tuple all the way to its record.
func writer(r *relation) func(tuple []byte) (*output, error) {
	envelope, header, o := avro.NewEnvelope(r.schema, "", false), new(avro.Header), new(output)
	var cells []cell
	return func(tuple []byte) (_ *output, err error) {
		if cells, _, err = r.tuple(cells, tuple); err != nil {
			return nil, err
		} else if _, err = r.transcode(o, cells); err != nil {
			return nil, err
		}
		return o, envelope.Write(discard{}, header, &o.Row)
	}
}

func TestRowsDoNotAllocate(t *testing.T) {
	r, _, tuple := sampled()
	write := writer(r)
	if allocations := testing.AllocsPerRun(100, func() {
		if _, err := write(tuple); err != nil {
			t.Fatal(err)
		}
	}); allocations > 0 {
		t.Errorf("a row takes %v allocations", allocations)
	}
}

func FuzzTuple(f *testing.F) {
	r, _, tuple := sampled()
	f.Add(tuple)
	f.Fuzz(func(t *testing.T, tuple []byte) {
		fuzztest.Bounded(t, len(tuple), func() {
			o, err := writer(r)(tuple)
			if err != nil {
				return
			}
			for i, v := range o.Values(r.schema.Columns, nil) {
				if avro.Element(r.schema.Columns[i].Form) != "" && !v.IsNull() && !json.Valid(v.Bytes()) {
					t.Errorf("an array has become %q", v.Bytes())
				}
			}
		})
	})
}

func FuzzCopy(f *testing.F) {
	r, bases, _ := sampled()
	for i, s := range samples {
		f.Add(uint8(i), append(binary.BigEndian.AppendUint32([]byte{0, 1}, uint32(len(s.text))), s.text...))
		f.Add(uint8(i), []byte("\x00\x01\x00\x00\x00\x0d[\x9b\x9b\x9b\x9b\x9b\x9b\x9b\x9b]={}"))
		f.Add(uint8(i), []byte("\x00\x01\x00\x00\x00\x08\x80\x00\x00\x00\x00\x00\x00\x01"))
	}
	f.Fuzz(func(t *testing.T, at uint8, row []byte) {
		i := int(at) % len(samples)
		_, transcode := fromCopy(r.schema.Columns[i], bases[i], nil)
		envelope := avro.NewEnvelope(&change.Table{Dialect: change.PostgreSQL, Columns: r.schema.Columns[i : i+1]}, "", true)
		rows := &copyReader{begun: true, transcoders: []transcoder{transcode}, emit: func(row *avro.Row) error { return envelope.Write(discard{}, new(avro.Header), row) }}
		fuzztest.Bounded(t, len(row), func() {
			if _, err := rows.Write(row); err != nil && !errors.Is(err, errBadValue) {
				t.Error(err)
			}
		})
	})
}
