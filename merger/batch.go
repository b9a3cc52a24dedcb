package merger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/merger/cuts"
	"millrace/merger/dataflow"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// batch is a job that is being carried out.
type batch struct {
	m   *Merger
	job *state.Job
	// before is the ledger that the batch finds, and next the one that it leaves.
	before, next *state.Ledger
	// finish brings the shard's progress up to date.
	finish func(*state.Progress)

	// items are its cuts' events and files, by table. files has those that are only for cascades too, and reached the tables that they may cascade to.
	items   map[change.Name][]cuts.Item
	files   map[change.Name][]*change.File
	reached map[change.Name]bool
	// veils are the columns that capture keeps private in those cuts.
	veils []change.Veil
	// sequence is the last that it has. since and asOf are the source's times before and after its cuts.
	sequence    int64
	since, asOf time.Time
	// source is the server that they come from.
	source string

	// placed are the tables that are new to the ledger, whichever shard has them.
	placed []*state.Table
	namer  *schema.Namer
	// costs and links divide the tables among commits.
	costs map[change.Name]float64
	links [][2]change.Name
	// folders is a change to the account of Datastream's files.
	folders dataflow.Update
	input   *input

	mu sync.Mutex // guards next.Tables and rejected while groups run
	// rejected has the cause for each table whose work the warehouse has refused in this batch.
	rejected map[change.Name]error
}

func (m *Merger) newBatch(job *state.Job) *batch {
	l := m.Ledger()
	return &batch{
		m: m, job: job, before: l, next: l.Clone(), finish: func(*state.Progress) {},
		sequence: l.Sequence, since: l.AsOf, asOf: l.AsOf, rejected: map[change.Name]error{},
	}
}

// batchOf merges some cuts. If the ledger has a job, they are that job's.
func (m *Merger) batchOf(all []*change.Cut) (*batch, error) {
	last := all[len(all)-1]
	b := m.newBatch(&state.Job{Through: last.Number, SkipsGap: all[0].Number != m.Ledger().Cut+1})
	b.finish = func(p *state.Progress) {
		p.Cut, p.Sum = last.Number, last.Sum
		p.Sequence, p.AsOf = last.Checkpoint.Clock.Sequence, last.Checkpoint.Position.AsOf
	}
	sum := b.next.Sum
	for _, cut := range all {
		if b.next.Stream != "" && b.next.Stream != cut.Stream {
			return nil, errOtherStream(m.Layout)
		}
		if err := m.follows(sum, cut.Previous); err != nil {
			return nil, err
		}
		b.next.Stream, sum = cut.Stream, cut.Sum
		b.links = append(b.links, cut.Links...)
		// Every shard names every table, in the same order, so no two take one name.
		for _, e := range cut.Events {
			if e.Schema != nil && b.next.Tables[e.Table] == nil {
				b.place(e.Table, e.Table)
			}
		}
	}
	b.take(all)
	b.costs = map[change.Name]float64{}
	for _, name := range b.allowSkips(all) {
		b.costs[name] = m.cost(b.next.Tables[name], nil)
	}
	if b.before.Job != nil {
		b.job = new(*b.before.Job)
		return b, nil
	}
	for name := range b.reached {
		if t := b.next.Tables[name]; t != nil && b.takes(t) {
			b.costs[name] = m.cost(t, nil)
		}
	}
	for name, items := range b.items {
		b.costs[name] = m.cost(b.next.Tables[name], items)
	}
	b.linkMembers()
	b.job.Groups = m.groups(b.costs, b.links)
	return b, nil
}

// linkMembers keeps those of a combined table in one commit. Their rows alone cost no more statements than those of one.
func (b *batch) linkMembers() {
	first := map[change.Name]change.Name{}
	for _, name := range slices.SortedFunc(maps.Keys(b.costs), change.Name.Compare) {
		t := b.next.Tables[name]
		if leader, ok := first[t.Into]; ok {
			if b.links = append(b.links, [2]change.Name{leader, name}); !slices.ContainsFunc(b.items[name], func(item cuts.Item) bool { return item.Event != nil }) {
				b.costs[name] = 0
			}
		} else if t.IsMember() {
			first[t.Into] = name
		}
	}
}

// take sorts cuts by table, and leaves out what a table has already.
func (b *batch) take(all []*change.Cut) {
	b.items, b.files, b.reached = map[change.Name][]cuts.Item{}, map[change.Name][]*change.File{}, map[change.Name]bool{}
	for _, cut := range all {
		for i, f := range cut.Files {
			b.files[f.Table] = append(b.files[f.Table], &cut.Files[i])
		}
		for _, name := range cut.Reached {
			b.reached[name] = true
		}
		for name, item := range cuts.Items(cut) {
			// A table that has no place was gone before its schema was known.
			if t := b.next.Tables[name]; t != nil && b.takes(t) && cut.Number > t.Cut {
				b.items[name] = append(b.items[name], item)
			}
		}
		b.veils = cut.Checkpoint.Veils
		b.sequence, b.asOf = cut.Checkpoint.Clock.Sequence, cut.Checkpoint.Position.AsOf
		b.since, b.source = change.Earliest(b.since, b.asOf), cut.Checkpoint.Position.Source
	}
}

// takes reports whether the batch's cuts are for a table.
func (b *batch) takes(t *state.Table) bool {
	if b.job.ResumesAfter != nil {
		return slices.Contains(b.job.Resume, t.Source)
	}
	return t.Stopped == nil && b.m.Shard.Has(t.Source)
}

// firstEvent is a table's first item, if that is an event. Otherwise it has no kind.
func (b *batch) firstEvent(name change.Name) *change.Event {
	if items := b.items[name]; len(items) > 0 && items[0].Event != nil {
		return items[0].Event
	}
	return new(change.Event)
}

func (b *batch) table(name change.Name) *state.Table {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.next.Tables[name]
}

// run carries the batch out: in one commit where that can be, and otherwise
// in one for the job, one for each group of tables, and one for the progress.
func (b *batch) run(ctx context.Context) error {
	b.input = newInput(b)
	defer b.input.router.Close()
	if err := b.input.gather(ctx); err != nil {
		return err
	}
	groups, capabilities := b.job.Groups, &b.m.capabilities
	if len(groups) == 0 || len(groups) == 1 && capabilities.Jobs == nil && b.before.Job == nil {
		return b.end(ctx, slices.Concat(groups...))
	}
	if capabilities.BlockReaders != nil {
		release, err := capabilities.BlockReaders(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	if b.before.Job == nil {
		b.next.Job = b.job
		if err := b.commitProgress(ctx, nil, noEntries); err != nil {
			return err
		}
	}
	// One group's failure leaves the others to finish.
	var all errgroup.Group
	all.SetLimit(1)
	if capabilities.Jobs != nil && !b.splitsCombined() {
		all.SetLimit(capabilities.Jobs.Transactions)
	}
	for i, tables := range groups {
		id := b.m.Shard.CommitID(b.next.Revision, i+1)
		if t := b.table(tables[0]); t != nil && t.CommitID != id.String() { // one that is gone was released
			all.Go(func() error { return b.commit(ctx, id, tables, noEntries) })
		}
	}
	if err := all.Wait(); err != nil {
		return err
	}
	return b.end(ctx, nil)
}

// splitsCombined reports whether several groups work on one combined table, and so must take turns.
func (b *batch) splitsCombined() bool {
	groupOf := map[change.Name]int{}
	for i, tables := range b.job.Groups {
		for _, name := range tables {
			if t := b.next.Tables[name]; t != nil && t.IsMember() {
				if other, seen := groupOf[t.Into]; seen && other != i {
					return true
				}
				groupOf[t.Into] = i
			}
		}
	}
	return false
}

func noEntries() []warehouse.Entry { return nil }

// end commits the batch as done.
func (b *batch) end(ctx context.Context, tables []change.Name) error {
	stored := b.next.Job != nil
	b.next.Job = nil
	if b.input.hasRounds() {
		b.next.Round = b.input.router.Round
	}
	b.finish(&b.next.Progress)
	return b.commitProgress(ctx, tables, func() []warehouse.Entry { return b.accountForFiles(stored) })
}

// commitProgress stores the shard's progress, together with the work of some tables and with more entries.
func (b *batch) commitProgress(ctx context.Context, tables []change.Name, more func() []warehouse.Entry) error {
	b.m.account(&b.next.Progress)
	entries, err := b.next.Advance()
	if err != nil {
		return err
	}
	for _, t := range b.placed {
		if !t.Combines { // it may have been adopted since
			t = b.next.Tables[t.Source]
		}
		entries = append(entries, t.Entry())
	}
	id := b.m.Shard.CommitID(b.next.Revision, 0)
	if err := b.commit(ctx, id, tables, func() []warehouse.Entry { return slices.Concat(entries, more()) }); err != nil {
		return err
	}
	b.placed, b.m.unrecorded = nil, 0
	b.m.ledger.Store(b.next.Clone())
	return nil
}
