package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/change"
)

// commonPublication is used, if it is there, by the streams that name none.
const commonPublication = "millrace"

// publication is a row of pg_publication, with some of its members. Its OID is 0 if there is none.
type publication struct {
	OID                                 uint32
	Version                             uint32 // the transaction that last wrote the row
	Comment                             string
	All, Complete, ByRoot, HasGenerated bool
	InsertsOnly                         bool
	Tables, Schemas                     map[uint32]membership

	name string
	// managed is true if the stream has made it, or would, and keeps its tables right.
	managed bool
	// inserts is the stream's second publication, or nil. That has only inserts and truncations, for which a table needs no replica identity.
	inserts *publication
}

type membership struct {
	Version  uint32
	Filtered bool
}

// mark is the comment by which a stream knows its publication.
func (t *tap) mark() string { return "Kept by Millrace for the slot " + t.Slot }

// inserts names the stream's second publication.
func (t *tap) inserts() string { return t.Publication + "_inserts" }

// publication has the membership of one table, or of all for 0.
func (s *Source) publication(ctx context.Context, t *tap, table uint32) (*publication, error) {
	p, err := s.publicationNamed(ctx, t, t.Publication, table)
	if err != nil || t.InsertsID == 0 {
		return p, err
	}
	inserts, err := s.publicationNamed(ctx, t, t.inserts(), table)
	if inserts.OID == t.InsertsID && inserts.InsertsOnly && inserts.ByRoot {
		p.inserts, inserts.Complete = inserts, true
	}
	return p, err
}

func (s *Source) publicationNamed(ctx context.Context, t *tap, name string, table uint32) (*publication, error) {
	schemas := "NULL"
	if s.server.version >= 15_00_00 {
		schemas = "(SELECT json_object_agg(pnnspid, json_build_object('version', xmin::text::int8)) FROM pg_publication_namespace WHERE pnpubid = p.oid)"
	}
	found, err := objects[publication](ctx, s, fmt.Sprintf(`SELECT json_build_object('oid', oid::int8, 'version', xmin::text::int8, 'comment', obj_description(oid, 'pg_publication'),
		'all', puballtables, 'complete', pubinsert AND pubupdate AND pubdelete AND pubtruncate, 'insertsOnly', pubinsert AND pubtruncate AND NOT (pubupdate OR pubdelete),
		'byRoot', pubviaroot, 'hasGenerated', to_json(p) ->> 'pubgencols' = 's',
		'tables', (SELECT json_object_agg(prrelid, json_build_object('version', xmin::text::int8, 'filtered', coalesce(to_json(r) ->> 'prqual', to_json(r) ->> 'prattrs') IS NOT NULL))
			FROM pg_publication_rel r WHERE prpubid = p.oid AND (prrelid = %d OR %[1]d = 0)), 'schemas', %s) FROM pg_publication p WHERE pubname = %s`, table, schemas, quoteText(name)))
	p := append(found, new(publication))[0]
	p.name, p.managed = name, p.OID == 0 || p.Comment == t.mark()
	return p, err
}

func (s *Source) sendsGenerated(p *publication) bool {
	return p.HasGenerated || p.OID == 0 && s.server.version >= 18_00_00
}

// since is the transaction from which a table is published, or 0.
func (p *publication) since(e *entry) uint32 {
	if m, ok := p.Tables[e.OID]; ok {
		return m.Version
	} else if p.All {
		return p.Version
	}
	return p.Schemas[e.Namespace].Version
}

// member gives a definition's Member and Listed.
func (p *publication) member(e *entry) (string, bool) {
	_, listed := p.Tables[e.OID]
	return fmt.Sprint(p.Version, p.since(e)), listed
}

func only(e *entry) string {
	return (&definition{Partitioned: e.Partitioned}).from(&change.Table{Name: e.Name})
}

// lacks says why a table that can stream is not published in full, and will not be.
func (s *Source) lacks(e *entry, p *publication) error {
	alter := "run ALTER PUBLICATION " + quoteName(p.name)
	switch {
	case p.OID != 0 && !p.Complete:
		return &change.Problem{Cause: "the publication " + p.name + " leaves out some kinds of change", Fix: alter + " SET (publish = 'insert, update, delete, truncate');"}
	case p.OID != 0 && e.Partitioned && !p.ByRoot:
		return &change.Problem{Cause: "the publication " + p.name + " sends its partitions one by one", Fix: alter + " SET (publish_via_partition_root = true);"}
	case p.Tables[e.OID].Filtered:
		return &change.Problem{
			Cause: "the publication " + p.name + " has only some of its rows or columns",
			Fix:   fmt.Sprintf("%s DROP TABLE %s; and add it again whole; exclude_columns keeps columns out of the files", alter, only(e)),
		}
	case p.since(e) == 0 && (!p.managed || !e.Owned):
		return &change.Problem{Cause: "it is not in the publication " + p.name + ", and Millrace may not add it", Fix: alter + " ADD TABLE " + only(e) + "; or exclude it"}
	}
	return nil
}

// write runs statements in one transaction, on a session that otherwise only reads.
func (s *Source) write(ctx context.Context, statements string) error {
	_, err := s.query(ctx, "BEGIN READ WRITE; "+statements+"; COMMIT")
	return err
}

// streams reports whether a table belongs in a publication that the stream keeps.
func (s *Source) streams(e *entry, p *publication) bool {
	readable := *e
	readable.Denied, readable.Guarded = false, false // which says nothing of its writers, and is soon mended
	t, err := s.table(&readable, p)
	return s.cfg.Selected(e.Name) && err == nil && t.Unlogged == ""
}

// creation is the statement that makes a publication of some tables, with more options.
func (s *Source) creation(name string, tables []*entry, options ...string) string {
	statement := "CREATE PUBLICATION " + quoteName(name)
	for i, e := range tables {
		statement += map[bool]string{true: " FOR TABLE ", false: ", "}[i == 0] + only(e)
	}
	if s.server.version >= 18_00_00 {
		options = append(options, "publish_generated_columns = stored")
	}
	return statement + " WITH (" + strings.Join(slices.Insert(options, 0, "publish_via_partition_root = true"), ", ") + ")"
}

// wanted are the tables for a publication that is not there. It fails if the stream may not make that.
func (s *Source) wanted(ctx context.Context, p *publication) ([]*entry, error) {
	tables, err := s.entries(ctx, "true")
	if err != nil {
		return nil, err
	}
	tables = slices.DeleteFunc(tables, func(e *entry) bool { return !s.streams(e, p) })
	slices.SortFunc(tables, func(a, b *entry) int { return a.Compare(b.Name) })
	rows, err := s.query(ctx, "SELECT has_database_privilege(current_database(), 'CREATE')")
	if err != nil || rows[0][0] == "t" && !slices.ContainsFunc(tables, func(e *entry) bool { return !e.Owned }) {
		return tables, err
	}
	name := p.name
	if s.cfg.Publication == "" {
		name = commonPublication
	}
	return nil, &change.Problem{
		Cause: fmt.Sprintf("there is no publication %s, and %s may not make it: that takes CREATE on the database, and owning the tables", name, s.cfg.User),
		Fix:   "as their owner, run " + s.creation(name, tables) + ";",
	}
}

// publish makes the publication if it is not there. Its tables need no lock if a slot is made next, since that waits for their writers.
func (s *Source) publish(ctx context.Context, t *tap, p *publication, beforeSlot bool) (oid uint32, _ error) {
	if p.OID != 0 || !beforeSlot {
		return p.OID, nil
	}
	tables, err := s.wanted(ctx, p)
	if err != nil {
		return 0, err
	}
	// A transaction has room for only so many locks.
	const batch = 200
	err = s.write(ctx, s.creation(p.name, nil)+"; COMMENT ON PUBLICATION "+quoteName(p.name)+" IS "+quoteText(t.mark()))
	for some := range slices.Chunk(tables, batch) {
		names := make([]string, len(some))
		for i, e := range some {
			names[i] = only(e)
		}
		if err == nil { // what fails here is added, or reported, table by table
			_ = s.write(ctx, "ALTER PUBLICATION "+quoteName(p.name)+" ADD TABLE "+strings.Join(names, ", "))
		}
	}
	if err == nil {
		p, err = s.publication(ctx, t, 0)
	}
	return p.OID, err
}

// publishInserts makes the second publication, just before the slot. It returns 0 if the stream can have none.
func (s *Source) publishInserts(ctx context.Context, t *tap, first *publication) (oid uint32, _ error) {
	const maxName = 63
	if !first.managed || len(t.inserts()) > maxName {
		return 0, nil
	}
	p, err := s.publicationNamed(ctx, t, t.inserts(), 0)
	if err == nil && p.OID == 0 {
		err = s.write(ctx, s.creation(p.name, nil, "publish = 'insert, truncate'")+"; COMMENT ON PUBLICATION "+quoteName(p.name)+" IS "+quoteText(t.mark()))
		if err == nil {
			p, err = s.publicationNamed(ctx, t, t.inserts(), 0)
		}
	}
	if code(err) == codeDenied || err == nil && (!p.managed || !p.InsertsOnly || !p.ByRoot) {
		return 0, nil
	}
	return p.OID, err
}

// withdraw takes out of the stream's publications the tables that are no longer captured, and those whose writers it would now fail.
// It reports whether that is done.
func (s *Source) withdraw(ctx context.Context, tables []*entry, p *publication) bool {
	done := p.inserts == nil || s.withdrawFrom(ctx, p.inserts, tables, func(e *entry) bool { return s.cfg.Selected(e.Name) && !s.streams(e, p) })
	return s.withdrawFrom(ctx, p, tables, func(e *entry) bool { return s.streams(e, p) }) && done
}

func (s *Source) withdrawFrom(ctx context.Context, p *publication, tables []*entry, stays func(*entry) bool) (done bool) {
	done = true
	for _, e := range tables {
		if _, listed := p.Tables[e.OID]; !listed || !p.managed || stays(e) {
			continue
		}
		statement := "ALTER PUBLICATION " + quoteName(p.name) + " DROP TABLE " + only(e)
		err := s.write(ctx, "SET LOCAL lock_timeout = '2s'; "+statement)
		if gone := code(err) == codeNoSuchThing || code(err) == "42P01"; err == nil || gone || ctx.Err() != nil {
			continue
		}
		done = false
		if _, told := s.unwithdrawn.LoadOrStore(e.OID, true); !told {
			s.cfg.Log.Warn("table cannot be taken out of the publication yet; if it has no replica identity, its updates fail", "table", e.Name, "statement", statement, "error", err)
		}
	}
	return done
}

// guard withdraws a table that has lost its identity, however far behind the log's reader is.
func (s *Source) guard(ctx context.Context) {
	t, seen := s.tap.Load(), ""
	bare := fmt.Sprintf(`c.oid IN (SELECT prrelid FROM pg_publication_rel WHERE prpubid = %d) AND c.relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index
		WHERE indrelid = c.oid AND indisvalid AND indimmediate AND (c.relreplident = 'd' AND indisprimary OR c.relreplident = 'i' AND indisreplident))`, t.PublicationID)
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		now, err := s.look(ctx)
		if err != nil || now.text == seen { // the capture reports a source that is away
			continue
		}
		tables, err := s.entries(ctx, bare)
		p := new(publication)
		if len(tables) > 0 && err == nil {
			p, err = s.publication(ctx, t, 0)
		}
		if err == nil && s.withdraw(ctx, tables, p) {
			seen = now.text
		}
	}
}
