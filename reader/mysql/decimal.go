package mysql

import (
	"bytes"
	"strconv"

	"millrace/change/row"
)

var powersOfTen = [...]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// MySQL stores a decimal in groups of nine digits, counted from the point both
// ways. groupBytes is the size of a group with that many digits.
var groupBytes = [...]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}

func decimalSize(precision, scale int) int {
	whole := precision - scale
	return whole/9*4 + groupBytes[whole%9] + scale/9*4 + groupBytes[scale%9]
}

// decimalGroups walks a stored decimal. Its first bit is set unless it is
// negative, in which case every bit is inverted.
type decimalGroups struct {
	rest            []byte
	whole, fraction int // digits left
	invert, first   byte
}

func groupsOf(b []byte, precision, scale int) (g decimalGroups, negative bool) {
	g = decimalGroups{rest: b, whole: precision - scale, fraction: scale, first: 0x80}
	if b[0]&0x80 == 0 {
		g.invert = 0xff
	}
	return g, g.invert != 0
}

func (g *decimalGroups) next() (value uint64, digits int) {
	if g.whole > 0 {
		digits = (g.whole-1)%9 + 1
		g.whole -= digits
	} else {
		digits = min(g.fraction, 9)
		g.fraction -= digits
	}
	for _, c := range g.rest[:groupBytes[digits]] {
		value, g.first = value<<8|uint64(c^g.invert^g.first), 0
	}
	g.rest = g.rest[groupBytes[digits]:]
	return value, digits
}

func storedDecimal(b []byte, precision, scale int) (d row.Decimal) {
	var g decimalGroups
	for g, d.Negative = groupsOf(b, precision, scale); len(g.rest) > 0; {
		value, digits := g.next()
		d.Shift(powersOfTen[digits], value)
	}
	return d
}

// maxSmallDigits is how many digits always fit into an int64.
const maxSmallDigits = 18

// smallStoredDecimal compiles a faster storedDecimal for a precision that fits an int64.
func smallStoredDecimal(precision, scale int) func(b []byte) int64 {
	var groups []int // the digits of each
	for g, _ := groupsOf(make([]byte, decimalSize(precision, scale)), precision, scale); len(g.rest) > 0; {
		_, digits := g.next()
		groups = append(groups, digits)
	}
	return func(b []byte) int64 {
		sign := int64(b[0]>>7) - 1
		var v uint64
		first := uint64(0x80)
		for _, digits := range groups {
			size := groupBytes[digits]
			group := (bigEndian(b[:size]) ^ uint64(sign) ^ first<<(8*size-8)) & (1<<(8*size) - 1)
			v, b, first = v*powersOfTen[digits]+group, b[size:], 0
		}
		return (int64(v) ^ sign) - sign
	}
}

func smallSentDecimal(text []byte) (v int64) {
	for _, c := range text {
		if c >= '0' {
			v = v*10 + int64(c-'0')
		}
	}
	if len(text) > 0 && text[0] == '-' {
		return -v
	}
	return v
}

// sentDecimal reads a decimal that the server printed with all its scale.
func sentDecimal(text []byte) (d row.Decimal) {
	var value uint64
	digits := 0
	for _, c := range text {
		if c == '-' {
			d.Negative = true
		} else if c != '.' {
			if value, digits = value*10+uint64(c-'0'), digits+1; digits == 9 {
				d.Shift(powersOfTen[digits], value)
				value, digits = 0, 0
			}
		}
	}
	d.Shift(powersOfTen[digits], value)
	return d
}

// appendDecimal prints a stored decimal as the server does.
func appendDecimal(dst, b []byte, precision, scale int) []byte {
	g, negative := groupsOf(b, precision, scale)
	if negative {
		dst = append(dst, '-')
	}
	start := len(dst)
	for g.whole > 0 {
		value, digits := g.next()
		dst = appendPadded(dst, int(value), digits)
	}
	if dst = append(dst[:start], bytes.TrimLeft(dst[start:], "0")...); len(dst) == start {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for g.fraction > 0 {
		value, digits := g.next()
		dst = appendPadded(dst, int(value), digits)
	}
	return dst
}

// appendPadded prints a number with at least that many digits.
func appendPadded(b []byte, v, digits int) []byte {
	for ; digits > 1 && uint64(v) < powersOfTen[digits-1]; digits-- {
		b = append(b, '0')
	}
	return strconv.AppendInt(b, int64(v), 10)
}
