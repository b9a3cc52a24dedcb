package parquetfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"millrace/change"
	"millrace/change/row"
)

// sample is a column of random values, each with what it sorts by in Parquet's statistics.
type sample struct {
	row.Vector
	// keys are nil for NULL.
	keys []*sortKey
}

type sortKey struct {
	number *big.Float
	text   []byte
	// odd is true for NaN, and for text that is too long for a bound.
	odd bool
}

func (k *sortKey) compare(o *sortKey) int {
	if k.number != nil {
		return k.number.Cmp(o.number)
	}
	return bytes.Compare(k.text, o.text)
}

func wholeKey(n *big.Int) *sortKey { return &sortKey{number: new(big.Float).SetInt(n)} }

func floatKey(f float64) *sortKey {
	if math.IsNaN(f) {
		return &sortKey{odd: true}
	}
	return &sortKey{number: big.NewFloat(f)}
}

func signedKey(bigEndian []byte) *sortKey {
	n := new(big.Int).SetBytes(bigEndian)
	if bigEndian[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bigEndian))))
	}
	return wholeKey(n)
}

// add appends the value that a seed stands for.
func (s *sample) add(t change.Type, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	n := int64(random.Uint64()) >> random.IntN(64)
	f := []float64{0, math.Copysign(0, -1), math.Inf(-1), float64(n), float64(n) / 7, math.NaN()}[min(random.IntN(5)+random.IntN(20_000)/19_999*5, 5)]
	key := wholeKey(big.NewInt(n))
	switch t.Kind {
	case change.Bool:
		s.AddInt(n & 1)
		key = wholeKey(big.NewInt(n & 1))
	case change.Int32:
		s.AddInt(n >> 32)
		key = wholeKey(big.NewInt(n >> 32))
	case change.Date:
		s.AddInt(n >> 44 * day)
		key = wholeKey(big.NewInt(n >> 44))
	case change.Uint64:
		s.AddInt(n)
		key = wholeKey(new(big.Int).SetUint64(uint64(n)))
	case change.Float:
		s.AddInt(int64(math.Float32bits(float32(f))))
		key = floatKey(float64(float32(f)))
	case change.Double:
		s.AddInt(int64(math.Float64bits(f)))
		key = floatKey(f)
	case change.Decimal:
		wide := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(n)), random.Uint64())[:t.Precision*2/5]
		s.AddBytes(row.Shortest(wide))
		key = signedKey(wide)
	case change.Text, change.Bytes:
		key = &sortKey{text: make([]byte, random.IntN(24)+random.IntN(20_000)/19_999*2*pageBytes)}
		for i := range key.text {
			key.text[i] = byte(random.Uint32())
		}
		key.odd = len(key.text) > maxBound
		s.AddBytes(key.text)
	default:
		s.AddInt(n)
	}
	s.keys = append(s.keys, key)
}

// newSample has stretches that differ in how many values they draw from, how long those repeat, and how many are NULL.
func newSample(random *rand.Rand, t change.Type, rows int) *sample {
	s := new(sample)
	for len(s.keys) < rows {
		first, distinct := random.Uint64N(5), []uint64{1, 2, 5, 300, 3000, 1 << 60}[random.IntN(6)]
		run, nulls := []int{1, 1, 20, 3000}[random.IntN(4)], []float64{0, 0, 0.01, 0.5, 1}[random.IntN(5)]
		for end := min(rows, len(s.keys)+random.IntN(30_000)+1); len(s.keys) < end; {
			seed, null := first+random.Uint64N(distinct), random.Float64() < nulls
			if null {
				s.AddNull()
				s.keys = append(s.keys, nil)
			} else {
				s.add(t, seed)
			}
			last := len(s.keys) - 1
			for left := random.IntN(run); left > 0 && len(s.keys) < end && (null || !s.keys[last].odd); left-- {
				s.AddFrom(&s.Vector, last)
				s.keys = append(s.keys, s.keys[last])
			}
		}
	}
	return s
}

// The library decodes what the writer has encoded. Each page and each row group must have the very bounds of its values.
func TestRandomColumnsKeepTheirValuesAndBounds(t *testing.T) {
	var fields []Field
	for _, kind := range []change.Kind{change.Bool, change.Int32, change.Int64, change.Date, change.Uint64, change.Float, change.Double, change.Bytes, change.Text, change.Text, change.Text} {
		fields = append(fields, Field{Type: change.Type{Kind: kind}})
	}
	for _, precision := range []int{9, 18, 19, 30, 38} {
		fields = append(fields, Field{Type: change.Type{Kind: change.Decimal, Precision: precision}})
	}
	for i := range fields {
		fields[i].ID, fields[i].Name = i+1, fmt.Sprint("c", i)
	}
	for seed, rows := range []int{1, 7, 9, 100, 5000, 40_000, 60_000, groupRows + 9000} {
		t.Run(fmt.Sprint(rows, " rows"), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			var samples []*sample
			for _, f := range fields {
				samples = append(samples, newSample(random, f.Type, rows))
			}
			data := writeSamples(t, random, fields, samples)
			checkValues(t, random, data, fields, samples)
			checkBounds(t, data, samples)
		})
	}
}

// writeSamples gives some batches whole, and others as rows of a longer vector.
func writeSamples(t *testing.T, random *rand.Rand, fields []Field, samples []*sample) []byte {
	var out bytes.Buffer
	w, err := NewWriter(&out, fields, false)
	for at, total := 0, len(samples[0].keys); at < total && err == nil; {
		count, whole := min(total-at, 1+random.IntN(row.BatchRows)), random.IntN(2) == 0
		columns, rows := make([]row.Vector, len(samples)), make([]int32, count)
		for n := range rows {
			if rows[n] = int32(at + n); whole {
				rows[n] = int32(n)
			}
			for i, s := range samples {
				if whole {
					columns[i].AddFrom(&s.Vector, at+n)
				} else {
					columns[i] = s.Vector
				}
			}
		}
		if err, at = w.Write(columns, rows), at+count; total < groupRows && random.IntN(20) == 0 {
			err = cmp.Or(err, w.EndGroup())
		}
	}
	if footer, failure := w.Close(); err != nil || failure != nil || footer.Size != int64(out.Len()) {
		t.Fatal(err, failure, footer.Size, out.Len())
	}
	return out.Bytes()
}

func checkValues(t *testing.T, random *rand.Rand, data []byte, fields []Field, samples []*sample) {
	total := len(samples[0].keys)
	for _, gap := range []int{1, 2, 100, 40_000} {
		wanted, got := roaring.New(), roaring.New()
		for at := 0; at < total; at += random.IntN(gap) {
			end := min(total, at+1+random.IntN([]int{1, 3000}[random.IntN(2)]))
			wanted.AddRange(uint64(at), uint64(end))
			at = end
		}
		err := Read(bytes.NewReader(data), int64(len(data)), fields, wanted, func(positions []uint32, columns []row.Vector) error {
			got.AddMany(positions)
			for i, s := range samples {
				for at, position := range positions {
					if !bytes.Equal(exactly(&columns[i], at, fields[i].Kind), exactly(&s.Vector, int(position), fields[i].Kind)) {
						return fmt.Errorf("row %d has another %v", position, fields[i].Type)
					}
				}
			}
			return nil
		})
		if err != nil || !got.Equals(wanted) {
			t.Errorf("it gave %d rows of %d: %v", got.GetCardinality(), wanted.GetCardinality(), err)
		}
	}
}

func exactly(v *row.Vector, at int, kind change.Kind) []byte {
	if v.Null[at] {
		return nil
	} else if kind == change.Text || kind == change.Bytes || kind == change.Decimal {
		return append([]byte{1}, v.Bytes(at)...)
	}
	return binary.AppendVarint(nil, v.Ints[at])
}

func checkBounds(t *testing.T, data []byte, samples []*sample) {
	in := orFail(file.NewParquetReader(bytes.NewReader(data)))(t)
	for g, first := 0, int64(0); g < in.NumRowGroups(); g++ {
		group, indexes := in.MetaData().RowGroup(g), orFail(in.GetPageIndexReader().RowGroup(g))(t)
		for i, s := range samples {
			keys, of := s.keys[first:][:group.NumRows()], in.MetaData().Schema.Column(i).PhysicalType()
			stored := in.MetaData().RowGroups[g].Columns[i].MetaData.Statistics
			if err := wrongBounds(keys, stored.MinValue, stored.MaxValue, stored.GetNullCount(), of); err != nil {
				t.Errorf("column %d of row group %d: %v", i, g, err)
			}
			if stored.MinValue == nil {
				continue
			}
			bounds, pages := orFail(indexes.GetColumnIndex(i))(t), orFail(indexes.GetOffsetIndex(i))(t).GetPageLocations()
			for p, page := range slices.Backward(pages) {
				least, most := append([]byte{}, bounds.GetMinValues()[p]...), append([]byte{}, bounds.GetMaxValues()[p]...)
				if bounds.GetNullPages()[p] {
					least, most = nil, nil
				}
				if err := wrongBounds(keys[page.FirstRowIndex:], least, most, bounds.GetNullCounts()[p], of); err != nil {
					t.Errorf("page %d of column %d of row group %d: %v", p, i, g, err)
				}
				keys = keys[:page.FirstRowIndex]
			}
		}
		first += group.NumRows()
	}
}

func orFail[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wrongBounds(keys []*sortKey, least, most []byte, nulls int64, of parquet.Type) error {
	present := slices.DeleteFunc(slices.Clone(keys), func(k *sortKey) bool { return k == nil })
	odd := slices.ContainsFunc(present, func(k *sortKey) bool { return k.odd })
	switch {
	case nulls != int64(len(keys)-len(present)):
		return fmt.Errorf("it counts %d NULLs, not %d", nulls, len(keys)-len(present))
	case least == nil && most == nil && (odd || len(present) == 0):
		return nil
	case least == nil || most == nil || len(present) == 0 || odd && of != parquet.Types.ByteArray:
		return fmt.Errorf("it has the bounds %x and %x for %d values", least, most, len(present))
	}
	low, high := storedKey(least, of), storedKey(most, of)
	if low.compare(slices.MinFunc(present, (*sortKey).compare)) != 0 || high.compare(slices.MaxFunc(present, (*sortKey).compare)) != 0 {
		return fmt.Errorf("%x and %x are not its least and its greatest value", least, most)
	}
	if float := of == parquet.Types.Float || of == parquet.Types.Double; float && (low.number.Sign() == 0 && !low.number.Signbit() || high.number.Sign() == 0 && high.number.Signbit()) {
		return fmt.Errorf("%x and %x leave out a zero", least, most)
	}
	return nil
}

func storedKey(b []byte, of parquet.Type) *sortKey {
	switch of {
	case parquet.Types.ByteArray:
		return &sortKey{text: b}
	case parquet.Types.Float:
		return floatKey(float64(math.Float32frombits(binary.LittleEndian.Uint32(b))))
	case parquet.Types.Double:
		return floatKey(math.Float64frombits(binary.LittleEndian.Uint64(b)))
	case parquet.Types.FixedLenByteArray:
		return signedKey(b)
	}
	b = slices.Clone(b)
	slices.Reverse(b)
	return signedKey(b)
}
