package mysql

import (
	"slices"

	"millrace/change"
)

// The account may not be allowed to see a table that a captured one refers to. That parent's own foreign keys are then unknown,
// so a change to a table of any schema may cascade through it. The log says which statements can cascade at all, and those resync its children.

// anyTable is the parent in an unseenLink.
var anyTable change.Name

// unseenLink stands for the foreign keys of a table that the account may not see.
func unseenLink(table change.Name) link {
	return link{Child: table, Parent: anyTable, OnDelete: change.Cascade, OnUpdate: change.Cascade}
}

// referredFlag is set in MySQL's table maps of a statement that changes a table which foreign keys refer to.
const referredFlag = 1 << 1

// inStatement returns the map for a rows event. MariaDB has no such flag, but maps each table that the statement can cascade to.
// If one of those cannot be seen, the rows get a copy of their map that is marked as referred.
func (d *decoder) inStatement(m *tableMap) *tableMap {
	if len(d.statement) > 0 {
		d.mapsUnseen = slices.ContainsFunc(d.edges[anyTable], func(e edge) bool { return slices.Contains(d.statement, e.Child) })
		d.statement = d.statement[:0]
	}
	if !d.mapsUnseen || m.referred {
		return m
	}
	if m.marked == nil {
		m.marked = new(*m)
		m.marked.referred = true
	}
	return m.marked
}

// reachesUnseen reports whether the rows that follow a table map may cascade to a table that the account may not see.
func (d *decoder) reachesUnseen(m *tableMap) bool {
	return m.referred && len(d.edges[anyTable]) > 0
}

// cascadeUnseen resyncs the children of those tables, unless the event cannot cascade. The codec is nil if the table's schema is not known.
func (f *follower) cascadeUnseen(e *rowsEvent, c *codec) {
	update := e.op == change.UpdateInsert
	if e.op != change.Insert && e.foreignKeys == unlogged && (!update || c == nil || f.changesIndex(e, c)) {
		f.cascade(wave{table: anyTable, update: update})
	}
}

// changesIndex reports whether an update may change an indexed column. Foreign keys refer to no others.
func (f *follower) changesIndex(e *rowsEvent, c *codec) bool {
	if c.def.Places != nil {
		return true
	}
	var indexed []int
	for i, column := range c.schema.Columns {
		if c.def.indexed(column.Name) {
			indexed = append(indexed, i)
		}
	}
	before, after := &f.decoder.before, &f.decoder.after
	for images := e.images; len(images) > 0; {
		var err error
		if images, err = e.split(images, c, before, false); err == nil {
			images, err = e.split(images, c, after, true)
		}
		if err != nil || after.differs(before, indexed) {
			return true
		}
	}
	return false
}
