package mysql

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/change"
	"millrace/reader"
)

// maxTableMaps bounds the table maps that are remembered between transactions.
// The server gives a table a new id whenever it opens it anew.
const maxTableMaps = 1 << 15

// decoder is what a follower keeps to turn row images into rows.
type decoder struct {
	maps   map[uint64]*tableMap
	codecs map[change.Name]*codec

	dependents map[change.Name][]dependent
	version    int // of the schemas that dependents was built from

	out           output
	before, after [][]byte
}

// codec reads the row images of one version of a table.
type codec struct {
	schema      *change.Table
	def         *definition
	extents     []extent
	transcoders []transcoder
}

func (f *follower) tableMap(event []byte) error {
	d, body := &f.decoder, event[replication.EventHeaderSize:]
	if len(body) < tableIDSize || f.format == nil {
		return errBadEvent
	}
	id := littleEndian(body[:tableIDSize])
	if m := d.maps[id]; m != nil && bytes.Equal(m.body, body) {
		return nil
	}
	if d.maps == nil {
		d.maps = map[uint64]*tableMap{}
	}
	m, err := f.server.parseTableMap(f.format, event)
	d.maps[id] = m
	return err
}

// refreshDependents is called as each transaction begins: schemas are adopted only between them.
func (f *follower) refreshDependents() (err error) {
	if d := &f.decoder; d.version != f.capture.Version() {
		d.version = f.capture.Version()
		d.dependents, err = dependents(f.capture.Schemas(), f.decoder.definition)
	}
	return err
}

// definition is a table's, parsed once for each version.
func (d *decoder) definition(t *change.Table) (*definition, error) {
	if c := d.codecs[t.Name]; c != nil && c.schema == t {
		return c.def, nil
	}
	def, err := definitionOf(t)
	if err != nil {
		return nil, err
	}
	if d.codecs == nil {
		d.codecs = map[change.Name]*codec{}
	}
	d.codecs[t.Name] = &codec{schema: t, def: def}
	return def, nil
}

// wanted reports whether a table's rows bear on any captured table.
func (f *follower) wanted(name change.Name) bool {
	return f.capture.Table(name) != nil || len(f.decoder.dependents[name]) > 0
}

// lose resyncs a table whose changes are not known, and all that they may have cascaded to.
func (f *follower) lose(name change.Name, reason string) {
	f.capture.Resync(name, f.because(reason))
	for _, d := range f.decoder.dependents[name] {
		f.cascade(d)
	}
}

func (f *follower) cascade(d dependent) {
	f.capture.Resync(d.table, f.because("a foreign key may have carried a change from "+d.Parent.String()+" to it"))
}

// codec returns the way to read the rows that follow a table map, or nil if
// their schema is not known.
func (f *follower) codec(m *tableMap, t *reader.Table) (*codec, error) {
	if t == nil || t.Schema() == nil {
		return nil, nil
	}
	def, err := f.decoder.definition(t.Schema())
	if err != nil {
		return nil, err
	}
	c := f.decoder.codecs[m.name]
	if m.checked != c.schema {
		if err := f.server.check(m.event, c.schema, def); err != nil {
			f.capture.Changed(m.name, f.because(err.Error()))
			return nil, nil
		}
		m.checked = c.schema
	}
	if c.transcoders == nil {
		for i := range def.Columns {
			c.extents = append(c.extents, def.Columns[i].extent())
		}
		c.transcoders, err = f.transcoders(f.ctx, c.schema, def, fromLog)
	}
	return c, err
}

// decode writes the changes of one rows event.
func (f *follower) decode(m *tableMap, kind replication.EventType, body []byte, offset uint64) error {
	t := f.capture.Table(m.name)
	c, err := f.codec(m, t)
	if err != nil {
		return err
	}
	e, err := parseRows(kind, body)
	switch {
	case err != nil || c != nil && e.columns != len(c.extents):
		f.lose(m.name, errBadRow.Error())
		return nil
	case c != nil && !e.whole:
		f.capture.Resync(m.name, f.because("a client logged only part of a row"))
		c = nil
	}
	if e.foreignKeys && e.op != change.Insert {
		for _, d := range f.decoder.dependents[m.name] {
			if e.op == change.Delete && d.OnDelete || e.op != change.Delete && d.OnUpdate && f.mayChange(c, e.images, d.Columns) {
				f.cascade(d)
			}
		}
	}
	if c == nil {
		return nil
	}
	err = f.write(t, c, &e, f.stamp(offset))
	if errors.Is(err, errBadRow) || errors.Is(err, errUnknownLabel) {
		f.capture.Changed(m.name, f.because(err.Error()))
		return nil
	}
	return err
}

func (d *decoder) sized(columns int) (before, after [][]byte) {
	if len(d.before) < columns {
		d.before, d.after = make([][]byte, columns), make([][]byte, columns)
	}
	return d.before[:columns], d.after[:columns]
}

func (f *follower) write(t *reader.Table, c *codec, e *rowsEvent, at change.Stamp) (err error) {
	out, key := &f.decoder.out, c.schema.Key
	before, after := f.decoder.sized(len(c.extents))
	rows := f.capture.Rows(t, e.partition)
	source := rows
	if e.source != e.partition {
		source = f.capture.Rows(t, e.source)
	}
	for images := e.images; len(images) > 0; {
		if e.op == change.UpdateInsert {
			if images, err = splitImage(images, c.extents, before); err != nil {
				return err
			}
		}
		if images, err = splitImage(images, c.extents, after); err != nil {
			return err
		}
		if e.op == change.UpdateInsert && (len(key) == 0 || !sameValues(before, after, key)) {
			if err := out.transcode(c.transcoders, before); err != nil {
				return err
			}
			if err := source.Write(change.UpdateDelete, at, &out.Row); err != nil {
				return err
			}
		}
		if err := out.transcode(c.transcoders, after); err != nil {
			return err
		}
		if err := rows.Write(e.op, at, &out.Row); err != nil {
			return err
		}
	}
	return nil
}

// mayChange reports whether an update could have changed one of some columns.
func (f *follower) mayChange(c *codec, images []byte, names []string) bool {
	if c == nil {
		return true
	}
	columns := make([]int, len(names))
	for i, name := range names {
		columns[i] = slices.IndexFunc(c.schema.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
		if columns[i] < 0 {
			return true
		}
	}
	before, after := f.decoder.sized(len(c.extents))
	for len(images) > 0 {
		rest, err := splitImage(images, c.extents, before)
		if err == nil {
			images, err = splitImage(rest, c.extents, after)
		}
		if err != nil || !sameValues(before, after, columns) {
			return true
		}
	}
	return false
}
