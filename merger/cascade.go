package merger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"millrace/change"
	"millrace/merger/cascade"
	"millrace/merger/plan"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// cascade gives each of a commit's tables the changes that came to it through its foreign keys. They are staged like any other.
func (a *attempt) cascade(ctx context.Context, inputs []*plan.Input) error {
	b := a.b
	if b.job.ReplayCascades {
		return a.deriveMissed(ctx, inputs)
	}
	var family []*plan.Input
	for _, in := range inputs {
		switch t := in.Table; {
		case t.Cut >= b.job.Through || t.Mode == state.StagingOnly || t.Mode == state.AppendOnly:
		case !b.reached[t.Source] && !slices.ContainsFunc(in.Items, moves):
		case in.Observed != nil || t.Inferred && !in.Exact:
			in.Resync = "a foreign key carried a change to it, and its rows are transformed"
		case t.Backfill != nil: // some of its rows are yet to come
			in.MissedCascades = b.reached[t.Source]
			in.Resync = cmp.Or(in.Resync, b.cascades().Untraced(t, func(parent change.Name) bool { return willStageCascades(b.table(parent)) }))
			if t.Backfill.Complete && slices.ContainsFunc(in.Items, moves) {
				in.Resync = "a row's key changed while it lacked rows"
			}
		case t.Cut > b.before.Cut || t.LacksRows():
			in.Resync = "a foreign key or a change of key reached it while it lacked rows"
		case t.Following() && t.Resync == nil && !t.Inferred:
			family = append(family, in)
		}
	}
	return a.derive(ctx, family)
}

// willStageCascades reports whether a parent's own cascades will be known when its child's backfill ends.
func willStageCascades(parent *state.Table) bool {
	return parent != nil && parent.Mode != state.StagingOnly && !parent.LacksRows()
}

func (b *batch) cascades() *cascade.Batch {
	return &cascade.Batch{
		Cuts: b.m.cuts, Warehouse: b.m.Warehouse, Table: b.table, Files: b.files, Reached: b.reached,
		Cut: b.before.Cut, Sequence: b.sequence, Missed: b.job.ReplayCascades,
	}
}

// deriveMissed takes the tables of each snapshot together.
func (a *attempt) deriveMissed(ctx context.Context, inputs []*plan.Input) error {
	families := map[int64][]*plan.Input{}
	for _, in := range inputs {
		families[snapshotOf(in.Table)] = append(families[snapshotOf(in.Table)], in)
	}
	for _, family := range families {
		if err := a.derive(ctx, family); err != nil {
			return err
		}
	}
	return nil
}

// snapshotOf tells the backfills that have one snapshot from all others.
func snapshotOf(t *state.Table) int64 { return cmp.Or(t.Backfill.Family, t.Backfill.Sequence) }

func moves(item plan.Item) bool { return item.Part != nil && item.Part.File.Moves }

func (a *attempt) derive(ctx context.Context, family []*plan.Input) error {
	b := a.b
	var tables []*state.Table
	var names []change.Name
	for _, in := range family {
		tables, names = append(tables, in.Table), append(names, in.Table.Source)
	}
	results, err := b.cascades().Derive(ctx, tables)
	if err != nil && b.m.capabilities.Refuses(err) {
		return &warehouse.RejectedTables{Tables: names, Err: err}
	}
	for i, r := range results {
		in := family[i]
		in.Resync = cmp.Or(r.Resync, in.Resync)
		for _, item := range in.Items {
			if moves(item) {
				a.sources[item.Part] = withMoves(a.sources[item.Part], r)
			}
		}
		if r.Last > 0 {
			part := &plan.Part{Name: "cascade " + names[i].String(), File: change.File{Table: names[i], First: r.First, Last: r.Last}}
			in.Items = append(slices.Clone(in.Items), plan.Item{Part: part})
			a.sources[part] = func(_ context.Context, l *load) error { return l.stage(r.Rows()) }
		}
	}
	return err
}

// withMoves gives the rows that have moved to another key the values that they had.
func withMoves(rows source, r *cascade.Result) source {
	return func(ctx context.Context, l *load) error {
		filled := *l
		filled.complete = r.Complete
		return rows(ctx, &filled)
	}
}

// replayCascades ends the backfills that have missed some. Their rows may be from
// before a delete that the log has since shown, so all those are done again.
func (m *Merger) replayCascades(ctx context.Context) error {
	waiting := func() (tables []*state.Table) {
		for _, t := range m.Ledger().Tables {
			if b := t.Backfill; b != nil && b.Complete && b.MissedCascades && t.Stopped == nil && m.Shard.Has(t.Source) {
				tables = append(tables, t)
			}
		}
		return tables
	}
	if m.Ledger().Job != nil || waiting() == nil {
		return nil
	}
	if m.Shard.Count > 1 { // the deletes may be in another shard's staging
		if err := m.Load(ctx); err != nil {
			return err
		}
		if l := m.Ledger(); l.Floor().Cut < l.Cut {
			return fmt.Errorf("a backfill cannot end until every shard has merged cut %d", l.Cut)
		}
	}
	families := map[int64][]change.Name{}
	for _, t := range waiting() {
		families[snapshotOf(t)] = append(families[snapshotOf(t)], t.Source)
	}
	job := &state.Job{ReplayCascades: true}
	for _, sequence := range slices.Sorted(maps.Keys(families)) {
		job.Groups = append(job.Groups, slices.SortedFunc(slices.Values(families[sequence]), change.Name.Compare))
	}
	return m.newBatch(job).run(ctx)
}
