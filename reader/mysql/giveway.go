package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
)

// An account cannot see who waits for a lock unless it may see all sessions' statements. But a new statement
// queues behind one that waits, so a probe that takes the same lock as a read finds out, on every version.

// lookout finds out whether anybody waits for some tables.
type lookout struct {
	statements []string
	// locked are those that the read has locked against writes.
	locked []change.Name
}

// probeOpen waits behind DDL, LOCK TABLES ... WRITE and FLUSH TABLES.
func probeOpen(name change.Name) string { return "SELECT 1 FROM " + quoteTable(name) + " LIMIT 0" }

// probeRead also waits behind a write, if the table's engine locks it whole.
func probeRead(name change.Name, def *definition) lookout {
	if def.Engine == "innodb" {
		return lookout{statements: []string{probeOpen(name)}}
	}
	return lookout{statements: []string{"SELECT 1 FROM " + quoteTable(name) + " WHERE RAND() >= 0 LIMIT 1"}}
}

// probeLock waits behind a write to tables that are locked.
func probeLock(names []change.Name) lookout {
	return lookout{[]string{lockTables(names, "READ"), "UNLOCK TABLES"}, names}
}

// shared reports whether another statement has one of some tables open. In MariaDB a read overtakes an INSERT that waits, which has.
func shared(c *conn, names []change.Name) (bool, error) {
	for _, name := range names {
		rows, err := c.query("SHOW OPEN TABLES WHERE `Database` = " + quoteText(name.Schema) + " AND `Table` = " + quoteText(name.Table) + " AND In_use > 1")
		if len(rows) > 0 || err != nil {
			return len(rows) > 0, err
		}
	}
	return false, nil
}

func lockTables(names []change.Name, kind string) string {
	var locks []string
	for _, name := range names {
		locks = append(locks, quoteTable(name)+" "+kind)
	}
	return "LOCK TABLES " + strings.Join(locks, ", ")
}

// holding runs work that holds tables open. It gives way once a probe has waited, for less than the second that is the shortest wait that DDL can ask for.
func (s *Source) holding(ctx context.Context, p lookout, work func(*conn) error) error {
	const mysqlTimeout, mariaTimeout = 3024, 1969
	limit, brief := "max_execution_time", "400"
	if s.server.mariaDB {
		limit, brief = "max_statement_time", "0.4"
	}
	wasShared := false
	return s.pool.WithCourtesy(ctx, func(asker, _ *conn) (bool, error) {
		if s.server.mariaDB {
			others, err := shared(asker, p.locked)
			if err != nil || others && wasShared {
				return others, err
			}
			wasShared = others
		}
		err := asker.exec("SET SESSION lock_wait_timeout = 1, " + limit + " = " + brief)
		for i := 0; i < len(p.statements) && err == nil; i++ {
			err = asker.exec(p.statements[i])
		}
		waited := slices.Contains([]uint16{proto.ER_LOCK_WAIT_TIMEOUT, mysqlTimeout, mariaTimeout}, code(err))
		if err == nil || waited {
			err = asker.exec("SET SESSION lock_wait_timeout = 10, " + limit + " = 0")
		}
		return waited, err
	}, work)
}

// kill needs no privilege, since both connections are one account's.
func kill(asker, other *conn) error { return asker.exec(fmt.Sprint("KILL ", other.GetConnectionID())) }

func full(err error) bool {
	return code(err) == proto.ER_USER_LIMIT_REACHED || code(err) == proto.ER_TOO_MANY_USER_CONNECTIONS || code(err) == proto.ER_CON_COUNT_ERROR
}
