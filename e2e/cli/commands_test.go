package cli_test

import (
	"encoding/json"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	duck "github.com/duckdb/duckdb-go-bindings"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

func TestProgressBarOnATerminal(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t SELECT n FROM %s; ANALYZE TABLE t", harness.Numbers(2000))
	r := harness.NewReplica(t, s, "--backfill-rows-per-second=1000")
	terminal, tty, err := pty.Open()
	harness.Must(t, err)
	defer terminal.Close()
	cmd := r.Command(r.RunArgs("--until-caught-up")...)
	cmd.Stderr = tty
	harness.Must(t, cmd.Start())
	harness.Must(t, tty.Close())
	screen, _ := io.ReadAll(terminal) // which ends with an error when the command does
	harness.Must(t, cmd.Wait())
	harness.Contains(t, string(screen), "backfill, 1 of 1 tables left", "/2000)", "%")

	r.Do("backfill", "app.t")
	r.Sync()
	harness.Lacks(t, r.Log.String(), "tables left", "\r")
}

func TestInitStoresNoPasswordOfTheWarehouse(t *testing.T) {
	t.Parallel()
	r := &harness.Replica{T: t, Dir: t.TempDir()}
	harness.Contains(t, r.Do("init", "--warehouse", "postgres://u:hunter2@127.0.0.1:1/db?sslmode=require").Stdout, "password was left out")
	text, err := os.ReadFile(filepath.Join(r.Dir, "millrace.yaml"))
	harness.Must(t, err)
	harness.Contains(t, string(text), "\nwarehouse: 'postgres://u@127.0.0.1:1/db?sslmode=require'")
	if strings.Contains(string(text), "hunter2") {
		t.Error("the file has the password")
	}
}

func TestSettingsFile(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id")
	r := &harness.Replica{T: t, Dir: t.TempDir()}
	r.Do("init", "--source", s.URL(), "--include", "*.t", "--data-dir", "odd *%20'#dir", "--replica-dataset", "final", "--log-format=json")
	harness.Contains(t, r.Try("init").Stderr, "already there")

	// As Notepad saves it.
	path := filepath.Join(r.Dir, "millrace.yaml")
	text, err := os.ReadFile(path)
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600))
	r.Do("validate")
	r.Sync()
	for line := range strings.Lines(r.Log.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
	r.Expect("SELECT id FROM final.t", "1")

	r.Sync("--source", "mysql://millrace:"+url.QueryEscape(mysqltest.Password)+"@"+s.Address)
	r.Env = []string{"MILLRACE_PASSWORD=" + mysqltest.Password}
	r.Sync("--source", "mysql://millrace@"+s.Address)
	harness.Contains(t, r.Do("version").Stdout, "millrace ", "format 3")
}

func TestQueryAndExport(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE `a/b` (id INT PRIMARY KEY, note TEXT, gap TIME(6), big BIGINT UNSIGNED); CREATE TABLE other (id INT PRIMARY KEY);" +
		`INSERT INTO ` + "`a/b`" + ` VALUES (1, '=1+1', '-00:00:00.000001', ~0), (2, '', NULL, 0), (3, NULL, NULL, 0), (4, 'x,"y"\nz', NULL, 0)`)
	r := harness.NewReplica(t, s)
	r.Sync()
	secret := filepath.Join(r.Dir, "secret.csv")
	harness.Must(t, os.WriteFile(secret, []byte("classified\n"), 0o600))

	check := func() {
		const query = `SELECT id, note FROM app."a/b" ORDER BY id; -- done`
		for format, want := range map[string]string{
			"table":   "id  note\n1   =1+1\n2   \n3   NULL\n4   x,\"y\"\\nz\n",
			"csv":     "id,note\n1,'=1+1\n2,\"\"\n3,\n4,\"x,\"\"y\"\"\nz\"\n",
			"csv-raw": "id,note\n1,=1+1\n2,\"\"\n3,\n4,\"x,\"\"y\"\"\nz\"\n",
			"jsonl":   `{"id":1,"note":"=1+1"}` + "\n" + `{"id":2,"note":""}` + "\n" + `{"id":3,"note":null}` + "\n" + `{"id":4,"note":"x,\"y\"\nz"}` + "\n",
		} {
			if got := r.Do("query", query, "--format", format).Stdout; got != want {
				t.Errorf("as %s it is\n%s", format, got)
			}
		}
		for _, forbidden := range []string{"DROP TABLE app.other", "FROM read_text('" + secret + "')", "FROM '" + secret + "'", "SELECT nothing"} {
			if o := r.Try("query", forbidden); o.Code != 1 || o.Stdout != "" || strings.Contains(o.Stderr, "classified") {
				t.Errorf("%s exited %d with %s%s", forbidden, o.Code, o.Stdout, o.Stderr)
			}
		}

		out := t.TempDir()
		if got := r.Do("export", "--out", out).Stdout; got != out+"/app.a%2Fb.parquet\n"+out+"/app.other.parquet\n" {
			t.Errorf("export wrote\n%s", got)
		}
		assertInDuckDB(t, "SELECT count(*) = 4 AND min(gap) = -1 AND max(big) = 18446744073709551615 AND min(note) = '' FROM '"+out+"/app.a%2Fb.parquet'")
		r.Do("export", "app.a*", "--format=csv", "--out", out)
		text, err := os.ReadFile(out + "/app.a%2Fb.csv")
		harness.Must(t, err)
		harness.Contains(t, string(text), "id,note,gap,big,_metadata_timestamp,", "\n1,'=1+1,-00:00:00.000001,18446744073709551615,")
		if o := r.Try("export", "app.nothing"); o.Code != 1 || !strings.HasPrefix(o.Stderr, "millrace: app.nothing matches no table") {
			t.Errorf("an export of nothing exited %d with %s", o.Code, o.Stderr)
		}
	}
	check()
	d := r.Start()
	check()
	s.Exec("INSERT INTO other VALUES (1)")
	r.BecomesEqual(s, "SELECT id FROM app.other")
	d.Stop()
}

// assertInDuckDB runs a condition in a database that is not Millrace's.
func assertInDuckDB(t *testing.T, condition string) {
	var db duck.Database
	var conn duck.Connection
	var result duck.Result
	duck.Open(":memory:", &db)
	defer duck.Close(&db)
	duck.Connect(db, &conn)
	defer duck.Disconnect(&conn)
	defer duck.DestroyResult(&result)
	if duck.Query(conn, "SET autoinstall_known_extensions = false; SELECT CASE WHEN ("+condition+") THEN 1 ELSE error('false') END", &result) == duck.StateError {
		t.Errorf("%s: %s", condition, duck.ResultError(&result))
	}
}

func TestHalvesRunApart(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id")
	bucket := t.TempDir()
	capture, merge := harness.NewReplica(t, s, "--only=capture", "--bucket", bucket), &harness.Replica{T: t, Dir: t.TempDir(), Args: []string{"--only=merge", "--bucket", bucket}}
	d := capture.Start()
	s.Exec("INSERT INTO t VALUES (2)")
	capture.Await("the merger has both rows", func() bool {
		merge.Sync()
		return merge.Try("query", "--format=csv", "SELECT sum(id) n FROM app.t").Stdout == "n\n3\n"
	})
	d.Stop()
	if status := capture.Status(); status.State != "stopped" || len(status.Tables) != 1 || status.Cut < merge.Status().MergedCut {
		t.Errorf("with no flag for its bucket, capture's status is %+v", status)
	}
}

func TestRetention(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id")
	r := harness.NewReplica(t, s, "--file-retention=1s", "--staging-retention=1s")
	r.Sync()
	first := r.Files()[0]
	d := r.Start()
	s.Exec("INSERT INTO t VALUES (2)")
	r.Await("all has expired", func() bool {
		_, err := os.Stat(r.Path("bucket", first))
		return os.IsNotExist(err) && r.Value("SELECT (SELECT count(*) FROM app_log.t_log) || ' ' || count(*) FROM app.t") == "0 2"
	})
	d.Stop()
	s.Exec("INSERT INTO t VALUES (3)")
	r.SyncWithoutBackfill("--file-retention=1h") // so that its cuts are there to be read
	r.Equal(s, "SELECT id FROM app.t")
}

// A merger that starts first must not take capture's files for Datastream's, nor mind a bucket of other streams.
func TestMergerLeavesOtherStreamsAlone(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1)")
	bucket := t.TempDir()
	harness.NewReplica(t, s, "--only=capture", "--bucket", bucket, "--prefix=other").Sync()
	r := &harness.Replica{T: t, Dir: t.TempDir(), Args: []string{"--only=merge", "--bucket", bucket}}
	r.Sync()
	harness.Contains(t, r.Log.String(), "--prefix") // the flag that would find them must be named
	if tables := r.Status().Tables; len(tables) > 0 {
		t.Errorf("another stream's files were merged: %+v", tables)
	}
	harness.Must(t, os.RemoveAll(filepath.Join(bucket, "other.millrace", "cuts")))
	r.Sync("--prefix=other")
	if tables := r.Status().Tables; len(tables) > 0 {
		t.Errorf("files that no cut names were merged: %+v", tables)
	}
}

func TestTableModes(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE soft (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
		CREATE TABLE history (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3); INSERT INTO soft SELECT * FROM parent; INSERT INTO history VALUES (1)`)
	r := harness.NewReplica(t, s, "--table-mode=app.soft=soft-delete", "--table-mode=app.history=append_only")
	r.Sync()
	s.Exec("DELETE FROM parent WHERE id = 1; DELETE FROM soft WHERE id = 2; ALTER TABLE soft ADD n INT; ALTER TABLE history ADD n INT; UPDATE history SET n = 1; DELETE FROM history")
	r.SyncWithoutBackfill()
	r.Expect("SELECT string_agg(id || ' ' || _metadata_deleted, ', ' ORDER BY id) FROM app.soft", "1 true, 2 true, 3 false")
	r.Expect("SELECT string_agg(_metadata_change_type, ' ' ORDER BY _metadata_sequence) FROM app.history", "INSERT UPDATE-INSERT DELETE")
	out := r.Do("verify", "--source", s.URL()).Stdout
	if harness.Contains(t, out, "it is append-only"); strings.Count(out, "equal") != 2 {
		t.Errorf("verify says:\n%s", out)
	}
}
