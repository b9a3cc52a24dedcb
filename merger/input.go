package merger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/change"
	"millrace/merger/cuts"
	"millrace/merger/dataflow"
	"millrace/merger/deadletter"
	"millrace/merger/plan"
	"millrace/merger/schema"
	"millrace/merger/state"
)

// input turns a batch's cuts, files and letters into what the planner takes for each table.
type input struct {
	b      *batch
	router *dataflow.Router
	tables map[change.Name]*plan.Input
	// sources give the rows of every part.
	sources map[*plan.Part]source
	// sought are the tables for which the Dataflow template's have been looked for.
	sought map[change.Name]bool
	// followers are the tables that take part because one of their origins may be truncated or replaced.
	followers map[change.Name]bool
	// void has the sequences of the backfills whose files are gone.
	void map[int64]bool
}

func newInput(b *batch) *input {
	m := b.m
	in := &input{b: b, tables: map[change.Name]*plan.Input{}, sources: map[*plan.Part]source{}, sought: map[change.Name]bool{}, followers: map[change.Name]bool{}}
	in.router = dataflow.NewRouter(dataflow.Options{
		Cuts: m.cuts, Shaping: m.Shaping, Files: m.Datastream, NameFields: m.Names.Fields(), Table: in.destination, CheckRows: m.capabilities.CheckRows,
		Round: b.next.Round + 1, CaptureHasBegun: m.finder.CaptureHasBegun, Scratch: m.Scratch, Now: m.Now(), Log: m.Log,
	})
	return in
}

func (in *input) of(name change.Name) *plan.Input {
	if in.tables[name] == nil {
		in.tables[name] = new(plan.Input)
	}
	return in.tables[name]
}

func (in *input) add(name change.Name, part *plan.Part, rows source) {
	table := in.of(name)
	table.Items = append(table.Items, plan.Item{Part: part})
	in.sources[part] = rows
}

func (in *input) gather(ctx context.Context) (err error) {
	b := in.b
	if in.void, err = b.voidBackfills(ctx); err != nil {
		return err
	}
	names := slices.SortedFunc(maps.Keys(b.items), change.Name.Compare)
	for _, name := range names {
		t, err := in.find(ctx, name)
		if err != nil {
			return err
		}
		in.chooseWay(t)
	}
	for _, name := range names {
		if err := in.takeItems(ctx, b.next.Tables[name]); err != nil {
			return err
		}
	}
	for _, take := range []func(context.Context) error{in.takeDatastream, in.takeLetters, in.takeReload} {
		if err := take(ctx); err != nil {
			return err
		}
	}
	in.addFollowers()
	in.takeRouted()
	in.regroup()
	return nil
}

// find returns a table, with the Dataflow template's tables if it is new and there are any.
func (in *input) find(ctx context.Context, name change.Name) (*state.Table, error) {
	b := in.b
	if in.sought[name] {
		return b.next.Tables[name], nil
	}
	in.sought[name] = true
	adopted, err := b.m.adopt(ctx, b.next.Tables[name])
	if err == nil {
		b.next.Tables[name] = adopted
	} else if err = fmt.Errorf("look for the tables of %s: %w", name, err); b.m.capabilities.Refuses(err) {
		b.rejected[name] = err
	} else {
		return nil, err
	}
	return b.next.Tables[name], nil
}

// destination is the router's way to a table.
func (in *input) destination(ctx context.Context, name, named change.Name, fields []string) (*state.Table, error) {
	b := in.b
	if b.next.Tables[name] == nil {
		b.place(name, named, fields...)
	}
	t, err := in.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if in.router.Tables[name] == nil && in.of(name).Observed == nil && (b.items[name] != nil || !t.Inferred && t.Staged != nil && !b.m.Shaping.Transforms(name)) {
		return nil, nil
	}
	return t, nil
}

// chooseWay decides how the files of a table that the cuts name are read: as they are, as they are but for an order, or by the router.
func (in *input) chooseWay(t *state.Table) {
	first, schemas, backfilled := in.b.firstEvent(t.Source), []*change.Table{t.SourceSchema()}, false
	for _, item := range in.b.items[t.Source] {
		if e := item.Event; e != nil {
			schemas, backfilled = append(schemas, e.Schema), backfilled || e.Kind == change.BackfillBegun
		}
	}
	clashes := slices.ContainsFunc(schemas, func(s *change.Table) bool {
		return s != nil && slices.ContainsFunc(s.Columns, func(c change.Column) bool { return strings.HasPrefix(c.Name, "_metadata_") })
	})
	switch {
	case in.router.Shapes(t.Source, schemas):
		in.router.For(t.Source)
	case t.Mode == state.AppendOnly && (clashes || t.Pinned != nil || in.b.m.Shaping.Ignored != nil):
		in.router.For(t.Source)
	case t.Mode == state.AppendOnly:
		in.of(t.Source).Observed = new(schema.Observed)
	case !t.Inferred:
	case t.Schema == nil && first.Schema != nil && first.Kind != change.Altered, t.Schema != nil && backfilled:
		in.of(t.Source).Exact = true
	default:
		in.router.For(t.Source)
	}
}

// takeItems takes a table's events and files.
func (in *input) takeItems(ctx context.Context, t *state.Table) error {
	table, current := in.of(t.Source), t.SourceSchema()
	routed := in.router.Tables[t.Source] != nil
	for _, item := range in.b.items[t.Source] {
		if item.Event != nil {
			current = cmp.Or(item.Event.Schema, current)
			table.Items = append(table.Items, plan.Item{Cut: item.Cut, Event: item.Event})
			if e := item.Event; !e.Time.IsZero() {
				in.addMark(*e, current)
			}
		} else if item.File.Backfill && in.void[item.File.First] || skips(table, routed, item.File) {
			continue
		} else if routed {
			if err := in.router.TakeFile(ctx, item.Cut, item.File, current); err != nil {
				return err
			}
		} else {
			in.takeFile(t, item, current)
		}
		if table.Observed != nil && current != nil && (item.File != nil || item.Event.Schema != nil) {
			table.Observed.Add(&schema.Observed{Columns: appendedFields(current)})
		}
	}
	return nil
}

func (in *input) addMark(e change.Event, s *change.Table) {
	if e.Kind == change.BackfillBegun {
		e.Sequence--
	}
	file := change.File{Table: e.Table, First: e.Sequence, Last: e.Sequence}
	in.add(e.Table, &plan.Part{Name: fmt.Sprint("mark ", e.Sequence), File: file, Mark: true}, markSource(&e, s))
}

// skips reports whether a table has no use for a file. One whose columns come from its rows needs those whole, and any other takes them as they were logged.
func skips(table *plan.Input, routed bool, f *change.File) bool {
	if !routed && table.Observed == nil {
		return f.Copies
	}
	if f.Partial && !f.Copied {
		table.Resync = "capture has written partial rows, and it needs whole ones; give capture the same table_mode, transform and ignore_fields"
	}
	return f.Partial
}

func (in *input) takeFile(t *state.Table, item cuts.Item, current *change.Table) {
	l := &deadletter.Letter{Cut: item.Cut, File: *item.File}
	var appended *change.Table
	if in.of(t.Source).Observed != nil {
		l.Flat, appended = true, current
	}
	in.add(t.Source, &plan.Part{Name: item.File.Name, File: *item.File, Letter: l}, in.b.m.fileSource(l, appended))
}

// takeDatastream reads its files. Unless the job is stored, it leaves some to the next batch once there is enough.
func (in *input) takeDatastream(ctx context.Context) error {
	b, enough := in.b, in.b.m.capabilities.BatchBytes*2
	if b.job.Files == nil {
		return nil
	}
	if b.before.Job != nil { // no listing has come before it
		if err := b.m.finder.LookForCapture(ctx); err != nil {
			return err
		}
		enough, in.router.CaptureHasBegun = 0, b.m.finder.CaptureHasBegun
	}
	taken, err := in.router.TakeFiles(ctx, b.job.Files, min(enough, maxSpool))
	b.job.Backlog = b.job.Backlog || taken < len(b.job.Files)
	b.job.Files = b.job.Files[:taken]
	return err
}

// maxSpool is about the most disk that the rows of one batch of Datastream's files take.
const maxSpool = 4 << 30

// takeRouted adds what the router has read. A table's rows come before its events, which only say when they may be merged.
func (in *input) takeRouted() {
	for _, name := range slices.SortedFunc(maps.Keys(in.router.Tables), change.Name.Compare) {
		if in.b.next.Tables[name] == nil { // only its letters have come
			in.b.place(name, name)
		}
		rows, table := in.router.Tables[name], in.of(name)
		if table.Observed == nil {
			table.Observed = new(schema.Observed)
		}
		table.Observed.Add(&rows.Observed)
		table.Origins, table.Letters = rows.Origins, rows.Letters
		events := table.Items
		table.Items = nil
		if first := plan.FirstEvent(events); first.Kind == change.Altered {
			table.Items, events = slices.Clone(events[:1]), events[1:]
		}
		for _, part := range rows.Parts {
			in.add(name, &part.Part, routedSource(part))
		}
		table.Items = append(table.Items, events...)
	}
	in.b.links = append(in.b.links, in.router.Links...)
}

// addFollowers is for the tables that a transform has sent rows to, whose origins' events act on those rows.
func (in *input) addFollowers() {
	b := in.b
	grouped := slices.Concat(b.job.Groups...)
	for name, t := range b.next.Tables {
		for _, origin := range t.Origins {
			hasEvents := slices.ContainsFunc(b.items[origin], func(item cuts.Item) bool { return item.Event != nil })
			if from := b.next.Tables[origin]; hasEvents || from.Backfill != nil && from.Backfill.Complete && slices.Contains(grouped, origin) {
				in.followers[name] = true
				in.router.For(name)
				b.links = append(b.links, [2]change.Name{origin, name})
			}
		}
	}
}

// hasRounds reports whether the batch stages rows of Datastream's.
func (in *input) hasRounds() bool {
	for part := range in.sources {
		if part.Round > 0 {
			return true
		}
	}
	return false
}

// regroup gives the tables that rows have gone to their place in a commit. The groups of a stored job stay as they are.
func (in *input) regroup() {
	b, stored := in.b, in.b.before.Job != nil
	if len(in.router.Tables) == 0 {
		return
	}
	costs := map[change.Name]float64{}
	for name, rows := range in.router.Tables {
		costs[name] = b.m.cost(b.next.Tables[name], nil) + b.m.capabilities.Cost(rows.Columns)
	}
	for _, name := range slices.Concat(b.job.Groups...) {
		if stored {
			delete(costs, name)
		} else if in.router.Tables[name] == nil {
			costs[name] = cmp.Or(b.costs[name], b.m.cost(b.next.Tables[name], nil))
		}
	}
	if !stored {
		b.job.Groups = nil
	}
	b.job.Groups = append(slices.Clone(b.job.Groups), b.m.groups(costs, b.links)...)
}
