package iceberg_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"millrace/e2e/harness"
)

var engines = []string{"duckdb", "pyiceberg", "clickhouse", "spark"}

func TestEnginesReadTheReplica(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	design := []string{"--iceberg-partition=app.orders=region, month(placed), bucket(2, id)", "--iceberg-sort=app.orders=total desc"}
	for name, c := range map[string]struct {
		args          []string
		onS3, catalog bool
		engines       []string
	}{
		"version 2": {engines: engines}, "version 3": {args: []string{"--iceberg-format-version=3"}, engines: engines},
		"partitioned":  {args: design, engines: engines},
		"on S3":        {onS3: true, engines: engines[:3]},
		"in a catalog": {args: append(design, "--iceberg-format-version=3"), onS3: true, catalog: true, engines: engines[:2]},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.MySQL(t, true)
			s.Exec(`CREATE TABLE orders (id BIGINT UNSIGNED PRIMARY KEY, region VARCHAR(9), total DECIMAL(12,2), n INT, placed DATETIME(6), gone INT);
				INSERT INTO orders SELECT n, elt(1 + n %% 3, 'eu', 'a/b c'), n / 4, n, '2026-01-01' + INTERVAL n * 10 MINUTE, n FROM %s`, harness.Numbers(5000))
			r := newReplica(t, s, c.args...)
			tables := folderOf(r)
			if c.onS3 {
				tables.Location = newBucket(t) + "/lake"
				r.Args, r.Env = append(r.Args, "--iceberg-location="+tables.Location), store(t).Env()
			}
			if c.catalog {
				tables.Catalog = catalog(t)
				r.Args = append(r.Args, "--iceberg-catalog="+tables.Catalog)
			}
			check := func(queries ...string) {
				t.Helper()
				for _, engine := range c.engines {
					for _, sql := range append(queries, "SELECT count(*) FROM app.orders", "SELECT id FROM app.orders WHERE region = 'eu' AND id BETWEEN 100 AND 200") {
						equal(s, engine, tables, sql)
					}
				}
			}
			r.Sync()
			s.Exec("UPDATE orders SET total = total + 1, region = 'eu' WHERE id % 50 = 0; DELETE FROM orders WHERE id % 70 = 0")
			r.SyncWithoutBackfill()
			check("SELECT id, region, n, gone FROM app.orders")

			s.Exec(`ALTER TABLE orders DROP gone, CHANGE n m BIGINT, ADD n INT, MODIFY total DECIMAL(20,2);
				UPDATE orders SET n = 1, m = m * 1000000000000 WHERE id % 90 = 0; DELETE FROM orders WHERE id % 110 = 0`)
			r.SyncWithoutBackfill()
			const altered = "SELECT id, region, CAST(total * 100 AS DECIMAL(20, 0)), m, n FROM app.orders"
			check(altered)

			for round := range 5 { // which leaves enough small files for a compaction
				s.Exec("UPDATE orders SET n = %[1]d WHERE id %% 40 = %[1]d; DELETE FROM orders WHERE id %% 130 = %[1]d", round)
				r.SyncWithoutBackfill()
			}
			check(altered, "SELECT count(*) FROM app.orders WHERE placed < '2026-01-10 00:00:00'")
			if !c.onS3 {
				rows, err := read(t, "spark", tables, "SELECT count(*) FROM app.orders.snapshots WHERE operation = 'replace' AND summary['millrace.cut'] IS NOT NULL")
				if err != nil || rows[0][0] == "0" {
					t.Errorf("there were %v compactions: %v", rows, err)
				}
			}

			for _, ddl := range []string{"ADD passing INT", "DROP passing"} { // which gives it an earlier schema again
				s.Exec("ALTER TABLE orders " + ddl)
				r.SyncWithoutBackfill()
			}
			s.Exec("ALTER TABLE orders DROP placed, ADD note VARCHAR(9) DEFAULT 'none'; DELETE FROM orders WHERE id % 17 = 0")
			r.SyncWithoutBackfill()
			check("SELECT id, note FROM app.orders")
			r.Do("verify", "--source", s.URL())
		})
	}
}

func TestEnginesReadEveryType(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, d DECIMAL(65,30), e DECIMAL(6,2), f DOUBLE, b BLOB, j JSON, day DATE, wall DATETIME(6), span TIME(6), `a.b é` TEXT);" +
		`INSERT INTO t VALUES (18446744073709551615, -12345678901234567890123456789012345.000000000000000000000000000001, -0.05, 0.1, x'00ff', '{"a": [1]}',
		'1969-12-31', '1999-01-01 00:00:00.000001', '-838:59:59', concat(repeat('z', 5000), 'é')), (1, 0, 0, 0, '', '1', NULL, NULL, NULL, 'a')`)
	r := newReplica(t, s)
	r.Sync()
	const want = `18446744073709551615 -12345678901234567890123456789012345.000000000000000000000000000001 -0.05 0.1 00FF {"a": [1]} 1969-12-31 1999-01-01 00:00:00.000001 -3020399000000`
	for i, engine := range engines {
		if i > 0 && testing.Short() {
			break
		}
		quoted := map[bool]string{true: "`a.b é`", false: `"a.b é"`}[engine == "spark"]
		rows, err := read(t, engine, folderOf(r), "SELECT id, d, e, f, hex(b), j, day, wall, span FROM app.t WHERE "+quoted+" > 'b'")
		if err != nil || len(rows) != 1 || strings.Join(rows[0], " ") != want {
			t.Errorf("%s reads %q: %v", engine, rows, err)
		}
	}
}

// An engine skips files and manifests by their partitions' values, so each type must be stored as it expects.
func TestEnginesPrunePartitions(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.MySQL(t, true)
	var args []string
	designs := map[string]string{"a": "s", "b": "truncate(2, s)", "c": "u", "d": "whole, day", "e": "bucket(3, u), part", "f": "n, yes"}
	for table, design := range designs {
		s.Exec(`CREATE TABLE %[1]s (id INT PRIMARY KEY, s VARCHAR(9), u BIGINT UNSIGNED, whole DECIMAL(5,0), part DECIMAL(9,2), day DATE, n BIGINT, yes BIT(1));
			INSERT INTO %[1]s VALUES (1, 'eu', 128, -1, -0.5, '2026-01-01', -1, 1), (2, '', 0, 0, 0, '1970-01-01', 0, 0), (3, 'usa', 18446744073709551615, 300, 2.5, '2030-01-01', 5000000000, 1),
			(4, NULL, NULL, NULL, NULL, NULL, NULL, NULL), (5, '', 128, 0, 0, '2026-01-01', 0, 0), (6, 'eu', 128, -1, -0.5, '2026-01-01', -1, 1)`, table)
		args = append(args, "--iceberg-partition=app."+table+"="+design)
	}
	r := newReplica(t, s, args...)
	r.Sync()
	for _, change := range []string{"DELETE FROM %s WHERE id >= 5", "INSERT INTO %s (id, s) VALUES (7, '')"} {
		for table := range designs {
			s.Exec(change, table)
		}
		r.SyncWithoutBackfill()
	}
	for table := range designs {
		for _, condition := range []string{"s = 'eu'", "s = ''", "s IS NULL", "u = 128", "u > 200", "whole < 0 AND part < 0", "day = '2026-01-01'", "n > 0"} {
			for _, engine := range engines {
				equal(s, engine, folderOf(r), "SELECT id FROM app."+table+" WHERE "+condition)
			}
		}
	}
}

// Spark rewrites both tables again and again while transfers and deletes stream. It fails if rows of its files are deleted meanwhile.
func TestSparkCompactsDuringAStream(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	for _, version := range []string{"2", "3"} {
		t.Run("version "+version, func(t *testing.T) {
			t.Parallel()
			s := harness.MySQL(t, true)
			s.Exec("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t SELECT n, 0 FROM %s", harness.Numbers(20_000))
			r := newReplica(t, s, "--iceberg-format-version="+version, "--iceberg-snapshots=1000")
			r.Sync()
			// Spark also fails if Millrace compacts the inserts' small files first. So they slow down with each try, for a Spark on a busy machine.
			var onlyInserts atomic.Bool
			var pause atomic.Int64
			w := harness.Workload{Script: func(int) string {
				insert := fmt.Sprintf("INSERT INTO app.t VALUES (%d, 0) ON DUPLICATE KEY UPDATE n = n", 20_001+rand.IntN(1e9))
				if onlyInserts.Load() {
					return fmt.Sprintf("%s; DO SLEEP(%d / 10)", insert, pause.Load())
				}
				return fmt.Sprintf("UPDATE app.t SET n = n + 1 WHERE id = %d; DELETE FROM app.t WHERE id = %d; %s", rand.IntN(20_000), rand.IntN(20_000), insert)
			}}
			d, stop := r.Start(), w.Run(s, 1)
			rewritten := map[string]int{}
			for try := 0; rewritten["app.t"] < 3 || rewritten["app_log.t_log"] < 2; try++ {
				onlyInserts.Store(false)
				w.AwaitMore(r, 60)
				pause.Store(int64(3 + try))
				onlyInserts.Store(try%3 != 0)
				time.Sleep(500 * time.Millisecond)
				var failures error
				for _, table := range []string{"app.t", "app_log.t_log"} {
					rows, err := read(t, "spark", folderOf(r), "CALL system.rewrite_data_files(table => '"+table+"', options => map('rewrite-all', 'true'))")
					if failures = errors.Join(failures, err); err == nil && rows[0][0] != "0" {
						rewritten[table]++
					}
				}
				if try == 30 {
					t.Fatalf("Spark has rewritten %v: %v", rewritten, failures)
				}
			}
			onlyInserts.Store(false)
			w.AwaitMore(r, 60)
			stop()
			d.Stop()
			r.SyncWithoutBackfill()
			for _, engine := range engines {
				equal(s, engine, folderOf(r), "SELECT id, n FROM app.t")
			}
			r.Do("verify", "--source", s.URL())
		})
	}
}

// An engine skips row groups and pages by their bounds and dictionaries. The table has enough rows for many, in every encoding.
// Of these engines, only ClickHouse reads the bounds of pages.
func TestEnginesSkipPagesRightly(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, few VARCHAR(9), many VARCHAR(20), digest CHAR(64), late VARCHAR(9), never VARCHAR(9), n INT, wide DECIMAL(30,0), f DOUBLE, yes BOOL);
		INSERT INTO t SELECT n, elt(1 + n %% 5, 'eu', '', 'é', 'usa'), concat('m', if(n < 40000, n DIV 50, n)), sha2(n, 256), if(n > 70000, n DIV 9000, NULL), NULL,
		if(n %% 1000 < 100, NULL, 75000 - n), (CAST(n AS DECIMAL(30,0)) - 75000) * 100000000000000000000, n - 75000, n > 140000 FROM %s`, harness.Numbers(150_000))
	r := newReplica(t, s)
	r.Sync()
	s.Exec("DELETE FROM t WHERE id % 70 = 0; UPDATE t SET few = 'new' WHERE id % 9000 = 1")
	r.SyncWithoutBackfill()
	const digest = "6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b" // of 1
	for _, condition := range []string{
		"id BETWEEN 131000 AND 131200", "few = ''", "few IS NULL", "few = 'new'", "many = 'm700'", "many = 'm99999'", "digest = '" + digest + "'", "digest > 'fff'",
		"late IS NULL", "late = '9'", "never IS NULL", "never IS NOT NULL", "n IS NULL", "n BETWEEN -500 AND 500", "wide < 0", "wide = 0", "f = 0", "f > 74000", "yes = 1",
	} {
		for _, engine := range engines {
			equal(s, engine, folderOf(r), "SELECT count(*), count(few), count(late), count(n), min(id), max(digest) FROM app.t WHERE id = 2 OR "+condition)
			equal(s, engine, folderOf(r), "SELECT count(*) FROM app.t WHERE "+condition)
		}
	}
}
