package main

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"millrace/e2e/harness"
)

// The whole pipeline runs in this process, where its allocations can be counted.
// They must follow blocks and batches, not rows, events or transactions.
func TestChangesDoNotAllocate(t *testing.T) {
	const rows, transactions = 40_000, 16_000
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, e ENUM('a', 'b'), d DECIMAL(12,2), w DECIMAL(30,2), f DOUBLE, s VARCHAR(40), b BLOB, j JSON, at DATETIME(6));
		CREATE PROCEDURE work(n INT) WHILE n > 0 DO
			START TRANSACTION; UPDATE t SET d = d + 1 WHERE id = n; DELETE FROM t WHERE id = %d - n; COMMIT; SET n = n - 1;
		END WHILE`, rows)
	r := harness.NewReplica(t, s)
	allocations := func(dir string) int64 {
		var before, after runtime.MemStats
		var log bytes.Buffer
		runtime.ReadMemStats(&before)
		if execute(t.Context(), r.RunArgs("--until-caught-up", "--config", os.DevNull, "--data-dir", dir), &log, &log, time.Now) != 0 {
			t.Fatal(&log)
		}
		runtime.ReadMemStats(&after)
		return int64(after.Mallocs - before.Mallocs)
	}
	// Half an allocation for each leaves room for what happens by the clock.
	hold := func(what string, count, got int64) {
		if t.Logf("%d %s: %d", count, what, got); got > count/2 {
			t.Errorf("%d %s took %d allocations", count, what, got)
		}
	}
	allocations(r.Path())
	setUp := allocations(t.TempDir())
	s.Exec("INSERT INTO t SELECT n, 'b', n / 7, n / 3, n / 9e0, LEFT(SHA2(n, 224), 32), LEFT(SHA2(n, 256), 40), JSON_OBJECT('k', n), NOW(6) FROM %s", harness.Numbers(rows))
	hold("logged rows", rows, allocations(r.Path())-setUp)
	hold("backfilled rows", rows, allocations(t.TempDir())-setUp)
	const durability = "SET GLOBAL sync_binlog = DEFAULT, innodb_flush_log_at_trx_commit = DEFAULT"
	s.Exec("%s; CALL work(%d); %s", strings.ReplaceAll(durability, "DEFAULT", "0"), transactions, durability)
	hold("transactions", transactions, allocations(r.Path())-setUp)
	r.Expect("SELECT count(*) FROM app_log.t_log", fmt.Sprint(rows+2*transactions))
}
