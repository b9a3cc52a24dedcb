package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// A replica that has every version is never rebuilt, and no change is merged into it twice.
// Where another would merge some changes again, it is rewound to before them first.

func (p *planner) keepsVersions() bool { return p.t.Mode == state.History && !p.t.Inferred }

// timeOf is the source's at an event.
func (p *planner) timeOf(e *change.Event) time.Time {
	return cmp.Or(e.At, e.Time, p.batch.Since, p.batch.Now)
}

// restartVersions is for a point from which the table's rows are known anew. Some changes before it may be waiting in staging.
func (p *planner) restartVersions(r restart, unmerged int64) {
	p.replica.close(p.t.Last)
	if unmerged != 0 && unmerged < r.base {
		p.merge(warehouse.Rows{From: unmerged})
		p.replica.close(r.base)
	}
	if r.backfill != nil {
		p.mergeBackfill(r.backfill, r.base)
		return
	}
	p.remove(r.origin, r.base, r.at)
	p.merge(warehouse.Rows{From: r.base + 1})
}

// takesOwnPast reports whether a table is to keep its versions, where it would otherwise get those of another that takes its name.
func (p *planner) takesOwnPast(from *state.Table) bool {
	return p.keepsVersions() && p.in.Table.Exists && from.Source != p.t.Source
}

// outlivesDrop reports whether the versions stay once their table is gone. They do not if they have moved to its new name, or are those of an online schema change's copy.
func (p *planner) outlivesDrop(e *change.Event) bool {
	for _, other := range p.others {
		if first := FirstEvent(other.in.Items); other != p && first.Kind == change.Altered && first.From == p.t.Source && other.canTake(p.in) && e == FirstEvent(p.in.Items) {
			return false
		}
	}
	return p.keepsVersions() && p.t.Exists && p.t.Source.Subject() == p.t.Source
}

// beginHistory makes each row of a merged replica a version, which has held since its last change.
func (p *planner) beginHistory() {
	t := p.t
	from := t.ReplicaTable()
	if t.Mode = state.History; !t.Exists {
		return
	}
	columns := t.ReplicaLayout().Columns
	p.replica.reshape = &warehouse.Reshape{Projection: warehouse.Projection{From: from, Values: schema.Project(columns, columns, change.Unmoved(len(columns)))}}
	validFrom := warehouse.Rewrite{Values: map[int]warehouse.Value{len(columns): opened()[0]}}
	p.replica.merges = append(p.replica.merges, &merge{closed: true, step: validFrom})
	t.Altered = max(t.Altered, t.Last+1)
}

// opened are the values that a staged row gives the columns warehouse.Versions.
func opened() []warehouse.Value {
	return []warehouse.Value{{From: []warehouse.Column{warehouse.Metadata()[warehouse.MetadataIndex(warehouse.TimeColumn)]}}, {}, {Constant: new("0")}}
}

// addVersions gives a reshape the values of those columns.
func addVersions(p *warehouse.Projection) {
	if p.From.Retention != warehouse.EveryVersion {
		p.Values = append(p.Values, warehouse.Value{}, warehouse.Value{}, opened()[2])
		return
	}
	for _, c := range warehouse.Versions {
		p.Values = append(p.Values, warehouse.Value{From: []warehouse.Column{c}})
	}
}

// noRows is a merge that only makes a replica.
func noRows(m warehouse.Merge) *warehouse.Merge {
	return &warehouse.Merge{Rows: warehouse.Rows{From: math.MaxInt64}, Values: m.Values}
}

// versionSteps are those of a merge. An empty replica needs no rewinding.
func (p *planner) versionSteps(planned *merge, m warehouse.Merge, empty bool) (steps []warehouse.Step) {
	if !empty && (m.Repeats || planned.backfill != nil) {
		steps = append(steps, warehouse.Rewind{From: m.Rows.From, Origins: m.Rows.Origins})
	}
	if b := planned.backfill; b != nil {
		step := warehouse.Reconcile{Merge: m, At: b.At, Within: b.Subset}
		step.Rows.Through = b.Ended
		steps = append(steps, step)
	}
	if p.hasPartialRows(m) {
		m = p.markPartialRows(m)
		m.Originals = append(m.Originals, slices.Repeat([]string{""}, len(m.Values)-len(m.Originals))...)
	}
	return append(steps, m)
}
