package iceberg_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/laketest"
)

func TestGroupMayReadOnlyIfAsked(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	for _, shared := range []bool{false, true} {
		flag := fmt.Sprint("--group-read=", shared)
		tables, embedded := newReplica(t, s, flag), harness.NewReplica(t, s, flag)
		tables.Sync()
		embedded.Sync()
		embedded.Do("export", "--out", embedded.Path("export"), flag)
		for _, r := range []*harness.Replica{tables, embedded} {
			harness.Must(t, filepath.Walk(r.Path(), func(path string, info fs.FileInfo, err error) error {
				top, _, _ := strings.Cut(strings.TrimPrefix(path, r.Path()+"/"), "/")
				want := fs.FileMode(0)
				if shared && !strings.Contains(path, "/.") && (path == r.Path() || slices.Contains([]string{"iceberg", "bucket", "export"}, top)) {
					want = map[bool]fs.FileMode{true: 0o050, false: 0o040}[info.IsDir()]
				}
				if err == nil && info.Mode().Perm()&0o077 != want {
					t.Errorf("with %s, %s has the mode %v", flag, path, info.Mode())
				}
				return err
			}))
		}
	}
}

// A reader that asks each table for the same cut sees whole transactions across them.
func TestSnapshotsNameTheirCuts(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.MySQL(t, true)
	b := harness.NewBank(s, 50)
	r := newReplica(t, s)
	r.Sync()
	stop := b.Run(2)
	r.KillOften(6, func() {
		if rows, err := read(t, "pyiceberg", folderOf(r), "SELECT (SELECT sum(balance) FROM app.debit) + (SELECT sum(balance) FROM app.credit)"); err != nil || rows[0][0] != "0" {
			t.Errorf("a reader saw a total of %v: %v", rows, err)
		}
	})
	stop()
	r.SyncWithoutBackfill()
	r.Do("verify", "--source", s.URL())
}

func TestPartitionThatCannotBeStopsItsTable(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE u LIKE t; INSERT INTO t VALUES (1); INSERT INTO u VALUES (2)")
	r := newReplica(t, s)
	r.Fails("id has the type int, which cannot be partitioned by day", "--iceberg-partition=app.t=day(id)")
	equal(s, "duckdb", folderOf(r), "SELECT id FROM app.u")
	r.SyncWithoutBackfill("--iceberg-partition=app.t=truncate(10, ID)")
	equal(s, "duckdb", folderOf(r), "SELECT id FROM app.t")
	if o := r.Try("query", "SELECT 1"); o.Code == 0 || !strings.Contains(o.Stderr, r.Path("iceberg")) {
		t.Errorf("a query gives %+v", o)
	}
}

// The sweeper would take the files of another table, or those of a copy, for orphans.
func TestFolderOfAnotherTableIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r := newReplica(t, s)
	theirs := r.Path("iceberg", "app", "t", "metadata", "00000-theirs.metadata.json")
	harness.Must(t, errors.Join(os.MkdirAll(filepath.Dir(theirs), 0o700), os.WriteFile(theirs, []byte("{}"), 0o600)))
	r.Fails("may be another table's")
	harness.Must(t, os.Remove(theirs))
	r.Sync()
	r.Do("verify", "--source", s.URL())

	copied := filepath.Join(t.TempDir(), "copy")
	harness.Must(t, os.CopyFS(copied, os.DirFS(r.Path("iceberg"))))
	s.Exec("INSERT INTO t VALUES (2)")
	r.Args = append(r.Args, "--iceberg-location="+copied)
	r.Fails("names its files by their whole paths")
	harness.Must(t, os.RemoveAll(copied))
	r.Sync()
	equal(s, "duckdb", laketest.Lake{Location: copied}, "SELECT id FROM app.t")
}
