package pgreplica_test

import (
	"fmt"
	"strings"
	"testing"

	"millrace/e2e/harness"
)

func TestReadersNeverSeeABrokenTotal(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	bank := harness.NewBank(s, 200)
	r := harness.NewPostgresReplica(t, s)
	r.Sync()
	const total = "SELECT (SELECT sum(balance) FROM app.debit) + (SELECT sum(balance) FROM app.credit)"
	want := r.InWarehouse(total)
	// This reader holds its snapshot and its locks throughout.
	reader, err := r.Warehouse.Server.Connect(r.Warehouse.Name)
	harness.Must(t, err)
	defer reader.Leave()
	_, err = reader.Rows("BEGIN ISOLATION LEVEL REPEATABLE READ; " + total)
	harness.Must(t, err)

	d := r.Start()
	stop := bank.Run(3)
	for round := range 2 {
		seen := map[string]bool{}
		r.Await("the replica has moved often", func() bool {
			r.ExpectInWarehouse(total, want)
			seen[r.InWarehouse("SELECT sum(version) FROM app.debit")] = true
			return len(seen) > 10
		})
		if round == 0 {
			d.Kill()
			d = r.Start()
		}
	}
	stop()
	r.Do("backfill", "app.debit")
	r.Await("the backfill is merged", func() bool { return r.InWarehouse("SELECT count(DISTINCT _metadata_sequence) FROM app.debit") == "1" })
	r.Do("verify")
	if rows, err := reader.Rows(total); err != nil || rows[0][0] != want {
		t.Errorf("the old snapshot now gives %v, %v", rows, err)
	}
}

func TestWhatUsersBuildSurvives(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, v INT, price DECIMAL(6,3)); CREATE TABLE other (id INT PRIMARY KEY); INSERT INTO t VALUES (1, 1, 1.255)")
	r := harness.NewPostgresReplica(t, s)
	r.Sync()
	r.InWarehouse("CREATE VIEW mine AS SELECT id, v FROM app.t; CREATE INDEX by_v ON app.t (v); GRANT SELECT ON app.t TO app")
	table := "t"
	for i, statement := range []string{
		"ALTER TABLE t ADD n INT DEFAULT 7",
		"ALTER TABLE t MODIFY price DECIMAL(6,1)", // which costs a resync
		"TRUNCATE t; INSERT INTO t (id) VALUES (1)",
		"CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho ADD z INT; INSERT INTO _t_gho SELECT *, 1 FROM t; RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del",
		"RENAME TABLE t TO u",
	} {
		if strings.HasSuffix(statement, " u") {
			table = "u"
		}
		s.Exec("%s; UPDATE %s SET v = %d", statement, table, i)
		r.Sync()
		r.ExpectInWarehouse(fmt.Sprintf("SELECT v, to_regclass('app.by_v') IS NOT NULL, has_table_privilege('app', 'app.%s', 'SELECT') FROM mine", table), fmt.Sprint(i, ":true:true"))
	}

	// A view of a column that goes stops its table alone.
	s.Exec("ALTER TABLE u DROP v; INSERT INTO other VALUES (1)")
	d := r.Launch()
	status := d.AwaitStatus("the table has stopped", func(s harness.Status) bool { return len(s.Tables) == 2 && s.Table("app.u").State == "failing" })
	harness.Contains(t, status.Table("app.u").Trouble, "view public.mine depends on column v")
	r.Await("the other goes on", func() bool { return r.InWarehouse("SELECT id FROM app.other") == "1" })
	d.Stop()
	r.InWarehouse("DROP VIEW mine")
	r.SyncWithoutBackfill()
	r.Do("verify", "--source", s.URL())
}

func TestDDLWaitsForAReaderAndTriesAgain(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r := harness.NewPostgresReplica(t, s)
	r.Sync()
	reader, err := r.Warehouse.Server.Connect(r.Warehouse.Name)
	harness.Must(t, err)
	_, err = reader.Rows("BEGIN; TABLE app.t")
	harness.Must(t, err)
	d := r.Start()
	s.Exec("ALTER TABLE t ADD n INT DEFAULT 7")
	d.AwaitStatus("it says what it waits for", func(s harness.Status) bool {
		r.ExpectInWarehouse("SET lock_timeout = '20s'; SELECT id FROM app.t", "1")
		return strings.Contains(s.Table("app.t").Trouble, "holds a lock")
	})
	reader.Leave()
	d.AwaitStatus("it has caught up", func(s harness.Status) bool { return s.Healthy })
	r.ExpectInWarehouse("SELECT n FROM app.t", "7")
}

func TestStandbyTakesOver(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT)")
	leader := harness.NewPostgresReplica(t, s, "--takeover-after=2s")
	leader.Sync()
	d := leader.Start()
	standby := leader.Beside(s)
	standby.Launch().AwaitOwnState("standby")
	s.Exec("INSERT INTO t VALUES (1)")
	d.Kill()
	s.Exec("INSERT INTO t VALUES (2)")
	leader.Await("both rows are there once", func() bool { return leader.InWarehouse("SELECT id FROM app.t ORDER BY 1") == "1 2" })
}

func TestUsersUniqueIndexTakesEveryValidChange(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, email CHAR(1) UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	r := harness.NewPostgresReplica(t, s)
	r.Sync()
	r.InWarehouse("CREATE UNIQUE INDEX ON app.t (email)")
	s.Exec(`DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (4, 'a');
		UPDATE t SET email = 'x' WHERE id = 2; UPDATE t SET email = 'b' WHERE id = 3; UPDATE t SET email = 'c' WHERE id = 2`)
	r.SyncWithoutBackfill()
	r.ExpectInWarehouse("SELECT id, email FROM app.t ORDER BY id", "2:c 3:b 4:a")
}

func TestBackfillOfABlockedTableSkipsNothing(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1)")
	r := harness.NewPostgresReplica(t, s, "--table-mode=soft-delete")
	r.Sync()
	r.InWarehouse("CREATE VIEW mine AS SELECT v FROM app.t")
	s.Exec("ALTER TABLE t MODIFY v BIGINT; INSERT INTO t VALUES (2, 2); DELETE FROM t WHERE id = 2")
	d := r.Launch()
	before := d.AwaitStatus("the table has stopped", func(s harness.Status) bool { return len(s.Tables) == 1 && s.Table("app.t").State == "failing" })
	d.Do("backfill", "app.t")
	d.AwaitStatus("the merger has seen the backfill", func(s harness.Status) bool { return s.MergedCut > before.Cut && s.MergedCut == s.Cut })
	d.Stop()
	r.Try(r.RunArgs("--until-caught-up")...) // which is refused once more
	r.InWarehouse("DROP VIEW mine")
	r.Sync()
	r.ExpectInWarehouse("SELECT id, v, _metadata_deleted FROM app.t ORDER BY id", "1:1:false 2:2:true")
}

func TestReaderDoesNotBlockATableWithAnIrregularKey(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("SET sql_mode = ''; CREATE TABLE t (day DATE PRIMARY KEY); INSERT INTO t VALUES ('0000-00-00'), ('2020-01-01')")
	r := harness.NewPostgresReplica(t, s)
	r.Sync()
	reader, err := r.Warehouse.Server.Connect(r.Warehouse.Name)
	harness.Must(t, err)
	defer reader.Leave()
	_, err = reader.Rows("BEGIN; TABLE app.t")
	harness.Must(t, err)
	s.Exec("TRUNCATE t; INSERT INTO t VALUES ('2021-01-01')")
	r.Sync()
	r.ExpectInWarehouse("SELECT day::text FROM app.t", "2021-01-01")
}
