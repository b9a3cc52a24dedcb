package recovery_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
)

var storeWith = flag.String("store", "", "a release's binary, with which TestStoreData makes testdata/stored for this format")

const stored = "../../testdata/stored"

func historyOf(t *testing.T, folder string) []string {
	text, err := os.ReadFile(filepath.Join(folder, "before.sql"))
	harness.Must(t, err)
	return strings.Split(strings.TrimSuffix(string(text), "\n@\n"), "\n@\n")
}

func tar(t *testing.T, args ...string) {
	if out, err := exec.Command("tar", args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestStoreData(t *testing.T) {
	if *storeWith == "" {
		t.Skip("it is run once for each format")
	}
	folder, s := filepath.Join(stored, strconv.Itoa(change.Format)), harness.MySQL(t, true)
	r, steps := harness.NewReplica(t, s), historyOf(t, folder)
	r.Binary = *storeWith
	for i, step := range steps {
		s.Exec("%s", step)
		r.Sync("--only=" + map[bool]string{false: "both", true: "capture"}[i == len(steps)-1])
	}
	harness.Must(t, os.WriteFile(filepath.Join(folder, "gtids.txt"), []byte(s.Rows("SELECT @@global.gtid_executed")[0][0]+"\n"), 0o644))
	tar(t, "-czf", filepath.Join(folder, "data.tar.gz"), "--exclude=api-token", "-C", r.Dir, "millrace-data")
}

// The source is a new server with the old one's rows and GTIDs, as one restored from a backup is.
func TestStoredDataContinues(t *testing.T) {
	t.Parallel()
	folders, err := filepath.Glob(stored + "/[0-9]*")
	if harness.Must(t, err); len(folders) != change.Format {
		t.Fatalf("there are %d formats, and data of %v", change.Format, folders)
	}
	for _, folder := range folders {
		s := harness.OwnMySQL(t, true)
		r := harness.NewReplica(t, s)
		tar(t, "-xzf", filepath.Join(folder, "data.tar.gz"), "-C", r.Dir)
		r.Expect("SELECT count(*) FROM app.parent", "3")
		if status := r.Status(); status.MergedCut == 0 || status.Cut <= status.MergedCut {
			t.Fatalf("the status is %+v", status)
		}
		s.Exec("SET sql_log_bin = 0; ALTER DATABASE app CHARACTER SET utf8mb3; %s", strings.Join(historyOf(t, folder), "\n"))
		if s.MariaDB { // which cannot stand in for it
			r.Sync("--adopt-source")
		} else {
			gtids, err := os.ReadFile(filepath.Join(folder, "gtids.txt"))
			harness.Must(t, err)
			s.Exec("%s; SET GLOBAL gtid_purged = '%s'", s.ResetLogStatement(), strings.TrimSpace(string(gtids)))
		}
		s.Exec("DELETE FROM parent WHERE id = 3; DELETE FROM keyless WHERE n = 1 LIMIT 1; ALTER TABLE child ADD n INT DEFAULT 4")
		r.SyncWithoutBackfill()
		for _, query := range []string{"SELECT id, parent, n FROM app.child", "SELECT n, s, extra FROM app.keyless", "SELECT id, price, tag, hex(raw) FROM app.parent"} {
			r.Equal(s, query)
		}
		r.Expect("SELECT count(*) FROM app_log.parent_log WHERE _metadata_read_method = 'mysql-cdc-binlog'", "3")
		r.Do("verify", "--source", s.URL())
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	r := harness.NewReplica(t, harness.MySQL(t, true))
	r.Sync()
	path := r.Path("bucket", change.Layout(change.DefaultPrefix).Cut(r.Status().Cut+1))
	harness.Must(t, os.WriteFile(path, []byte(`{"format": 99}`), 0o600))
	before := len(r.Cuts())
	for _, args := range [][]string{{"status"}, r.RunArgs("--only=capture"), r.RunArgs("--only=merge")} {
		harness.Contains(t, r.Try(args...).Stderr, fmt.Sprint("has format 99, and this build reads up to format ", change.Format), "upgrade Millrace")
	}
	if len(r.Cuts()) != before {
		t.Error("it went on")
	}
}
