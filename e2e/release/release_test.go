package release_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"millrace/e2e/harness"
)

var archive = flag.String("archive", "", "the archive that make dist wrote")

// TestRelease replicates with the binaries that users get, with no checkout near.
func TestRelease(t *testing.T) {
	if *archive == "" {
		t.Skip("make check-release runs this")
	}
	dir := t.TempDir()
	shell := func(script string) {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Env = append(os.Environ(), "DIR="+dir, "ARCHIVE="+*archive)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
	}
	shell(`mkdir "$DIR/dist" && tar -xzf "$ARCHIVE" -C "$DIR/dist" --strip-components=1`)
	shell(`git clone -q ../.. "$DIR/clone"; cd "$DIR/clone"; GOBIN="$DIR/install" go install ./cmd/millrace; cd ..; rm -rf clone`)

	for _, way := range []string{"dist", "install"} {
		s := harness.MySQL(t, true)
		s.Exec("CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, doc JSON); INSERT INTO t VALUES (1, NOW(), '{}')")
		r := harness.NewReplica(t, s)
		r.Binary = filepath.Join(dir, way, "millrace")
		d := r.Start()
		r.BecomesEqual(s, "SELECT id FROM app.t")
		s.Exec("INSERT INTO t VALUES (2, NULL, '[]'); DELETE FROM t WHERE id = 1")
		r.BecomesEqual(s, "SELECT id FROM app.t")
		r.Do("export")
		d.Stop()
	}
}
