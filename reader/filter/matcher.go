package filter

import (
	"slices"

	"millrace/avro"
	"millrace/change"
)

// Matcher applies a filter, in one goroutine. One that is nil passes every row.
type Matcher struct {
	*Filter
	// own are the filter's columns, and leading the table's up to the last of those.
	own, leading []change.Column
	values       avro.Values
	cells        []cell
}

// NewMatcher returns nil for a filter that is nil.
func (f *Filter) NewMatcher() *Matcher {
	if f == nil {
		return nil
	}
	m := &Matcher{Filter: f, leading: f.table.Columns[:slices.Max(f.Columns)+1], cells: make([]cell, len(f.Columns))}
	for _, place := range f.Columns {
		m.own = append(m.own, f.table.Columns[place])
	}
	return m
}

// Passes reports whether the condition is true of a whole row.
func (m *Matcher) Passes(r *avro.Row) bool {
	if m == nil {
		return true
	}
	m.values = r.Values(m.leading, m.values)
	for slot, place := range m.Columns {
		m.set(slot, &m.values[place])
	}
	return m.Holds()
}

// Holds reports whether the condition is true of the values that have been set. Each of Columns has a slot, in their order.
func (m *Matcher) Holds() bool { return m.test(m) == yes }

// Set takes a row that has only the slot's column.
func (m *Matcher) Set(slot int, r *avro.Row) {
	m.values = r.Values(m.own[slot:slot+1], m.values)
	m.set(slot, &m.values[0])
}

// SetNull is a quicker Set for a NULL.
func (m *Matcher) SetNull(slot int) {
	c := &m.cells[slot]
	c.absent, c.original = true, nil
}

// SetWhole is a quicker Set for an Int32 or an Int64.
func (m *Matcher) SetWhole(slot int, n int64) {
	c := &m.cells[slot]
	c.absent, c.original, c.whole = false, nil, n
}

// SetText is a quicker Set for Text, which it does not copy.
func (m *Matcher) SetText(slot int, text []byte) {
	c := &m.cells[slot]
	c.absent, c.original, c.text, c.weighed = false, nil, text, false
}

func (m *Matcher) set(slot int, v *avro.Value) {
	c := &m.cells[slot]
	c.value.Reset()
	v.AddTo(&c.value, m.own[slot].Kind)
	c.unpack()
	c.original = v.Original
}
