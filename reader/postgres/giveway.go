package postgres

import (
	"context"
	"fmt"
)

// locking runs work that locks users' tables or holds a snapshot. It gives way once a process that is not Millrace's waits for it.
func (s *Source) locking(ctx context.Context, work func(*conn) error) error {
	return s.pool.WithCourtesy(ctx, func(asker, worker *conn) (bool, error) {
		rows, err := asker.query(fmt.Sprintf(`SELECT FROM pg_locks WHERE NOT granted AND %d = ANY (pg_blocking_pids(pid))
			AND pid NOT IN (SELECT pid FROM pg_stat_activity WHERE application_name = 'millrace' AND usename = session_user)`, worker.pid))
		return len(rows) > 0, err
	}, work)
}

// queryLocking is query for such statements.
func (s *Source) queryLocking(ctx context.Context, statements string) (rows [][]string, err error) {
	err = s.locking(ctx, func(c *conn) error {
		rows, err = c.query(statements)
		return err
	})
	return rows, err
}

// terminate needs no privilege, since both connections are one role's.
func terminate(asker, other *conn) error {
	_, err := asker.query(fmt.Sprintf("SELECT pg_terminate_backend(%d)", other.pid))
	return err
}
