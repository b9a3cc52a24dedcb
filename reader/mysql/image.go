package mysql

import (
	"bytes"
	"slices"

	proto "github.com/go-mysql-org/go-mysql/mysql"
)

// image is a row as the log has it, which need not be all of it.
type image struct {
	// values has nil for a NULL, and for a value that is omitted.
	values [][]byte
	// states is empty if every value is known.
	states []state
}

type state uint8

const (
	known state = iota
	omitted
	// edited is a JSON value of which the log has only the differences.
	edited
)

// split reads the image at the start of data, and returns what follows it.
func (e *rowsEvent) split(data []byte, c *codec, into *image, second bool) ([]byte, error) {
	if c.def.Places != nil && e.edits { // which count the JSON columns that are hidden too
		return nil, errBadRow
	}
	rest, err := e.splitAll(data, c, into, second)
	if c.def.Places != nil && err == nil {
		into.keep(c.def.Places)
	}
	return rest, err
}

func (e *rowsEvent) splitAll(data []byte, c *codec, into *image, second bool) ([]byte, error) {
	columns := len(c.extents)
	into.values, into.states = slices.Grow(into.values[:0], columns)[:columns], into.states[:0]
	if e.whole {
		return splitImage(data, c.extents, into.values)
	}
	present := e.present[0]
	into.states = append(into.states, make([]state, columns)...)
	if second {
		present = e.present[1]
	}
	if second && e.edits {
		var err error
		if data, err = into.readEdits(data, c.def); err != nil {
			return nil, err
		}
	}
	var extents []extent
	for i := range columns {
		if bit(present, i) {
			extents = append(extents, c.extents[i])
		}
	}
	rest, err := splitImage(data, extents, into.values)
	// The values that are there spread out to their places, the last first.
	for i, n := columns-1, len(extents); i >= 0; i-- {
		var value []byte
		if !bit(present, i) {
			into.states[i] = omitted
		} else {
			n--
			value = into.values[n]
		}
		into.values[i] = value
	}
	if err == nil && len(extents) == 0 && !second { // no number of empty images would use up the event
		return nil, errNoKey
	}
	return rest, err
}

// readEdits reads the options before an image, and the bit that they may give to each JSON column of the table.
func (m *image) readEdits(data []byte, def *definition) ([]byte, error) {
	const partialJSON = 1
	options, n := lengthEncoded(data)
	if data = data[n:]; n == 0 {
		return nil, errBadRow
	} else if options&partialJSON == 0 {
		return data, nil
	}
	count := 0
	for i, c := range def.Columns {
		if c.Type != proto.MYSQL_TYPE_JSON {
			continue
		}
		if count/8 >= len(data) {
			return nil, errBadRow
		} else if bit(data, count) {
			m.states[i] = edited
		}
		count++
	}
	return data[bitmapSize(count):], nil
}

func (m *image) state(i int) state {
	if len(m.states) == 0 {
		return known
	}
	return m.states[i]
}

func (m *image) has(columns []int) bool {
	return len(m.states) == 0 || !slices.ContainsFunc(columns, func(i int) bool { return m.states[i] != known })
}

// whole reports whether it has all of the first so many columns.
func (m *image) whole(columns int) bool {
	return len(m.states) == 0 || slices.Max(m.states[:columns]) == known
}

// differs reports whether an update may have changed one of some columns. It
// compares byte for byte, whatever their collation would say.
func (m *image) differs(before *image, columns []int) bool {
	for _, i := range columns {
		a, b := before.values[i], m.values[i]
		if m.state(i) != omitted && (m.state(i) == edited || before.state(i) != known || (a == nil) != (b == nil) || !bytes.Equal(a, b)) {
			return true
		}
	}
	return false
}

// inherit takes the values that an update left alone from the image before it, and edits those that it edited.
func (m *image) inherit(before *image) {
	for i, s := range m.states {
		switch {
		case s == omitted:
			m.values[i], m.states[i] = before.values[i], before.state(i)
		case s == edited && m.values[i] == nil:
			m.states[i] = known
		case s == edited:
			edits := m.values[i]
			if m.values[i] = nil; before.values[i] == nil {
				continue
			} else if doc, ok := editJSON(before.values[i], edits); ok {
				m.values[i], m.states[i] = doc, known
			}
		}
	}
}
