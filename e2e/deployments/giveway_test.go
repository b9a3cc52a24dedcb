package deployments_test

import (
	"fmt"
	"sync"
	"testing"

	"millrace/e2e/harness"
)

// rows of 1 kB do not fit the sockets' buffers, and take minutes at the limit, so that the server is still sending them.
const (
	rows = 30_000
	slow = "200"
)

// mysqlRows needs no recursion, which MySQL 5.7 lacks.
var mysqlRows = fmt.Sprint("SELECT 1, repeat('x', 1000) FROM information_schema.collations a, information_schema.collations b LIMIT ", rows)

// application runs statements beside a writer. Each has the server's own limit on its wait for a lock, and fails the test past that.
func application(s harness.Source, table string, statements ...string) {
	patience := "SET SESSION lock_wait_timeout = 3; "
	if s.Postgres != nil {
		patience = "SET lock_timeout = '3s'; "
	}
	var clients sync.WaitGroup
	for _, script := range [][]string{statements, {"INSERT INTO app." + table + " (id) VALUES (-1)", "DELETE FROM app." + table + " WHERE id = -1"}} {
		clients.Go(func() {
			for _, statement := range script {
				if err := s.TryExec(patience + statement); err != nil {
					s.T.Errorf("%s: %v", statement, err)
				}
			}
		})
	}
	clients.Wait()
}

func awaitRead(r *harness.Replica, s harness.Source, table string) {
	query := "SHOW OPEN TABLES FROM app WHERE `Table` = '" + table + "' AND In_use > 0"
	if s.Postgres != nil {
		query = `SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'COPY%"app"."` + table + `"%'`
	}
	r.Await("Millrace reads "+table, func() bool {
		return len(s.Rows(query)) > 0 && (s.Postgres != nil || len(s.Rows("SELECT 1 FROM information_schema.processlist WHERE command = 'Execute'")) > 0)
	})
}

func TestMillraceGivesWay(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"InnoDB", "MyISAM", "PostgreSQL"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			if kind == "MyISAM" {
				harness.Slow(t)
			}
			var s harness.Source
			create := "CREATE TABLE %s (id INT, body TEXT) ENGINE = " + kind + "; INSERT INTO %[1]s " + mysqlRows
			if kind == "PostgreSQL" {
				s = harness.Postgres(t)
				create = "CREATE TABLE %s (id INT, body TEXT); ALTER TABLE %[1]s REPLICA IDENTITY FULL; INSERT INTO %[1]s SELECT generate_series(1, " + fmt.Sprint(rows) + "), repeat('x', 1000)"
			} else {
				s = harness.MySQL(t, true)
			}
			s.Exec(create, "first")
			s.Exec(create, "aside")
			r := harness.NewReplica(t, s, "--exclude=app.aside")
			d := r.Start("--backfill-rows-per-second=" + slow)
			awaitRead(r, s, "first")
			application(s, "first", "ALTER TABLE app.first ADD a INT")

			application(s, "first", "ALTER TABLE app.aside RENAME TO "+map[bool]string{true: "joining", false: "app.joining"}[s.Postgres != nil])
			awaitRead(r, s, "joining")
			application(s, "joining", "ALTER TABLE app.joining ADD a INT")
			d.Stop()

			r.Sync()
			d = r.Start()
			verify := r.Command("verify", "--source", s.URL(), "--include=app.first", "--verify-rows-per-second="+slow)
			harness.Must(t, verify.Start())
			awaitRead(r, s, "first")
			application(s, "first", "ALTER TABLE app.first ADD b INT")
			_, _ = verify.Process.Kill(), verify.Wait() // it would take minutes
			r.Do("verify", "--source", s.URL())
			d.Stop()
		})
	}
}

// The account has no connection left for asking who waits.
func TestReadThatCannotLookGivesWay(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE first (id INT, body TEXT); INSERT INTO first %s", mysqlRows)
	r := narrow(s, "WITH MAX_USER_CONNECTIONS 3", "GRANT SELECT, LOCK TABLES ON app.* TO narrow")
	r.Sync()
	d := r.Start()
	verify := r.Command("verify", "--verify-rows-per-second="+slow)
	harness.Must(t, verify.Start())
	awaitRead(r, s, "first")
	application(s, "first", "ALTER TABLE app.first ADD a INT")
	_, _ = verify.Process.Kill(), verify.Wait() // it would take minutes
	d.Stop()
}
