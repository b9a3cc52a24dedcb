package audit

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// epoch is the stretch of a table's staging that has one schema.
type epoch struct {
	// from is its first sequence.
	from int64
	// columns are the schema's, with the names and types that staging has for them now.
	columns  []schema.Column
	key      []int
	cascades bool
}

// view is the table as it is read with an epoch's columns.
func (a *table) view(e *epoch) *state.Table {
	view := *a.state
	view.Columns, view.Key = e.columns, e.key
	return &view
}

func (a *table) epochAt(sequence int64) *epoch {
	at := 0
	for at+1 < len(a.epochs) && a.epochs[at+1].from <= sequence {
		at++
	}
	return a.epochs[at]
}

// readCuts has nil for each that is missing or damaged.
func (au *Auditor) readCuts(ctx context.Context, first, last int64) ([]*change.Cut, error) {
	manifests := make([]*change.Cut, last-first+1)
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(auditReaders)
	for i := range manifests {
		group.Go(func() (err error) {
			manifests[i], err = au.Cuts.Read(reading, first+int64(i))
			return err
		})
	}
	return manifests, group.Wait()
}

// findEpochs reads the cuts backwards from the last, for as long as staging has their rows. It returns the first to audit.
func (au *Auditor) findEpochs(ctx context.Context, last int64, tables map[change.Name]*table) (first int64, _ error) {
	expired := au.Ledger.Sequence
	for _, a := range tables {
		expired = min(expired, a.state.Expired)
	}
	// base is the cut before the first, or nil if that is the stream's first. A merger that has skipped a gap has only some of it.
	var base *change.Cut
	events := map[change.Name][]change.Event{}
	take := func(cut *change.Cut) {
		for _, e := range slices.Backward(cut.Events) {
			if tables[e.Table] != nil && e.Schema != nil {
				events[e.Table] = append(events[e.Table], e)
			}
		}
	}
	first = last + 1
	for top, ended := last, false; top > 0 && !ended; top -= auditCuts {
		manifests, err := au.readCuts(ctx, max(1, top-auditCuts+1), top)
		if err != nil {
			return 0, err
		}
		for _, cut := range slices.Backward(manifests) {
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
		described, err := au.Cuts.Schemas(ctx, base)
		if err != nil && !errors.Is(err, change.ErrDamaged) {
			return 0, err
		}
		from = base.Checkpoint.Clock.Sequence + 1
		for _, t := range described {
			schemas[t.Name] = t
		}
	}
	for name, a := range tables {
		slices.Reverse(events[name])
		a.epochs = epochs(a.state, schemas[name], from, events[name], au.Warehouse.Capabilities().Naming)
		a.epochs[0].from = max(a.epochs[0].from, from)
		a.next = max(a.epochs[0].from, a.state.Expired+1)
	}
	return first, nil
}

// epochs works out where staging has the columns of each schema, by making its alterations again. It takes the
// schema at a sequence, which may be nil, and the events since. If those do not lead to what staging has, because
// it was altered before, only the last epoch is known.
func epochs(t *state.Table, first *change.Table, from int64, events []change.Event, naming warehouse.Naming) []*epoch {
	last := &epoch{from: from, columns: t.Columns, key: t.Key, cascades: len(t.References) > 0}
	if len(events) > 0 {
		last.from = events[len(events)-1].Sequence
	}
	if t.Pinned != nil || slices.ContainsFunc(t.Staged, func(c schema.Column) bool { return c.Name == warehouse.OrderColumn }) { // it was inferred once
		last.from = max(last.from, t.Base)
		return []*epoch{last}
	}
	if first != nil {
		events = slices.Insert(events, 0, change.Event{Sequence: from, Schema: first})
	}
	var model schema.Layout
	var epochs []*epoch
	var places [][]int // of each epoch's columns, in Staged
	for _, e := range events {
		origins := e.Origins
		if e.From != t.Source || slices.ContainsFunc(origins, func(o change.Origin) bool { return o.Column >= len(model.Columns) }) {
			origins = nil
		}
		model.Evolve(schema.Evolution{Schema: e.Schema, Origins: origins, Naming: naming})
		var at []int
		for _, c := range model.Columns {
			at = append(at, slices.IndexFunc(model.Staged, func(staged schema.Column) bool { return staged.Name == c.Name }))
		}
		epochs = append(epochs, &epoch{from: e.Sequence, columns: slices.Clone(model.Columns), key: model.Key, cascades: len(model.References) > 0})
		places = append(places, at)
	}
	all := slices.DeleteFunc(slices.Clone(t.Staged), schema.IsMissing)
	if len(epochs) == 0 || !slices.Equal(model.Staged, all) || !slices.Equal(model.Columns, t.Columns) {
		return []*epoch{last}
	}
	for i, e := range epochs {
		for j := range e.columns {
			c, staged := &e.columns[j], all[places[i][j]]
			if c.Name = staged.Name; staged.Type() != c.Type() {
				c.Pinned = staged.Type()
			}
		}
	}
	return epochs
}
