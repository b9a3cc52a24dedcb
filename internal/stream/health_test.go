package stream

import (
	"strings"
	"testing"
	"time"

	"millrace/change"
	"millrace/merger/state"
	"millrace/reader"
)

func TestStatusTellsTheTruth(t *testing.T) {
	now, name := time.Unix(1e9, 0), change.Name{Schema: "s", Table: "t"}
	hourAgo := now.Add(-time.Hour)
	pend := func(v *View, p change.Pending) {
		p.Table = name
		v.progress.Checkpoint.Pending = []change.Pending{p}
	}
	first := func(v *View, target *state.Table) {
		*target = state.Table{}
		pend(v, change.Pending{Backfill: &change.Backfill{Reason: reader.ReasonNew, Since: hourAgo}, WaitsFor: "a lock"})
	}
	for what, c := range map[string]struct {
		change  func(*View, *state.Table)
		healthy bool
		lag     float64
		state   string
		waiting string
	}{
		"current": {func(*View, *state.Table) {}, true, 0, "streaming", ""},
		"a backfill that was asked for": {
			func(v *View, _ *state.Table) {
				pend(v, change.Pending{Backfill: &change.Backfill{Reason: change.ReasonAsked}})
			}, true, 0, "backfilling", "",
		},
		"a resync that is owed": {
			func(v *View, _ *state.Table) { pend(v, change.Pending{Owed: "it was altered", Since: hourAgo}) }, false, 3600, "waiting", "s.t will be current only after a resync: it was altered",
		},
		"a resync that is read and not merged": {
			func(_ *View, t *state.Table) { t.Behind, t.Backfill = hourAgo, new(state.Backfill) }, false, 3600, "merging", "being merged",
		},
		"a resync that the merger wants": {
			func(_ *View, t *state.Table) { t.Behind, t.Resync = hourAgo, &state.Resync{Reason: "a file is lost"} }, false, 3600, "waiting", "a file is lost",
		},
		"a resync from before its time was stored": {
			func(_ *View, t *state.Table) { t.Phase, t.Merged = state.Detached, hourAgo }, false, 3600, "merging", "resync",
		},
		"a first backfill":            {first, true, 3600, "backfilling", ""},
		"a first backfill that hangs": {func(v *View, t *state.Table) { first(v, t); v.advanced = hourAgo }, false, 3600, "backfilling", "no row for 1h0m0s; it waits for a lock"},
		"a refused table": {
			func(_ *View, t *state.Table) { t.Stopped = &state.Stop{Cause: "refused", AsOf: hourAgo} }, false, 3600, "failing", "",
		},
		"an excluded table": {
			func(v *View, t *state.Table) {
				pend(v, change.Pending{Excluded: true})
				t.Phase, t.Behind = state.Detached, hourAgo
			}, true, 0, "excluded", "",
		},
		"resyncs that recur":                  {func(v *View, _ *state.Table) { v.alarms = map[change.Name]string{name: "again"} }, false, 0, "streaming", ""},
		"a merge that is slow":                {func(v *View, _ *state.Table) { v.ledger.AsOf = hourAgo }, false, 3600, "streaming", "still to merge"},
		"only merging, with a source at rest": {func(v *View, _ *state.Table) { v.live, v.ledger.AsOf = false, hourAgo }, true, 3600, "streaming", ""},
		"only merging, and slow": {
			func(v *View, _ *state.Table) { v.live, v.ledger.AsOf, v.unmerged = false, hourAgo, hourAgo }, false, 3600, "streaming", "still to merge",
		},
		"no list of tables": {func(v *View, _ *state.Table) { v.progress.Listed = false }, false, 0, "streaming", "list its tables"},
		"a start":           {func(v *View, _ *state.Table) { v.Halted(Starting) }, false, 0, "offline", "connecting"},
		"a pause":           {func(v *View, _ *state.Table) { v.Halted(Paused) }, false, 0, "paused", ""},
		"a stop":            {func(v *View, _ *state.Table) { v.Halted(Stopped) }, false, 0, "offline", ""},
	} {
		target := &state.Table{Source: name, Exists: true, Phase: state.Following, Base: 1}
		v := &View{
			now: now, state: Running, flowing: true, live: true, advanced: now, maxLag: lagMargin,
			progress: &reader.Progress{Listed: true, Schemas: []*change.Table{{Name: name}}, Checkpoint: change.Checkpoint{Position: change.Position{AsOf: now}}},
			ledger:   &state.Ledger{Progress: state.Progress{Shard: state.Whole, AsOf: now}, Tables: map[change.Name]*state.Table{name: target}},
		}
		c.change(v, target)
		s := v.Status()
		waiting := strings.Join(s.Waiting, "\n")
		if s.Healthy != c.healthy || *s.Lag != c.lag || s.Tables[0].State != c.state || !strings.Contains(waiting, c.waiting) || (waiting == "") != (c.waiting == "") {
			t.Errorf("%s: healthy is %v, the lag %v, the table %s, and it waits for %q", what, s.Healthy, *s.Lag, s.Tables[0].State, waiting)
		}
	}
}
