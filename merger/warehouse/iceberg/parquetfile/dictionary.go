package parquetfile

import (
	"bytes"

	"millrace/change/row"
)

// dictionary has one column's distinct values in a row group, in order of first appearance.
type dictionary struct {
	indices map[string]uint16
	// values is the dictionary's page. It stays under pageBytes, so an index has at most 14 bits.
	values []byte
	// lastPage has, for each value, the last page that held it.
	lastPage []int
}

// addIndices puts some values in the open page by their indices. If they overflow the dictionary, it adds none and returns false.
func (c *column) addIndices(v *row.Vector, rows []int32) bool {
	indices, size, before := c.indices, c.size, c.page
	uniform := len(rows) == len(v.Null) && v.Uniform()
	var last []byte
	var index uint16
	for i, at := range rows {
		if i == 0 || !uniform && !bytes.Equal(v.Bytes(int(at)), last) {
			var fits bool
			last = v.Bytes(int(at))
			index, fits = c.indexOf(last)
			if !fits {
				c.page = before
				return false
			}
		}
		indices, size = append(indices, index), size+len(last)
	}
	c.indices, c.size = indices, size
	return true
}

// indexOf adds a value to the dictionary if it is new, and to the bounds of the open page.
func (c *column) indexOf(value []byte) (index uint16, fits bool) {
	d := &c.dictionary
	index, known := d.indices[string(value)]
	if !known {
		if len(d.values)+4+len(value) > pageBytes {
			return 0, false
		} else if d.indices == nil {
			d.indices = map[string]uint16{}
		}
		index = uint16(len(d.lastPage))
		d.indices[string(value)], d.values, d.lastPage = index, appendArray(d.values, value), append(d.lastPage, -1)
	}
	if d.lastPage[index] != len(c.pages) {
		d.lastPage[index] = len(c.pages)
		c.page.enclose(value, value, c.PhysicalType())
	}
	return index, true
}
