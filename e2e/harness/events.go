package harness

import (
	"fmt"
	"slices"
	"strings"

	"millrace/change"
)

// Events are what some cuts say has happened to tables, in order.
type Events []change.Event

// Of returns the events of some kinds.
func (events Events) Of(kinds ...change.EventKind) Events {
	return slices.DeleteFunc(slices.Clone(events), func(e change.Event) bool { return !slices.Contains(kinds, e.Kind) })
}

// Backfills returns the event that began each backfill of a whole table.
func (events Events) Backfills() Events {
	return slices.DeleteFunc(events.Of(change.BackfillBegun), func(e change.Event) bool { return e.Subset != nil })
}

// Tables returns each event's table, such as app.t, sorted.
func (events Events) Tables() (tables []string) {
	for _, e := range events {
		tables = append(tables, e.Table.String())
	}
	slices.Sort(tables)
	return tables
}

// String has a line for each event, with its kind, table and reason.
func (events Events) String() string {
	var lines strings.Builder
	for _, e := range events {
		fmt.Fprintf(&lines, "%s %s: %s\n", e.Kind, e.Table, e.Reason)
	}
	return lines.String()
}

// Events returns those of every cut so far.
func (r *Replica) Events() Events {
	r.T.Helper()
	return r.eventsAfter(0)
}

// eventsAfter fails the test if a cut has expired, because its events could be the ones that the test must see.
func (r *Replica) eventsAfter(number int64) (events Events) {
	r.T.Helper()
	for _, cut := range r.Cuts() {
		if cut.Number > number+1 {
			r.T.Fatalf("cut %d is not in the bucket, so its events are unknown", number+1)
		}
		if cut.Number > number {
			events = append(events, cut.Events...)
			number = cut.Number
		}
	}
	return events
}

// EventsDuring returns the events of the cuts that are committed while work runs.
func (r *Replica) EventsDuring(work func()) Events {
	r.T.Helper()
	var before int64
	if cuts := r.Cuts(); len(cuts) > 0 {
		before = cuts[len(cuts)-1].Number
	}
	work()
	r.LatestCut() // which fails the test if the harness has looked for the cuts in the wrong place
	return r.eventsAfter(before)
}

// SyncEvents catches up, and returns the events of the cuts that this commits.
func (r *Replica) SyncEvents(extra ...string) Events {
	r.T.Helper()
	return r.EventsDuring(func() { r.Sync(extra...) })
}

// SyncWithoutBackfill catches up, and fails the test if any table did not simply follow the log.
// A backfill gives the right rows too, so it would hide a change that capture cannot follow.
func (r *Replica) SyncWithoutBackfill(extra ...string) {
	r.T.Helper()
	events := r.SyncEvents(extra...).Of(change.BackfillBegun, change.BackfillDone, change.Started)
	if len(events) > 0 {
		r.T.Fatalf("not every table has followed the log:\n%s", events)
	}
}

// ExpectBackfills asserts how many backfills the stream has begun in all.
func (r *Replica) ExpectBackfills(want int) {
	r.T.Helper()
	if backfills := r.Events().Backfills(); len(backfills) != want {
		r.T.Fatalf("there were %d backfills, want %d:\n%s", len(backfills), want, backfills)
	}
}

// AwaitEvents waits until the cuts have at least so many events of a kind, in all.
func (r *Replica) AwaitEvents(kind change.EventKind, count int) {
	r.T.Helper()
	r.Await(fmt.Sprintf("the cuts have %d events %s", count, kind), func() bool { return len(r.Events().Of(kind)) >= count })
}
