package plan

import (
	"maps"
	"slices"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// infer gives a table the columns and the key that the batch's rows need.
func (p *planner) infer(first *change.Event) {
	t, observed := p.t, p.in.Observed
	if !t.Inferred {
		p.startInferring()
	}
	for _, origin := range p.in.Origins {
		if !slices.Contains(t.Origins, origin) {
			t.Origins = append(slices.Clone(t.Origins), origin)
		}
	}
	if t.Staged == nil && observed.Columns == nil {
		return
	}
	from, before, draft := t.ReplicaTable(), t.Layout, schema.NewDraft(&t.Layout)
	if first.Kind == change.Altered {
		p.followDDL(draft, first)
	}
	for _, c := range append(slices.Clone(observed.Columns), schema.Order) {
		draft.Include(c)
	}
	p.applyDefaults(draft)

	next := draft.Schema(t.Source)
	next.Key = p.inferKey(draft)
	evolution := schema.Evolution{Schema: next, Origins: draft.Origins}
	if t.Staged == nil {
		evolution.Origins = nil
	}
	p.evolve(evolution)
	if !t.Exists {
		return
	}
	if !schema.Unchanged(before.Columns, t.Columns, draft.Origins) {
		values := schema.Project(before.Columns, t.Columns, draft.Origins)
		p.replica.reshape = &warehouse.Reshape{Projection: warehouse.Projection{From: from, Values: values}}
	}
	sameKey := slices.EqualFunc(before.Key, t.Key, func(was, is int) bool { return draft.Origins[is].Column == was })
	if before.Key != nil && !sameKey {
		p.replica.deduplicate, p.replica.purge = true, t.Retention() == warehouse.LiveRows
	}
}

// inferKey takes the key of the latest row that the table has had. With none, every change is a row of its own.
func (p *planner) inferKey(draft *schema.Draft) (key []int) {
	t, observed := p.t, p.in.Observed
	for _, was := range t.Key {
		key = append(key, slices.IndexFunc(draft.Origins, func(o change.Origin) bool { return o.Column == was }))
		if last := &key[len(key)-1]; *last < 0 { // it has held only NULL, or is dropped
			*last = schema.Find(draft.Columns, t.Columns[was].Source.Name)
		}
	}
	if observed.KeyOrder > t.KeyOrder || len(key) == 0 || slices.Contains(key, -1) {
		key, t.KeyOrder, t.KeyGiven = nil, observed.KeyOrder, observed.KeyGiven
		for _, name := range observed.Key {
			key = append(key, schema.Find(draft.Columns, name))
		}
	}
	if t.Mode == state.AppendOnly || len(key) == 0 {
		return []int{schema.Find(draft.Columns, warehouse.OrderColumn)}
	}
	return key
}

// startInferring is for an exact table, whose replica goes on if it is whole.
func (p *planner) startInferring() {
	t := p.t
	t.Schema = t.SourceSchema()
	if t.Staged != nil && (t.Backfill != nil || !t.Following()) {
		p.resync("it came to be transformed while it was being backfilled", p.batch.Sequence)
		t.Backfill = nil
	}
	t.Exists = t.Exists && t.Frozen == nil && (t.Phase != state.Detached || t.Adopted)
	t.Inferred, t.Frozen, t.Unmerged = true, nil, 0
}

// stopInferring is for a table whose rows a backfill is about to replace.
func (p *planner) stopInferring() {
	s := p.t.Schema
	p.t.Inference = state.Inference{}
	if s != nil {
		p.changeSchema(s)
	}
}

// followDDL does to the draft what a statement has done to the source's columns, as far as the table has them under their own names.
// An append-only table is a history, so it loses no column and fills none.
func (p *planner) followDDL(draft *schema.Draft, e *change.Event) {
	t, history := p.t, p.t.Mode == state.AppendOnly
	if e.From != t.Source || t.Schema == nil {
		if !history {
			p.resync("it has taken another table's place, and its rows are transformed", e.Sequence)
		}
		return
	}
	old, followed := t.Schema.Columns, history || !p.sendsRows()
	for was, c := range old {
		continued := slices.ContainsFunc(e.Origins, func(o change.Origin) bool { return o.Column == was })
		if at := schema.Find(draft.Columns, c.Name); !continued && !history && at >= 0 {
			draft.Remove(at)
		}
	}
	for i, origin := range e.Origins {
		is := e.Schema.Columns[i]
		followed = followed && origin.Original == ""
		if origin.Column == change.Added {
			if origin.Value != nil && !history {
				t.Defaults = maps.Clone(t.Defaults)
				if t.Defaults == nil {
					t.Defaults = map[string]string{}
				}
				t.Defaults[is.Name] = *origin.Value
			}
			continue
		}
		was := old[origin.Column]
		if _, pending := t.Defaults[was.Name]; pending && was != is {
			followed = false
		}
		if at := schema.Find(draft.Columns, was.Name); at >= 0 && was.Name != is.Name {
			if schema.Find(draft.Columns, is.Name) >= 0 {
				followed = false
			} else {
				draft.Columns[at].Source.Name = is.Name
			}
		}
	}
	if unchanged := slices.Equal(old, e.Schema.Columns); !followed && !history && !unchanged {
		p.resync("it was altered in a way that its transformed rows cannot follow", e.Sequence)
	}
}

// sendsRows reports whether a transform has sent some of the table's rows to another.
func (p *planner) sendsRows() bool {
	for _, other := range p.batch.Ledger.Tables {
		if slices.Contains(other.Origins, p.t.Source) {
			return true
		}
	}
	return false
}

// applyDefaults fills the replica's rows in the new columns that the transform has now let through.
func (p *planner) applyDefaults(draft *schema.Draft) {
	t := p.t
	for _, name := range slices.Sorted(maps.Keys(t.Defaults)) {
		at := schema.Find(draft.Columns, name)
		if at < 0 {
			continue
		}
		if slices.Contains(p.in.Observed.Rewritten, name) || draft.Origins[at].Column != change.Added {
			p.resync("it has a new column with a default, whose values the transform changes", p.batch.Sequence)
		} else {
			draft.Origins[at].Value = new(t.Defaults[name])
		}
		t.Defaults = maps.Clone(t.Defaults)
		delete(t.Defaults, name)
	}
}
