package plan

import (
	"math"
	"strconv"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// addMerges gives a combined table the work of its members. Those that have only one merge share it, so that many cost no more than one.
func (c *combiner) addMerges() {
	t := c.t
	var emptied warehouse.Origins
	from := int64(math.MaxInt64)
	for _, p := range c.members {
		if r := &p.replica; (r.drop || r.rebuilds) && p.in.Table.Exists {
			emptied = append(emptied, p.t.Source)
		}
		if p.mergesPlainly() {
			from = min(from, p.replica.merges[0].rows.From)
		}
	}
	if emptied != nil && t.Exists {
		c.addStep(warehouse.Remove{Before: strconv.FormatInt(math.MaxInt64, 10), Origins: emptied})
	}
	together := warehouse.Rows{From: from}
	for _, p := range c.members {
		if p.mergesPlainly() && (p.replica.merges[0].after < from || p.replica.merges[0].rows.From == from) {
			together.Origins, together.Backfills = append(together.Origins, p.t.Source), append(together.Backfills, p.replica.merges[0].rows.Backfills...)
		} else {
			c.addOwn(p)
		}
		if len(p.replica.merges) > 0 {
			p.t.Merged = c.batch.Now
		}
	}
	if together.Origins != nil {
		if from > c.in.Table.Last && !c.anyOther(together.Origins, func(t *state.Table) bool { return t.Last >= from }) {
			together.Origins = nil
		}
		c.replica.merges = append(c.replica.merges, newMerge(t, together))
	}
	if len(c.replica.merges) > 0 && !t.Exists {
		c.replica.rebuilds, t.Exists = true, true
	}
}

// mergesPlainly reports whether a member's work is one merge, which has no end.
func (p *planner) mergesPlainly() bool {
	r := &p.replica
	return len(r.merges) == 1 && !r.merges[0].closed && r.merges[0].backfill == nil && r.altered == nil && len(r.removals) == 0 && p.t.Staged != nil
}

func (c *combiner) addStep(step warehouse.Step) {
	c.replica.merges = append(c.replica.merges, &merge{step: step})
}

// addOwn adds a member's work as steps of its own.
func (c *combiner) addOwn(p *planner) {
	r, own := &p.replica, warehouse.Origins{p.t.Source}
	if r.altered != nil && c.t.Exists {
		c.rewrite(p, r.altered)
	}
	for _, m := range r.merges {
		if m.erases != nil {
			c.erase(p, m.erases)
			continue
		}
		next := newMerge(c.t, m.rows)
		next.rows.Origins, next.removal, next.backfill = own, m.removal, m.backfill
		fits := true
		if m.removal != nil {
			next.removal = new(*m.removal)
			next.removal.Subset, fits = c.subset(m.columns, m.removal.Subset)
		} else if m.backfill != nil {
			next.backfill = new(*m.backfill)
			next.backfill.Subset, fits = c.subset(m.columns, m.backfill.Subset)
		}
		if !fits {
			p.resync("a partition lost its rows, and its column has another type in a table that it is combined with", c.batch.Sequence)
			return
		}
		c.replica.merges = append(c.replica.merges, next)
	}
	if removal, ok := r.removals[p.t.Source]; ok {
		c.replica.merges = append(c.replica.merges, &merge{rows: warehouse.Rows{Origins: own}, removal: &removal})
	}
}

// subset restates one of a member's for the combined table, if it can. One that is nil stays so.
func (c *combiner) subset(columns []schema.Column, s *change.Subset) (_ *change.Subset, ok bool) {
	if s == nil {
		return nil, true
	}
	column, shared := columns[s.Column], *s
	if shared.Column = schema.Named(c.t.Columns, column.Source.Name); shared.Column < 0 {
		return nil, false
	}
	s = recast(&shared, column.Type(), c.t.Columns[shared.Column].Type())
	return s, s != nil
}

// rewrite does to a member's rows what an alteration has done to its table. A column that it lacks is NULL in those.
func (c *combiner) rewrite(p *planner, a *alteration) {
	columns := c.t.Columns
	step := warehouse.Rewrite{Origins: warehouse.Origins{p.t.Source}, Values: map[int]warehouse.Value{}, Originals: schema.Originals(a.from, a.to, a.origins)}
	for _, was := range a.from {
		if at := schema.Named(columns, was.Source.Name); at >= 0 {
			step.Values[at] = warehouse.Value{}
		}
	}
	for _, at := range c.dropped(a) {
		if old := retiredPlace(c.t.Retired, columns[at]); old >= 0 && !p.isPrivate(columns[at]) {
			step.Values[len(columns)+old] = warehouse.Value{From: []warehouse.Column{c.t.Retired[old].InReplica(), columns[at].InReplica()}}
		}
	}
	constants := schema.Project(a.from, c.t.Holding(&schema.Layout{Columns: a.to}).Columns, a.origins)
	for i, origin := range a.origins {
		at := schema.Named(columns, a.to[i].Source.Name)
		if at < 0 || origin.Column == change.Added {
			if at >= 0 && constants[i].Constant != nil {
				step.Values[at] = constants[i]
			}
			continue
		}
		was, from := a.from[origin.Column], schema.Named(columns, a.from[origin.Column].Source.Name)
		respelt := was.Type() != a.to[i].Type() && columns[from].Type().Kind == change.Text && !schema.Faithful(was.Type(), columns[from].Type())
		if respelt || !schema.Faithful(columns[from].Type(), columns[at].Type()) {
			p.resync("it was altered, and its column "+a.to[i].Source.Name+" has another type in a table that it is combined with", c.batch.Sequence)
		}
		if delete(step.Values, at); from != at && schema.Converts(columns[from].Type(), columns[at].Type()) {
			step.Values[at] = warehouse.Value{From: []warehouse.Column{columns[from].InReplica()}}
		}
	}
	if len(step.Values) > 0 || step.Originals != nil {
		c.addStep(step)
	}
}

// join makes a table a member. It keeps only its layout, and its rows come again with a backfill.
func (p *planner) join(shared *state.Table) *Result {
	was := p.t
	p.t = &state.Table{
		Source: was.Source, Into: shared.Source, Replica: shared.Replica, Staging: shared.Staging, Mode: shared.Mode,
		Revision: was.Revision, Cut: was.Cut, Layout: was.Layout, Shared: &shared.Layout, Phase: state.Detached, Changes: was.Changes,
	}
	p.resync("it is combined with other tables now", p.batch.Sequence)
	own := &warehouse.Change{Source: was.Source, Staging: warehouse.Staging{Name: was.Staging, Drop: true}, Replica: was.ReplicaTable(), Drop: true}
	return &Result{Table: p.t, Change: own}
}
