package postgres

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"millrace/change"
	"millrace/reader"
)

// relation is a table as the log describes it, before the first change since it was last altered.
type relation struct {
	pglogrepl.RelationMessage
	name change.Name
	met  bool
	// inserts is true if its other changes cannot be taken.
	inserts bool

	// These hold for one version of the capture's schemas. There is no schema if its rows are passed over.
	version     int
	table       *reader.Table
	schema      *change.Table
	transcoders []transcoder
	// places has each column's among those that are sent, or why it has none.
	places []int
	// enums are the columns that have labels.
	enums  []int
	labels map[int]map[string]bool

	// rows is good for one turn.
	turn int
	rows reader.Rows
}

// The places of columns that the log lacks. Nobody wants the values of one that is unsent.
const (
	generated = -1
	unsent    = -2
)

func parseRelation(body []byte, e *encoding) (*relation, error) {
	r := &relation{version: -1}
	if r.Decode(body) != nil {
		return nil, errBadMessage
	}
	e.convertNames(&r.RelationMessage)
	r.name = change.Name{Schema: r.Namespace, Table: r.RelationName}
	return r, nil
}

// fit returns the places of a schema's columns, or nil if the relation is not of that schema.
func (r *relation) fit(t *change.Table, def *definition) (places []int) {
	sent, identified := 0, r.ReplicaIdentity != 'f' && !def.Inserts
	for i, c := range def.Columns {
		if sent < len(r.Columns) && r.Columns[sent].Name == t.Columns[i].Name {
			m := r.Columns[sent]
			if m.DataType != c.Type || m.TypeModifier != c.Modifier || identified && (m.Flags == 1) != slices.Contains(t.Key, i) {
				return nil
			}
			places, sent = append(places, sent), sent+1
		} else if c.Unread {
			places = append(places, unsent)
		} else if places = append(places, generated); !c.Generated || len(t.Key) == 0 || slices.Contains(t.Key, i) {
			return nil
		}
	}
	if sent < len(r.Columns) || r.name != t.Name || r.RelationID != def.OID || identified && (len(t.Key) == 0 || t.Logical) {
		return nil
	}
	return places
}

// known is the schema that the capture has for a table, under whichever name.
func (f *follower) known(r *relation) (*change.Table, *definition) {
	if t := f.capture.Known(r.name); t != nil && f.watch.oid(t) == r.RelationID {
		def, _ := definitionOf(t) // it has an oid
		return t, def
	}
	for _, t := range f.capture.Schemas() {
		if f.watch.oid(t) == r.RelationID {
			def, _ := definitionOf(t)
			return t, def
		}
	}
	return nil, nil
}

// foresee makes way for a table's alteration, while nothing of its transaction has been written.
func (f *follower) foresee(message []byte) error {
	if pglogrepl.MessageType(message[0]) != pglogrepl.MessageTypeRelation {
		return nil
	}
	r, err := parseRelation(message[1:], f.encoding)
	if err != nil {
		return err
	} else if t, def := f.known(r); t != nil && def.logs(t) && r.fit(t, def) == nil {
		return f.capture.Define(t.Name, r.name)
	}
	return nil
}

// relation returns the one that a change names, ready for its rows.
func (f *follower) relation(oid uint32) (*relation, error) {
	r := f.relations[oid]
	if r == nil {
		return nil, errBadMessage
	}
	if r.version != f.capture.Version() {
		if err := f.bind(r); err != nil {
			return nil, err
		}
	}
	if r.schema != nil && r.turn != f.turn {
		r.turn, r.rows = f.turn, f.capture.Rows(r.table, change.NoPartition, false)
		f.touch(r.name)
	}
	return r, nil
}

func (f *follower) bind(r *relation) error {
	c, was := f.capture, r.schema
	if r.turn = 0; was != nil && was == c.Known(r.name) {
		r.version = c.Version()
		return nil
	}
	t, def := f.known(r)
	if t != nil && r.met { // it is not described again if only its root or its schema is renamed
		r.name = t.Name
	}
	switch {
	case t != nil && def.logs(t) && r.fit(t, def) == nil:
		if err := f.catchUp(r, t); err != nil {
			return err
		}
		t, def = f.known(r)
		f.turn++
	case t != nil || r.met: // a name that the catalog turns out not to have is not asked for again
	case c.Known(r.name) != nil:
		c.Changed(r.name, f.because("another table has taken its name"))
	case f.leftOut(r):
	case f.isNew(r.RelationID):
		c.Changed(r.name, reader.ReasonNew)
	default:
		c.Table(r.name)
	}
	if r.met, r.schema = true, nil; t != nil && def.logs(t) {
		if r.places = r.fit(t, def); r.places == nil {
			c.Changed(t.Name, f.because("the log's rows do not have its schema"))
		} else {
			r.adopt(c.Table(t.Name), def, f.encoding)
		}
	}
	r.version = c.Version()
	return nil
}

// leftOut is true for an extension's table, which a publication of all tables sends too.
func (f *follower) leftOut(r *relation) bool {
	if !f.capture.Selected(r.name) || f.cfg.Named(r.name) {
		return false
	}
	rows, _ := f.query(f.ctx, fmt.Sprintf("SELECT FROM pg_class c WHERE oid = %d AND %s", r.RelationID, ofExtension)) // with no answer it is taken
	return len(rows) > 0
}

func (r *relation) adopt(t *reader.Table, def *definition, e *encoding) {
	r.table, r.schema, r.transcoders, r.labels = t, t.Schema(), make([]transcoder, len(def.Columns)), map[int]map[string]bool{}
	r.enums, r.inserts = nil, def.Inserts
	for i, c := range def.Columns {
		if r.transcoders[i] = e.before(fromText(r.schema.Columns[i], c.Base)); !c.Enum {
			continue
		}
		r.enums, r.labels[i] = append(r.enums, i), c.labels()
		for _, label := range c.Logged {
			r.labels[i][label] = true
		}
	}
}

// noteLabels keeps in mind those of a row that are new, since they may be renamed before the catalog is next asked.
func (f *follower) noteLabels(r *relation, cells []cell) {
	var def *definition
	for _, i := range r.enums {
		if cells[i].kind != present || r.labels[i][string(cells[i].text)] {
			continue
		} else if label := string([]rune(string(f.encoding.convert(cells[i].text)))); !r.labels[i][label] { // as the catalog's JSON gives one that is not UTF-8
			if def == nil {
				def, _ = definitionOf(r.schema) // bind has read it
			}
			def.Columns[i].Logged = append(def.Columns[i].Logged, label)
		}
	}
	if def != nil && f.capture.Known(r.name) == r.schema {
		f.capture.Redefine(def.with(r.schema))
	}
}

// notePartition keeps in mind one that the log has named, since it may be gone again before the catalog is next asked.
func (f *follower) notePartition(r *relation, oid uint32) {
	def, err := definitionOf(r.schema)
	if err == nil && def.Partitioned && !slices.ContainsFunc(def.Stores, func(s store) bool { return s.OID == oid }) {
		def.Stores = append(def.Stores, store{OID: oid})
		f.capture.Redefine(def.with(r.schema))
	}
}

func (f *follower) truncate(body []byte) error {
	const header = 5
	if len(body) < header || len(body) != header+4*int(binary.BigEndian.Uint32(body)) {
		return errBadMessage
	}
	f.announced = nil
	for oid := range slices.Chunk(body[header:], 4) {
		r, err := f.relation(binary.BigEndian.Uint32(oid))
		if err != nil {
			return err
		} else if r.schema == nil {
			continue
		}
		if err := f.capture.Truncated(r.name, f.because("TRUNCATE"), f.committed()); err != nil {
			return err
		}
	}
	f.turn++
	return nil
}
