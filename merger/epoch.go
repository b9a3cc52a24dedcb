package merger

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"millrace/change"
)

// epoch is the stretch of a table's staging that has one schema.
type epoch struct {
	// from is its first sequence.
	from int64
	// columns are the schema's, with the names and types that staging has for them now.
	columns  []Column
	key      []int
	cascades bool
}

// view is a table as it is read and staged with some columns of staging.
func (t *Target) view(columns []Column, key []int) *Target {
	view := *t
	view.Columns, view.Key = columns, key
	return &view
}

func (a *auditor) epochAt(sequence int64) *epoch {
	at := 0
	for at+1 < len(a.epochs) && a.epochs[at+1].from <= sequence {
		at++
	}
	return a.epochs[at]
}

// readCuts has nil for each that is missing or damaged.
func (m *Merger) readCuts(ctx context.Context, first, last int64) ([]*change.Cut, error) {
	cuts := make([]*change.Cut, last-first+1)
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	for i := range cuts {
		group.Go(func() (err error) {
			cuts[i], err = m.readCut(reading, first+int64(i))
			return err
		})
	}
	return cuts, group.Wait()
}

// findEpochs reads the cuts backwards from the last, for as long as staging has their rows. It returns the first to audit.
func (m *Merger) findEpochs(ctx context.Context, last int64, auditors map[change.Name]*auditor) (first int64, _ error) {
	expired := m.Ledger().Sequence
	for _, a := range auditors {
		expired = min(expired, a.target.Expired)
	}
	// base is the cut before the first, or nil if that is the stream's first. A merger that has leapt over a gap has only some of it.
	var base *change.Cut
	events := map[change.Name][]change.Event{}
	take := func(cut *change.Cut) {
		for _, e := range slices.Backward(cut.Events) {
			if auditors[e.Table] != nil && e.Schema != nil {
				events[e.Table] = append(events[e.Table], e)
			}
		}
	}
	first = last + 1
	for top, ended := last, false; top > 0 && !ended; top -= auditCuts {
		cuts, err := m.readCuts(ctx, max(1, top-auditCuts+1), top)
		if err != nil {
			return 0, err
		}
		for _, cut := range slices.Backward(cuts) {
			if ended = cut == nil || base != nil && base.Checkpoint.Clock.Sequence <= expired; ended {
				break
			} else if base != nil {
				take(base)
				first = base.Number
			}
			base = cut
		}
	}
	schemas, from := map[change.Name]*change.Table{}, int64(1)
	switch {
	case base == nil:
		return 0, errors.New("the latest cut that was merged is missing or damaged")
	case base.Number == 1:
		take(base)
		first = 1
	default:
		described, tables, err := m.described(ctx, base)
		if err != nil {
			return 0, err
		}
		from = base.Checkpoint.Clock.Sequence + 1
		veils := described.Checkpoint.VeilsByTable()
		for _, t := range tables {
			if described == base {
				schemas[t.Name], _ = t.Veiled(veils[t.Name])
			}
		}
	}
	for name, a := range auditors {
		slices.Reverse(events[name])
		a.epochs = a.target.epochs(schemas[name], from, events[name], m.traits.Naming)
		a.epochs[0].from = max(a.epochs[0].from, from)
		a.next = max(a.epochs[0].from, a.target.Expired+1)
	}
	return first, nil
}

// epochs works out where staging has the columns of each schema, by making its alterations again. It takes the
// schema at a sequence, which may be nil, and the events since. If those do not lead to what staging has, because
// it was altered before, only the last epoch is known.
func (t *Target) epochs(schema *change.Table, from int64, events []change.Event, naming Naming) []*epoch {
	last := &epoch{from: from, columns: t.Columns, key: t.Key, cascades: len(t.References) > 0}
	if len(events) > 0 {
		last.from = events[len(events)-1].Sequence
	}
	if t.Kept != nil || slices.ContainsFunc(t.Staged, func(c Column) bool { return c.Name == OrderColumn }) { // it was loose once
		last.from = max(last.from, t.Base)
		return []*epoch{last}
	}
	if schema != nil {
		events = slices.Insert(events, 0, change.Event{Sequence: from, Schema: schema})
	}
	var model Target
	var epochs []*epoch
	var places [][]int // of each epoch's columns, in Staged
	for _, e := range events {
		origins := e.Origins
		if e.From != t.Source || slices.ContainsFunc(origins, func(o change.Origin) bool { return o.Column >= len(model.Columns) }) {
			origins = nil
		}
		model.evolve(e.Schema, origins, naming)
		var at []int
		for _, c := range model.Columns {
			at = append(at, slices.IndexFunc(model.Staged, func(staged Column) bool { return staged.Name == c.Name }))
		}
		epochs = append(epochs, &epoch{from: e.Sequence, columns: slices.Clone(model.Columns), key: model.Key, cascades: len(model.References) > 0})
		places = append(places, at)
	}
	if len(epochs) == 0 || !slices.Equal(model.Staged, t.Staged) || !slices.Equal(model.Columns, t.Columns) {
		return []*epoch{last}
	}
	for i, e := range epochs {
		for j := range e.columns {
			c, staged := &e.columns[j], t.Staged[places[i][j]]
			if c.Name = staged.Name; staged.Type() != c.Type() {
				c.Held = staged.Type()
			}
		}
	}
	return epochs
}
