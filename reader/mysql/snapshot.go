package mysql

import (
	"context"
	"errors"
	"slices"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/avro"
	"millrace/change"
	"millrace/reader"
)

// unlockedTries is how often a snapshot is tried with no lock.
const unlockedTries = 20

var errNoGap = errors.New("its backfill needs a gap between two commits to the table, or a moment when no transaction is using it")

// Snapshot implements reader.Scanner.
func (s *Source) Snapshot(ctx context.Context, t *change.Table, _ *change.Subset, pin *reader.Pin, emit func(*avro.Row) error) error {
	return s.SnapshotAll(ctx, []reader.Part{{Table: t, Emit: emit}}, pin)
}

// SnapshotAll implements reader.FamilyScanner. An engine that has no snapshots is locked for the whole read.
func (s *Source) SnapshotAll(ctx context.Context, parts []reader.Part, pin *reader.Pin) error {
	var names []change.Name
	var scans []*scan
	var waiters lookout
	for _, p := range parts {
		q, err := s.newScan(ctx, p.Table, nil, "", p.Emit)
		if err != nil {
			return &reader.PartError{Table: p.Table.Name, Err: err}
		}
		q.whole = true
		names, scans = append(names, p.Table.Name), append(scans, q)
		waiters.statements = append(waiters.statements, probeOpen(p.Table.Name))
	}
	lock := slices.ContainsFunc(scans, func(q *scan) bool { return q.def.Engine != "innodb" })
	if lock {
		waiters = probeLock(names)
	}
	return s.holding(ctx, waiters, func(c *conn) error {
		read := func() error {
			for i, q := range scans {
				err := s.unchanged(c, parts[i].Table, q.def)
				if err == nil {
					err = s.readError(q.run(c), names[i])
				}
				if err != nil {
					return &reader.PartError{Table: names[i], Err: err}
				}
			}
			return nil
		}
		if lock {
			return s.locked(c, names, "READ", func() error {
				head, err := s.headOn(c)
				if err != nil {
					return err
				}
				pin.At(head)
				return read()
			})
		}
		if err := s.pinSnapshot(ctx, c, names, pin); err != nil {
			return err
		} else if err := read(); err != nil {
			return err
		}
		return c.exec("COMMIT")
	})
}

// pinSnapshot begins a transaction between two commits to some tables. Only if those leave no gap does it make one, with a lock.
func (s *Source) pinSnapshot(ctx context.Context, c *conn, names []change.Name, pin *reader.Pin) error {
	begin := func() (reader.Head, error) {
		if err := c.exec("START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
			return reader.Head{}, err
		}
		return s.headOn(c)
	}
	pinned, tries := false, 0
	err := poll(ctx, func() (_ bool, err error) {
		pinned, err = pin.Try(begin)
		tries++
		return pinned || tries == unlockedTries, err
	})
	if pinned || err != nil {
		return err
	}
	return s.pool.With(ctx, func(locker *conn) error {
		work := func() error {
			head, err := begin()
			if err == nil {
				pin.At(head)
			}
			return err
		}
		if err := s.locked(locker, names, "READ", work); !errors.Is(err, errNoGap) {
			return err
		}
		// New writers overtake a wait for that lock, so those that overlap keep it off for ever. They queue behind this one.
		if err := locker.exec("SET SESSION TRANSACTION READ WRITE"); err != nil {
			return err
		} else if err := s.locked(locker, names, "WRITE", work); code(err) == proto.ER_OPTION_PREVENTS_STATEMENT { // a read-only server
			return errNoGap
		} else if err != nil {
			return err
		}
		return locker.exec("SET SESSION TRANSACTION READ ONLY")
	})
}

// locked keeps writers from some tables during work. They may queue behind the wait for
// the lock too, so that is short, and the backfill tries again later.
// The server lets them go on if Millrace is frozen or cut off meanwhile.
func (s *Source) locked(c *conn, names []change.Name, kind string, work func() error) error {
	if err := c.exec("SET SESSION lock_wait_timeout = 1, wait_timeout = 5"); err != nil {
		return err
	}
	switch err := c.exec(lockTables(names, kind)); {
	case code(err) == proto.ER_LOCK_WAIT_TIMEOUT:
		return errNoGap
	case err != nil:
		return s.readError(s.deniedOn(err, "LOCK TABLES", change.Name{Schema: names[0].Schema}), names[0])
	}
	if err := work(); err != nil {
		return err
	}
	if err := c.exec("UNLOCK TABLES"); err != nil {
		return err
	}
	return c.exec("SET SESSION lock_wait_timeout = 10, " + usualTimeouts)
}
