package mysql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"millrace/e2e/harness"
)

func TestStartPosition(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE swapped (id INT PRIMARY KEY, x INT, y INT); INSERT INTO a VALUES (1)")
	place, gtids := s.LogPosition()
	s.Exec("BEGIN; INSERT INTO a VALUES (2); INSERT INTO a VALUES (3); COMMIT")
	file, offset, _ := strings.Cut(place, ":")
	events := s.Rows(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %s", file, offset))
	s.Exec("INSERT INTO swapped VALUES (1, 2, 3); ALTER TABLE swapped MODIFY y INT AFTER id; FLUSH BINARY LOGS; INSERT INTO a VALUES (4)")
	for _, start := range []string{place, gtids, file + ":" + events[len(events)-2][1]} {
		r := harness.NewReplica(t, s, "--start-position", start)
		if backfills := r.SyncEvents().Backfills(); !slices.Equal(backfills.Tables(), []string{"app.swapped"}) {
			t.Errorf("from %s only the table that was altered needs a backfill:\n%s", start, backfills)
		}
		r.Expect("SELECT string_agg(id, '' ORDER BY id) FROM app_log.a_log", "234")
		r.Expect("SELECT string_agg(DISTINCT x || '' || y) FROM app_log.swapped_log", "23")
		r.Sync()
		r.Expect("SELECT count(*) FROM app_log.a_log", "3")
	}
	end, _ := s.LogPosition()
	r := harness.NewReplica(t, s, "--start-position", end)
	r.Sync()
	r.Expect("SELECT count(*) FROM app.a", "0")
	for _, start := range []string{file + ":999999999", "other.999999:4", map[bool]string{false: "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5", true: "7-7-7"}[s.MariaDB]} {
		r := harness.NewReplica(t, s)
		harness.Contains(t, r.Try(r.RunArgs("--start-position", start)...).Stderr, "cannot start at")
	}
}
