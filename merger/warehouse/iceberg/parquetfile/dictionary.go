package parquetfile

import (
	"bytes"

	"millrace/change/row"
)

// dictionary numbers one column's values in a row group, in order of first appearance.
type dictionary struct {
	numbers map[string]uint16
	// values is the dictionary's page. It stays under pageBytes, so the numbers have at most 14 bits.
	values []byte
	// seenOn has, for each value, how many pages the column had when it last came.
	seenOn []int
}

// addNumbers puts some values in the open page by their numbers. If they overflow the dictionary, it adds none and returns false.
func (c *column) addNumbers(v *row.Vector, rows []int32) bool {
	numbers, before := c.numbers, c.page
	uniform := len(rows) == len(v.Null) && v.Uniform()
	var last []byte
	var number uint16
	for i, at := range rows {
		if i == 0 || !uniform && !bytes.Equal(v.Bytes(int(at)), last) {
			var fits bool
			last = v.Bytes(int(at))
			if number, fits = c.number(last); !fits {
				c.page = before
				return false
			}
		}
		numbers = append(numbers, number)
	}
	c.numbers = numbers
	return true
}

func (c *column) number(value []byte) (number uint16, fits bool) {
	d := &c.dictionary
	number, known := d.numbers[string(value)]
	if !known {
		if len(d.values)+4+len(value) > pageBytes {
			return 0, false
		} else if d.numbers == nil {
			d.numbers = map[string]uint16{}
		}
		number = uint16(len(d.seenOn))
		d.numbers[string(value)], d.values, d.seenOn = number, appendArray(d.values, value), append(d.seenOn, -1)
	}
	if d.seenOn[number] != len(c.pages) {
		d.seenOn[number] = len(c.pages)
		c.page.enclose(value, value, c.PhysicalType())
	}
	return number, true
}
