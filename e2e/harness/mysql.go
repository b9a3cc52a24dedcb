package harness

import (
	"errors"
	"fmt"
	"net"
	"strings"
)

// LockTable holds a table, and so the descriptions of all tables, until the result is called.
func (s Source) LockTable(table string) (unlock func()) {
	conn, err := s.DB.Conn(s.T.Context())
	Must(s.T, err)
	_, err = conn.ExecContext(s.T.Context(), "LOCK TABLES "+table+" WRITE")
	Must(s.T, err)
	return func() {
		_, err := conn.ExecContext(s.T.Context(), "UNLOCK TABLES")
		Must(s.T, errors.Join(err, conn.Close()))
	}
}

// WaitsForLock reports whether any session waits for a table's metadata lock.
func (s Source) WaitsForLock() bool {
	return len(s.Rows("SELECT 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for table metadata lock'")) > 0
}

// RotateLog begins a new binary log, and returns its name.
func (s Source) RotateLog() (file string) {
	s.Exec("FLUSH BINARY LOGS")
	files := s.Rows("SHOW BINARY LOGS")
	return files[len(files)-1][0]
}

// PurgeLog waits out a dump of a process that has ended, which still holds its file.
func (s Source) PurgeLog(r *Replica, keep string) {
	r.Await("the log is purged", func() bool {
		_ = s.Server.Exec("PURGE BINARY LOGS TO '" + keep + "'")
		return s.Rows("SHOW BINARY LOGS")[0][0] == keep
	})
}

// Follower is a new server that replicates from one, with all that it has.
func (s Source) Follower(id int) Source {
	f := OwnMySQL(s.T, true, fmt.Sprint("--server-id=", id), "--log-slave-updates")
	host, port, _ := net.SplitHostPort(s.Address)
	// Its own account and database would be transactions that the other lacks.
	forget := "DROP USER millrace@'127.0.0.1'; DROP DATABASE app; "
	if s.MariaDB {
		Must(s.T, f.Server.Exec(fmt.Sprintf(forget+"RESET MASTER; CHANGE MASTER TO master_host = '%s', master_port = %s, master_user = 'root', master_use_gtid = slave_pos; START SLAVE", host, port)))
	} else {
		Must(s.T, f.Server.Exec(fmt.Sprintf(forget+s.ResetLogStatement()+`; CHANGE REPLICATION SOURCE TO source_host = '%s', source_port = %s, source_user = 'root',
			source_auto_position = 1, get_source_public_key = 1; START REPLICA`, host, port)))
	}
	f.CatchUp(s)
	return f
}

// ResetLogStatement is MySQL's statement for that.
func (s Source) ResetLogStatement() string {
	if strings.HasPrefix(s.Rows("SELECT VERSION()")[0][0], "8.0") {
		return "RESET MASTER"
	}
	return "RESET BINARY LOGS AND GTIDS"
}

// CatchUp waits until this follower has all of another server's transactions.
func (s Source) CatchUp(with Source) {
	s.T.Helper()
	wait := "SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', 100)"
	position := "SELECT @@global.gtid_executed"
	if s.MariaDB {
		wait, position = "SELECT MASTER_GTID_WAIT('%s', 100)", "SELECT @@global.gtid_binlog_pos"
	}
	if s.Rows(fmt.Sprintf(wait, with.Rows(position)[0][0]))[0][0] != "0" {
		s.T.Fatal("the replica does not catch up")
	}
}

// Promote makes a follower a primary.
func (s Source) Promote() {
	Must(s.T, s.Server.Exec("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF"))
}

// LogPosition is the end of the log, in both forms.
func (s Source) LogPosition() (place, gtids string) {
	rows, err := s.TryRows("SHOW BINARY LOG STATUS")
	if err != nil {
		rows = s.Rows("SHOW MASTER STATUS")
	}
	if gtids = "SELECT @@global.gtid_executed"; s.MariaDB {
		gtids = "SELECT @@global.gtid_binlog_pos"
	}
	return rows[0][0] + ":" + rows[0][1], s.Rows(gtids)[0][0]
}

// Lenient begins a script that may store invalid dates.
const Lenient = "SET sql_mode = 'ALLOW_INVALID_DATES'; "

// Numbers is a table expression whose column n runs from 1 to at most 1,000,000.
func Numbers(count int) string {
	const thousand = "(WITH RECURSIVE s(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < %d) SELECT n FROM s)"
	return fmt.Sprintf("(SELECT a.n * 1000 + b.n + 1 AS n FROM "+thousand+" a, "+thousand+" b HAVING n <= %d) numbers", (count-1)/1000, 999, count)
}

// LogsCascades is true from MySQL 9.6 on.
func (s Source) LogsCascades() bool {
	return !s.MariaDB && s.Rows("SELECT VERSION()")[0][0] >= "9.6"
}
