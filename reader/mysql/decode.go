package mysql

import (
	"bytes"
	"errors"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/avro"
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
	// statement has the tables that were mapped since the last rows, if some parent cannot be seen. mapsUnseen is true if the statement of those rows mapped one.
	statement  []change.Name
	mapsUnseen bool
	// outsiders are those that have been needed since DDL last named them.
	outsiders map[change.Name]*outsider

	edges   map[change.Name][]edge // by parent
	version int                    // of the schemas that edges was built from

	event         rowsEvent
	out           output
	before, after image
}

// codec reads the row images of one version of a table.
type codec struct {
	schema      *change.Table
	def         *definition
	extents     []extent
	transcoders []transcoder
	plain       []plainness
}

func (f *follower) tableMap(event []byte) error {
	d, body := &f.decoder, event[replication.EventHeaderSize:]
	if len(body) < tableIDSize || f.format == nil {
		return errBadEvent
	}
	id := littleEndian(body[:tableIDSize])
	m := d.maps[id]
	if m == nil || !bytes.Equal(m.body, body) {
		var err error
		if m, err = f.server.parseTableMap(f.format, event); err != nil {
			return err
		}
		if d.maps == nil {
			d.maps = map[uint64]*tableMap{}
		}
		d.maps[id] = m
	}
	if len(d.edges[anyTable]) > 0 {
		d.statement = append(d.statement, m.name)
	}
	return nil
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
func (f *follower) wanted(m *tableMap) bool {
	return f.capture.Table(m.name) != nil || len(f.decoder.edges[m.name]) > 0 || f.decoder.reachesUnseen(m)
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
		err := f.server.check(m.event, c.schema, def)
		if err == nil && def.Places != nil {
			c.extents, err = loggedExtents(m.event)
			if hidden := len(c.extents) - len(def.Places); !f.leavesOut(c.schema, def, hidden) {
				f.hiddenInLog.Store(m.name, hidden) // so that its next description is refused
				err = errors.New("it has columns that the account may not read, and that exclude_columns does not name")
			}
		}
		if err != nil {
			f.capture.Changed(m.name, f.because(err.Error()))
			return nil, nil
		}
		m.checked = c.schema
	}
	if c.transcoders == nil {
		err = f.compile(c)
	}
	return c, err
}

func (f *follower) compile(c *codec) (err error) {
	if c.def.Places == nil {
		for i := range c.def.Columns {
			c.extents = append(c.extents, c.def.Columns[i].extent())
		}
		c.extents = append(c.extents, slices.Repeat([]extent{{fixed: hashSize}}, c.def.hiddenColumns())...)
	}
	c.plain = make([]plainness, len(c.schema.Columns))
	for i, public := range c.schema.Columns {
		c.plain[i] = plainnessOf(public.Kind, &c.def.Columns[i])
	}
	c.transcoders, err = f.transcoders(f.ctx, c.schema, c.def, fromLog)
	return err
}

// decode writes the changes of one rows event.
func (f *follower) decode(m *tableMap, kind replication.EventType, body []byte, offset uint64) error {
	t := f.capture.Table(m.name)
	c, err := f.codec(m, t)
	if err != nil {
		return err
	}
	var unreadable error
	e := &f.decoder.event
	*e, unreadable = parseRows(kind, body)
	var o *outsider
	if t == nil && unreadable == nil && e.op != change.Insert && e.foreignKeys == unlogged && len(f.decoder.edges[m.name]) > 0 {
		if o, err = f.outsider(m); err != nil {
			return err
		}
		c = o.codec
	}
	if unreadable != nil || c != nil && e.columns != len(c.extents) {
		f.lose(m.name, errBadRow.Error())
		return nil
	}
	if f.decoder.reachesUnseen(m) {
		f.cascadeUnseen(e, c)
	}
	w := writing{follower: f, codec: c, table: t, event: e, at: f.stamp(offset)}
	first := wave{table: m.name, update: e.op == change.UpdateInsert}
	if e.op != change.Insert && e.foreignKeys == unlogged {
		var acts bool
		if w.referred, acts = f.referred(m.name, c, first.update); acts && w.referred == nil {
			w.cascaded, w.vague = true, true
		}
	} else if e.op == change.Delete && e.foreignKeys == unchecked {
		f.uncheckedDelete(m.name)
	}
	if o != nil && w.referred != nil {
		err = w.writeKeys(o)
	} else if o == nil && c != nil {
		err = w.write()
	}
	switch {
	case errors.Is(err, errBadRow) || errors.Is(err, errUnknownLabel) || errors.Is(err, avro.ErrTooLarge):
		f.capture.Changed(m.name, f.because(err.Error()))
		fallthrough
	case errors.Is(err, errNoKey) || errors.Is(err, errUnjudged):
		f.lose(m.name, err.Error())
		return nil
	case w.cascaded:
		first.exact = !w.vague
		f.cascade(first)
	}
	return err
}
