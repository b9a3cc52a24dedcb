package mysql

import (
	"encoding/binary"
	"time"

	"millrace/change"
)

const (
	microsPerSecond = 1_000_000
	microsPerDay    = 86400 * microsPerSecond
)

// civil is a date and time as MySQL holds it, which no calendar need have.
type civil struct{ year, month, day, hour, minute, second, micro int }

// instant is the microseconds since 1970, if there is such a day.
func (c civil) instant() (int64, bool) {
	// MySQL's year 0 is no leap year, and no warehouse has it.
	if c.year < 1 || c.month < 1 || c.month > 12 || c.day < 1 {
		return 0, false
	}
	day := time.Date(c.year, time.Month(c.month), c.day, 0, 0, 0, 0, time.UTC)
	if c.day > 28 && day.Day() != c.day {
		return 0, false
	}
	return day.Unix()*microsPerSecond + c.clock(), true
}

func (c civil) clock() int64 {
	return int64((c.hour*60+c.minute)*60+c.second)*microsPerSecond + int64(c.micro)
}

// appendText prints it as the server does.
func (c civil) appendText(b []byte, kind change.Kind, fraction int) []byte {
	if b = c.appendDate(b); kind == change.Date {
		return b
	}
	return c.appendClock(append(b, ' '), fraction)
}

func (c civil) appendDate(b []byte) []byte {
	b = append(appendPadded(b, c.year, 4), '-')
	b = append(appendPadded(b, c.month, 2), '-')
	return appendPadded(b, c.day, 2)
}

func (c civil) appendClock(b []byte, fraction int) []byte {
	b = append(appendPadded(b, c.hour, 2), ':')
	b = append(appendPadded(b, c.minute, 2), ':')
	b = appendPadded(b, c.second, 2)
	if fraction > 0 {
		b = appendPadded(append(b, '.'), c.micro/int(powersOfTen[6-fraction]), fraction)
	}
	return b
}

// fromPacked unpacks the server's in-memory form: bit fields for the date and
// the clock, above 24 bits of microseconds.
func fromPacked(v int64) civil {
	c, date := clockFromPacked(v&(1<<41-1)), int(v>>41)
	c.year, c.month, c.day = date>>5/13, date>>5%13, date&31
	return c
}

func clockFromPacked(v int64) civil {
	clock := int(v >> 24)
	return civil{hour: clock >> 12, minute: clock >> 6 & 63, second: clock & 63, micro: int(v & (1<<24 - 1))}
}

// fractionScale turns 0 to 3 stored bytes of a fraction into microseconds.
var fractionScale = [...]int64{0, 10_000, 100, 1}

func storedDate(b []byte) civil {
	v := int(littleEndian(b))
	return civil{year: v >> 9, month: v >> 5 & 15, day: v & 31}
}

func storedDateTime(b []byte) civil {
	whole := int64(bigEndian(b[:5])) & (1<<39 - 1)
	return fromPacked(whole<<24 + int64(bigEndian(b[5:]))*fractionScale[len(b)-5])
}

// storedTimestamp is 0 for the zero timestamp, which is no instant.
func storedTimestamp(b []byte) int64 {
	return int64(binary.BigEndian.Uint32(b))*microsPerSecond + int64(bigEndian(b[4:]))*fractionScale[len(b)-4]
}

// storedTime reads a TIME: the clock and its fraction are one signed number,
// stored with an offset.
func storedTime(b []byte) int64 {
	v, sign := int64(bigEndian(b))-1<<(8*len(b)-1), int64(1)
	if v < 0 {
		v, sign = -v, -1
	}
	fractionBits := 8 * (len(b) - 3)
	return sign * (clockFromPacked(v>>fractionBits<<24).clock() + v&(1<<fractionBits-1)*fractionScale[len(b)-3])
}

// sentDateTime reads a date or time of the binary protocol, which leaves off
// the fields at the end that are zero.
func sentDateTime(b []byte) civil {
	var full [11]byte
	copy(full[:], b)
	return civil{
		year: int(binary.LittleEndian.Uint16(full[:])), month: int(full[2]), day: int(full[3]),
		hour: int(full[4]), minute: int(full[5]), second: int(full[6]), micro: int(binary.LittleEndian.Uint32(full[7:])),
	}
}

func sentTime(b []byte) int64 {
	var full [12]byte
	copy(full[:], b)
	clock := civil{hour: int(full[5]), minute: int(full[6]), second: int(full[7]), micro: int(binary.LittleEndian.Uint32(full[8:]))}
	micros := int64(binary.LittleEndian.Uint32(full[1:]))*microsPerDay + clock.clock()
	if full[0] != 0 {
		return -micros
	}
	return micros
}
