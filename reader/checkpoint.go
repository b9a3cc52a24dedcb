package reader

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"millrace/change"
)

// saved is what the latest cut holds.
type saved struct {
	checkpoint change.Checkpoint
	version    int
	at         time.Time
	segment    uint64
}

// restore takes up the state of the latest cut.
func (c *Capture) restore() error {
	o := &c.opts
	if o.Resume == nil {
		c.version++
		if err := c.adoptSurvey(o.Survey); err != nil {
			return err
		}
		return c.cut(true)
	}
	c.clock, c.passed, c.saved = o.Resume.Clock, o.Resume.Passed, saved{checkpoint: *o.Resume, at: o.Now()}
	maps.Copy(c.marked, o.Resume.Marked)
	for name, veils := range o.Resume.VeilsByTable() {
		c.track(name).veils = veils
	}
	filters, refiltered := o.Resume.FiltersByTable(), map[*Table]bool{}
	for name, f := range filters {
		c.track(name).filtering = filtering{named: f.Named, digest: f.Digest}
	}
	for _, schema := range o.Schemas {
		t := c.track(schema.Name)
		refiltered[t] = !c.restoreFilter(t, schema, filters[t.name])
		c.setSchema(t, schema)
	}
	if c.saved.version = c.version; o.Failover { // so that a cut soon names the new server
		c.version++
		if o.Gap != "" {
			clear(c.marked) // which has other lineages
		}
	}
	for _, p := range o.Resume.Pending {
		t := c.track(p.Table)
		t.excluded, t.held, t.behind = p.Excluded, p.Held, p.Since
		if p.Owed != "" {
			c.plan(t, p.Owed)
			t.patch = p.Patch
		}
		if t.schema == nil && !t.excluded { // as one that failed to join with no backfill
			t.urgent = true
			c.attend(t)
		}
		if p.Backfill != nil {
			c.resumeBackfill(t, *p.Backfill)
		}
		for _, key := range p.Stale {
			c.markStale(t, string(key))
		}
		for _, lack := range p.Lacks {
			c.addLack(t, string(lack.Key), lack)
		}
		if o.Failover && (p.Ahead || p.Fetched || p.Backfill != nil) {
			// Its schema holds, so staging misses none of its changes meanwhile.
			c.Resync(t.name, "rows were read from a server whose last transactions this one may lack")
			c.cancelBackfill(t)
			c.dropStale(t)
		} else if p.Ahead || p.Fetched {
			head, err := o.Source.Head(c.ctx)
			if err != nil {
				return err
			}
			if p.Ahead {
				t.ahead = head.Point
			}
			t.fetched, t.unsure = head.Point, head.Point
			c.attend(t)
		}
	}
	if o.Gap != "" {
		c.clock.Rewind()
	}
	for _, t := range c.tables {
		t.floor = c.clock.Ceiling
	}
	for _, t := range c.sorted() {
		switch {
		case !o.Selected(t.name):
			if err := c.exclude(t); err != nil {
				return err
			}
		case o.Gap != "":
			c.Changed(t.name, o.Gap)
		case slices.Contains(o.Retracted, t.name):
			c.Changed(t.name, "the source logged a large transaction and then rolled it back")
		case refiltered[t]:
			c.Changed(t.name, "a row_filter has changed")
		case t.schema != nil:
			if veils, err := c.veilsFor(t.schema, t.veils, false); err != nil || !sameVeils(veils, t.veils) {
				c.Changed(t.name, "the settings for its private columns have changed")
			}
		}
	}
	for _, t := range c.tables {
		if t.excluded && o.Selected(t.name) {
			t.excluded = false
			c.Changed(t.name, "it is included again")
		}
	}
	return nil
}

func (c *Capture) exclude(t *Table) error {
	c.follow(t, nil)
	c.place(t, false)
	t.excluded = true
	c.opts.Log.Info("table is no longer included; its replica stays as it is", "table", t.name)
	return c.event(change.Excluded, t, "")
}

func (c *Capture) checkpoint(live bool) change.Checkpoint {
	cp := change.Checkpoint{Position: c.opts.Source.Position(), Clock: c.clock, Passed: c.passed}
	if !live {
		cp.Marked = maps.Clone(c.marked)
	}
	for _, t := range c.pending {
		if t.gone {
			continue
		}
		p := change.Pending{
			Table: t.name, Owed: t.owed, Patch: t.patch, Since: t.behind, Held: t.held, Trouble: t.trouble, Ahead: c.at.Before(t.ahead), Fetched: c.at.Before(t.fetched),
		}
		if t.run != nil {
			p.Backfill = t.run.progress(live)
		}
		if live {
			c.explain(t, &p)
		} else {
			p.Stale, p.Lacks = t.staleKeys(), t.storedLacks()
		}
		if !live && t.schema != nil && (t.schema.VeilsKey(t.veils) && (p.Backfill != nil || p.Stale != nil || p.Lacks != nil) || p.Backfill != nil && t.hidesBounds()) {
			if p.Backfill != nil {
				p.Since = change.Earliest(p.Since, p.Backfill.Since)
			}
			p.Patch = false
			p.Owed, p.Backfill, p.Stale, p.Lacks = cmp.Or(p.Owed, "its keys are private, so no cut says which rows are still to be read"), nil, nil, nil
		}
		if p.Owed != "" || p.Backfill != nil || p.Trouble != "" || p.Ahead || p.Fetched || p.Stale != nil || p.Lacks != nil {
			cp.Pending = append(cp.Pending, p)
		}
	}
	for _, t := range c.tables {
		if t.excluded {
			cp.Pending = append(cp.Pending, change.Pending{Table: t.name, Excluded: true})
		}
		if t.named.Table != "" {
			cp.Filters = append(cp.Filters, change.Filtered{Table: t.name, Named: t.named, Digest: t.digest})
		}
		for _, v := range t.veils {
			v.Name = t.name
			cp.Veils = append(cp.Veils, v)
		}
	}
	slices.SortStableFunc(cp.Veils, func(a, b change.Veil) int { return a.Compare(b.Name) })
	slices.SortFunc(cp.Filters, func(a, b change.Filtered) int { return a.Table.Compare(b.Table) })
	slices.SortFunc(cp.Pending, func(a, b change.Pending) int { return a.Table.Compare(b.Table) })
	return cp
}

// Schemas returns the schema of every table that is being followed, by name.
func (c *Capture) Schemas() []*change.Table {
	if c.schemas == nil {
		c.schemas = []*change.Table{}
		for _, t := range c.sorted() {
			if t.schema != nil {
				c.schemas = append(c.schemas, t.schema)
			}
		}
	}
	return c.schemas
}

// Version changes whenever Schemas does.
func (c *Capture) Version() int { return c.version }

// cut commits if anything has changed. A position that merely moved can wait,
// unless this is the last chance or the log has a new file: files are what gets purged.
func (c *Capture) cut(last bool) error {
	if err := c.readLacks(c.pending); err != nil {
		return err
	}
	cp, now := c.checkpoint(false), c.opts.Now()
	moved := string(cp.Position.State) != string(c.saved.checkpoint.Position.State) ||
		cp.Position.Source != c.saved.checkpoint.Position.Source
	overdue := last || c.at.Segment != c.saved.segment || now.Sub(c.saved.at) >= idleCut
	changed := c.opts.Sink.Dirty() || c.version != c.saved.version || !reflect.DeepEqual(cp.Pending, c.saved.checkpoint.Pending) ||
		!slices.Equal(cp.Passed, c.saved.checkpoint.Passed)
	// Status goes by the latest cut's time to say how soon the log may be purged.
	was := c.saved.checkpoint.Position
	moved = moved || was.Kept != cp.Position.Kept || was.Margin(cp.Position.AsOf) < 0.9
	c.cascaded, c.cutNow, c.overdue = false, false, time.Time{}
	if !changed && (!moved || !overdue) {
		return c.opts.Sink.Rest(c.commit)
	}
	var schemas []*change.Table
	if c.version != c.saved.version {
		schemas = c.Schemas()
		c.report() // so that the status knows every table that a cut has
	}
	c.saved = saved{checkpoint: cp, version: c.version, at: now, segment: c.at.Segment}
	c.links = links{}
	c.cuts++
	return c.opts.Sink.Cut(c.commit, cp, schemas)
}
