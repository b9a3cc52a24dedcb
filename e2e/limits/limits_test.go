package limits_test

import (
	"flag"
	"fmt"
	"maps"
	"strings"
	"testing"

	"millrace/e2e/harness"
	"millrace/reader"
)

func TestLargestRow(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.OwnMySQL(t, true, "--max-allowed-packet=1G")
	const of128MiB = "REPEAT(RANDOM_BYTES(1024), 131072)"
	s.Exec("CREATE TABLE big (id INT PRIMARY KEY, b LONGBLOB); CREATE TABLE other (id INT PRIMARY KEY); INSERT INTO big VALUES (1, %s)", of128MiB)
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec("INSERT INTO big VALUES (2, %s)", of128MiB)
	r.SyncWithoutBackfill()
	equal := func() {
		if d := r.Query("SELECT id, sha256(b) FROM app.big").Diff(s.Rows("SELECT id, SHA2(b, 256) FROM app.big")); d != "" {
			t.Fatal(d)
		}
	}
	equal()

	s.Exec("INSERT INTO big VALUES (3, REPEAT('x', 135000001)); INSERT INTO other VALUES (1)")
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up")...).Stderr, "app.big is not replicated", "the limit of 270 MB")
	harness.Contains(t, r.Do("status").Stdout, "failing")
	r.Equal(s, "SELECT id FROM app.other")
	s.Exec("DELETE FROM big WHERE id > 1")
	r.Sync()
	equal()
}

// InnoDB takes 1,017 columns. MyISAM takes as many as the server does, which is 4,096 in MySQL.
func TestWidestTables(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.MySQL(t, true)
	widths := map[string]int{"InnoDB": 1017, "MyISAM": 4096}
	if s.MariaDB {
		widths["MyISAM"] = 2500
	}
	insert := func(id int) {
		for engine, width := range widths {
			s.Exec("INSERT INTO %s VALUES (%d%s, NULL)", engine, id, strings.Repeat(", FLOOR(RAND() * 30000)", width-2))
		}
	}
	for engine, width := range widths {
		var columns strings.Builder
		for i := 1; i < width; i++ {
			fmt.Fprintf(&columns, ", c%d SMALLINT", i)
		}
		s.Exec("CREATE TABLE %[1]s (id INT PRIMARY KEY%[2]s) ENGINE = %[1]s", engine, &columns)
	}
	insert(1)
	r := harness.NewReplica(t, s)
	r.Sync()
	insert(2)
	for engine := range widths {
		s.Exec("UPDATE %s SET c1000 = 7 WHERE id = 1", engine)
	}
	r.SyncWithoutBackfill()
	for engine := range widths {
		if d := r.Query("SELECT COLUMNS('^(id|c[0-9]+)$') FROM app." + engine).Diff(s.Rows("SELECT * FROM app." + engine)); d != "" {
			t.Errorf("%s: %s", engine, d)
		}
	}
	r.Do("verify", "--source", s.URL())
}

var mergeMost = flag.Bool("merge-most-tables", false, "whether TestMostTables merges them too, which takes a quarter of an hour")

func TestMostTables(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.OwnMySQL(t, true, "--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0", "--innodb-file-per-table=OFF")
	each := func(format string) {
		var script strings.Builder
		for i := range reader.MaxTables {
			fmt.Fprintf(&script, format, i)
		}
		s.Exec("%s", &script)
	}
	each("CREATE TABLE t%[1]d (id INT PRIMARY KEY, n INT); INSERT INTO t%[1]d VALUES (1, %[1]d);")
	r := harness.NewReplica(t, s, "--only=capture")
	r.Timeout = 60 * harness.Timeout
	r.Sync()
	each("UPDATE t%d SET n = n + 1;")
	s.Exec("CREATE TABLE extra (id INT PRIMARY KEY); INSERT INTO extra VALUES (1)")
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up")...).Stderr, "app.extra is not replicated", "already follows 10000 tables")
	r.ExpectBackfills(reader.MaxTables)
	s.Exec("DROP TABLE t0")
	r.Sync()
	rows := map[string]int64{}
	for _, f := range r.CommittedFiles() {
		rows[f.Table.Table] += f.Rows
	}
	if maps.DeleteFunc(rows, func(_ string, n int64) bool { return n == 2 }); len(r.CommittedFiles()) != 2*reader.MaxTables+1 || !maps.Equal(rows, map[string]int64{"extra": 1}) {
		t.Errorf("these tables do not have a backfilled row and a change: %v", rows)
	}
	if !*mergeMost {
		return
	}
	r.Sync("--only=merge")
	r.Equal(s, "SELECT id FROM app.extra")
	for first := 0; first < reader.MaxTables; first += 500 {
		var scans []string
		for i := max(1, first); i < first+500; i++ {
			scans = append(scans, fmt.Sprintf("SELECT %[1]d AS t, id, n FROM app.t%[1]d", i))
		}
		r.Equal(s, strings.Join(scans, " UNION ALL "))
	}
}
