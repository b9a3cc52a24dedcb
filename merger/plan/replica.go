package plan

import (
	"slices"
	"time"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// replica is what a commit is to do to one, so far.
//
// Not every warehouse can alter a table in the midst of a transaction. So all changes of columns become one, which comes first,
// and earlier merges are restated in the final columns. The removals of whole origins come last: they go by order, so later merges cannot disturb them.
type replica struct {
	drop bool
	// rebuilds is true if the first merge replaces all rows.
	rebuilds bool
	reshape  *warehouse.Reshape
	// erases is true if that drops values which are private.
	erases bool
	// purge and deduplicate come between that and the merges.
	purge, deduplicate bool
	merges             []*merge
	// removals has, by origin, the sequence before which its rows go.
	removals map[change.Name]state.Removal
	// altered is the alteration of a member of a combined table, which takes the place of a reshape.
	altered *alteration
}

// merge is a warehouse.Merge whose values name staging's columns by their places, since those can yet be renamed.
type merge struct {
	rows   warehouse.Rows
	values []warehouse.Value
	staged [][]int
	closed bool
	// columns are the table's when it was planned.
	columns []schema.Column
	// after is the last sequence that the table had staged before its rows.
	after int64
	// backfill is set if its rows begin with that one, and the replica has every version.
	backfill *state.Backfill
	// A removal or a step, if set, takes its place among the merges.
	removal *state.Removal
	step    warehouse.Step
	// erases, if set, takes its place too. It is a member whose private values are to go.
	erases *state.Table
}

// close ends the latest merge, since the rows after a sequence have other columns or are not to be merged.
func (r *replica) close(through int64) {
	if n := len(r.merges); n > 0 && !r.merges[n-1].closed {
		m := r.merges[n-1]
		m.rows.Through, m.closed = max(through, m.rows.From), true
	}
}

// merge applies some staged rows of the current schema. A table that has no replica gets one.
func (p *planner) merge(rows warehouse.Rows) {
	t, r := p.t, &p.replica
	if t.Mode == state.StagingOnly || t.Staged == nil {
		return
	}
	if !t.Exists {
		*r = replica{rebuilds: true}
		t.Exists, t.Frozen, t.Retired = true, nil, nil
	}
	if n := len(r.merges); n > 0 && !r.merges[n-1].closed && r.merges[n-1].rows.Round == rows.Round && (r.merges[n-1].backfill == nil || rows.From > r.merges[n-1].rows.From) {
		open := &r.merges[n-1].rows
		open.From = min(open.From, rows.From)
		open.Backfills = append(open.Backfills, rows.Backfills...)
		return
	}
	r.merges = append(r.merges, newMerge(t, rows))
}

func newMerge(t *state.Table, rows warehouse.Rows) *merge {
	m := &merge{rows: rows, columns: t.Columns, after: rows.From - 1, values: make([]warehouse.Value, len(t.Columns)+len(t.Retired))}
	for i, c := range t.Columns {
		m.values[i].Missing = change.MissingName(c.Source.Name)
		m.staged = append(m.staged, stagedAs(t, c))
	}
	m.staged = append(m.staged, make([][]int, len(t.Retired))...)
	return m
}

// stagedAs lists the places of staging's columns that hold a column's values. An inferred
// column that has outgrown its type has the earlier ones in a column that was moved aside.
func stagedAs(t *state.Table, c schema.Column) []int {
	places := []int{schema.Index(t.Staged, c.Name)}
	for at, old := range slices.Backward(t.Staged) {
		if (t.Inferred || t.Combines) && at < places[0] && old.Source.Name == c.Source.Name && schema.Converts(old.Type(), c.Type()) {
			places = append(places, at)
		}
	}
	return places
}

// discardRows has the next merge rebuild the replica.
func (p *planner) discardRows() {
	p.t.Exists, p.t.Frozen = false, nil
}

// remove takes out, marks as deleted or closes the rows that an origin had before a sequence.
func (p *planner) remove(origin change.Name, before int64, at time.Time) {
	r := &p.replica
	if !p.t.Exists || p.t.Mode == state.AppendOnly || r.removals[origin].Sequence > before {
		return
	}
	if p.keepsVersions() { // each has its own time
		p.removeSubset(state.Removal{Sequence: before, At: at}, before)
		return
	}
	if r.removals == nil {
		r.removals = map[change.Name]state.Removal{}
	}
	r.removals[origin] = state.Removal{Sequence: before}
}

// keepOldRows gives a replica that has deleted rows or old versions the table's current columns, and reports whether its rows can stay.
// Deleted rows cannot if the key has changed, since nothing would tell which they are.
func (p *planner) keepOldRows(before state.Removal) bool {
	t := p.t
	if !t.Exists || t.Retention() != warehouse.DeletedRowsToo && !p.keepsVersions() {
		return false
	} else if t.Frozen == nil {
		return true
	}
	if p.keepsVersions() && t.IsMember() && slices.ContainsFunc(t.Frozen.Columns, p.isPrivate) {
		p.eraseOwn()
	}
	from := t.ReplicaTable()
	origins, sameKey := schema.Match(t.Frozen, &t.Layout)
	sameKey = sameKey || p.keepsVersions() && len(t.Key)+len(t.Frozen.Key) == 0
	old, columns, origins := p.retire(t, t.Columns, origins)
	if (sameKey || p.keepsVersions()) && !t.IsMember() && !schema.Unchanged(old, columns, origins) {
		p.replica.convert(from, &schema.Layout{Columns: columns, Key: t.Key}, origins)
	}
	if t.Frozen = nil; !sameKey && p.keepsVersions() {
		p.remove(t.Source, before.Sequence, before.At)
	}
	return sameKey || p.keepsVersions()
}

// convert restates all that is planned so far in new columns, each of which has an origin among the replica's.
func (r *replica) convert(from warehouse.Table, to *schema.Layout, origins []change.Origin) {
	if r.reshape == nil && !r.rebuilds {
		r.reshape = &warehouse.Reshape{Projection: warehouse.Projection{From: from}}
		for _, c := range from.Columns {
			r.reshape.Values = append(r.reshape.Values, warehouse.Value{From: []warehouse.Column{c}})
		}
	}
	restate := func(values []warehouse.Value) []warehouse.Value {
		restated := make([]warehouse.Value, len(origins))
		for i, origin := range origins {
			if origin.Column == change.Added {
				continue
			}
			v, was := values[origin.Column], from.Columns[origin.Column]
			if was.Type != to.Columns[i].Type() {
				v.Required = v.Required || slices.Contains(to.Key, i) && from.Retention != warehouse.EveryVersion
				r.deduplicate = r.deduplicate || v.Required
				if len(v.Via) > 0 || len(v.From) != 1 || v.From[0].Type != was.Type {
					v.Via = append(slices.Clone(v.Via), was)
				}
			}
			restated[i] = v
		}
		return restated
	}
	if r.reshape != nil {
		r.reshape.Values = restate(r.reshape.Values)
		if retain := r.reshape.Retain; retain != nil {
			retain.Values = restate(retain.Values)
		}
	}
	// A backfill follows, whose own removal covers those rows.
	r.merges = slices.DeleteFunc(r.merges, func(m *merge) bool {
		return m.removal != nil && (m.removal.Subset != nil || from.Retention != warehouse.EveryVersion)
	})
	for _, m := range r.merges {
		if m.removal != nil {
			continue
		} else if m.backfill != nil && m.backfill.Subset != nil {
			m.backfill, m.rows.Backfills = nil, nil
		}
		staged := make([][]int, len(origins))
		for i, origin := range origins {
			if origin.Column != change.Added {
				staged[i] = m.staged[origin.Column]
			}
		}
		m.values, m.staged = restate(m.values), staged
	}
}
