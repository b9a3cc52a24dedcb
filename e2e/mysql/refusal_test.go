package mysql_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/change"
	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

// The account could not write anyway. This shows that Millrace does not try, even as root.
func TestNeverWritesToTheSource(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, s TEXT CHARACTER SET gbk); CREATE TABLE u (id INT); INSERT INTO t VALUES (1, 'a')")
	s.Exec("SET GLOBAL log_output = 'TABLE'; TRUNCATE mysql.general_log; SET GLOBAL general_log = ON")
	r := harness.NewReplica(t, s, "--source", "mysql://root@"+s.Address)
	r.Sync()
	harness.Must(t, s.Server.Exec("SET GLOBAL general_log = OFF"))
	statements := s.Rows("SELECT argument FROM mysql.general_log WHERE command_type IN ('Query', 'Prepare', 'Execute')")
	if len(statements) < 20 {
		t.Fatalf("the server saw only %v", statements)
	}
	for _, row := range statements {
		words := strings.Fields(row[0] + " .")
		switch verb := words[0] + " " + words[1]; {
		case words[0] == "SELECT", words[0] == "SHOW", words[0] == "COMMIT", strings.HasPrefix(verb, "SET @"):
		case verb == "SET SESSION", verb == "START TRANSACTION", verb == "UNLOCK TABLES":
		case row[0] == "LOCK TABLES `app`.`u` READ", row[0] == "SET GLOBAL general_log = OFF":
		default:
			t.Errorf("it sent %s", row[0])
		}
	}
}

// stored is the contents of a replica's bucket, but for the lease, which every run takes.
func stored(r *harness.Replica) map[string]string {
	files := map[string]string{}
	harness.Must(r.T, filepath.WalkDir(r.Path("bucket"), func(path string, d os.DirEntry, err error) error {
		if err != nil || d.IsDir() || strings.Contains(path, change.Layout(change.DefaultPrefix).Lease()) {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}

// refused asserts that run fails with one line that holds some texts, that validate
// says the same, and that neither touches the bucket.
func refused(r *harness.Replica, args []string, texts ...string) {
	r.T.Helper()
	before := stored(r)
	o := r.Try(r.RunArgs(args...)...)
	if o.Code != 1 || strings.Count(o.Stderr, "\n") != 1 || o.Stdout != "" {
		r.T.Fatalf("run exited %d with:\n%s%s", o.Code, o.Stdout, o.Stderr)
	}
	harness.Contains(r.T, o.Stderr, append(texts, "Fix: ")...)
	v := r.Try(append([]string{"validate"}, r.RunArgs(args...)[1:]...)...)
	if harness.Contains(r.T, v.Stdout, append(texts, "FAIL")...); v.Code != 1 {
		r.T.Fatalf("validate exited %d", v.Code)
	}
	harness.Lacks(r.T, o.Stderr+v.Stdout+v.Stderr, mysqltest.Password, "wr0ng")
	if !maps.Equal(before, stored(r)) {
		r.T.Fatal("the bucket has changed")
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r := harness.NewReplica(t, s)
	r.Sync()
	harness.Lacks(t, r.Do("validate", "--source", s.URL()).Stdout, "FAIL")

	refused(r, []string{"--source", "mysql://millrace:wr0ng@" + s.Address}, "refused the user or password")
	for i := range 12 { // MySQL has several answers for a user that it does not know
		harness.Contains(t, r.Try("validate", "--source", fmt.Sprintf("mysql://unknown%d:wr0ng@%s", i, s.Address)).Stdout, "refused the user or password")
	}
	nowhere, err := mysqltest.FreeAddress()
	harness.Must(t, err)
	refused(r, []string{"--source", "mysql://millrace:wr0ng@" + nowhere}, nowhere, "check the host and port")

	for _, grant := range []string{"SELECT", "REPLICATION SLAVE", "REPLICATION CLIENT"} {
		s.Exec("REVOKE %s ON *.* FROM millrace@'127.0.0.1'", grant)
		refused(r, nil, "GRANT "+grant+" ON *.* TO 'millrace'@'127.0.0.1';")
		s.Exec("GRANT %s ON *.* TO millrace@'127.0.0.1'", grant)
	}
	for setting, values := range map[string][2]string{"binlog_format": {"STATEMENT", "ROW"}, "binlog_row_image": {"MINIMAL", "FULL"}} {
		s.Exec("SET GLOBAL %s = %s", setting, values[0])
		refused(r, nil, setting+"="+values[0], setting+" = '"+values[1]+"'")
		s.Exec("SET GLOBAL %s = %s", setting, values[1])
	}

	// Even root cannot make a folder within a file.
	harness.Must(t, os.WriteFile(filepath.Join(r.Dir, "file"), nil, 0o600))
	refused(r, []string{"--data-dir", "file/data"}, "cannot write to file/data", "--data-dir")
	refused(r, []string{"--bucket", "file/bucket"}, "cannot write to file/bucket", "--bucket")
	refused(r, []string{"--prefix", "mistyped"}, "not under mistyped in this bucket")

	s.Exec("INSERT INTO t VALUES (2)")
	r.SyncWithoutBackfill()
	r.Equal(s, "SELECT id FROM app.t")
	for path, text := range stored(r) {
		if strings.Contains(text, mysqltest.Password) {
			t.Errorf("%s holds the password", path)
		}
	}
	harness.Lacks(t, r.Log.String()+r.Do("status", "--json").Stdout, mysqltest.Password)
}

func TestTableThatMayNotBeRead(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE open (id INT PRIMARY KEY); CREATE TABLE secret (id INT PRIMARY KEY); CREATE TABLE keyless (id INT) ENGINE = MyISAM;
		INSERT INTO secret VALUES (1); CREATE USER narrow@'127.0.0.1';
		GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow@'127.0.0.1'; GRANT SELECT ON app.open TO narrow@'127.0.0.1';
		GRANT SELECT ON app.secret TO narrow@'127.0.0.1'; GRANT SELECT ON app.keyless TO narrow@'127.0.0.1'`)
	defer s.Exec("DROP USER narrow@'127.0.0.1'")
	url := "mysql://narrow@" + s.Address
	r := harness.NewReplica(t, s, "--source", url)
	harness.Contains(t, r.Try("validate", "--source", url).Stdout, "FAIL  table app.keyless", "GRANT LOCK TABLES")
	o := r.Try(r.RunArgs("--until-caught-up")...)
	if harness.Contains(t, o.Stderr, "app.keyless is not replicated", "GRANT LOCK TABLES"); o.Code != 1 {
		t.Errorf("it exited %d", o.Code)
	}

	// A table that can no longer be seen is not one that was dropped.
	s.Exec("REVOKE SELECT ON app.secret FROM narrow@'127.0.0.1'; ALTER TABLE secret MODIFY id CHAR(1); INSERT INTO open VALUES (1)")
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up", "--exclude=app.keyless")...).Stderr, "app.secret is not replicated", "GRANT SELECT")
	harness.Contains(t, r.Do("status").Stdout, "failing")
	r.Equal(s, "SELECT id FROM app.open")
	r.Equal(s, "SELECT id FROM app.secret")
}

func TestPurgedLogIsMended(t *testing.T) {
	t.Parallel()
	harness.WithAndWithoutGTIDs(t, func(t *testing.T, gtids bool) {
		s := harness.MySQL(t, gtids)
		s.Exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE gone (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
		r := harness.NewReplica(t, s)
		r.Sync()
		s.Exec("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD n INT DEFAULT 3; DROP TABLE gone; CREATE TABLE fresh (id INT PRIMARY KEY) SELECT 1 id")
		s.PurgeLog(r, s.RotateLog())
		harness.Contains(t, r.SyncEvents().Backfills().String(), "has purged binary log", "app.t", "app.fresh")
		s.Exec("INSERT INTO t VALUES (4, 4)")
		r.SyncWithoutBackfill()
		r.Equal(s, "SELECT id, n FROM app.t")
		r.Equal(s, "SELECT table_name FROM information_schema.tables WHERE table_schema = 'app'")
		r.Expect("SELECT count(*) FROM app_log.t_log WHERE id = 1", "1")
		r.Records()
	})
}

// After a reset the log's names, offsets and GTIDs come round again for other changes.
func TestResetLogIsNoticed(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	harness.WithAndWithoutGTIDs(t, func(t *testing.T, gtids bool) {
		s := harness.OwnMySQL(t, gtids)
		s.Exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE pad (id INT)")
		r := harness.NewReplica(t, s, "--include=app.t")
		r.Sync()
		s.Exec("INSERT INTO t VALUES (1)")
		r.Sync()
		r.Await("the log is reset", func() bool {
			return s.Server.Exec("RESET BINARY LOGS AND GTIDS") == nil || s.Server.Exec("RESET MASTER") == nil
		})
		s.Exec("UPDATE t SET id = 2; %s", strings.Repeat("INSERT INTO pad VALUES (1); ", 40))
		if s.MariaDB {
			refused(r, nil, "a different server")
			r.Sync("--adopt-source")
		} else {
			harness.Contains(t, r.SyncEvents().Backfills().String(), "binary log was reset")
		}
		s.Exec("INSERT INTO t VALUES (3)")
		r.Sync()
		r.Equal(s, "SELECT id FROM app.t")
		r.Records()
	})
}

func TestDifferentServerIsRefused(t *testing.T) {
	t.Parallel()
	first := harness.OwnMySQL(t, true)
	time.Sleep(time.Second) // all that tells two new MariaDB servers apart is the second in which their logs began
	second := harness.OwnMySQL(t, true)
	first.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id")
	second.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 2 id")
	r := harness.NewReplica(t, first)
	r.Sync()
	d := r.Start()
	first.Stop(syscall.SIGKILL)
	second.Stop(syscall.SIGTERM)
	second.Address = first.Address
	harness.Must(t, second.Start())

	r.Await("the status names the cause", func() bool {
		o := r.Try("status", "--check")
		return o.Code == 1 && strings.Contains(o.Stdout, "a different server answers")
	})
	d.Stop()
	refused(r, nil, "a different server answers at "+first.Address, "--adopt-source")
	r.Expect("SELECT id FROM app.t", "1")
	r.Sync("--adopt-source")
	r.Equal(second, "SELECT id FROM app.t")
	r.SyncWithoutBackfill()
}

func TestServerThatHidesChanges(t *testing.T) {
	t.Parallel()
	s := harness.OwnMySQL(t, true, "--binlog-ignore-db=app", "--lower-case-table-names=1")
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE DATABASE Shop; CREATE TABLE Shop.Orders (id INT PRIMARY KEY)")
	r := harness.NewReplica(t, s)
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up")...).Stderr, "app.t is not replicated", "binlog-ignore-db")
	harness.Must(t, s.Server.Exec("USE shop; INSERT INTO ORDERS VALUES (1); TRUNCATE SHOP.ORDERS; INSERT INTO Orders VALUES (2)"))
	r.Sync("--exclude=app")
	r.Equal(s, "SELECT id FROM shop.orders")

	s.Stop(syscall.SIGTERM)
	s.Args = []string{"--skip-log-bin", "--lower-case-table-names=1"}
	harness.Must(t, s.Start())
	refused(r, nil, "keeps no binary log")
}
