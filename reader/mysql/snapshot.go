package mysql

import (
	"context"
	"errors"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/avro"
	"millrace/change"
	"millrace/reader"
)

// unlockedTries is how often a snapshot is tried with no lock.
const unlockedTries = 20

var errNoGap = errors.New("its backfill needs a moment between two commits to it, or one in which no transaction has it open")

// Snapshot implements reader.Scanner. An engine that has no snapshots is locked for the whole read.
func (s *Source) Snapshot(ctx context.Context, t *change.Table, _ *change.Subset, pin *reader.Pin, emit func(*avro.Row) error) error {
	q, err := s.newScan(ctx, t, nil, "", emit)
	if err != nil {
		return err
	}
	q.whole = true
	return s.pool.With(ctx, func(c *conn) error {
		read := func() error {
			if err := s.unchanged(c, t, q.def); err != nil {
				return err
			}
			return s.readError(q.run(c))
		}
		if q.def.Engine != "innodb" {
			return s.locked(c, t.Name, "READ", func() error {
				head, err := s.headOn(c)
				if err != nil {
					return err
				}
				pin.At(head)
				return read()
			})
		}
		if err := s.pinSnapshot(ctx, c, t.Name, pin); err != nil {
			return err
		} else if err := read(); err != nil {
			return err
		}
		return c.exec("COMMIT")
	})
}

// pinSnapshot begins a transaction between two commits to a table. Only if those leave no gap does it make one, with a lock.
func (s *Source) pinSnapshot(ctx context.Context, c *conn, name change.Name, pin *reader.Pin) error {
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
		if err := s.locked(locker, name, "READ", work); !errors.Is(err, errNoGap) {
			return err
		}
		// New writers overtake a wait for that lock, so those that overlap keep it off for ever. They queue behind this one.
		if err := locker.exec("SET SESSION TRANSACTION READ WRITE"); err != nil {
			return err
		} else if err := s.locked(locker, name, "WRITE", work); code(err) == proto.ER_OPTION_PREVENTS_STATEMENT { // a read-only server
			return errNoGap
		} else if err != nil {
			return err
		}
		return locker.exec("SET SESSION TRANSACTION READ ONLY")
	})
}

// locked keeps writers from a table during work. They may queue behind the wait for
// the lock too, so that is short, and the backfill tries again later.
// The server lets them go on if Millrace is frozen or cut off meanwhile.
func (s *Source) locked(c *conn, name change.Name, kind string, work func() error) error {
	if err := c.exec("SET SESSION lock_wait_timeout = 1, wait_timeout = 5"); err != nil {
		return err
	}
	switch err := c.exec("LOCK TABLES " + quoteTable(name) + " " + kind); {
	case code(err) == proto.ER_LOCK_WAIT_TIMEOUT:
		return errNoGap
	case err != nil:
		return s.readError(s.denied(err, "LOCK TABLES"))
	}
	if err := work(); err != nil {
		return err
	}
	if err := c.exec("UNLOCK TABLES"); err != nil {
		return err
	}
	return c.exec("SET SESSION lock_wait_timeout = 10, " + usualTimeouts)
}
