package postgres

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"
)

// blockerLook is how often the server is asked what a statement waits for.
const blockerLook = time.Second

// selectBlockers finds the transactions that this account's Millrace waits for.
// One that is prepared has no process, and is found by the lock on its id.
const selectBlockers = `WITH own AS (SELECT pid FROM pg_stat_activity
		WHERE application_name = 'millrace' AND usename = session_user AND datname = current_database() AND wait_event_type = 'Lock')
	SELECT transactionid FROM pg_locks JOIN own USING (pid) WHERE NOT granted AND locktype = 'transactionid'
	UNION SELECT b.backend_xid FROM own, pg_stat_activity b WHERE b.pid = ANY (pg_blocking_pids(own.pid)) AND b.backend_xid IS NOT NULL`

// watchBlockers tells Config.Waiting which transactions are in the way, until stop is called.
// Stop returns the last that were.
func (s *Source) watchBlockers(ctx context.Context) (stop func() string) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	var last string
	watcher.Go(func() {
		for {
			select {
			case <-time.After(blockerLook):
			case <-ctx.Done():
				return
			}
			rows, _ := s.query(ctx, selectBlockers) // the statement that waits reports a source that is away
			var xids []uint32
			for _, row := range rows {
				xids = append(xids, uint32(number(row[0])))
			}
			if names := s.nameTransactions(ctx, xids); len(xids) > 0 && ctx.Err() == nil {
				last = names
				s.cfg.Waiting("the replication slot can be made only after the end of " + names)
			}
		}
	})
	return func() string {
		cancel()
		watcher.Wait()
		s.cfg.Waiting("")
		return last
	}
}

// nameTransactions says whose the first few of some transactions are. It leaves out their statements, which may hold values.
func (s *Source) nameTransactions(ctx context.Context, xids []uint32) string {
	const most = 3
	var names []string
	for _, xid := range xids[:min(len(xids), most)] {
		name := fmt.Sprint("transaction ", xid)
		// Without an answer the id alone names it.
		rows, _ := s.query(ctx, fmt.Sprintf(`SELECT format('process %%s, user %%s, database %%s, application %%L', pid, usename, datname, application_name)
			|| coalesce(', open since ' || date_trunc('second', xact_start), '') FROM pg_stat_activity WHERE backend_xid = '%[1]d'
			UNION ALL SELECT format('prepared as %%L by user %%s in database %%s', gid, owner, database) FROM pg_prepared_xacts WHERE transaction = '%[1]d'`, xid))
		if len(rows) > 0 {
			name += " (" + rows[0][0] + ")"
		}
		names = append(names, name)
	}
	if len(xids) > most {
		names = append(names, fmt.Sprint(len(xids)-most, " more"))
	}
	return strings.Join(names, " and ")
}
