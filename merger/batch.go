package merger

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/change"
)

// batch is a plan that is being carried out.
type batch struct {
	*Merger
	*Plan
	// next is the ledger that the batch leaves.
	next  *Ledger
	steps map[change.Name][]step
	// sequence is the last that the batch has. files are all its files, and reached the tables that they may cascade to.
	sequence int64
	files    map[change.Name][]*change.File
	reached  map[change.Name]bool
	// since and asOf are the source's times before and after its cuts.
	since, asOf time.Time
	// placed are the tables that are new to the ledger, whichever shard has them.
	placed []*Target
	placer *placer
	// shares and links divide the tables among transactions.
	shares map[change.Name]float64
	links  [][2]change.Name
	// intake has the loose rows, folders are the ones that the batch changes, and forgotten those that it removes.
	intake             *intake
	folders, forgotten []*Folder
	// finish brings the shard's progress up to date.
	finish func(*Progress)

	mu sync.Mutex // guards next.Tables and rejected while groups run
	// rejected has the cause for each table whose work the warehouse has refused in this batch.
	rejected map[change.Name]error
}

func (m *Merger) newBatch(p *Plan) *batch {
	b := &batch{Merger: m, Plan: p, next: m.Ledger().clone(), sequence: m.Ledger().Sequence, finish: func(*Progress) {}}
	b.since, b.asOf, b.rejected = b.next.AsOf, b.next.AsOf, map[change.Name]error{}
	b.placer = newPlacer(m.Names, m.traits.Naming, b.next.Tables)
	return b
}

// place gives a table that is new to the ledger its names. The fields are those that the templates may have besides.
func (b *batch) place(source, named change.Name, fields ...string) {
	t := b.placer.place(named, fields...)
	if t.Source = source; b.Mode != nil {
		t.Mode = b.Mode(named)
	}
	b.next.Tables[source], b.placed = t, append(b.placed, t)
}

// batchOf merges cuts. If the ledger has a plan, they are that plan's.
func (m *Merger) batchOf(cuts []*change.Cut) (*batch, error) {
	last := cuts[len(cuts)-1]
	b := m.newBatch(&Plan{Through: last.Number, Leap: cuts[0].Number != m.Ledger().Cut+1})
	b.finish = func(p *Progress) {
		p.Cut, p.Sum, p.Sequence, p.AsOf = last.Number, last.Sum, last.Checkpoint.Clock.Sequence, last.Checkpoint.Position.AsOf
	}
	sum := b.next.Sum
	for _, cut := range cuts {
		if b.next.Stream != "" && b.next.Stream != cut.Stream {
			return nil, errOtherStream(m.Layout)
		}
		if err := m.follows(sum, cut.Previous); err != nil {
			return nil, err
		}
		b.next.Stream, sum, b.links = cut.Stream, cut.Sum, append(b.links, cut.Links...)
		// Every shard names every table, in the same order, so no two take one name.
		for _, e := range cut.Events {
			if e.Schema != nil && b.next.Tables[e.Table] == nil {
				b.place(e.Table, e.Table)
			}
		}
	}
	b.take(cuts)
	shares := map[change.Name]float64{}
	for _, name := range b.allowSkips(cuts) {
		shares[name] = m.share(b.next.Tables[name], nil)
	}
	if b.next.Plan != nil {
		b.Plan = b.next.Plan
		return b, nil
	}
	for name := range b.reached {
		if t := b.next.Tables[name]; t != nil && b.takes(t) {
			shares[name] = m.share(t, nil)
		}
	}
	for name, steps := range b.steps {
		shares[name] = m.share(b.next.Tables[name], steps)
	}
	b.Groups, b.shares = m.groups(shares, b.links), shares
	return b, nil
}

// take gives the batch its cuts.
func (b *batch) take(cuts []*change.Cut) {
	b.files, b.reached = map[change.Name][]*change.File{}, map[change.Name]bool{}
	for _, cut := range cuts {
		for i, f := range cut.Files {
			b.files[f.Table] = append(b.files[f.Table], &cut.Files[i])
		}
		for _, name := range cut.Reached {
			b.reached[name] = true
		}
		b.sequence, b.asOf = cut.Checkpoint.Clock.Sequence, cut.Checkpoint.Position.AsOf
		b.since = change.Earliest(b.since, b.asOf)
	}
	b.steps = b.stepsOf(cuts)
}

// run carries the batch out: in one transaction where that can be, and otherwise
// in one for the plan, one for each group of tables, and one for the progress.
func (b *batch) run(ctx context.Context) error {
	b.intake = newIntake(b)
	defer b.intake.spool.close()
	if err := b.intake.gather(ctx); err != nil {
		return err
	}
	if len(b.Groups) == 0 || len(b.Groups) == 1 && b.traits.Remote == nil && b.next.Plan == nil {
		return b.end(ctx, slices.Concat(b.Groups...))
	}
	if b.traits.Hold != nil {
		release, err := b.traits.Hold(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	if b.next.Plan == nil {
		b.next.Plan = b.Plan
		if err := b.commitProgress(ctx, nil, func() []Entry { return nil }); err != nil {
			return err
		}
	}
	// One group's failure leaves the others to finish.
	var all errgroup.Group
	if all.SetLimit(1); b.traits.Remote != nil {
		all.SetLimit(b.traits.Remote.Transactions)
	}
	for i, tables := range b.Groups {
		turn := Turn{Shard: b.Shard, Revision: b.next.Revision, Group: i + 1}
		if b.target(tables[0]).Turn != turn.String() {
			all.Go(func() error { return b.transact(ctx, turn, tables, func() []Entry { return nil }) })
		}
	}
	if err := all.Wait(); err != nil {
		return err
	}
	return b.end(ctx, nil)
}

// end commits the batch as done.
func (b *batch) end(ctx context.Context, tables []change.Name) error {
	if b.next.Plan = nil; len(b.intake.inflows) > 0 {
		b.next.Round = b.intake.round
	}
	b.finish(&b.next.Progress)
	return b.commitProgress(ctx, tables, b.recordFiles)
}

func (t Turn) String() string { return fmt.Sprintf("%s %d.%d", t.Shard, t.Revision, t.Group) }

func (b *batch) target(name change.Name) *Target {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.next.Tables[name]
}

// commitProgress stores the shard's progress, together with the work of some tables and with more entries.
func (b *batch) commitProgress(ctx context.Context, tables []change.Name, more func() []Entry) error {
	b.account(&b.next.Progress)
	entries, err := b.next.advance()
	if err != nil {
		return err
	}
	for _, t := range b.placed {
		entries = append(entries, b.next.Tables[t.Source].entry())
	}
	turn := Turn{Shard: b.Shard, Revision: b.next.Revision, Unfinished: b.next.HasStopped()}
	if err := b.transact(ctx, turn, tables, func() []Entry { return slices.Concat(entries, more()) }); err != nil {
		return err
	}
	b.placed, b.unrecorded = nil, 0
	b.ledger.Store(b.next.clone())
	return nil
}
