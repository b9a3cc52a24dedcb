package row

import (
	"bytes"
	"cmp"
	"math"

	"millrace/change"
)

// Compare orders two values of one type. NULL is first, NaN is last, and text goes by its bytes.
func Compare(a *Vector, i int, b *Vector, j int, t change.Type) int {
	switch {
	case a.Null[i] || b.Null[j]:
		return compareBools(b.Null[j], a.Null[i])
	case t.Kind == change.Text || t.Kind == change.JSON || t.Kind == change.Bytes:
		return bytes.Compare(a.Bytes(i), b.Bytes(j))
	case t.Kind == change.Decimal:
		return compareDecimals(Shortest(a.Bytes(i)), Shortest(b.Bytes(j)))
	case t.Kind == change.Uint64 || t.Kind == change.Bits64:
		return cmp.Compare(uint64(a.Ints[i]), uint64(b.Ints[j]))
	case Floating(t):
		x, y := a.Float(i, t.Kind), b.Float(j, t.Kind)
		return cmp.Or(compareBools(math.IsNaN(x), math.IsNaN(y)), cmp.Compare(x, y))
	}
	return cmp.Compare(a.Ints[i], b.Ints[j])
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func compareDecimals(a, b []byte) int {
	negative := a[0] >= 0x80
	longer := cmp.Compare(len(a), len(b))
	if negative {
		longer = -longer
	}
	return cmp.Or(compareBools(b[0] >= 0x80, negative), longer, bytes.Compare(a, b))
}
