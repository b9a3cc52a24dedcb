// Package plan turns a table's state and what a batch has for it into the steps that a warehouse runs. It does no I/O.
//
// Modes, keys and order are resolved here, once. However the cuts fall into batches, the replica comes out the
// same. The contract test in package warehousetest holds it to that.
package plan

import (
	"maps"
	"slices"
	"time"

	"millrace/change"
	"millrace/merger/deadletter"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// Batch is what all tables of a commit share.
type Batch struct {
	Job *state.Job
	// Ledger has the tables as they are before the commit.
	Ledger *state.Ledger
	// Sequence is the last that the batch has, and Since the source's time before it.
	Sequence int64
	Since    time.Time
	Now      time.Time

	// Discard is the last sequence whose rows staging need not keep beyond the commit. NetRows is the warehouse's.
	Discard, NetRows int64

	WarehouseID string
	Naming      warehouse.Naming
	// Private reports whether a table's column may no longer be in its replica. If it is nil, none is private.
	Private func(*state.Table, schema.Column) bool
	// Void has the sequences of the backfills whose files are gone, since later ones have replaced them.
	Void map[int64]bool
	// Rejected are the parts that an earlier attempt could not load.
	Rejected warehouse.RejectedParts
}

// Input is what a batch has for one table.
type Input struct {
	Table *state.Table
	// Items are its events and its rows, in order.
	Items []Item
	// Observed is set if its columns are to be inferred from its rows. Origins are the other tables that have sent some of those.
	Observed *schema.Observed
	Origins  []change.Name
	// Exact is true if an inferred table is to have capture's schema from here on.
	Exact bool
	// Letters are new. Replayed has the cause for each letter that the job replays, which is empty if its rows are among the items.
	Letters  []deadletter.Posting
	Replayed map[string]string
	// Resync is a reason to ask for a backfill, and MissedCascades is true if its running backfill has missed some.
	Resync         string
	MissedCascades bool
	// Spelt is the subset of its first event, if that goes by a collation, with the very texts that the replica has.
	Spelt *change.Subset
}

// Item is an event or a part.
type Item struct {
	Cut   int64
	Event *change.Event
	Part  *Part
}

// Part is the rows that one file, letter or cascade has for a table.
type Part struct {
	// Name is the one that it has in warehouse.RejectedParts.
	Name string
	// File has the table that the rows come from, and their sequences. Datastream's rows have none, and a Round.
	File  change.File
	Round int64
	// Letter is posted if the part cannot be loaded. It is nil for the rows of a cascade.
	Letter *deadletter.Letter
	// Replays is true if the part is that letter's, which is open already.
	Replays bool
	// Mark is true if it is the row that an event leaves in staging.
	Mark bool
}

// Result is one table's share of a commit.
type Result struct {
	// Table is as the commit leaves it.
	Table *state.Table
	// Change is nil for a member of a combined table, whose own result has its work.
	Change *warehouse.Change
	// Loads are in the order of the change's, which the caller has yet to give their rows.
	Loads []Load
	// Posted are the new letters, whose records must be stored before the commit.
	Posted []deadletter.Posting
	// Discards is true if staging does not keep all those rows, and Net if the loads must have only the last change of each key.
	Discards, Net bool
}

// Load is a part, and the layout that its table has at that point.
type Load struct {
	Part   *Part
	Layout schema.Layout
	// Member is set in the loads of a combined table. It is the result of the table that the rows come from.
	Member *Result
}

// Commit plans some tables together, since rows can pass between them.
func Commit(b *Batch, inputs []*Input) ([]*Result, error) {
	planners := make([]*planner, len(inputs))
	byName := map[change.Name]*planner{}
	for i, in := range inputs {
		planners[i] = newPlanner(b, in, byName)
		byName[in.Table.Source] = planners[i]
	}
	for _, p := range planners {
		if err := p.run(); err != nil {
			return nil, err
		}
	}
	var results []*Result
	members := map[change.Name][]*planner{}
	for _, p := range planners {
		if i := slices.IndexFunc(b.Job.Join, func(j state.Joining) bool { return j.Table == p.t.Source }); i >= 0 {
			results = append(results, p.join(b.Ledger.Combined[b.Job.Join[i].Into]))
		} else if p.followOrigins(); p.t.IsMember() {
			members[p.t.Into] = append(members[p.t.Into], p)
		} else {
			results = append(results, p.result())
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(members), change.Name.Compare) {
		more, err := combine(b, b.Ledger.Combined[name], members[name])
		if err != nil {
			return nil, err
		}
		results = append(results, more...)
	}
	return results, nil
}

// planner is one table on its way through a batch.
type planner struct {
	batch *Batch
	in    *Input
	// others are all planners of the commit.
	others map[change.Name]*planner
	// t is a copy of the input's table, which the planner changes.
	t       *state.Table
	replica replica
	loads   []Load
	posted  []deadletter.Posting
	// replayed is the input's, with the letters whose parts are rejected.
	replayed map[string]string
	// history is the table whose staged rows this one's new staging gets, if there is one.
	history *state.Table
	// moved is true once the table's first event has been dealt with ahead of its turn.
	moved bool
	// restarts are for the tables that a transform sends this one's rows to.
	restarts []restart
}

func newPlanner(b *Batch, in *Input, others map[change.Name]*planner) *planner {
	t := *in.Table
	t.Letters, t.Backfills = slices.Clone(t.Letters), slices.Clone(t.Backfills)
	if t.Backfill != nil {
		t.Backfill = new(*t.Backfill)
	}
	p := &planner{batch: b, in: in, others: others, t: &t, replayed: map[string]string{}}
	for id, cause := range in.Replayed {
		p.replayed[id] = cause
	}
	return p
}

func (p *planner) run() error {
	t := p.t
	if p.in.Resync != "" {
		p.resync(p.in.Resync, p.batch.Sequence)
	}
	if t.Backfill != nil {
		t.Backfill.MissedCascades = (t.Backfill.MissedCascades || p.in.MissedCascades) && !p.batch.Job.ReplayCascades
		if p.in.MissedCascades {
			t.MissedFamily = max(t.MissedFamily, t.Backfill.Family)
		}
	}
	if t.Mode == state.History && p.in.Observed != nil {
		return refuse(t.Source, "its mode is history, which cannot be kept of rows that are transformed or are Datastream's", "leave it out of transform_tables or of table_mode")
	} else if slices.Contains(p.batch.Job.BeginHistory, t.Source) {
		p.beginHistory()
	} else if slices.Contains(p.batch.Job.Forget, t.Source) {
		p.forget()
	}
	p.begin()
	for _, posting := range p.in.Letters {
		p.post(posting)
	}
	for _, item := range p.in.Items {
		if item.Part != nil {
			p.part(item.Part)
		} else if err := p.event(item.Cut, item.Event); err != nil {
			return err
		}
	}
	t.Cut = max(t.Cut, p.batch.Job.Through)
	p.reveal()
	p.closeLetters()
	p.finishBackfill()
	if t.Following() && t.Resync == nil && t.Backfill == nil {
		t.Behind = time.Time{}
	}
	return nil
}

// begin does what must come before any rows: it settles whether the table is inferred, and alters it in place.
func (p *planner) begin() {
	t, first := p.t, FirstEvent(p.in.Items)
	switch {
	case p.in.Observed != nil:
		p.infer(first)
	case p.in.Exact && t.Schema == nil && t.Staged != nil:
		p.inherit(first)
	case p.in.Exact:
		p.stopInferring()
	case !t.Inferred && first.Kind == change.Altered:
		p.alter(first)
	}
}

// FirstEvent is a table's first item, if that is an event. Otherwise it has no kind.
func FirstEvent(items []Item) *change.Event {
	if len(items) > 0 && items[0].Event != nil {
		return items[0].Event
	}
	return new(change.Event)
}

// resync asks for a backfill that begins after a sequence.
func (p *planner) resync(reason string, sequence int64) {
	p.t.Resync = &state.Resync{Reason: reason, Sequence: sequence}
	p.t.Behind = change.Earliest(p.t.Behind, p.batch.Since)
}

func (p *planner) evolve(e schema.Evolution) {
	e.Naming, e.Inferred = p.batch.Naming, p.t.Inferred
	e.Inherited = e.Inherited || p.t.Phase == state.Inherited
	p.t.Evolve(e)
}

// refuse stops a table, which is tried again until the cause is gone.
func refuse(table change.Name, cause, fix string) error {
	return &warehouse.RejectedTables{Tables: []change.Name{table}, Err: &change.Problem{Cause: cause, Fix: fix}}
}
