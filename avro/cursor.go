package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strconv"

	"millrace/change"
	"millrace/change/row"
)

// cursor reads Avro's primitives. After bad input it yields zeros.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) long() int64 {
	if len(c.rest) >= 8 { // most end within a word, and need no loop
		word := binary.LittleEndian.Uint64(c.rest)
		if ends := ^word & 0x8080808080808080; ends != 0 {
			c.rest = c.rest[bits.TrailingZeros64(ends)/8+1:]
			word &= (ends ^ (ends - 1)) & 0x7f7f7f7f7f7f7f7f
			word = word&0x007f007f007f007f | word&0x7f007f007f007f00>>1
			word = word&0x00003fff00003fff | word&0x3fff00003fff0000>>2
			word = word&0x000000000fffffff | word&0x0fffffff00000000>>4
			return int64(word>>1) ^ -int64(word&1)
		}
	}
	v, n := binary.Varint(c.rest)
	if n <= 0 {
		c.bad = true
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

func (c *cursor) take(n int64) []byte {
	if uint64(n) > uint64(len(c.rest)) {
		c.bad = true
		return make([]byte, 8)
	}
	b := c.rest[:n]
	c.rest = c.rest[n:]
	return b
}

func (c *cursor) bytes() []byte {
	if rest := c.rest; len(rest) > 64 && rest[0]&0x81 == 0 { // a length of one byte
		end := 1 + int(rest[0]>>1)
		c.rest = rest[end:]
		return rest[1:end]
	}
	return c.take(c.long())
}

// skipSame passes over some fields if they are these.
func (c *cursor) skipSame(fields []byte) (same bool) {
	if len(fields) > 0 {
		c.rest, same = bytes.CutPrefix(c.rest, fields)
	}
	return same
}

func (c *cursor) skipArray(item func()) {
	for n := c.long(); n > 0 && !c.bad; n = c.long() {
		for ; n > 0 && !c.bad; n-- {
			item()
		}
	}
}

// value reads a nullable field.
func (c *cursor) value(v *row.Vector, kind change.Kind) {
	if c.take(1)[0] == branchNull {
		v.AddNull()
		return
	}
	switch kind {
	case change.Text, change.JSON, change.Decimal:
		v.AddBytes(c.bytes())
	case change.Bytes:
		var err error
		v.Data, err = hex.AppendDecode(v.Data, c.bytes())
		c.bad = c.bad || err != nil
		v.AddBytes(nil)
	case change.Uint64:
		n, err := strconv.ParseUint(string(c.bytes()), 10, 64)
		c.bad = c.bad || err != nil
		v.AddInt(int64(n))
	case change.Bool:
		v.AddInt(int64(c.take(1)[0]))
	case change.Float:
		v.AddInt(int64(binary.LittleEndian.Uint32(c.take(4))))
	case change.Double:
		v.AddInt(int64(binary.LittleEndian.Uint64(c.take(8))))
	default:
		v.AddInt(c.long())
	}
}
