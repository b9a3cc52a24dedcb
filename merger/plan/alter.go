package plan

import (
	"slices"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// alter gives an exact table the rows that an event says it has, in their new columns. Those may be another table's.
// If they are not at hand, the event asks for a resync in its turn.
func (p *planner) alter(e *change.Event) {
	t, other := p.t, p.others[e.From]
	if other == nil || !p.canTake(other.in) {
		return
	}
	from, origins := other.in.Table, e.Origins
	if t.Staged == nil && FirstEvent(other.in.Items).Kind == change.Dropped { // it is renamed, and its history goes with it
		p.history = from
		t.Layout, t.Expired, t.Last, t.Partial, t.Changes = from.Layout, from.Expired, from.Last, from.Partial, from.Changes
	} else if from.Source != t.Source { // its staging has the history of its own name
		origins = nil
	}
	p.evolve(schema.Evolution{Schema: e.Schema, Origins: origins})
	t.Phase, t.Exists, t.Frozen = state.Following, from.Exists, nil
	t.Backfill, t.Unmerged, t.Resync = nil, 0, nil
	p.moved = true

	origins, converts := convertible(from.Columns, t.Columns, e.Origins)
	originals := schema.Originals(from.Columns, t.Columns, origins)
	old, columns, all := p.retire(from, t.Columns, origins)
	rewrites := from.Exists && (from.Source != t.Source || originals != nil || !schema.Unchanged(old, columns, all))
	sameKey := slices.EqualFunc(from.Key, t.Key, func(was, is int) bool { return origins[is].Column == was })
	if rewrites && t.IsMember() {
		p.replica.altered = &alteration{from: from.Columns, to: t.Columns, origins: origins}
	} else if rewrites {
		projection := warehouse.Projection{From: from.ReplicaTable(), Values: schema.Project(old, columns, all), Originals: originals}
		p.replica.reshape = &warehouse.Reshape{Projection: projection, Retain: p.deletedRows(from)}
	}
	// A new key may not tell the deleted rows from the others.
	p.replica.purge = from.Exists && from.Retention() == warehouse.DeletedRowsToo && !sameKey
	if !rewrites && slices.Equal(from.Key, t.Key) {
		t.Resync = from.Resync
		return
	}
	t.Altered = e.Sequence
	switch {
	case !converts:
		p.resync("it was altered, and a column cannot keep the type that it was adopted with", e.Sequence)
	case from.Resync != nil || from.LacksRows():
		p.resync("it was altered while it lacked rows", e.Sequence)
	default:
		t.Base = e.Sequence
	}
}

// canTake reports whether a table's replica is what the source had just before this table's first event.
func (p *planner) canTake(in *Input) bool {
	from := in.Table
	return from.Following() && (from.Exists || from.Mode == state.StagingOnly) && !from.Inferred && from.Mode == p.t.Mode &&
		from.Backfill == nil && from.Cut < p.in.Items[0].Cut && !p.takesOwnPast(from) && (from.Source == p.t.Source || !from.IsMember() && !p.t.IsMember())
}

// deletedRows keeps a soft-delete table's rows when an online schema change puts its copy, which never had them, in its place.
func (p *planner) deletedRows(from *state.Table) *warehouse.Projection {
	old := p.in.Table
	if from.Source == old.Source || from.Source.Original() != old.Source || !old.Exists || old.Retention() != warehouse.DeletedRowsToo {
		return nil
	}
	layout := old.ReplicaLayout()
	origins, sameKey := schema.Match(layout, &p.t.Layout)
	if !sameKey {
		return nil
	}
	values := schema.Project(layout.Columns, p.t.Columns, origins)
	for _, i := range p.t.Key {
		values[i].Required = values[i].From[0].Type != p.t.Columns[i].Type()
		p.replica.deduplicate = p.replica.deduplicate || values[i].Required
	}
	return &warehouse.Projection{From: old.ReplicaTable(), Values: values}
}

// convertible empties the columns whose pinned types the warehouse's own casts would not carry over. It reports whether there are none.
func convertible(from, to []schema.Column, origins []change.Origin) (_ []change.Origin, all bool) {
	origins, all = slices.Clone(origins), true
	for i, origin := range origins {
		if origin.Column == change.Added {
			continue
		}
		was, is := from[origin.Column], to[i]
		if was.Pinned.Kind != "" && was.Type() != is.Type() && !schema.Widens(was.Type(), is.Type()) {
			origins[i], all = change.Origin{Column: change.Added}, false
		}
	}
	return origins, all
}
