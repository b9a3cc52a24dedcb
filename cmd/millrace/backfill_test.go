package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"millrace/change"

	"github.com/creack/pty"
)

// The table is one chunk, read slowly from a snapshot. So the deletes and updates
// are committed and staged first, and the rows that they concern arrive after them.
func TestChangesDuringBackfillWin(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id FLOAT PRIMARY KEY, n INT); INSERT INTO t SELECT n, 0 FROM %s", numbers(3000))
	r := newReplica(t, s)
	d := r.start("--backfill-rows-per-second=600")
	r.await("the read has begun", func() bool {
		tables := r.status().Tables
		return len(tables) == 1 && tables[0].Backfill != nil && tables[0].Backfill.Rows > 0
	})
	s.exec("DELETE FROM t WHERE id IN (1, 2999); UPDATE t SET n = 1 WHERE id IN (2, 3000); UPDATE t SET id = 0 WHERE id = 2998")
	r.await("the changes are staged", func() bool { return r.status().Tables[0].Changes == 6 })
	r.expect("SELECT count(*) FROM app_log.t_log", "6")
	r.becomesEqual(s, "SELECT id, n FROM app.t")
	d.stop()
	r.expect("SELECT count(*) FROM app_log.t_log WHERE id IN (1, 2999) AND _metadata_read_method LIKE '%backfill%'", "2")
	r.expect("SELECT count(*) FROM app.t WHERE id IN (1, 2999)", "0")
	r.records()
}

// With this delay a transaction is in the log, and behind the offset that the
// server reports, for a second before any query can see it.
func TestUnreadableStartingPoint(t *testing.T) {
	bothWays(t, func(t *testing.T, gtids bool) {
		s := sharedSource(t, gtids)
		if s.MariaDB {
			t.Skip("MariaDB has no such delay")
		}
		s.exec("CREATE TABLE keyed (id INT PRIMARY KEY); CREATE TABLE keyless (id INT)")
		s.exec("SET GLOBAL sync_binlog = 1, GLOBAL binlog_group_commit_sync_delay = 1000000")
		defer s.exec("SET GLOBAL binlog_group_commit_sync_delay = 0")
		size := func() string { files := s.rows("SHOW BINARY LOGS"); return files[len(files)-1][1] }

		// The window must still be open when the stream takes its position, which a slow machine can miss.
		for attempt := 1; ; attempt++ {
			r, before, committed := newReplica(t, s), size(), make(chan error, 1)
			id := strings.Repeat("1", attempt)
			go func() {
				committed <- s.Exec("BEGIN; INSERT INTO app.keyed VALUES (" + id + "); INSERT INTO app.keyless VALUES (" + id + "); COMMIT")
			}()
			r.await("the transaction is logged", func() bool { return size() != before })
			d := r.start()
			inWindow := len(s.rows("SELECT 1 FROM app.keyed WHERE id = "+id)) == 0
			must(t, <-committed)
			r.awaitLog("backfill done", 2)
			d.stop()
			r.sync()
			r.equal(s, "SELECT id FROM app.keyed")
			r.equal(s, "SELECT id FROM app.keyless")
			if inWindow {
				return
			} else if attempt == 8 {
				t.Fatal("the stream never began within the window")
			}
		}
	})
}

// Without GTIDs the server only says how many transactions are in flight, and here that is never 0.
func TestBackfillBeginsUnderConstantCommits(t *testing.T) {
	b := newBank(sharedSource(t, false), 5000)
	if !b.MariaDB {
		b.exec("SET GLOBAL binlog_group_commit_sync_delay = 30000")
		defer b.exec("SET GLOBAL binlog_group_commit_sync_delay = 0")
	}
	stop := b.run(12)
	r := newReplica(t, b.source)
	b.await(r, 20)
	for line := range strings.Lines(r.sync()) {
		// Whether the table without a key has such a moment within a second is up to the scheduler.
		if !strings.Contains(line, "needs a moment in which no open transaction has written to it") {
			lacks(t, line, "WARN")
		}
	}
	stop()
	r.sync()
	b.equal(r)
}

func TestSecondBackfillIsARepair(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t SELECT n, 0 FROM %s", numbers(2000))
	r := newReplica(t, s)
	r.sync()
	s.exec("SET sql_log_bin = 0; DELETE FROM t WHERE id = 5; UPDATE t SET n = 7 WHERE id = 6; INSERT INTO t VALUES (0, 0)")
	d := r.start("--backfill-rows-per-second=500")
	contains(t, r.do("backfill", "app.t").stdout, "app.t will be backfilled now")
	r.await("some chunks are in a cut", func() bool { return r.backfilled("t") > 0 })

	// Meanwhile the old replica is whole, and follows the log.
	s.exec("UPDATE t SET n = 1 WHERE id = 1")
	r.becomesEqual(s, "SELECT n FROM app.t WHERE id = 1")
	r.expect("SELECT count(*) FROM app.t WHERE id > 0", "2000")
	r.becomesEqual(s, "SELECT id, n FROM app.t")
	d.stop()
}

func TestReadersKeepTheOldTableDuringAResync(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(6,3)); CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO t SELECT n, 1.255 FROM %s", numbers(2000))
	r := newReplica(t, s)
	r.sync()
	d := r.start("--backfill-rows-per-second=500")
	s.exec("ALTER TABLE t MODIFY price DECIMAL(6,1)")
	r.await("some chunks are in a cut", func() bool { return r.backfilled("t") > 0 })
	s.exec("INSERT INTO t VALUES (0, 5); INSERT INTO u VALUES (1)")
	r.becomesEqual(s, "SELECT id FROM app.u")
	r.expect("SELECT count(*) || ' ' || max(price) FROM app.t", "2000 1.255")
	contains(t, r.do("status").stdout, "backfilling", "ALTER TABLE with a type that may change its values, at ")
	r.becomesEqual(s, "SELECT id, price FROM app.t")
	d.stop()
	r.expect("SELECT count(price__old) || ' ' || max(price__old) FROM app_log.t_log", "2000 1.255")
}

func TestDDLDuringBackfill(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT INTO t SELECT n, 1, 2 FROM %s", numbers(2000))
	r := newReplica(t, s)
	d := r.start("--backfill-rows-per-second=500")
	r.await("some chunks are in a cut", func() bool { return r.backfilled("t") > 0 })
	d.kill()
	s.exec("ALTER TABLE t CHANGE a b INT, CHANGE b a INT")
	r.sync()
	r.equal(s, "SELECT id, a, b FROM app.t")
}

func TestBackfillTakesNoLockOnATableWithAKey(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE keyed (id INT PRIMARY KEY); CREATE TABLE keyless (id INT); INSERT INTO keyed VALUES (1)")
	tx, err := s.DB.BeginTx(context.Background(), nil)
	must(t, err)
	_, err = tx.Exec("DELETE FROM app.keyed; INSERT INTO app.keyless VALUES (1)")
	must(t, err)

	r := newReplica(t, s)
	d := r.start()
	r.becomesEqual(s, "SELECT id FROM app.keyed")
	r.awaitLog("no open transaction has written to it", 1)
	must(t, tx.Commit())
	r.becomesEqual(s, "SELECT id FROM app.keyless")
	r.becomesEqual(s, "SELECT id FROM app.keyed")
	d.stop()
}

func TestBackfillNone(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
	r := newReplica(t, s, "--backfill=none")
	r.sync()
	r.expect("SELECT count(*) FROM app.t", "0")
	s.exec("INSERT INTO t VALUES (4, 0); UPDATE t SET n = 1 WHERE id = 2; DELETE FROM t WHERE id = 3; CREATE TABLE u (id INT PRIMARY KEY) SELECT 9 id")
	r.sync()
	r.equal(s, "SELECT id, n FROM app.t WHERE id <> 1")
	r.expect("SELECT count(*) FROM app.t", "2")
	r.equal(s, "SELECT id FROM app.u")

	contains(t, r.do("backfill", "app.t").stdout, "at the next millrace run")
	r.sync()
	r.equal(s, "SELECT id, n FROM app.t")
	lacks(t, r.sync(), "backfill")
}

func TestSelection(t *testing.T) {
	s := sharedSource(t, true)
	s.exec(`CREATE DATABASE other; CREATE TABLE other.t (id INT PRIMARY KEY); CREATE TABLE a (id INT PRIMARY KEY);
		CREATE TABLE tmp_1 (id INT PRIMARY KEY); CREATE VIEW v AS SELECT 1`)
	tables := func(r *replica) (states []string) {
		for _, table := range r.status().Tables {
			states = append(states, table.String()+" "+table.State)
		}
		return states
	}
	all := newReplica(t, s)
	all.sync()
	if got := tables(all); !slices.Equal(got, []string{"app.a streaming", "app.tmp_1 streaming", "other.t streaming"}) {
		t.Errorf("with no patterns the tables are %v", got)
	}

	r := newReplica(t, s, "--include=app.*", "--include=mysql.*", "--exclude=*.tmp_?")
	d := r.start()
	s.exec("CREATE TABLE b (id INT PRIMARY KEY); CREATE TABLE tmp_2 LIKE b; INSERT INTO b VALUES (1); INSERT INTO tmp_2 VALUES (1); INSERT INTO other.t VALUES (1)")
	r.becomesEqual(s, "SELECT id FROM app.b")
	d.stop()

	// A table that is left out for a while keeps its replica, and is mended when it returns.
	s.exec("INSERT INTO b VALUES (2)")
	r.sync("--exclude=app.b")
	if got := tables(r); !slices.Equal(got, []string{"app.a streaming", "app.b excluded"}) {
		t.Errorf("the tables are %v", got)
	}
	r.expect("SELECT count(*) FROM app.b", "1")
	r.sync("--backfill=none")
	r.equal(s, "SELECT id FROM app.b")
	for _, name := range r.files() {
		contains(t, name, "/app_b/")
	}
}

func TestBackfillLimitsItsLoad(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT n FROM %s", numbers(2000))
	r := newReplica(t, s)
	start := time.Now()
	r.sync("--backfill-rows-per-second=1000")
	if took := time.Since(start); took < 1900*time.Millisecond { // a slow machine cannot fail this
		t.Errorf("2,000 rows at 1,000 a second took %v", took)
	}
	r.equal(s, "SELECT id FROM app.t")
}

// Dense keys are divided by counting, and others by the server.
func TestBackfillChunksOfIntegerKeys(t *testing.T) {
	const rows, chunk = 3000, 250
	for _, c := range []struct {
		key, value string
		passes     int
	}{
		{"INT", "n + n DIV 3 - 1000", 1}, {"BIGINT", "n * n - 70", 2},
		{"BIGINT", "-9223372036854775808 + n - 1", 2}, {"BIGINT UNSIGNED", "18446744073709551615 - n + 1", 2},
	} {
		s := sharedSource(t, true)
		s.exec("CREATE TABLE t (id %s PRIMARY KEY); INSERT INTO t SELECT %s FROM %s; ANALYZE TABLE t", c.key, c.value, numbers(rows))
		read := func() int {
			n, err := strconv.Atoi(s.rows("SHOW GLOBAL STATUS LIKE 'Handler_read_next'")[0][1])
			must(t, err)
			return n
		}
		r, before := newReplica(t, s), read()
		r.sync(fmt.Sprint("--backfill-chunk-rows=", chunk))
		if got := read() - before; got > c.passes*rows+rows*9/10 {
			t.Errorf("%s: the server read %d rows of %d", c.value, got, rows)
		}
		files := r.committed()
		if len(files) > 2*rows/chunk || slices.ContainsFunc(files, func(f change.File) bool { return f.Rows > chunk }) {
			t.Errorf("%s: the chunks are %+v", c.value, files)
		}
		r.equal(s, "SELECT id FROM app.t")
	}
}

func TestProgressBarOnATerminal(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT n FROM %s; ANALYZE TABLE t", numbers(2000))
	r := newReplica(t, s, "--backfill-rows-per-second=1000")
	terminal, tty, err := pty.Open()
	must(t, err)
	defer terminal.Close()
	cmd := r.command(r.runArgs("--until-caught-up")...)
	cmd.Stderr = tty
	must(t, cmd.Start())
	must(t, tty.Close())
	screen, _ := io.ReadAll(terminal) // which ends with an error when the command does
	must(t, cmd.Wait())
	contains(t, string(screen), "backfill, 1 of 1 tables left", "/2000)", "%")

	r.do("backfill", "app.t")
	lacks(t, r.sync(), "tables left", "\r")
}

// With sync_binlog=0 the server also sends the transaction a second before any query can see it.
func TestBackfillWaitsForADeliveredTransaction(t *testing.T) {
	bothWays(t, func(t *testing.T, gtids bool) {
		s := sharedSource(t, gtids)
		if s.MariaDB {
			t.Skip("MariaDB has no such delay")
		}
		s.exec("CREATE TABLE t (id INT PRIMARY KEY)")
		r := newReplica(t, s)
		d := r.start()
		r.awaitLog("backfill done", 1)
		s.exec("SET GLOBAL sync_binlog = 0, GLOBAL binlog_group_commit_sync_delay = 1000000")
		defer s.exec("SET GLOBAL binlog_group_commit_sync_delay = 0")
		for attempt, inWindow := 1, false; !inWindow; attempt++ {
			if attempt > 8 {
				t.Fatal("no backfill began within the window")
			}
			committed, cut := make(chan error, 1), r.status().Position
			go func() { committed <- s.Exec(fmt.Sprintf("INSERT INTO app.t VALUES (%d)", attempt)) }()
			r.await("the transaction is delivered", func() bool { return r.status().Position != cut })
			r.do("backfill", "app.t")
			time.Sleep(300 * time.Millisecond) // for a backfill that does not wait to read the table
			inWindow = len(s.rows("SELECT 1 FROM app.t")) < attempt
			must(t, <-committed)
			r.awaitLog("backfill done", attempt+1)
		}
		d.stop()
		r.sync()
		r.equal(s, "SELECT id FROM app.t")
	})
}

// lock holds a table, and so the descriptions of all tables, until the result is called.
func (s source) lock(table string) (unlock func()) {
	conn, err := s.DB.Conn(s.t.Context())
	must(s.t, err)
	_, err = conn.ExecContext(s.t.Context(), "LOCK TABLES "+table+" WRITE")
	must(s.t, err)
	return func() {
		_, err := conn.ExecContext(s.t.Context(), "UNLOCK TABLES")
		must(s.t, errors.Join(err, conn.Close()))
	}
}

func (s source) waitsForLock() bool {
	return len(s.rows("SELECT 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for table metadata lock'")) > 0
}

func TestParentRenamedWhileItsChildIsDescribed(t *testing.T) {
	s := sharedSource(t, true)
	s.exec(`CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE z (id INT PRIMARY KEY); INSERT INTO p VALUES (1), (2);
		CREATE TABLE c (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE); INSERT INTO c VALUES (1), (2)`)
	r, unlock := newReplica(t, s), s.lock("app.z")
	d := r.start()
	r.await("the child is described", s.waitsForLock)
	s.exec("RENAME TABLE p TO p2")
	unlock()
	r.awaitLog("backfill done", 3)
	d.stop()
	s.exec("DELETE FROM p2 WHERE id = 1")
	r.sync()
	r.equal(s, "SELECT id FROM app.c")
}

func TestNoBackfillMissesNothingFromItsStart(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE z (id INT PRIMARY KEY)")
	r := newReplica(t, s, "--backfill=none")
	time.AfterFunc(time.Second, s.lock("app.z"))
	d := r.start()
	s.exec("INSERT INTO t VALUES (1)")
	r.awaitLog("following the table", 2)
	d.stop()
	lacks(t, r.sync()+r.log.String(), "backfill begins")
	r.equal(s, "SELECT id FROM app.t")
}

func TestTableOfLargeRows(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE t (id INT PRIMARY KEY, body MEDIUMBLOB); INSERT INTO t SELECT n, REPEAT(UNHEX(LEFT(SHA2(n, 256), 32)), 32000) FROM %s", numbers(240))
	r := newReplica(t, s, "--warehouse-memory=128MB")
	lacks(t, r.sync(), "WARN")
	s.exec("UPDATE t SET body = REVERSE(body) WHERE id % 40 = 0; DELETE FROM t WHERE id = 7")
	lacks(t, r.sync(), "WARN")
	r.env = []string{"MILLRACE_WAREHOUSE_MEMORY=128MB"}
	r.equal(s, "SELECT id, OCTET_LENGTH(body), LEFT(HEX(body), 32) FROM app.t")
}
