package bigquery

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
	"millrace/change/row"
)

// maxBound keeps a long key out of the statement.
const maxBound = 100

// bounds are the least and the greatest value of a key's column in a segment.
// As constants, they let BigQuery skip the replica's other blocks and partitions.
type bounds struct {
	column    int
	of        change.Type
	low, high row.Vector // of one row each
	// open is true once a NULL has made the bounds useless.
	open bool
}

func (b *bounds) usable() bool {
	field := fieldType(b.of)
	return !b.open && clusterable(field) && (b.of.Kind != change.Decimal || field == bq.NumericFieldType)
}

func (b *bounds) compare(v *row.Vector, i int, w *row.Vector, j int) int {
	switch b.of.Kind {
	case change.Text, change.JSON:
		return bytes.Compare(v.Bytes(i), w.Bytes(j))
	case change.Decimal:
		vHigh, vLow := row.Int128(v.Bytes(i))
		wHigh, wLow := row.Int128(w.Bytes(j))
		return cmp.Or(cmp.Compare(vHigh, wHigh), cmp.Compare(vLow, wLow))
	case change.Uint64, change.Bits64:
		return cmp.Compare(uint64(v.Ints[i]), uint64(w.Ints[j]))
	}
	return cmp.Compare(v.Ints[i], w.Ints[j])
}

func (b *bounds) widen(v *row.Vector) {
	if b.open = b.open || slices.Contains(v.Null, true); !b.usable() {
		return
	}
	for row := range v.Null {
		if len(b.low.Null) == 0 || b.compare(v, row, &b.low, 0) < 0 {
			b.low.Reset()
			b.low.AddFrom(v, row)
		}
		if len(b.high.Null) == 0 || b.compare(v, row, &b.high, 0) > 0 {
			b.high.Reset()
			b.high.AddFrom(v, row)
		}
	}
}

// condition is empty if there is none to be had.
func (b *bounds) condition(column string) string {
	if !b.usable() || len(b.low.Null) == 0 || max(len(b.low.Data), len(b.high.Data)) > maxBound {
		return ""
	}
	return fmt.Sprintf("%s BETWEEN %s AND %s", column, b.literal(&b.low), b.literal(&b.high))
}

func (b *bounds) literal(v *row.Vector) string {
	switch field, text := fieldType(b.of), v.Text(0, b.of); field {
	case bq.IntegerFieldType, bq.BooleanFieldType:
		return text
	case bq.StringFieldType:
		return quoteText(text)
	default:
		return string(field) + " " + quoteText(text)
	}
}
