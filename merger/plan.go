package merger

import (
	"iter"
	"maps"
	"slices"

	"millrace/change"
	"millrace/internal/bucket"
)

// Plan is one batch. It merges cuts or Datastream's files, lets stopped tables catch up,
// tries dead letters, expires or repairs staged rows, or ends backfills.
type Plan struct {
	// Through is the last cut to merge.
	Through int64 `json:"through,omitempty"`
	// Leap is true if that is the first after a gap.
	Leap bool `json:"leap,omitempty"`
	// Try and Discard hold the ids of letters.
	Try     []string `json:"try,omitempty"`
	Discard []string `json:"discard,omitempty"`
	// Expire is the last sequence to remove from staging.
	Expire int64 `json:"expire,omitempty"`
	// Clear is the same for the rounds of loose tables.
	Clear int64 `json:"clear,omitempty"`
	// Files are Datastream's.
	Files []bucket.Object `json:"files,omitempty"`
	// Redo applies to its tables the cascades that they have missed.
	Redo bool `json:"redo,omitempty"`
	// Resume are stopped tables that take part. If Resumes is set, no others do, and their cuts are those after it.
	Resume  []change.Name `json:"resume,omitempty"`
	Resumes *int64        `json:"resumes_after,omitempty"`
	// Reload is a part of one table's staging to load from its files again.
	Reload *Part `json:"reload,omitempty"`
	// Groups are the tables of each transaction.
	Groups [][]change.Name `json:"groups,omitempty"`
}

// step is an event or a file of a cut.
type step struct {
	cut   int64
	event *change.Event
	file  *change.File
}

// stepsIn yields a cut's events and files in order, with their tables. It leaves out the files that are only for cascades.
func stepsIn(cut *change.Cut) iter.Seq2[change.Name, step] {
	return func(yield func(change.Name, step) bool) {
		// Both lists are in order. An event comes before the backfill that has its sequence.
		for files, events := cut.Files, cut.Events; len(files)+len(events) > 0; {
			var table change.Name
			s := step{cut: cut.Number}
			if len(files) == 0 || len(events) > 0 && events[0].Sequence <= files[0].First {
				table, s.event, events = events[0].Table, &events[0], events[1:]
			} else {
				table, s.file, files = files[0].Table, &files[0], files[1:]
			}
			if (s.file == nil || !s.file.Keys) && !yield(table, s) {
				return
			}
		}
	}
}

// stepsOf sorts cuts by table, and leaves out what a table has already.
func (b *batch) stepsOf(cuts []*change.Cut) map[change.Name][]step {
	steps := map[change.Name][]step{}
	for _, cut := range cuts {
		for table, s := range stepsIn(cut) {
			// A table that has no place was gone before its schema was known.
			if t := b.next.Tables[table]; t != nil && b.takes(t) && cut.Number > t.Cut {
				steps[table] = append(steps[table], s)
			}
		}
	}
	return steps
}

// takes reports whether the batch's cuts are for a table.
func (b *batch) takes(t *Target) bool {
	if b.Resumes != nil {
		return slices.Contains(b.Resume, t.Source)
	}
	return t.Stopped == nil && b.Shard.Has(t.Source)
}

// joining decides which cuts may share a batch. An alteration must be its tables'
// first step, and cascades need tables that are the same from start to end.
type joining struct {
	tables        map[change.Name]bool
	refers        bool
	cascades      bool
	cascadingRows int64
}

// batchCascades is how many rows that cascade end a batch.
const batchCascades = 20_000

// join adds a cut, unless it must begin the next batch.
func (j *joining) join(cut *change.Cut) bool {
	refers, cascades := false, len(cut.Reached) > 0
	for _, e := range cut.Events {
		if refers = refers || e.Refers; e.Kind == change.Altered && (j.tables[e.Table] || j.tables[e.From]) {
			return false
		}
	}
	if refers && j.cascades || cascades && j.refers || j.cascadingRows >= batchCascades {
		return false
	}
	if j.refers, j.cascades = j.refers || refers, j.cascades || cascades; j.tables == nil {
		j.tables = map[change.Name]bool{}
	}
	for _, e := range cut.Events {
		j.tables[e.Table] = true
	}
	for _, f := range cut.Files {
		if j.tables[f.Table] = true; f.Cascades {
			j.cascadingRows += f.Rows
		}
	}
	return true
}

// groups divides tables among transactions. Linked tables stay together, unless
// they alone are more than a remote transaction holds.
func (m *Merger) groups(shares map[change.Name]float64, links [][2]change.Name) (groups [][]change.Name) {
	neighbours := map[change.Name][]change.Name{}
	for _, l := range links {
		neighbours[l[0]], neighbours[l[1]] = append(neighbours[l[0]], l[1]), append(neighbours[l[1]], l[0])
	}
	const full = 1 + 1e-9 // shares are rounded
	filled, seen := full, map[change.Name]bool{}
	for _, first := range slices.SortedFunc(maps.Keys(shares), change.Name.Compare) {
		var linked []change.Name
		total := 0.0
		for queue := []change.Name{first}; len(queue) > 0; queue = queue[1:] {
			if name := queue[0]; !seen[name] {
				seen[name], queue = true, append(queue, neighbours[name]...)
				if share, ok := shares[name]; ok {
					linked, total = append(linked, name), total+share
				}
			}
		}
		for i, name := range linked {
			if groups == nil || m.traits.Remote != nil && filled+shares[name] > full || i == 0 && filled+total > full {
				groups, filled = append(groups, nil), 0
			}
			groups[len(groups)-1], filled = append(groups[len(groups)-1], name), filled+shares[name]
		}
	}
	return groups
}

// share is the part of a transaction that a table fills with some steps.
func (m *Merger) share(t *Target, steps []step) (share float64) {
	if t.Columns != nil {
		share = m.traits.Share(t.SourceColumns())
	}
	for _, s := range steps {
		if s.event != nil && s.event.Schema != nil {
			share += m.traits.Share(s.event.Schema.Columns)
		}
	}
	return share
}

// groupsOf divides tables that have no steps to take.
func (m *Merger) groupsOf(targets []*Target) [][]change.Name {
	shares := map[change.Name]float64{}
	for _, t := range targets {
		shares[t.Source] = m.share(t, nil)
	}
	return m.groups(shares, nil)
}

// SourceColumns are the columns as the source has them.
func (t *Target) SourceColumns() []change.Column {
	columns := make([]change.Column, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = c.Source
	}
	return columns
}
