package plan

import (
	"slices"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// retire is for a replica that gets some columns in place of those that another table's, or its own, has.
// If it has every version, it keeps the values that would be lost. It returns the two lists and the origins, each with the retired columns at its end.
func (p *planner) retire(old *state.Table, columns []schema.Column, origins []change.Origin) (from, to []schema.Column, _ []change.Origin) {
	own := old.ReplicaLayout().Columns
	p.t.Erased = nil
	if !p.keepsVersions() || p.t.IsMember() {
		return own, columns, origins
	}
	from = slices.Concat(own, old.Retired)
	p.replica.erases = p.replica.erases || slices.ContainsFunc(from, p.isPrivate)
	p.t.Retired, origins = schema.Retire(from, len(own), columns, origins, p.isPrivate, p.batch.Naming)
	return from, slices.Concat(columns, p.t.Retired), origins
}

func (p *planner) isPrivate(c schema.Column) bool {
	return p.batch.Private != nil && p.batch.Private(p.t, c)
}

// forget erases the past values of the columns that are private.
func (p *planner) forget() {
	t := p.t
	past := t.PastColumns(p.batch.Ledger.Stores(t))
	if t.IsMember() {
		p.eraseOwn()
	} else if len(past) > 0 {
		table, columns := t.ReplicaTable(), t.ReplicaLayout().Columns
		origins := change.Unmoved(len(columns))
		for i, c := range columns {
			if t.Frozen != nil && p.isPrivate(c) {
				origins[i].Column = change.Added
			}
		}
		from, to, origins := p.retire(t, columns, origins)
		p.replica.reshape = &warehouse.Reshape{Projection: warehouse.Projection{From: table, Values: schema.Project(from, to, origins)}}
	}
	t.Erased = nil
	for _, c := range past {
		if p.isPrivate(c) {
			t.Erased = append(t.Erased, c.Source.Name)
		}
	}
}

// eraseOwn has a member's versions so far lose their private values.
func (p *planner) eraseOwn() {
	was := *p.t
	p.replica.merges = append(p.replica.merges, &merge{closed: true, erases: &was})
}

// erase does that, for a member as it was then.
func (c *combiner) erase(p *planner, was *state.Table) {
	step := warehouse.Rewrite{Origins: warehouse.Origins{was.Source}, Values: map[int]warehouse.Value{}}
	for _, column := range was.PastColumns(c.t) {
		at := schema.Named(c.t.Columns, column.Source.Name)
		if old := slices.Index(c.t.Retired, column); old >= 0 {
			at = len(c.t.Columns) + old
		}
		if at >= 0 && p.isPrivate(column) {
			step.Values[at] = warehouse.Value{}
		}
	}
	if len(step.Values) > 0 && c.t.Exists {
		c.addStep(step)
	}
}

// Members lose a column one by one, so their table has one retired column for each name and type.

// retiredPlace is that of a combined table's column among its retired ones, or -1.
func retiredPlace(retired []schema.Column, c schema.Column) int {
	return slices.IndexFunc(retired, func(old schema.Column) bool {
		return old.Source.Name == c.Source.Name && old.Type() == c.Type() && old.InReplica().Native == c.InReplica().Native
	})
}

// dropped are the places of a combined table's columns that an alteration takes from its member.
func (c *combiner) dropped(a *alteration) (places []int) {
	for i, was := range a.from {
		at := schema.Named(c.t.Columns, was.Source.Name)
		if at >= 0 && !slices.ContainsFunc(a.origins, func(o change.Origin) bool { return o.Column == i }) {
			places = append(places, at)
		}
	}
	return places
}

// project gives the values of a combined table's new columns and of its retired ones, and reports whether they differ from the old.
func (c *combiner) project(origins []change.Origin) (values []warehouse.Value, changed bool) {
	t, was := c.t, c.in.Table
	from, to, origins := c.retire(was, t.Columns, origins)
	values = schema.Project(from, to, origins)
	changed = !schema.Unchanged(from, to, origins)
	if !c.keepsVersions() {
		return values, changed
	}
	retired, stored := t.Retired, slices.Clone(values[len(t.Columns):])
	t.Retired, values = nil, values[:len(t.Columns)]
	for i, column := range retired {
		if at := retiredPlace(t.Retired, column); at >= 0 {
			values[len(t.Columns)+at].From = append(values[len(t.Columns)+at].From, stored[i].From...)
		} else {
			t.Retired, values = append(t.Retired, column), append(values, stored[i])
		}
	}
	for _, p := range c.members {
		if p.replica.altered == nil {
			continue
		}
		for _, at := range c.dropped(p.replica.altered) {
			if column := t.Columns[at]; retiredPlace(t.Retired, column) < 0 && !c.isPrivate(column) {
				t.Retired = append(t.Retired, schema.Retired(column, slices.Concat(t.Columns, t.Retired), c.batch.Naming))
				values, changed = append(values, warehouse.Value{}), true
			}
		}
	}
	return values, changed
}
