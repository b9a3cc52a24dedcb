package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/e2e/harness"
)

func TestDeadLetterCommands(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE TABLE u LIKE t")
	r := harness.NewReplica(t, s, "--dlq=dlq", "--dlq-retry-interval=100ms", "--dlq-retries=2")
	r.Sync()
	s.Exec("INSERT INTO t VALUES (1, 0), (2, 0); INSERT INTO u VALUES (1, 0)")
	r.Sync("--only=capture")
	files, err := filepath.Glob(r.Path("bucket/integration/tutorial/*/*/*/*/*/*/*.avro"))
	harness.Must(t, err)
	harness.Must(t, os.Rename(files[0], r.Path("bucket/kept.avro")))
	harness.Must(t, os.Truncate(files[1], 10))
	s.Exec("UPDATE t SET n = 1 WHERE id = 1")
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up")...).Stderr, "could not be loaded: 2")
	for _, table := range []string{"t", "u"} { // which have been resynced
		r.Equal(s, "SELECT id, n FROM app."+table)
	}
	const history = "SELECT count(*) FROM app_log.t_log WHERE _metadata_read_method = 'mysql-cdc-binlog'"
	r.Expect(history, "1")

	d := r.Start()
	type listed struct {
		ID, File, Folder string
		Attempts         int
	}
	var letters []listed
	r.Await("both are severe", func() bool {
		letters = nil
		for line := range strings.Lines(r.Do("dlq", "list", "--json").Stdout) {
			letters = append(letters, listed{})
			harness.Must(t, json.Unmarshal([]byte(line), &letters[len(letters)-1]))
		}
		return letters[0].Folder == "severe" && letters[1].Folder == "severe"
	})
	harness.Contains(t, r.Do("dlq", "list").Stdout, "a file of 2 rows", "does not have the file")
	if o := r.Try("status", "--check"); o.Code != 1 || !strings.Contains(o.Stdout, "dead letters: 1") || letters[0].Attempts != 3 {
		t.Errorf("status exits %d after %d attempts:\n%s", o.Code, letters[0].Attempts, o.Stdout)
	}
	record := r.Do("dlq", "show", letters[0].ID).Stdout
	edit := func(text string) harness.Outcome {
		harness.Must(t, os.WriteFile(filepath.Join(r.Dir, "record.json"), []byte(text), 0o600))
		return r.Try("dlq", "replay", letters[0].ID, "--file=record.json")
	}
	harness.Contains(t, edit(record[1:]).Stderr, "the record is not")
	harness.Contains(t, edit(strings.Replace(record, letters[0].File, "kept.avro", 1)).Stdout, "will be replayed")
	r.Await("staging has the file", func() bool { return r.Value(history) == "3" })
	r.Equal(s, "SELECT id, n FROM app.t")
	d.Stop()
	harness.Contains(t, r.Do("dlq", "list").Stdout, "the replica no longer needs it")
	r.Do("dlq", "discard", "--all")
	r.Sync()
	if left, _ := filepath.Glob(r.Path("bucket/dlq/*/*")); len(left) > 0 || r.Status().DeadLetters > 0 {
		t.Errorf("the queue still holds %v", left)
	}
}
