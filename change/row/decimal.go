package row

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"strings"
)

// DecimalBytes is the most that a decimal takes.
const DecimalBytes = 32

// Decimal is the unscaled value of a decimal of up to 76 digits.
type Decimal struct {
	Negative bool
	words    [DecimalBytes / 8]uint64 // the magnitude, least significant first
}

// Shift appends digits: it multiplies by a power of ten and adds them.
func (d *Decimal) Shift(power, digits uint64) {
	carry := digits
	for i, w := range d.words {
		hi, lo := bits.Mul64(w, power)
		sum, overflow := bits.Add64(lo, carry, 0)
		d.words[i], carry = sum, hi+overflow
	}
}

// Bytes returns Avro's form: big-endian, in the fewest bytes.
func (d *Decimal) Bytes(buf *[DecimalBytes]byte) []byte {
	var borrow uint64
	for i, w := range d.words {
		if d.Negative {
			w, borrow = bits.Sub64(0, w, borrow)
		}
		binary.BigEndian.PutUint64(buf[DecimalBytes-8*(i+1):], w)
	}
	return Shortest(buf[:])
}

// Shortest leaves out the leading bytes that only repeat a decimal's sign.
func Shortest(b []byte) []byte {
	for len(b) > 1 && b[0] == byte(int8(b[1])>>7) {
		b = b[1:]
	}
	return b
}

// Int128 returns the halves of a decimal of up to 38 digits in Avro's form.
func Int128(b []byte) (hi int64, lo uint64) {
	if len(b) > 0 && b[0] >= 0x80 {
		hi, lo = -1, ^uint64(0)
	}
	for _, c := range b {
		hi, lo = hi<<8|int64(lo>>56), lo<<8|uint64(c)
	}
	return hi, lo
}

// DecimalText prints a decimal in Avro's form with all the digits of its scale.
func DecimalText(b []byte, scale int) string {
	n, sign := new(big.Int).SetBytes(b), ""
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), 8*uint(len(b))), n)
		sign = "-"
	}
	digits := n.String()
	if scale == 0 {
		return sign + digits
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}
