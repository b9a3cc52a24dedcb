package mysql

import (
	"cmp"
	"context"
	"time"
)

// expiryLook is how often the server is asked anew how long it keeps its log.
const expiryLook = time.Minute

func keptFor(variables map[string]string) (seconds int64) {
	if variables["binlog_expire_logs_auto_purge"] == "OFF" {
		return 0
	}
	return cmp.Or(number(variables["binlog_expire_logs_seconds"]), 24*60*60*number(variables["expire_logs_days"]))
}

func (s *Source) followExpiry(ctx context.Context) {
	for {
		select {
		case <-time.After(expiryLook):
		case <-ctx.Done():
			return
		}
		_ = s.pool.With(ctx, s.readExpiry) // the last answer stands
	}
}

// rdsLeast is about how long RDS keeps a log that it is not told to keep: it purges every five minutes.
const rdsLeast = 5 * 60

// readExpiry asks Amazon's services in their own way, since they purge the log whatever the variables say.
func (s *Source) readExpiry(c *conn) error {
	variables, err := c.variables("SHOW GLOBAL VARIABLES LIKE '%expire_logs%'")
	if err != nil {
		return err
	}
	kept := keptFor(variables)
	switch host := s.server.host(); {
	case host == azure && kept == 0: // where that means at once
		kept = rdsLeast
	case host == amazon:
		rows, err := c.query("SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'")
		if err != nil && code(err) == 0 {
			return err
		} else if kept = 0; len(rows) > 0 {
			kept = cmp.Or(60*60*number(rows[0][0]), rdsLeast)
		}
	}
	s.kept.Store(kept)
	return nil
}
