package duckdb

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"millrace/change"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type collected struct{ strings.Builder }

func (c *collected) Begin([]ResultColumn) error { return nil }
func (c *collected) End() error                 { return nil }
func (c *collected) Row(values [][]byte) error {
	for _, v := range values {
		c.Write(v)
		c.WriteByte(' ')
	}
	return nil
}

func TestQueryIsConfined(t *testing.T) {
	dir := t.TempDir()
	r, err := Open(t.Context(), Options{Dir: dir, Memory: 1e9})
	must(t, err)
	defer func() { must(t, r.Close()) }()
	must(t, r.with(t.Context(), func(c *conn) error {
		return c.exec("CREATE SCHEMA s", "CREATE TABLE s.a AS SELECT 1 k, 7 v", "CREATE TABLE s.a_log AS FROM s.a")
	}))
	must(t, os.WriteFile(filepath.Join(dir, "secret.csv"), []byte("classified\n"), 0o600))
	paths := strings.NewReplacer("@", dir, "SCRATCH", r.scratch, "FILE", FileName)

	for _, sql := range []string{
		"DELETE FROM s.a", "SELECT 1; DELETE FROM s.a", "COMMIT; DELETE FROM s.a", "CREATE TEMP TABLE t AS SELECT 1", "CHECKPOINT",
		"SELECT 1) TO 'SCRATCH/out.csv' --", "SELECT 1'); DELETE FROM s.a; --", "SELECT 1\x00; DELETE FROM s.a", "",
		"COPY s.a TO 'SCRATCH/out.csv'", "EXPORT DATABASE 'SCRATCH'", "ATTACH '@/other.duckdb'", "INSTALL httpfs", "LOAD httpfs",
		"SET enable_external_access = true", "PRAGMA enable_profiling", "CALL checkpoint()", "EXPLAIN ANALYZE DELETE FROM s.a",
		"FROM '@/secret.csv'", "FROM \"@/*.csv\"", "FROM read_csv('@/secret.csv')", "FROM glob('@/*')", "FROM READ_BLOB('@/FILE')",
		"FROM '@/FILE'", "FROM '@/FILE.wal'", "DESCRIBE '@/secret.csv'", "SELECT (FROM system.main.read_text('@/FILE.wal') SELECT size)",
		"WITH c AS (FROM force_checkpoint()) FROM c", "FROM query('FROM enable_logging()')", "FROM range(1), duckdb_settings()",
		"FROM " + feedFunction + "(1::UBIGINT)", "SET preserve_insertion_order = false",
		"SELECT getenv('HOME')", "SET memory_limit = '1MB'", "SELECT json_serialize_plan('EXPORT DATABASE ''SCRATCH/made''')",
		"SELECT ('FROM read_csv(''@/FILE'')').JSON_serialize_plan()",
		"EXPLAIN ANALYZE FROM read_text('@/FILE.wal')", "EXPLAIN SELECT 1; DELETE FROM s.a", "EXPLAIN ANALYZE EXPLAIN ANALYZE DELETE FROM s.a",
		"PIVOT read_text('@/FILE.wal') ON size", `PIVOT "READ_text" /**/ ('@/FILE.wal') ON size`, "PIVOT read_text\u00a0('@/FILE.wal') ON size", "PIVOT '@/secret.csv' ON 1",
		"PIVOT s.a ON k; DELETE FROM s.a", "CREATE TABLE s.b AS PIVOT s.a ON k", "DELETE FROM s.a -- PIVOT", "COPY (PIVOT s.a ON k) TO 'SCRATCH/out.csv'",
		"FROM s.a), read_text('@/FILE.wal'), (PIVOT s.a ON k",
	} {
		var result collected
		if err := r.Query(t.Context(), paths.Replace(sql), &result); err == nil || strings.Contains(err.Error(), "classified") {
			t.Errorf("%s gave %q, %v", sql, result.String(), err)
		}
	}
	if left, _ := os.ReadDir(r.scratch); len(left) > 0 {
		t.Errorf("they wrote %v", left)
	}
	for sql, want := range map[string]string{
		"SELECT v, v, 'it''s' FROM s.a; -- end": "7 7 it's ", "SHOW ALL TABLES": "a_log", "DESCRIBE s.a": "k INTEGER",
		"SELECT [n], {'a': 1} FROM range(1) t(n)": `[0] {"a":1}`, "SELECT table_name FROM information_schema.tables": "a_log",
		"SELECT TIMESTAMPTZ '2020-01-01 05:00:00+05'": "2020-01-01 00:00:00+00",
		"show tables;": "s a s a_log ", "-- why?\nexplain FROM s.a": "SEQ_SCAN", "EXPLAIN ANALYZE FROM s.a": "Total Time",
		"PIVOT s.a ON k USING sum(v); ": "7 ", "FROM (PIVOT (SELECT n % 3 g, n % 2 c, n FROM range(6) t(n)) ON c USING sum(n)) ORDER BY g DESC": "2 2 5 1 4 1 0 0 3 ",
	} {
		var result collected
		if err := r.Query(t.Context(), sql, &result); err != nil || !strings.Contains(result.String(), want) {
			t.Errorf("%s gave %q, %v", sql, result.String(), err)
		}
	}
	if err := r.Query(t.Context(), "SELECT if(n < 900000, n, error('late')) FROM range(1000000) t(n)", new(collected)); err == nil {
		t.Error("an error after the first rows was lost")
	}
}

func TestFileIsOpenedAnewAfterAFailedCheckpoint(t *testing.T) {
	w, err := Open(t.Context(), Options{Dir: t.TempDir(), Memory: 1e9})
	must(t, err)
	defer func() { must(t, w.Close()) }()
	must(t, w.with(t.Context(), func(c *conn) error { return c.exec("CREATE TABLE t AS FROM range(10000)") }))

	signal.Ignore(syscall.SIGXFSZ)
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1, Max: limit.Max}))
	err = w.with(t.Context(), func(c *conn) error { return c.exec("CHECKPOINT") })
	_, _ = w.Entries(t.Context()) // it may or may not open meanwhile
	if must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)); err == nil || change.IsProblem(err) {
		t.Fatalf("the checkpoint gave %v", err)
	}
	var result collected
	must(t, w.with(t.Context(), func(c *conn) error { return c.exec("INSERT INTO t VALUES (1)", "CHECKPOINT") }))
	if must(t, w.Query(t.Context(), "SELECT count(*) FROM t", &result)); result.String() != "10001 " {
		t.Errorf("it has %s rows", result.String())
	}
}
