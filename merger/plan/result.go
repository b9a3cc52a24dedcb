package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// result is called once every table of the commit has run.
func (p *planner) result() *Result {
	t, before := p.t, p.in.Table
	if slices.Contains(p.batch.Job.Release, t.Source) && !t.Combines {
		c := &warehouse.Change{Source: t.Source, Staging: warehouse.Staging{Name: t.Staging, Drop: true}, Replica: t.ReplicaTable()}
		return &Result{Table: t, Change: c}
	}
	c := &warehouse.Change{Source: t.Source, Staging: p.staging(), Replica: t.ReplicaTable(), Drop: p.replica.drop, Reshape: p.replica.reshape}
	if before.Stopped != nil {
		c.Retries = before.Stopped.Commit
	}
	if t.Adopted && before.Untouched() {
		c.Adopts = new(before.ReplicaTable())
	}
	p.addReplicaSteps(c)
	if c.TouchesReplica() && !c.Drop {
		t.Merged = p.batch.Now
	}
	r := &Result{Table: t, Change: c, Loads: p.loads, Posted: p.posted}
	if !t.Combines {
		p.discard(r)
		p.addExpiry(c)
		p.sweep(c)
	}
	return r
}

func (p *planner) staging() warehouse.Staging {
	t, before := p.t, p.in.Table
	s := warehouse.Staging{Name: t.Staging, Last: before.Last}
	schema.Alter(&s, before.Staged, t.Staged)
	if from := p.history; from != nil {
		s.Last = from.Last
		s.Copy = &warehouse.Copy{From: from.Staging, Columns: schema.InStaging(p.others[from.Source].t.Staged[:len(from.Staged)]), Through: from.Last}
	}
	if span := p.batch.Job.Reload; span != nil {
		if len(p.batch.Rejected) > 0 || span.From <= t.Expired || !slices.Equal(span.Staged, t.Staged) {
			p.loads = nil
			return s
		}
		s.Unload = &warehouse.Unload{From: span.From, Through: span.Through}
		if span.Cascades {
			s.Unload.UUIDs = change.CapturedUUID
		}
		for i := range p.loads {
			p.loads[i].Layout = *schema.Layout{Columns: span.Columns, Staged: t.Staged, Pinned: t.Pinned}.For(&p.loads[i].Part.File)
		}
	}
	for _, load := range p.loads {
		var columns []warehouse.Column
		for _, c := range load.Layout.Columns {
			columns = append(columns, s.Columns[schema.Index(load.Layout.Staged, c.Name)])
		}
		if t.Combines {
			columns = append(columns, schema.InStaging(schema.Origin)...)
		}
		s.Loads = append(s.Loads, warehouse.Load{Part: load.Part.Name, Size: load.Part.File.Size, Columns: columns})
	}
	return s
}

// step gives a merge the names that staging's columns have in the end.
func (p *planner) step(m *merge, s *warehouse.Staging) warehouse.Merge {
	step := warehouse.Merge{Rows: m.rows, Values: slices.Clone(m.values)}
	step.Rows.Backfills = slices.Compact(slices.Sorted(slices.Values(m.rows.Backfills)))
	step.Repeats = m.rows.From <= s.Last
	for i, places := range m.staged {
		for _, at := range places {
			step.Values[i].From = append(step.Values[i].From, s.Columns[at])
		}
	}
	if p.keepsVersions() {
		step.Values = append(step.Values, opened()...)
	}
	return step
}

func (p *planner) addReplicaSteps(c *warehouse.Change) {
	t, r := p.t, &p.replica
	if r.purge {
		c.Steps = append(c.Steps, warehouse.Purge{})
	}
	if r.deduplicate && !r.rebuilds {
		c.Steps = slices.Insert(c.Steps, 0, warehouse.Step(warehouse.Deduplicate{}))
	}
	if r.reshape != nil && p.keepsVersions() {
		addVersions(&r.reshape.Projection)
		r.reshape.Erases = r.erases
	}
	for i, m := range r.merges {
		first := i == 0 && r.rebuilds
		steps := p.steps(c, m, first)
		if rebuild, isMerge := steps[0].(warehouse.Merge); first && isMerge && !p.keepsVersions() {
			rebuild.Repeats, c.Rebuild, steps = false, &rebuild, steps[1:]
		} else if first {
			c.Rebuild = noRows(p.step(newMerge(t, warehouse.Rows{}), &c.Staging))
		}
		c.Steps = append(c.Steps, steps...)
	}
	for _, origin := range slices.SortedFunc(maps.Keys(r.removals), change.Name.Compare) {
		c.Steps = append(c.Steps, p.removal(&c.Replica, origin, r.removals[origin]))
	}
	if len(r.merges) > 0 && !r.rebuilds && r.reshape == nil && !t.Inferred && t.Frozen == nil && t.Rebuildable() && t.Partial < t.Base {
		c.Restore = new(p.step(newMerge(t, sinceBase(t)), &c.Staging))
	}
}

// steps are those of one of the replica's merges.
func (p *planner) steps(c *warehouse.Change, m *merge, first bool) []warehouse.Step {
	switch {
	case m.step != nil:
		return []warehouse.Step{m.step}
	case m.removal != nil:
		step := p.removal(&c.Replica, p.t.Source, *m.removal)
		step.Origins = m.rows.Origins
		return []warehouse.Step{step}
	case p.keepsVersions():
		return p.versionSteps(m, p.step(m, &c.Staging), first)
	}
	p.repeatRemovals(m.rows)
	return p.withPartialRows(p.step(m, &c.Staging))
}

func (p *planner) hasPartialRows(m warehouse.Merge) bool {
	t := p.t
	return t.Partial != 0 && t.Partial >= m.Rows.From && !t.Inferred && len(t.ReplicaLayout().Key) > 0
}

// markPartialRows tells a merge how to know those, and their originals.
func (p *planner) markPartialRows(m warehouse.Merge) warehouse.Merge {
	m.Rows.Missing = p.t.Missing().Name
	for _, c := range p.t.ReplicaLayout().Columns {
		key := ""
		if c.Source.HasOriginals() && !schema.IsOrigin(c) {
			key = c.OriginalKey()
		}
		m.Originals = append(m.Originals, key)
	}
	return m
}

// withPartialRows returns the steps of a merge, of which the first is a Merge. Partial updates
// are applied to the rows that the others leave, but a row that is kept as deleted must have had them before.
func (p *planner) withPartialRows(m warehouse.Merge) []warehouse.Step {
	if !p.hasPartialRows(m) {
		return []warehouse.Step{m}
	}
	m = p.markPartialRows(m)
	carry := warehouse.Carry{Merge: m}
	carry.Rows.Updates, carry.Rows.Backfills = true, nil
	if p.t.Retention() != warehouse.DeletedRowsToo {
		return []warehouse.Step{m, carry}
	}
	live := m
	live.Rows.SkipsDeletes = true
	m.Repeats, m.Rows.Backfills = true, nil
	return []warehouse.Step{live, carry, m}
}

// repeatRemovals is for a table with several origins, where a merge can cover rows that another origin's restart has removed.
func (p *planner) repeatRemovals(rows warehouse.Rows) {
	if len(p.t.Origins) == 0 || rows.Round > 0 || rows.From > p.in.Table.Last {
		return
	}
	for _, name := range append([]change.Name{p.t.Source}, p.t.Origins...) {
		if origin := p.origin(name); origin.Source == name && origin.Base > rows.From {
			p.remove(name, origin.Base, time.Time{})
		}
	}
}

func (p *planner) removal(table *warehouse.Table, origin change.Name, r state.Removal) warehouse.Remove {
	step := warehouse.Remove{Before: strconv.FormatInt(r.Sequence, 10), Within: r.Subset, Mark: table.Retention == warehouse.DeletedRowsToo}
	if table.Retention == warehouse.EveryVersion {
		step.At = cmp.Or(r.At, p.batch.Since)
	}
	if table.OrderBy == warehouse.SequenceColumn {
		return step
	}
	step.Before, step.Suffix = string(change.AppendOrder(nil, r.Sequence)), change.OriginSuffix(origin)
	if origin == p.t.Source { // its rows include those that Datastream gave it
		step.Floor = change.CapturedOrder
	}
	return step
}

func (p *planner) addExpiry(c *warehouse.Change) {
	t, job := p.t, p.batch.Job
	if through := p.batch.Ledger.Expirable(t, job.Expire); through > t.Expired {
		t.Expired = through
		c.Steps = append(c.Steps, warehouse.Expire{By: warehouse.SequenceColumn, Through: through})
	}
	if through := t.ExpirableRound(job.ExpireRound); through > t.ExpiredRound {
		t.ExpiredRound = through
		step := warehouse.Expire{By: warehouse.RoundColumn, Through: through}
		if c.Replica.Retention != warehouse.EveryChange {
			step.Forget = forgettable(t)
		}
		c.Steps = append(c.Steps, step)
	}
}

// forgettable are the columns of staging that a tombstone does not need.
func forgettable(t *state.Table) []warehouse.Column {
	var needed []int
	for _, i := range t.Key {
		needed = append(needed, stagedAs(t, t.Columns[i])...)
	}
	columns := []warehouse.Column{{Name: warehouse.UUIDColumn}}
	for at, c := range t.Staged {
		if !slices.Contains(needed, at) && c.Name != warehouse.OrderColumn && c.Name != warehouse.RoundColumn {
			columns = append(columns, c.InStaging())
		}
	}
	return columns
}
