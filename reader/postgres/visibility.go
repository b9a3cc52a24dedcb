package postgres

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/reader"
)

// The server sends a transaction once it is durable. Queries see it later: with synchronous replication, much later.

// snapshot says which transactions that have committed a query sees.
type snapshot struct {
	text    string
	next    uint32
	running []uint32
}

const selectSnapshot = "SELECT pg_current_snapshot()"

func parseSnapshot(text string) snapshot {
	parts := strings.Split(text, ":")
	s := snapshot{text: text, next: uint32(number(parts[1]))}
	for xid := range strings.SplitSeq(parts[2], ",") {
		s.running = append(s.running, uint32(number(xid)))
	}
	return s
}

func (s snapshot) sees(xid uint32) bool {
	return int32(xid-s.next) < 0 && !slices.Contains(s.running, xid)
}

// flight is the transactions that the log has delivered, and that no snapshot is known to have seen.
type flight struct {
	mu   sync.Mutex
	xids []uint32
}

func (f *flight) add(xids ...uint32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.xids = append(f.xids, xids...)
}

// latest returns up to so many.
func (f *flight) latest(count int) []uint32 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.xids[max(0, len(f.xids)-count):])
}

// look takes a snapshot, and forgets what that sees.
func (s *Source) look(ctx context.Context) (snapshot, error) {
	rows, err := s.query(ctx, selectSnapshot+", pg_is_in_recovery(), pg_last_wal_replay_lsn()")
	if err != nil {
		return snapshot{}, err
	} else if s.server.standby && rows[0][1] != "t" {
		return snapshot{}, errPromoted
	}
	now := parseSnapshot(rows[0][0])
	if s.server.standby { // whose snapshots do not list what is running, so that only what precedes their first is known to have ended
		first, _, _ := strings.Cut(now.text, ":")
		now = snapshot{text: rows[0][2], next: uint32(number(first))}
	}
	s.flight.mu.Lock()
	defer s.flight.mu.Unlock()
	s.flight.xids = slices.DeleteFunc(s.flight.xids, now.sees)
	return now, nil
}

// Settle implements reader.Catalog.
func (s *Source) Settle(ctx context.Context) error { return s.await(ctx, s.flight.latest(1<<30)) }

// await returns once some transactions have ended, for all to see.
func (s *Source) await(ctx context.Context, waiting []uint32) error {
	for pause := time.Duration(0); len(waiting) > 0; pause = min(2*pause+time.Millisecond, 100*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
		now, err := s.look(ctx)
		if err != nil {
			return err
		}
		waiting = slices.DeleteFunc(waiting, now.sees)
	}
	return nil
}

// pin ties the snapshot of a table without a key to the log, with no lock. It ranks before the first transaction
// that it does not see. If it sees a later one that changed the table, as it may within a group's commit, it is taken again.
type pin struct {
	table  change.Name
	conn   *conn
	pinned func(reader.Head)
	taken  chan error

	snapshot
	// head follows all that it sees.
	head   reader.Head
	ranked bool
}

// Snapshot implements reader.Scanner.
func (s *Source) Snapshot(ctx context.Context, t *change.Table, within *change.Subset, rank *reader.Pin, emit func(*avro.Row) error) error {
	def, err := definitionOf(t)
	if err != nil {
		return err
	}
	return s.scan(ctx, t, def, nil, " WHERE "+unsureFilter(t, within), func(c *conn, begin func() error) error {
		if s.server.standby {
			return s.pinBetweenCommits(ctx, c, begin, rank)
		} else if err := begin(); err != nil {
			return err
		}
		p := &pin{table: t.Name, conn: c, pinned: rank.At, taken: make(chan error, 1)}
		select {
		case s.pins <- p:
		case <-ctx.Done():
		}
		select {
		case err := <-p.taken:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}, emit)
}

// take runs between transactions and holds the log, so that the snapshot sees all that was delivered.
func (f *follower) take(p *pin) error {
	if err := f.Settle(f.ctx); err != nil {
		return err
	}
	rows, err := p.conn.query(selectSnapshot)
	if err != nil {
		return err
	}
	p.snapshot = parseSnapshot(rows[0][0])
	if p.head, err = f.Head(f.ctx); err == nil {
		f.taken = append(f.taken, p)
	}
	return err
}

// rank has the next boundary rank the snapshots for which a condition holds. It reports whether there are any.
func (f *follower) rank(due func(*pin) bool) (some bool) {
	for _, p := range f.taken {
		if !p.ranked && due(p) {
			p.pinned(reader.Head{Point: pointOf(f.position.LSN), Time: p.head.Time})
			p.ranked, some = true, true
		}
	}
	return some
}

// tend takes the snapshots that are asked for, and is done with those that the log has passed.
func (f *follower) tend() {
	for len(f.pins) > 0 {
		p := <-f.pins
		p.taken <- f.take(p)
	}
	passed := func(p *pin) bool { return !pointOf(f.position.LSN).Before(p.head.Point) }
	f.rank(passed)
	f.taken = slices.DeleteFunc(f.taken, passed)
}

// touch is told of each table that the current transaction changes.
func (f *follower) touch(table change.Name) {
	for _, p := range f.taken {
		if p.table == table && p.ranked && p.sees(uint32(f.stamp.Transaction)) {
			f.capture.Redo(table)
		}
	}
}
