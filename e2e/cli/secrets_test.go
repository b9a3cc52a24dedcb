package cli_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

// The stream meets what makes it talk: resyncs, statements that hold values, lost files, and a source that turns it away.
//
// It changes the umask of the whole process, so it does not run beside other tests.
func TestSecretsAndRowsStayPrivate(t *testing.T) {
	t.Run("mysql", func(t *testing.T) {
		keepsSecrets(t, harness.MySQL(t, true), `CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(50), j JSON); CREATE TABLE keyless (s TEXT); CREATE TABLE twins (k VARCHAR(50));
		INSERT INTO t SELECT n, @, JSON_ARRAY(@) FROM `+harness.Numbers(300)+`; INSERT INTO keyless VALUES (@); INSERT INTO twins VALUES (@)`,
			`ALTER TABLE t MODIFY s CHAR(50); INSERT INTO twins VALUES (@); UPDATE twins SET k = CONCAT(@, 'y');
		SET binlog_row_image = MINIMAL; UPDATE t SET s = CONCAT(@, 'z') WHERE id < 9;
		SET binlog_format = STATEMENT; INSERT INTO keyless VALUES (@); DELETE FROM t WHERE s = @ AND id > 290`)
	})
	t.Run("postgres", func(t *testing.T) {
		keepsSecrets(t, harness.Postgres(t), `CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(50), j JSON); CREATE TABLE keyless (s TEXT); CREATE TABLE twins (k VARCHAR(50));
			ALTER TABLE keyless REPLICA IDENTITY FULL; INSERT INTO t SELECT n, @, to_json(@::text) FROM generate_series(1, 300) n; INSERT INTO keyless VALUES (@); INSERT INTO twins VALUES (@)`,
			`UPDATE t SET s = CONCAT(@, 'z') WHERE id < 9; ALTER TABLE t ALTER s TYPE CHAR(50); INSERT INTO twins VALUES (@)`)
	})
}

func keepsSecrets(t *testing.T, s harness.Source, tables, history string) {
	const value = "confidential-0123456789"
	defer syscall.Umask(syscall.Umask(0))
	fill := func(sql string) { s.Exec("%s", strings.ReplaceAll(sql, "@", "'"+value+"'")) }
	fill(tables)
	r := harness.NewReplica(t, s, "--log-level=debug", "--backfill-chunk-rows=50", "--logical-key=app.twins(k)")
	r.Sync()
	var said strings.Builder
	say := func(args ...string) {
		o := r.Try(args...)
		said.WriteString(o.Stdout + o.Stderr)
	}

	fill("UPDATE keyless SET s = CONCAT(@, 'x')")
	r.Sync("--only=capture")
	files := r.CommittedFiles()
	last := slices.IndexFunc(files, func(f change.File) bool { return !f.Backfill })
	harness.Must(t, os.Truncate(r.Path("bucket", files[last].Name), 100))
	fill(history)
	say(r.RunArgs("--until-caught-up")...)
	d := r.Start()
	say("status")
	say("status", "--json")
	say("dlq", "list", "--json")
	say("export")
	d.Kill()
	for _, command := range []string{"run", "validate", "verify"} {
		say(command, "--source", strings.Replace(s.URL(), mysqltest.User, "nobody", 1))
		say(command, "--source", s.URL()+"/x?y")
	}
	text := said.String() + r.Log.String()
	harness.Contains(t, text, "refused the user or password")
	if len(r.Events().Backfills()) <= 3 || r.Status().DeadLetters == 0 {
		t.Fatal("the stream has not met both a resync and a dead letter")
	}
	harness.Lacks(t, text, append(harness.Spellings(value), harness.Spellings(mysqltest.Password)...)...)

	var withRows int
	harness.Must(t, filepath.WalkDir(r.Dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || path == r.Dir {
			return err
		}
		info, err := e.Info()
		if harness.Must(t, err); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		if e.IsDir() {
			return nil
		}
		data, err := os.ReadFile(path)
		for _, secret := range harness.Spellings(mysqltest.Password) {
			if strings.Contains(string(data), secret) {
				t.Errorf("%s has the password", path)
			}
		}
		holdsRows := strings.Contains(path, harness.WarehouseFile) || strings.HasSuffix(path, ".avro") || strings.HasSuffix(path, ".parquet") || strings.Contains(path, ".uploads")
		for _, secret := range harness.Spellings(value) {
			if strings.Contains(string(data), secret) && holdsRows {
				withRows++
			} else if strings.Contains(string(data), secret) {
				t.Errorf("%s has a row's value", path)
			}
		}
		return err
	}))
	if withRows == 0 {
		t.Error("the search does not find the value where it is")
	}
}
