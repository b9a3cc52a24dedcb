package merger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/cuts"
	"millrace/merger/deadletter"
	"millrace/merger/plan"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// maxRaces is how often a commit begins again at once for warehouse.ErrTryAgain.
const maxRaces = 3

// commit plans and applies the work of some tables. Nothing can be taken out of a transaction,
// so it begins again without the parts that cannot be loaded, and without the tables that are refused.
func (b *batch) commit(ctx context.Context, id warehouse.CommitID, tables []change.Name, entries func() []warehouse.Entry) error {
	rejected, discard := warehouse.RejectedParts{}, b.discardable()
	for races := 0; ; {
		a := &attempt{b: b, id: id, discard: discard, sources: maps.Clone(b.input.sources), damaged: warehouse.RejectedParts{}}
		err := a.run(ctx, tables, entries(), rejected)
		if parts, ok := errors.AsType[warehouse.RejectedParts](err); ok {
			maps.Copy(rejected, parts)
		} else if errors.Is(err, errNeedsStaging) && discard > 0 {
			discard = 0
		} else if errors.Is(err, warehouse.ErrTryAgain) && races < maxRaces {
			races++
		} else if refusal, ok := errors.AsType[*warehouse.RejectedTables](err); !ok || !b.reject(refusal, tables) {
			return err
		}
	}
}

// attempt is one try at a commit.
type attempt struct {
	b       *batch
	id      warehouse.CommitID
	discard int64
	sources map[*plan.Part]source

	mu sync.Mutex
	// damaged are the parts that have turned out not to be as their cuts say.
	damaged warehouse.RejectedParts
}

func (a *attempt) run(ctx context.Context, tables []change.Name, entries []warehouse.Entry, rejected warehouse.RejectedParts) error {
	b := a.b
	inputs, stored, err := a.inputs(ctx, tables)
	if err != nil {
		return err
	}
	b.mu.Lock()
	results, err := plan.Commit(&plan.Batch{
		Job: b.job, Ledger: b.next, Sequence: b.sequence, Since: b.since, Now: b.m.Now().UTC(),
		WarehouseID: b.m.capabilities.ID, Naming: b.m.capabilities.Naming, Rejected: rejected, Void: b.input.void,
		Private: b.isPrivate, Discard: a.discard, NetRows: b.m.capabilities.NetRows,
	}, inputs)
	commit := &warehouse.Commit{ID: a.id, Source: b.source, Cut: cmp.Or(b.job.Through, b.before.Cut), AsOf: b.asOf, KeepScratch: b.next.HasStopped()}
	b.mu.Unlock()
	if err != nil {
		return err
	}
	for _, r := range results {
		for _, posting := range r.Posted { // before the commit, so that no letter is ever without its record
			if err := b.m.Queue.Create(ctx, posting); err != nil {
				return err
			}
		}
		var net netEffect
		if r.Net {
			if net, err = a.findNetEffect(ctx, r); err != nil {
				return err
			}
		}
		for i := range r.Loads {
			r.Change.Staging.Loads[i].Read = a.reader(cmp.Or(r.Loads[i].Member, r), &r.Loads[i], net)
		}
		if r.Change != nil {
			commit.Changes = append(commit.Changes, r.Change)
		}
		r.Table.Stopped, stored = b.stopAfterWork(r.Table), append(stored, r.Table)
	}
	for _, t := range stored {
		t.Revision++
		if t.Combines || slices.Contains(tables, t.Source) { // or its own group is yet to come
			t.CommitID = a.id.String()
		}
	}
	commit.Entries = func() ([]warehouse.Entry, error) {
		if len(a.damaged) > 0 {
			return nil, a.damaged
		}
		all := slices.Clone(entries)
		for _, t := range stored {
			entry := t.Entry()
			if b.releases(t) {
				entry.State = warehouse.Removed
			}
			all = append(all, entry)
		}
		return all, nil
	}
	if err := b.m.Warehouse.Apply(ctx, commit); err != nil {
		return err
	}
	b.committed(stored, results)
	return nil
}

// inputs returns what the planner takes for the tables that are worked on, and the others as they are to be stored.
func (a *attempt) inputs(ctx context.Context, tables []change.Name) (inputs []*plan.Input, stopped []*state.Table, _ error) {
	b := a.b
	for _, name := range tables {
		if b.sitsOut(name) {
			t, err := b.stop(name, a.id)
			if err != nil {
				return nil, nil, err
			}
			stopped = append(stopped, t)
			continue
		}
		var in plan.Input
		if gathered := b.input.tables[name]; gathered != nil {
			in = *gathered
		}
		t := *b.table(name)
		t.Letters = slices.DeleteFunc(slices.Clone(t.Letters), func(l deadletter.Letter) bool { return b.m.cleared[l.ID] })
		if describe := b.m.capabilities.Columns; t.LacksFrozen() && describe != nil {
			columns, err := describe(ctx, t.Replica)
			if err != nil {
				return nil, nil, warehouse.Blame(err, name, b.m.capabilities.Refuses)
			}
			t.Freeze(columns)
		}
		in.Table = &t
		if err := b.m.spell(ctx, &in); err != nil {
			return nil, nil, warehouse.Blame(err, name, b.m.capabilities.Refuses)
		}
		inputs = append(inputs, &in)
	}
	return inputs, stopped, a.cascade(ctx, inputs)
}

// reader gives a load its rows. The warehouse reads one table's loads in turn.
func (a *attempt) reader(r *plan.Result, planned *plan.Load, net netEffect) func(context.Context, func(func(*row.Batch) error) error) error {
	m, part := a.b.m, planned.Part
	return func(ctx context.Context, stage func(func(*row.Batch) error) error) error {
		now := m.Now().UTC()
		stagedAt := strconv.AppendInt(nil, now.Unix(), 10)
		l := &load{layout: &planned.Layout}
		l.stage = func(next func(*row.Batch) error) error {
			complete := func(b *row.Batch) error {
				if columns := len(l.layout.Columns); planned.Member != nil && len(b.Payload) > columns {
					b.Payload = b.Payload[:columns] // so that its memory is used again
				}
				if err := next(b); err != nil {
					return err
				}
				if l.layout.ToPinned(b); planned.Member != nil {
					addOrigin(b, r.Table.Source)
				}
				for range b.Rows {
					b.StagedAt.AddBytes(stagedAt)
				}
				if !part.File.Backfill && !part.Mark && a.b.job.Reload == nil {
					r.Table.Changes += int64(b.Rows)
				}
				return nil
			}
			if net != nil {
				return stage(onlyLast(net[part], complete))
			}
			return stage(complete)
		}
		l.post = func(letter deadletter.Letter, b *row.Batch, at int) error {
			if r.Discards {
				return errNeedsStaging
			} else if !r.Table.Post(&letter, m.capabilities.ID, now) {
				return nil
			}
			posting := deadletter.Posting{Letter: letter, Record: deadletter.OfRow(r.Table.Source, l.layout, b, at, letter.Cause)}
			r.Posted = append(r.Posted, deadletter.Posting{Letter: letter})
			return m.Queue.Create(ctx, posting)
		}
		err := a.sources[part](ctx, l)
		if !cuts.Unreadable(err) {
			return err
		}
		// The loads go on, so that one attempt finds every such file.
		a.mu.Lock()
		defer a.mu.Unlock()
		a.damaged[part.Name] = err.Error()
		return nil
	}
}

// addOrigin gives a batch the columns that say which member of a combined table it is from.
func addOrigin(b *row.Batch, member change.Name) {
	for _, name := range [][]byte{[]byte(member.Schema), []byte(member.Table)} {
		b.Payload = slices.Grow(b.Payload, 1)[:len(b.Payload)+1]
		v := &b.Payload[len(b.Payload)-1]
		v.Reset()
		for range b.Rows {
			v.AddBytes(name)
		}
	}
}

// releases reports whether a table, as a commit leaves it, goes out of the ledger.
func (b *batch) releases(t *state.Table) bool {
	return t.Stopped == nil && !t.Combines && slices.Contains(b.job.Release, t.Source)
}

// committed takes note of the tables that a commit has stored.
func (b *batch) committed(stored []*state.Table, results []*plan.Result) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range stored {
		if !t.Combines {
			b.logStop(b.next.Tables[t.Source].Stopped, t)
		} else if !slices.Equal(b.next.Combined[t.Source].Key, t.Key) { // which its stopped members may be waiting for
			clear(b.m.pauses)
		}
		if b.next.Store(t); b.releases(t) {
			delete(b.next.Tables, t.Source)
		}
	}
	for _, r := range results {
		for _, posting := range r.Posted {
			b.m.Log.Warn("dead letter", "table", r.Table.Source, "id", posting.Letter.ID, "cause", posting.Letter.Summary())
		}
	}
}
