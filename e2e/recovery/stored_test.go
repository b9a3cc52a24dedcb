package recovery_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
)

var release = flag.String("release", "", "a release's binary, with which TestStoredDataContinues makes what testdata/stored lacks")

// stored has a folder for each released format, and in that a folder for each case. Its README.md describes them.
const stored = "../../testdata/stored"

// lastReleasedFormat is the newest that it has.
const lastReleasedFormat = 2

func TestStoredDataContinues(t *testing.T) {
	t.Parallel()
	for format := change.FirstFormat; format <= lastReleasedFormat; format++ {
		cases, err := os.ReadDir(filepath.Join(stored, strconv.Itoa(format)))
		if err != nil || len(cases) == 0 {
			t.Fatalf("there is no data of format %d: %v", format, err)
		}
		for _, entry := range cases {
			name := filepath.Join(strconv.Itoa(format), entry.Name())
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				continueStored(t, filepath.Join(stored, name))
			})
		}
	}
}

func continueStored(t *testing.T, folder string) {
	archive := filepath.Join(folder, "data.tar.gz")
	if *release != "" && !exists(archive) {
		before := newStoredCase(t, folder)
		before.storing = true
		before.run("before.sql")
		before.noteSource()
		pack(t, before.Dir, archive)
	}
	after := newStoredCase(t, folder)
	unpack(t, archive, after.Dir)
	after.run("after.sql")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestOtherFormatsAreRefused(t *testing.T) {
	t.Parallel()
	r := harness.NewReplica(t, harness.MySQL(t, true))
	r.Sync()
	path := r.Path("bucket", change.Layout(change.DefaultPrefix).Cut(r.Status().Cut+1))
	for format, words := range map[int][]string{
		1:  {"has format 1, which no release of Millrace reads", "begin again"},
		99: {fmt.Sprint("has format 99, and this build reads up to format ", change.Format), "upgrade Millrace"},
	} {
		harness.Must(t, os.WriteFile(path, fmt.Appendf(nil, `{"format": %d}`, format), 0o600))
		before := len(r.Cuts())
		for _, args := range [][]string{{"status"}, r.RunArgs("--only=capture"), r.RunArgs("--only=merge", "--until-caught-up")} {
			o := r.Try(args...)
			harness.Contains(t, o.Stdout+o.Stderr, words...)
		}
		if len(r.Cuts()) != before {
			t.Errorf("it went on after a cut of format %d", format)
		}
	}
}
