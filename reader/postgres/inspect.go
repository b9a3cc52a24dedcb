package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"millrace/change"
	"millrace/reader"
)

// watch is what the inspections remember. All but seen belongs to the capture's goroutine.
type watch struct {
	// seen is the snapshot of the last inspection that left nothing open. Until there is another, no transaction has ended.
	seen    atomic.Pointer[string]
	begun   bool
	oids    map[*change.Table]uint32
	greeted map[uint32]bool
	copies  map[uint32]lastCopy
}

// oid is 0 for a table of another kind of source.
func (w *watch) oid(t *change.Table) uint32 {
	oid, ok := w.oids[t]
	if !ok {
		if def, err := definitionOf(t); err == nil {
			oid = def.OID
		}
		if len(w.oids) == 0 || len(w.oids) > 2*reader.MaxTables {
			w.oids = map[*change.Table]uint32{}
		}
		w.oids[t] = oid
	}
	return oid
}

// isNew is true once, for a table that was made since the last look. Its first rows may not be in the log, so it has a backfill whatever the settings say.
func (s *Source) isNew(oid uint32) bool {
	if oid <= s.position.Newest || s.watch.greeted[oid] {
		return false
	} else if s.watch.greeted == nil {
		s.watch.greeted = map[uint32]bool{}
	}
	s.watch.greeted[oid] = true
	return true
}

var errPublicationGone = errors.New("the publication was dropped")

// Inspect implements reader.Inspector.
func (s *Source) Inspect(ctx context.Context, schemas []*change.Table, routine bool) (func(*reader.Capture) (bool, error), error) {
	capturing := s.capturing.Load() // before the tap, which may be about to be mended
	t := s.tap.Load()
	now, err := s.look(ctx)
	if seen := s.watch.seen.Load(); err != nil || routine && seen != nil && *seen == now.text {
		return nil, err
	}
	tables, err := s.entries(ctx, "true")
	if err != nil {
		return nil, err
	}
	p, err := s.publication(ctx, t, 0)
	if err != nil {
		return nil, err
	} else if capturing && (p.OID != t.PublicationID || t.InsertsID != 0 && p.inserts == nil) {
		return func(*reader.Capture) (bool, error) { return false, errPublicationGone }, nil
	}
	withdrawn := p.OID == t.PublicationID && s.withdraw(ctx, tables, p)
	findings := s.compare(ctx, schemas, tables, p)
	return func(c *reader.Capture) (bool, error) {
		whole, settled := len(c.Schemas()) == len(schemas), withdrawn && s.watch.begun // the first leaves a table that came since the listing to the next
		for _, f := range findings {
			if c.Known(f.was.Name) != f.was {
				whole = false
				continue
			} else if err := s.apply(c, f); err != nil {
				return false, err
			}
			if f.now != nil && f.now.Unlogged != "" {
				s.copyIfDue(c, f)
				settled = false
			}
		}
		if whole { // or a table that was renamed would be taken for new
			s.greet(c, tables)
			c.Unmark(gone(tables))
		}
		if whole && settled {
			s.watch.seen.Store(&now.text)
		}
		return whole, nil
	}, nil
}

func (s *Source) apply(c *reader.Capture, f finding) error {
	if f.now != nil && !f.now.SameShape(f.was) {
		if err := c.Define(f.was.Name, f.now.Name); err != nil {
			return err
		}
	}
	return s.reconcile(c, f)
}

func (s *Source) compare(ctx context.Context, schemas []*change.Table, tables []*entry, p *publication) (findings []finding) {
	byOID, byName := map[uint32]*entry{}, map[change.Name]*entry{}
	for _, e := range tables {
		byOID[e.OID], byName[e.Name] = e, e
	}
	for _, was := range schemas {
		f := finding{was: was}
		if def, err := definitionOf(was); err == nil && byOID[def.OID] != nil {
			f.entry = byOID[def.OID]
			f.now, _ = s.table(f.entry, p) // the resync reports it
			s.excuseEmpty(ctx, f.entry, def)
		}
		f.replaced = byName[was.Name] != nil && byName[was.Name] != f.entry
		findings = append(findings, f)
	}
	return findings
}

// excuseEmpty takes a partition that was attached with no rows for one that was born there.
func (s *Source) excuseEmpty(ctx context.Context, e *entry, was *definition) {
	known := map[uint32]bool{}
	for _, s := range was.Stores {
		known[s.OID] = true
	}
	for i, l := range e.Leaves {
		if !l.Born && !known[l.OID] {
			rows, err := s.query(ctx, fmt.Sprintf("SET LOCAL lock_timeout = '200ms'; SELECT pg_relation_size(%d)", l.OID))
			e.Leaves[i].Born = err == nil && rows[0][0] == "0"
		}
	}
}

// greet tells the capture of the tables that it has not met.
func (s *Source) greet(c *reader.Capture, tables []*entry) {
	newest := s.position.Newest
	for _, e := range tables {
		if newest = max(newest, e.OID); c.Selected(e.Name) && s.listed(e) && (s.isNew(e.OID) && !c.Fresh(e.Name) || s.watch.begun && c.Absent(e.Name)) {
			c.Changed(e.Name, reader.ReasonNew)
		}
	}
	s.position.Newest, s.watch.begun = newest, true
	clear(s.watch.greeted)
}

// listed is false for a table that Tables leaves out. One that a stream has already stays in it.
func (s *Source) listed(e *entry) bool { return !e.Extension || s.cfg.Named(e.Name) }

// gone tells the tables and partitions that the catalog no longer has from those that it does not have yet.
func gone(tables []*entry) func(lineage string) bool {
	there, newest := map[uint32]bool{}, uint32(0)
	for _, e := range tables {
		there[e.OID], newest = true, max(newest, e.OID)
		for _, l := range e.Leaves {
			there[l.OID], newest = true, max(newest, l.OID)
		}
	}
	return func(lineage string) bool { oid := uint32(number(lineage)); return oid < newest && !there[oid] }
}
