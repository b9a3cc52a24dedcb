package recovery_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"millrace/change"
	"millrace/e2e/harness"
)

// storedCase runs one script of a folder in testdata/stored, in a working directory of its own.
type storedCase struct {
	*harness.Replica
	folder string
	// storing is true for the script that makes the data.
	storing bool
	// source has no test until the script has started one.
	source harness.Source
	// adopted is true if the source cannot pass for the one that the data came from. Every table is then backfilled.
	adopted bool
}

func newStoredCase(t *testing.T, folder string) *storedCase {
	c := &storedCase{Replica: &harness.Replica{T: t, Dir: t.TempDir(), Binary: *release}, folder: folder}
	// The data gets older each day, and that must not change what the test finds.
	c.Env = []string{"MILLRACE_STAGING_RETENTION=forever", "MILLRACE_FILE_RETENTION=forever", "MILLRACE_DLQ_RETRY_INTERVAL=36500d"}
	if settings := filepath.Join(folder, "settings"); exists(settings) {
		harness.Must(t, os.CopyFS(c.Dir, os.DirFS(settings)))
	}
	return c
}

// step is either some SQL, or a line that begins with @, as words.
type step struct {
	sql   string
	words []string
}

func (c *storedCase) steps(script string) (steps []step) {
	for line := range strings.Lines(harness.ReadText(c.T, filepath.Join(c.folder, script))) {
		if command, ok := strings.CutPrefix(line, "@"); ok {
			steps = append(steps, step{words: strings.Fields(command)})
		} else if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "--") {
			steps = append(steps, step{sql: line})
		}
	}
	return steps
}

func (c *storedCase) run(script string) {
	for _, s := range c.steps(script) {
		if s.sql != "" {
			c.source.Exec("%s", s.sql)
			continue
		}
		c.T.Log(script, s.words)
		switch command, args := s.words[0], s.words[1:]; command {
		case "source":
			c.startSource(args[0])
		case "sync":
			c.Sync(args...)
		case "sync-with-letters":
			c.syncWithLetters(args)
		case "wait":
			time.Sleep(time.Second)
		case "millrace":
			c.Do(args...)
		case "interrupt-backfill":
			c.interruptBackfill(args[0], args[1:])
		case "lose-file":
			c.loseFile(args[0])
		case "restore-files":
			c.restoreFiles()
		case "deliver":
			c.deliver(args[0])
		case "check":
			c.check(args[0])
		default:
			c.T.Fatalf("%s has the unknown command %s", script, command)
		}
	}
}

func (c *storedCase) syncWithLetters(args []string) {
	o := c.Try(c.RunArgs(append(args, "--until-caught-up")...)...)
	if status := c.Status(); o.Code != 1 || status.DeadLetters == 0 || status.MergedCut != status.Cut {
		c.T.Fatalf("the run exited %d, and the status is %+v:\n%s", o.Code, status, o.Stderr)
	}
}

// interruptBackfill stops a daemon when it has taken more rows of a table's backfill.
func (c *storedCase) interruptBackfill(table string, args []string) {
	before := c.BackfilledRows(table)
	d := c.Start(args...)
	c.Await("a cut has more rows of the backfill", func() bool { return c.BackfilledRows(table) > before })
	if !slices.Contains(args, "--only=capture") {
		cut := c.LatestCut().Number
		c.Await("that cut is merged", func() bool { return c.Status().MergedCut >= cut })
	}
	d.Stop()
	if c.BackfilledRows(table) == 0 {
		c.T.Fatalf("the backfill of %s has finished", table)
	}
}

// lostSuffix hides a file from the merger, and keeps it in the archive.
const lostSuffix = ".lost"

// loseFile hides a table's latest file.
func (c *storedCase) loseFile(table string) {
	for _, cut := range slices.Backward(c.Cuts()) {
		for _, f := range cut.Files {
			if f.Table.Table == table {
				harness.Must(c.T, os.Rename(c.Path("bucket", f.Name), c.Path("bucket", f.Name+lostSuffix)))
				return
			}
		}
	}
	c.T.Fatalf("%s has no file", table)
}

func (c *storedCase) restoreFiles() {
	harness.Must(c.T, filepath.WalkDir(c.Path("bucket"), func(path string, _ fs.DirEntry, err error) error {
		if name, ok := strings.CutSuffix(path, lostSuffix); ok {
			return os.Rename(path, name)
		}
		return err
	}))
}

// deliver puts a folder's files into the bucket, as Datastream would. The name app_t-1.jsonl stands for 1.jsonl in that table's folder.
func (c *storedCase) deliver(folder string) {
	paths, err := filepath.Glob(filepath.Join(c.folder, folder, "*"))
	if err != nil || len(paths) == 0 {
		c.T.Fatalf("%s has no files: %v", folder, err)
	}
	for _, path := range paths {
		table, name, _ := strings.Cut(filepath.Base(path), "-")
		data := []byte(harness.ReadText(c.T, path))
		if stem, ok := strings.CutSuffix(name, ".avro.txt"); ok {
			name, data = stem+".avro", avroOf(c.T, string(data))
		}
		target := c.Path("bucket", change.DefaultPrefix, table, "2024/02/29/12/00", name)
		harness.Must(c.T, os.MkdirAll(filepath.Dir(target), 0o700))
		harness.Must(c.T, os.WriteFile(target, data, 0o600))
	}
}

// avroOf makes a file from a schema, an empty line, and a line of Avro's JSON for each record.
func avroOf(t *testing.T, text string) []byte {
	schema, records, _ := strings.Cut(text, "\n\n")
	var file bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: schema})
	harness.Must(t, err)
	for record := range strings.Lines(records) {
		datum, _, err := w.Codec().NativeFromTextual([]byte(record))
		harness.Must(t, err)
		harness.Must(t, w.Append([]any{datum}))
	}
	return file.Bytes()
}
