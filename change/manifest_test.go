package change

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/fuzztest"
)

func sampleCut(t testing.TB) (*Cut, []byte) {
	name := Name{Schema: "s", Table: "t"}
	cut := &Cut{
		Format: Format, Stream: "S", Number: 2, Time: time.Unix(1e9, 0).UTC(), Schemas: "schemas", Previous: 7,
		Files:      []File{{Name: "f", Table: name, Rows: 1, CRC32C: 5}},
		Events:     []Event{{Kind: SchemaChanged, Table: name, Schema: &Table{Name: name, Columns: []Column{{Name: "c", Type: Type{Kind: Text}}}, Key: []int{0}}}},
		Checkpoint: Checkpoint{Position: Position{State: []byte("{}")}},
	}
	data, err := cut.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return cut, data
}

func TestNoFlippedBitChangesACut(t *testing.T) {
	want, data := sampleCut(t)
	if got, err := DecodeCut("cut", data); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%+v, %v", got, err)
	}
	for bit := range 8 * len(data) {
		flipped := slices.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		if got, err := DecodeCut("cut", flipped); err == nil {
			if !reflect.DeepEqual(got, want) {
				t.Errorf("it took %s", flipped)
			}
		} else if !errors.Is(err, ErrDamaged) {
			t.Errorf("%s gave %v", flipped, err)
		}
	}
	for end := range len(data) - 1 {
		if _, err := DecodeCut("cut", data[:end]); err == nil {
			t.Errorf("it took the first %d bytes", end)
		}
	}
}

func TestOtherFormatsAreRefused(t *testing.T) {
	first, _ := (&Cut{Format: 1}).Encode()
	for stored, fix := range map[string]string{
		`{"format": 99, "files": "of another kind"}`: "upgrade Millrace",
		`{"format": 1}`: "begin again",
		string(first):   "begin again",
	} {
		_, err := DecodeCut("cut", []byte(stored))
		if !IsProblem(err) || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), fix) {
			t.Errorf("%s gave %v", stored, err)
		}
	}
}

func TestChecksumsAreRequired(t *testing.T) {
	if _, err := DecodeCut("cut", []byte(`{"format": 2, "number": 1}`)); !errors.Is(err, ErrDamaged) {
		t.Errorf("a cut without its own gave %v", err)
	}
	if _, err := new(Cut).DecodeSchemas([]byte("[]")); !errors.Is(err, ErrDamaged) {
		t.Errorf("a cut without that of its schemas gave %v", err)
	}
}

func FuzzCut(f *testing.F) {
	_, data := sampleCut(f)
	f.Add(data)
	f.Add(append(slices.Clone(data[:bytes.LastIndex(data, []byte(sumKey))]), '}'))
	f.Fuzz(func(t *testing.T, data []byte) {
		var cut *Cut
		var err error
		if fuzztest.Bounded(t, len(data), func() { cut, err = DecodeCut("cut", data) }); err != nil {
			return
		}
		_, _ = cut.DecodeSchemas(data)
		stored, err := cut.Encode()
		if err != nil {
			return
		}
		if again, err := DecodeCut("cut", stored); err != nil || again.Sum != cut.Sum {
			t.Errorf("%s is not read back: %v", stored, err)
		}
	})
}
