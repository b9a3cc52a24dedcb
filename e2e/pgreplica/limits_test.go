package pgreplica_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/e2e/harness"
)

func TestNothingIsCutShort(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	long := strings.Repeat("n", 63)
	s.Exec(`CREATE TABLE %[1]s1 (%[1]s1 INT PRIMARY KEY, %[1]s2 INT, ctid INT); CREATE TABLE %[1]s2 (id INT); INSERT INTO %[1]s1 VALUES (1, 2, 3);
		CREATE TABLE zero (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, j JSON);
		INSERT INTO zero VALUES ('a\0', JSON_ARRAY('\0', '\\u0000')), (CONCAT('a', _utf8mb4 x'EFB790'), JSON_ARRAY(_utf8mb4 x'EFB790')), ('a', NULL);
		CREATE TABLE large (k VARBINARY(3072) PRIMARY KEY, n INT); INSERT INTO large VALUES ('a', 1)`, long)
	r := harness.NewPostgresReplica(t, s)
	r.Sync()
	s.Exec("INSERT INTO large SELECT CONCAT(RANDOM_BYTES(1024), RANDOM_BYTES(1024), RANDOM_BYTES(1024)), n FROM %s; DELETE FROM zero WHERE j IS NULL", harness.Numbers(3))
	r.SyncWithoutBackfill()
	s.Exec("UPDATE large SET n = n + 10; DELETE FROM large WHERE n = 12")
	r.SyncWithoutBackfill()
	r.Do("verify", "--source", s.URL())
	r.ExpectInWarehouse(`SELECT k FROM app.zero ORDER BY k COLLATE "C"`, "a\uFDD0 a\uFDD1\uFDD0")
	r.ExpectInWarehouse("SELECT count(*) FROM app.large", "3")
}

func TestWhatAPageCannotHold(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.MySQL(t, true)
	columns := func(count int, declaration string) (list string) {
		for i := range count {
			list += fmt.Sprintf(", c%d %s", i, declaration)
		}
		return list
	}
	s.Exec("CREATE TABLE wide (id INT PRIMARY KEY%s); INSERT INTO wide (id) VALUES (1)", columns(600, "TIME DEFAULT 0"))
	s.Exec("CREATE TABLE widest (id INT PRIMARY KEY%s) ENGINE = MyISAM; CREATE TABLE t (id INT); INSERT INTO t VALUES (1)", columns(1600, "TINYINT"))
	r := harness.NewPostgresReplica(t, s)
	if o := r.Try(r.RunArgs("--until-caught-up")...); o.Code != 1 {
		t.Errorf("the run exited %d", o.Code)
	}
	harness.Contains(t, r.Status().Table("app.widest").Trouble, "1600 columns", "exclude_columns")
	harness.Contains(t, r.Do("dlq", "list").Stdout, "a page of PostgreSQL's holds 8160")
	r.ExpectInWarehouse("SELECT id FROM app.t", "1")
}

func TestTableOfAnotherIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)")
	r := harness.NewPostgresReplica(t, s)
	r.InWarehouse("CREATE SCHEMA app AUTHORIZATION millrace; CREATE TABLE app.t AS SELECT 99 AS id; ALTER TABLE app.t OWNER TO millrace")
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up")...).Stderr, "app.t is there already, and was not made by this stream")
	r.ExpectInWarehouse("SELECT id FROM app.t UNION ALL SELECT id FROM app.u", "99 1")
}

func TestOwnOutputIsNotReplicated(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	s.Exec("CREATE TABLE t (id int PRIMARY KEY)")
	r := harness.NewReplica(t, s, "--warehouse="+s.URL(), "--replica-dataset=copy")
	for _, args := range [][]string{append([]string{"validate"}, r.Args...), r.RunArgs()} {
		o := r.Try(args...)
		if harness.Contains(t, o.Stdout+o.Stderr, "the source's own database"); o.Code != 1 {
			t.Errorf("%s exited %d", args[0], o.Code)
		}
	}
	s.Expect("SELECT count(*) FROM pg_namespace WHERE nspname IN ('copy', '_millrace')", "0")
}

func TestPasswordIsKeptNowhere(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := harness.NewPostgresReplica(t, s)
	const secret = "warehouse-secret"
	user := "user_" + r.Warehouse.Name
	r.InWarehouse(fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD '%[2]s'; GRANT CREATE ON DATABASE %[3]s TO %[1]s", user, secret, r.Warehouse.Name))
	r.Args, r.Env = []string{"--source", s.URL(), fmt.Sprintf("--warehouse=postgres://%s:%s@%s/%s", user, secret, r.Warehouse.Server.Address, r.Warehouse.Name)}, nil
	said := r.Do(append([]string{"validate"}, r.Args...)...).Stdout
	r.Sync()
	d := r.Start()
	said += r.Do("status", "--json").Stdout + r.Try("query", "SELECT 1").Stderr
	harness.Must(t, filepath.WalkDir(r.Path(), func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			data, _ := os.ReadFile(path) // it may have gone meanwhile
			said += string(data)
		}
		return nil
	}))
	d.Stop()
	harness.Contains(t, said, "use psql")
	harness.Lacks(t, said+r.Log.String(), secret)
	harness.Contains(t, r.Try("status").Stderr, "warehouse_password")
	r.Env = []string{"MILLRACE_WAREHOUSE_PASSWORD=" + secret}
	r.Do("status")
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up", "--warehouse-tls=required")...).Stderr, "does not offer TLS")
}

// A function of PostgreSQL's takes at most 100 arguments.
func TestDDLOnManyColumnsThatMayHaveOriginals(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	var columns strings.Builder
	for i := range 150 {
		fmt.Fprintf(&columns, ", d%d DATE", i)
	}
	s.Exec("SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY%s); INSERT INTO t (id, d0) VALUES (1, '0000-00-00')", &columns)
	r := harness.NewPostgresReplica(t, s)
	r.Sync()
	s.Exec("ALTER TABLE t RENAME COLUMN d0 TO renamed")
	r.SyncWithoutBackfill()
	r.ExpectInWarehouse("SELECT _metadata_original ->> 'renamed' FROM app.t", "0000-00-00")
}

func TestLargeLoadIsSharedAndExpiresWhole(t *testing.T) {
	t.Parallel()
	const (
		segments = "SELECT count(*), count(inhrelid) FROM pg_class LEFT JOIN pg_inherits ON inhrelid = oid WHERE relkind = 'r' AND relname LIKE 'staging%'"
		staged   = "SELECT count(*), count(DISTINCT id) FROM app_log.t_log"
	)
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
	r := harness.NewPostgresReplica(t, s, "--rotation-interval=1m")
	setClock := r.Clock()
	r.Sync()
	r.InWarehouse("ALTER TABLE app.t ADD CONSTRAINT mine CHECK (id < 0)")
	s.Exec("INSERT INTO t SELECT n, TO_BASE64(RANDOM_BYTES(1000)) FROM %s", harness.Numbers(40_000))
	r.Fails("mine")
	r.ExpectInWarehouse(staged, "0:0")
	r.InWarehouse("ALTER TABLE app.t DROP CONSTRAINT mine")
	r.Sync()
	r.ExpectInWarehouse(staged, "40000:40000")
	r.ExpectInWarehouse(segments, "2:2")
	r.Do("verify", "--source", s.URL())

	for _, ahead := range []time.Duration{24 * time.Hour, 10 * 24 * time.Hour} {
		setClock(ahead)
		r.Sync()
	}
	r.ExpectInWarehouse(staged, "0:0")
	r.ExpectInWarehouse("SELECT count(*) FROM app.t", "40000")
	r.ExpectInWarehouse(segments, "1:1")
}
