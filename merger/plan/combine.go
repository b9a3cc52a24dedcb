package plan

import (
	"fmt"
	"slices"
	"strings"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// Each member of a combined table is planned as if it had a replica of its own. Here those plans become
// one change to the table that they share, in which each step is limited to its member's rows.

// combiner is a combined table on its way through a commit.
type combiner struct {
	*planner
	members []*planner
	// absent are the members that the commit has no work for. resynced has copies of those that it has changed.
	absent   []*state.Table
	resynced []*state.Table
}

// alteration is a member's change of columns.
type alteration struct {
	from, to []schema.Column
	origins  []change.Origin
}

func combine(b *Batch, shared *state.Table, members []*planner) (results []*Result, _ error) {
	c := &combiner{planner: newPlanner(b, &Input{Table: shared}, nil), members: members}
	c.absent = slices.DeleteFunc(b.Ledger.Members(shared.Source), func(t *state.Table) bool { return members[0].others[t.Source] != nil })
	key, err := c.agreeOnKey()
	if err != nil {
		return nil, err
	}
	origins := c.widen(key)
	for _, p := range members {
		r := &Result{Table: p.t, Posted: p.posted}
		for _, l := range p.loads {
			c.loads = append(c.loads, Load{Part: l.Part, Layout: *c.t.Holding(&l.Layout), Member: r})
		}
		c.t.Last, c.t.Partial, results = max(c.t.Last, p.t.Last), max(c.t.Partial, p.t.Partial), append(results, r)
	}
	c.reshape(c.narrow(origins))
	c.addMerges()
	r := c.result()
	r.Change.Steps = append(r.Change.Steps, c.expiry()...)
	for _, t := range c.resynced {
		results = append(results, &Result{Table: t})
	}
	return append(results, r), nil
}

func keyNames(l *schema.Layout) (names []string) {
	for _, i := range l.Key {
		if c := l.Columns[i]; !schema.IsOrigin(c) {
			names = append(names, c.Source.Name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

// agreeOnKey returns the names of the columns that are every member's key. A member that has another is stopped until all have that.
func (c *combiner) agreeOnKey() ([]string, error) {
	key := keyNames(&c.t.Layout)
	var differing []*planner
	kept := slices.ContainsFunc(c.absent, func(t *state.Table) bool { return t.Stopped == nil && t.Following() })
	for _, p := range c.members {
		switch t := p.t; {
		case t.Inferred || t.Mode == state.AppendOnly:
			return nil, refuse(t.Source, "it cannot be combined, since it is append-only, or its rows are transformed or are Datastream's", "leave it out of combine or of the other setting")
		case slices.ContainsFunc(t.Columns, func(c schema.Column) bool { return schema.Index(schema.Origin, schema.Fold(c.Name)) >= 0 }):
			return nil, refuse(t.Source, "it cannot be combined, since it has a column named _metadata_schema or _metadata_table", "put that in exclude_columns")
		case t.Staged == nil || !t.Following() && t.Backfill == nil && len(p.loads) == 0:
		case c.t.Staged != nil && slices.Equal(keyNames(&t.Layout), key):
			kept = true
		default:
			differing = append(differing, p)
		}
	}
	if len(differing) > 0 && (!kept || c.t.Staged == nil) {
		key = keyNames(&differing[0].t.Layout)
	}
	for _, p := range differing {
		if own := keyNames(&p.t.Layout); !slices.Equal(own, key) {
			cause := fmt.Sprintf("its key is (%s), and that of the other tables in %s is (%s)", strings.Join(own, ", "), c.t.Source, strings.Join(key, ", "))
			return nil, refuse(p.t.Source, cause, "give them all the same key; it goes on by itself then")
		}
	}
	return key, nil
}

// widen gives the table all that the commit's members have, and returns the origins of its columns.
func (c *combiner) widen(key []string) []change.Origin {
	t := c.t
	var more []change.Column
	logical := t.Logical
	for _, p := range c.members {
		for _, l := range p.loads {
			if more = append(more, l.Layout.SourceColumns()...); l.Part.File.Partial {
				more = more[:len(more)-1]
			}
		}
		if p.t.Following() || p.t.Backfill != nil {
			more, logical = append(more, p.t.SourceColumns()...), logical || p.t.Logical
		}
	}
	if t.Staged == nil && more == nil {
		return nil
	}
	if t.Staged != nil && !slices.Equal(key, keyNames(&t.Layout)) {
		c.resyncAll("the tables that it is combined with have got another key", func(*state.Table) bool { return true })
		t.Exists = t.Exists && c.keepsVersions()
	}
	columns, origins := schema.Union(t.Columns, more)
	next := &change.Table{Name: t.Source, Columns: columns, Logical: logical}
	for i := 0; key != nil && i < len(schema.Origin); i++ {
		next.Key = append(next.Key, len(columns)-len(schema.Origin)+i)
	}
	for i, column := range columns {
		if slices.Contains(key, column.Name) {
			next.Key = append(next.Key, i)
		}
		if from := origins[i].Column; from != change.Added && !schema.Faithful(t.Columns[from].Type(), column.Type) {
			c.resyncAll("its column "+column.Name+" has another type in a table that it is combined with", func(t *state.Table) bool { return schema.Named(t.Columns, column.Name) >= 0 })
		}
	}
	t.Evolve(schema.Evolution{Schema: next, Origins: origins, Naming: c.batch.Naming, Inferred: true})
	if slices.ContainsFunc(c.members, func(p *planner) bool { return p.t.Partial > 0 }) {
		t.AddMissing(c.batch.Naming)
	}
	return origins
}

// resyncAll asks for a backfill of some members, if they had rows in the warehouse before the commit.
func (c *combiner) resyncAll(reason string, which func(*state.Table) bool) {
	for _, p := range c.members {
		if was := p.in.Table; was.Last > 0 && which(was) && (p.t.Exists || p.t.Backfill != nil) {
			p.resync(reason, c.batch.Sequence)
		}
	}
	for i, t := range c.absent {
		if t.Last > 0 && which(t) && (t.Exists || t.Backfill != nil) && !slices.Contains(c.resynced, t) {
			p := newPlanner(c.batch, &Input{Table: t}, nil)
			p.resync(reason, c.batch.Sequence)
			c.absent[i], c.resynced = p.t, append(c.resynced, p.t)
		}
	}
}

// narrow takes from the replica the columns that no member has any more, and returns the origins of the others.
func (c *combiner) narrow(origins []change.Origin) (kept []change.Origin) {
	t, used := c.t, map[string]bool{}
	use := func(columns []schema.Column) {
		for _, column := range columns {
			used[column.Source.Name] = true
		}
	}
	all := slices.Clone(c.absent)
	for _, p := range c.members {
		for i := 0; p.replica.altered != nil && i < len(p.replica.altered.origins); i++ {
			if from := p.replica.altered.origins[i].Column; from != change.Added { // whose values have yet to move
				use(p.replica.altered.from[from : from+1])
			}
		}
		for i := 0; c.keepsVersions() && i < len(p.replica.merges); i++ { // whose versions have yet to be stored
			use(p.replica.merges[i].columns)
		}
		all = append(all, p.t)
	}
	for _, member := range all {
		if member.Exists || member.Following() || member.Backfill != nil || member.Unmerged != 0 {
			use(member.Columns)
			use(member.ReplicaLayout().Columns)
		}
	}
	was := t.Layout
	t.Columns, t.Key = nil, slices.Clone(t.Key)
	for i, column := range was.Columns {
		if at := slices.Index(was.Key, i); at >= 0 {
			t.Key[at] = len(t.Columns)
		} else if len(used) > 0 && !used[column.Source.Name] && !schema.IsOrigin(column) {
			continue
		}
		t.Columns, kept = append(t.Columns, column), append(kept, origins[i])
	}
	return kept
}

func (c *combiner) reshape(origins []change.Origin) {
	t, was := c.t, c.in.Table
	if !t.Exists {
		return
	}
	for i, origin := range origins {
		if origin.Column != change.Added && !schema.Converts(was.Columns[origin.Column].Type(), t.Columns[i].Type()) {
			origins[i].Column = change.Added
		}
	}
	if values, changed := c.project(origins); changed {
		c.replica.reshape = &warehouse.Reshape{Projection: warehouse.Projection{From: was.ReplicaTable(), Values: values}}
	}
}

// expiry returns the members' steps of that kind. Those that differ only in their members become one.
func (c *combiner) expiry() (steps []warehouse.Step) {
	var all []warehouse.Expire
	for _, p := range c.members {
		var own warehouse.Change
		p.addExpiry(&own)
		p.sweep(&own)
		for _, step := range own.Steps {
			e := step.(warehouse.Expire)
			if !e.Backfills && e.Through == p.t.Last {
				e.Through = c.batch.Job.Expire
			}
			at := slices.IndexFunc(all, func(other warehouse.Expire) bool { return other.Through == e.Through && other.Backfills == e.Backfills })
			if at < 0 {
				at, all = len(all), append(all, e)
			}
			all[at].Origins = append(all[at].Origins, p.t.Source)
		}
	}
	for _, e := range all {
		if !c.anyOther(e.Origins, func(t *state.Table) bool { return t.Expired < min(t.Last, e.Through) }) {
			e.Origins = nil
		}
		steps = append(steps, e)
	}
	return steps
}

// anyOther reports whether a member besides some meets a condition.
func (c *combiner) anyOther(some warehouse.Origins, meets func(*state.Table) bool) bool {
	named := map[change.Name]bool{}
	for _, name := range some {
		named[name] = true
	}
	return slices.ContainsFunc(c.absent, meets) || slices.ContainsFunc(c.members, func(p *planner) bool { return !named[p.t.Source] && meets(p.t) })
}
