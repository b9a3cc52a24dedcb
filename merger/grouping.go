package merger

import (
	"maps"
	"slices"

	"millrace/change"
	"millrace/merger/cuts"
	"millrace/merger/state"
)

// joining decides which cuts may cost a batch. An alteration or a removal must be its tables'
// first item, cascades need tables that are the same from start to end, and a row that moves needs its table as it is in the replica.
type joining struct {
	// tables have items so far, and eventful ones have events.
	tables, eventful map[change.Name]bool
	refers           bool
	cascades         bool
	cascadingRows    int64
}

// batchCascades is how many rows that cascade end a batch.
const batchCascades = 20_000

// join adds a cut, unless it must begin the next batch.
func (j *joining) join(cut *change.Cut) bool {
	refers, cascades := false, len(cut.Reached) > 0
	for _, e := range cut.Events {
		if refers = refers || e.Refers; (e.Kind == change.Altered || e.Kind == change.Removed) && (j.tables[e.Table] || j.tables[e.From]) {
			return false
		}
	}
	if refers && j.cascades || cascades && j.refers || j.cascadingRows >= batchCascades ||
		slices.ContainsFunc(cut.Files, func(f change.File) bool { return f.Moves && j.eventful[f.Table] }) {
		return false
	}
	if j.refers, j.cascades = j.refers || refers, j.cascades || cascades; j.tables == nil {
		j.tables, j.eventful = map[change.Name]bool{}, map[change.Name]bool{}
	}
	for _, e := range cut.Events {
		j.tables[e.Table], j.eventful[e.Table] = true, true
	}
	for _, f := range cut.Files {
		if j.tables[f.Table] = true; f.Cascades || f.Moves {
			j.cascadingRows += f.Rows
		}
	}
	return true
}

// groups divides tables among transactions. Linked tables stay together, unless
// they alone are more than a job of a service holds.
func (m *Merger) groups(costs map[change.Name]float64, links [][2]change.Name) (groups [][]change.Name) {
	neighbours := map[change.Name][]change.Name{}
	for _, l := range links {
		neighbours[l[0]], neighbours[l[1]] = append(neighbours[l[0]], l[1]), append(neighbours[l[1]], l[0])
	}
	const full = 1 + 1e-9 // costs are rounded
	filled, seen := full, map[change.Name]bool{}
	for _, first := range slices.SortedFunc(maps.Keys(costs), change.Name.Compare) {
		var linked []change.Name
		total := 0.0
		for queue := []change.Name{first}; len(queue) > 0; queue = queue[1:] {
			if name := queue[0]; !seen[name] {
				seen[name], queue = true, append(queue, neighbours[name]...)
				if cost, ok := costs[name]; ok {
					linked, total = append(linked, name), total+cost
				}
			}
		}
		for i, name := range linked {
			if groups == nil || m.capabilities.Jobs != nil && filled+costs[name] > full || i == 0 && filled+total > full {
				groups, filled = append(groups, nil), 0
			}
			groups[len(groups)-1], filled = append(groups[len(groups)-1], name), filled+costs[name]
		}
	}
	return groups
}

// partialCost is about how many times as long the statements are for a table that has partial rows.
const partialCost = 4

// cost is the part of a transaction that a table fills with some events.
func (m *Merger) cost(t *state.Table, items []cuts.Item) (cost float64) {
	if t.Columns != nil {
		cost = m.capabilities.Cost(t.SourceColumns())
	}
	if slices.ContainsFunc(items, func(s cuts.Item) bool { return s.File != nil && s.File.Partial }) {
		cost *= partialCost
	}
	for _, s := range items {
		if s.Event != nil && s.Event.Schema != nil {
			cost += m.capabilities.Cost(s.Event.Schema.Columns)
		}
	}
	return cost
}

// groupsOf divides tables that have no events.
func (m *Merger) groupsOf(tables []*state.Table) [][]change.Name {
	costs := map[change.Name]float64{}
	for _, t := range tables {
		costs[t.Source] = m.cost(t, nil)
	}
	return m.groups(costs, nil)
}
