package filter

import (
	"bytes"
	"cmp"
	"fmt"
	"math/big"
	"strings"
	"time"

	"millrace/change"
	"millrace/change/row"
	"millrace/internal/collation"
)

// cell is one value, of a row or of the condition.
type cell struct {
	// absent is true if the value's kind has NULL for it. whole is a whole number or a time, and text is Text.
	absent bool
	whole  int64
	text   []byte
	// value is needed only for the other kinds.
	value row.Vector
	// original is the source's text for a value that its kind cannot hold, such as a zero date or infinity.
	original []byte
	// double is a value of the condition's for a FLOAT or a DOUBLE. Both sources widen a FLOAT to compare it with one.
	double *float64
	// weights are those of collated text, once it has been weighed.
	weights []byte
	weighed bool
}

func (c *cell) null() bool { return c.absent && c.original == nil }

// unpack sets the other fields from value.
func (c *cell) unpack() {
	c.absent, c.text, c.weighed = c.value.Null[0], c.value.Data, false
	if len(c.value.Ints) > 0 {
		c.whole = c.value.Ints[0]
	}
}

// order compares the values of one column that are not NULL.
type order struct {
	column    change.Column
	dialect   change.Dialect
	rule      Rule
	collation *collation.Collation
	// year is as in a Comparison. inList is true for IN.
	year, inList bool
	// whole is true for Int32 and Int64, and text for Text.
	whole, text bool
}

// orderOf returns nil once the condition is refused.
func (b *binder) orderOf(slot int, ranks bool) *order {
	if b.err != nil {
		return nil
	}
	how := b.comparisons[slot]
	o := &order{column: b.table.Columns[b.Columns[slot]], dialect: b.table.Dialect, rule: how.Rule, year: how.Year}
	o.whole, o.text = isWhole(o.column.Type), o.column.Kind == change.Text
	if how.Rule == Collated {
		o.collation = collation.Named(how.Collation)
	}
	switch c := o.column; {
	case c.Kind == change.JSON || c.Kind == change.Text && how.Rule == Opaque:
		b.refuse(fmt.Sprintf("compares %s, and only the source can compare values of its type %s", c.Name, c.SourceType), "test it only with IS NULL, or filter by another column")
	case c.Kind == change.Text && how.Rule == Collated && o.collation == nil:
		b.refuse(fmt.Sprintf("compares %s, and only the source knows its collation %s", c.Name, how.Collation), "filter by another column, or give it a collation such as utf8mb4_unicode_ci")
	case c.Kind == change.Text && ranks && how.Rule != Collated && how.Rule != Numeric:
		b.refuse(fmt.Sprintf("asks for the order of %s, which only the source knows", c.Name), "compare it with =, <> or IN")
	default:
		return o
	}
	return nil
}

func (o *order) compare(a, b *cell) int {
	switch {
	case a.absent || b.absent:
		return strings.Compare(o.rank(a), o.rank(b))
	case o.whole:
		return cmp.Compare(a.whole, b.whole)
	case o.text:
		return o.compareText(a, b)
	case row.Floating(o.column.Type):
		x, y := a.float(o.column.Kind), b.float(o.column.Kind)
		return -cmp.Compare(-x, -y) // so that NaN is last, as PostgreSQL has it
	}
	return row.Compare(&a.value, 0, &b.value, 0, o.column.Type)
}

func isWhole(t change.Type) bool { return t.Kind == change.Int32 || t.Kind == change.Int64 }

func (o *order) compareText(a, b *cell) int {
	x, y := a.text, b.text
	switch {
	case bytes.Equal(x, y):
		return 0
	case o.rule == Collated:
		if order, ok := o.collation.CompareASCII(x, y); ok {
			return order
		}
		return o.collation.CompareWeights(o.weigh(a), o.weigh(b))
	case o.rule == Padded:
		return bytes.Compare(bytes.TrimRight(x, " "), bytes.TrimRight(y, " "))
	case o.rule == Numeric:
		first, isNumber := new(big.Rat).SetString(string(x))
		second, isOne := new(big.Rat).SetString(string(y))
		if isNumber && isOne {
			return first.Cmp(second)
		}
		return strings.Compare(o.rank(a), o.rank(b))
	}
	return bytes.Compare(x, y)
}

func (o *order) weigh(c *cell) []byte {
	if !c.weighed {
		c.weights, c.weighed = o.collation.AppendWeights(c.weights[:0], c.text), true
	}
	return c.weights
}

func (c *cell) float(kind change.Kind) float64 {
	if c.double != nil {
		return *c.double
	}
	return c.value.Float(0, kind)
}

// rank is text that has the order of a value among those that no kind holds.
func (o *order) rank(c *cell) string {
	text := string(c.original)
	if c.original == nil && o.text {
		text = string(c.text)
	}
	switch lower := strings.ToLower(text); {
	case lower == "-infinity":
		return ""
	case strings.HasSuffix(lower, " bc"):
		return "!"
	case lower == "nan":
		return "~~~"
	case lower == "infinity":
		return "~~"
	case c.original != nil && o.dialect == change.PostgreSQL: // after the year 9999, or 24:00
		return "~" + text
	case c.original != nil: // MySQL's dates with zeros
		return text
	case o.column.Kind.Dated():
		return time.UnixMicro(c.whole).UTC().Format(time.DateTime)
	}
	return "0"
}
