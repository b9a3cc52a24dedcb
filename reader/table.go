package reader

import (
	"slices"
	"time"

	"millrace/avro"
	"millrace/change"
)

// Table is the capture's state for one table.
type Table struct {
	name change.Name
	// schema is nil while the schema of the log's rows is not known. They are
	// passed over then, and the backfill that is owed makes up for them.
	schema   *change.Table
	envelope *avro.Envelope
	floor    int64 // the second of its latest backfill

	owed     string // why a backfill must begin
	run      *backfill
	epoch    int  // counts DDL, which voids a description on its way
	urgent   bool // what is owed dates from before the capture caught up
	excluded bool
	gone     bool
	listed   bool // in Capture.pending

	trouble   string
	failures  int
	hopeless  bool
	notBefore time.Time
}

// Schema is the schema of the table's rows at this point of the log, or nil if
// they are to be passed over.
func (t *Table) Schema() *change.Table { return t.schema }

func (t *Table) steady() bool {
	return t.excluded || t.gone || t.schema != nil && t.owed == "" && t.run == nil
}

// awaited reports whether a capture that has caught up must wait for the table.
func (t *Table) awaited() bool {
	return !t.hopeless && !t.steady() && (t.urgent || t.run != nil && t.run.urgent)
}

func (c *Capture) track(name change.Name) *Table {
	t := c.tables[name]
	if t == nil {
		t = &Table{name: name, floor: c.clock.Ceiling}
		c.tables[name] = t
	}
	return t
}

// sorted returns the tables that are not excluded, by name.
func (c *Capture) sorted() []*Table {
	var tables []*Table
	for _, t := range c.tables {
		if !t.excluded {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(a, b *Table) int { return a.name.Compare(b.name) })
	return tables
}

func (c *Capture) attend(t *Table) {
	if !t.listed {
		t.listed, c.pending = true, append(c.pending, t)
	}
	c.attention.Store(true)
}

func (c *Capture) owe(t *Table, reason string) {
	if t.owed == "" {
		t.owed = reason
	}
	t.urgent = t.urgent || !c.caughtUp
	c.attend(t)
}

func (c *Capture) setSchema(t *Table, schema *change.Table) {
	if schema != t.schema {
		t.schema, t.envelope = schema, nil
		c.schemas = nil
		c.version++
	}
}

func (c *Capture) event(kind change.EventKind, t *Table, reason string) error {
	e := change.Event{Kind: kind, Table: t.name, Sequence: c.clock.Next(), Reason: reason}
	if kind == change.SchemaChanged {
		e.Schema = t.schema
	}
	return fromSink(c.opts.Sink.Event(e))
}

// Table returns the state of a table that the log names, or nil if it is not
// selected. The result is good until Version changes.
func (c *Capture) Table(name change.Name) *Table {
	if !c.opts.Selected(name) {
		return nil
	}
	if c.tables[name] == nil {
		c.discover(name)
	}
	return c.tables[name]
}

// Names returns the tables that are captured, or are about to be.
func (c *Capture) Names() []change.Name {
	var names []change.Name
	for _, t := range c.sorted() {
		names = append(names, t.name)
	}
	return names
}

// Changed says that a table's rows no longer continue the ones before: it may
// have another schema or other contents, be new, or be gone.
func (c *Capture) Changed(name change.Name, reason string) {
	if c.describing {
		c.altered[name] = true
	}
	if !c.opts.Selected(name) {
		return
	}
	t := c.track(name)
	if t.schema != nil {
		c.opts.Log.Info("table will be resynced", "table", name, "reason", reason)
	}
	c.cancelBackfill(t)
	c.setSchema(t, nil)
	t.epoch++
	t.notBefore = time.Time{}
	c.owe(t, reason)
}

// Resync says that the log has left out some change to a table, whose schema
// still holds. A backfill that is running goes on, so that a cause that keeps
// coming back cannot keep every backfill from its end.
func (c *Capture) Resync(name change.Name, reason string) {
	t := c.Table(name)
	if t == nil {
		return
	}
	if t.owed == "" {
		c.opts.Log.Info("table will be resynced", "table", name, "reason", reason)
	}
	c.owe(t, reason)
}

// Relist says that the source may have tables that the capture has not heard of.
func (c *Capture) Relist() {
	c.relist = true
	c.attention.Store(true)
}

// Rows writes the logged rows of one table and partition, until the next boundary.
type Rows struct {
	capture *Capture
	table   *Table
	out     change.Output
	read    int64
}

// Rows returns the way to write rows of a table that has a schema.
func (c *Capture) Rows(t *Table, partition int) Rows {
	if t.envelope == nil {
		t.envelope = avro.NewEnvelope(t.schema, c.opts.Stream, false)
	}
	c.link(t)
	return Rows{c, t, c.opts.Sink.Output(t.schema, partition), c.opts.Now().UnixMilli()}
}

// Write gives a change its place in the order, and writes it.
func (r *Rows) Write(op change.Op, at change.Stamp, row *avro.Row) error {
	c := r.capture
	c.midway = true
	h := avro.Header{Op: op, Sequence: c.clock.Next(), Stamp: c.clock.Stamp(at, r.table.floor), ReadMillis: r.read}
	return fromSink(r.table.envelope.Write(r.out, &h, row))
}
