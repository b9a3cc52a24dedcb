package avro

import (
	"millrace/change"
	"millrace/change/row"
)

// Mask turns a table's rows into those of its files. It is for one goroutine.
type Mask struct {
	// Schema is that of the files.
	Schema *change.Table

	table   *change.Table
	places  []int
	privacy change.Privacy

	in, out     Values
	hashes, row Row
}

// NewMask returns the mask of a table that has some veils, or none.
func NewMask(t *change.Table, veils []change.Veil, privacy change.Privacy) *Mask {
	m := &Mask{table: t, privacy: privacy}
	m.Schema, m.places = t.Veiled(veils)
	return m
}

// Apply gives a row that is good until the next call, and as long as the one given.
func (m *Mask) Apply(row *Row) *Row {
	if m.Schema == m.table {
		return row
	}
	m.in, m.out = row.Values(m.table.Columns, m.in), m.out[:0]
	m.hashes.Reset()
	for i, at := range m.places {
		v := m.in[at]
		if m.Schema.Columns[i].SourceType == change.HashType && (!v.IsNull() || len(v.Original) > 0) {
			start := len(m.hashes.payload)
			m.hashes.String([]byte(m.privacy.Hash(hashed(v, m.table.Columns[at:at+1]))))
			v = Value{Data: m.hashes.payload[start:]}
		}
		m.out = append(m.out, v)
	}
	m.row.Set(m.out, m.Schema.Columns)
	return &m.row
}

// hashed is what a value's hash is taken of: its text, with bytes in hex.
func hashed(v Value, column []change.Column) []byte {
	switch t := column[0].Type; {
	case len(v.Original) > 0:
		return v.Original
	case t.Kind == change.Text || t.Kind == change.JSON || t.Kind == change.Bytes:
		return v.Bytes()
	default:
		Values{v}.Unsign(column)
		return []byte(row.Spell(v.Text(t), t, true))
	}
}
