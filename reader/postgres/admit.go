package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// admit makes sure that the log will have every change to a table that a backfill from now on does not see.
// What a transaction wrote before its table was published is never sent, so none may be open.
func (s *Source) admit(ctx context.Context, e *entry, p *publication) (added bool, err error) {
	if err := s.lacks(e, p); err != nil {
		return false, err
	} else if p.since(e) == 0 {
		// Writers wait behind that lock, so it is soon given up. The statement's own lock holds up none of them.
		lock, needs := "LOCK "+only(e)+" IN SHARE ROW EXCLUSIVE MODE; ", "no open transaction has written to it, and no VACUUM runs on it"
		timeout := "250ms"
		if s.server.noticesNewTables() { // and autovacuum gives way after a second
			lock, needs, timeout = "", "no VACUUM or DDL runs on it", "2s"
		}
		err = s.write(ctx, fmt.Sprintf("SET LOCAL statement_timeout = '%s'; %sALTER PUBLICATION %s ADD TABLE %s", timeout, lock, quoteName(p.name), only(e)))
		if code(err) == codeCancelled {
			err = errors.New("publishing it needs a moment in which " + needs)
		}
		return err == nil, err
	} else if p.managed && e.Owned && !s.server.noticesNewTables() || !s.following.Load() {
		return false, nil
	}
	return false, s.awaitWriters(ctx, e, p.since(e))
}

// awaitWriters is for a table that was published with no lock. It goes by the writers that it first finds.
func (s *Source) awaitWriters(ctx context.Context, e *entry, since uint32) error {
	s.writersMu.Lock()
	defer s.writersMu.Unlock()
	writers, found := s.writers[[2]uint32{e.OID, since}]
	if found && writers == nil {
		return nil
	} else if !found && s.server.standby { // which sees none of their locks, so that all count that have begun
		rows, err := s.query(ctx, "SELECT next::text::int8 + age(next::xid) - 1 FROM pg_snapshot_xmax(pg_current_snapshot()) next")
		if err != nil {
			return err
		}
		writers = []uint32{uint32(number(rows[0][0]))}
	} else if !found {
		tables := []string{fmt.Sprint(e.OID)}
		for _, l := range e.Leaves {
			tables = append(tables, fmt.Sprint(l.OID))
		}
		rows, err := s.query(ctx, `WITH locks AS MATERIALIZED (SELECT * FROM pg_locks) SELECT x.transactionid FROM locks w JOIN locks x USING (virtualtransaction)
			WHERE w.mode = 'RowExclusiveLock' AND x.locktype = 'transactionid' AND x.mode = 'ExclusiveLock' AND w.relation IN (`+strings.Join(tables, ", ")+")")
		if err != nil {
			return err
		}
		for _, row := range rows {
			writers = append(writers, uint32(number(row[0])))
		}
	}
	// One that was slow to end is not waited for again with each of its tables.
	now, err := s.look(ctx)
	if err != nil {
		return err
	}
	if writers = slices.DeleteFunc(slices.Clone(writers), now.sees); !slices.ContainsFunc(writers, func(xid uint32) bool { return slices.Contains(s.slow, xid) }) {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if err := s.await(brief, slices.Clone(writers)); err == nil {
			s.writers[[2]uint32{e.OID, since}] = nil
			return nil
		} else if brief.Err() == nil {
			return err
		}
		s.slow = append(slices.DeleteFunc(s.slow, now.sees), writers...)
	}
	s.writers[[2]uint32{e.OID, since}] = writers
	return errors.New("a transaction that may have written to it before it was published is still open: " + s.nameTransactions(ctx, writers))
}

// noticesNewTables reports whether the server sends a table's changes once it is published, even those of the transactions that were open then.
// Before the releases of May 2025 it could go on leaving out all that followed.
func (v *server) noticesNewTables() bool {
	fixed, old := map[int64]int64{14: 18, 15: 13, 16: 9, 17: 5}[v.version/100_00]
	return !old || v.version%100_00 >= fixed
}

// noteSettled is told of a publication as it was before a slot was made, which has waited for its tables' writers.
func (s *Source) noteSettled(p *publication) {
	s.writersMu.Lock()
	defer s.writersMu.Unlock()
	for oid, m := range p.Tables {
		s.writers[[2]uint32{oid, m.Version}] = nil
	}
}
