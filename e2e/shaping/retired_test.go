package shaping_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/laketest"
)

func TestHistoryKeepsTheColumnsThatItsTableLoses(t *testing.T) {
	harness.Slow(t)
	eachPair(t, func(t *testing.T, s harness.Source, newReplica harness.NewFunc) {
		const columns = "SELECT string_agg(column_name, ' ' ORDER BY column_name) FROM information_schema.columns WHERE table_name = 'item' AND column_name NOT LIKE '%metadata%'"
		const rows = "SELECT string_agg(concat(id, ':', a__old, ':', b, ':', note__old, ':', code__old), ' ' ORDER BY _metadata_sequence) FROM app.item"
		create(s, "item", "id INT PRIMARY KEY, a INT, note TEXT, code VARCHAR(9), ssn TEXT, mail TEXT")
		s.Exec("INSERT INTO item VALUES (1, 5, 'first', 'x', 's', 'm')")
		r := newReplica(t, s, "--table-mode=history")
		r.Sync()
		s.Exec("UPDATE item SET note = 'second', code = '7';\nALTER TABLE item DROP COLUMN note")
		r.Sync()
		r.Sync("--exclude=app.item")
		retype := "MODIFY code INT"
		if s.Postgres != nil {
			retype = "ALTER code TYPE int USING code::int"
		}
		s.Exec("ALTER TABLE item RENAME COLUMN a TO b;\nALTER TABLE item " + retype)
		private := []string{"--exclude-columns=app.item.ssn", "--hash-columns=app.item.mail"}
		r.Env = append(r.Env, "MILLRACE_HASH_KEY="+harness.HashKey)
		r.Sync(private...)
		r.Expect(columns, "a__old b code code__old id mail note__old")
		r.Expect(rows, "1:5::first:x 1:5::second:7 1::5::")
		r.Do("backfill", "app.item")
		r.Sync(private...)
		r.Expect(rows, "1:5::first:x 1:5::second:7 1::5::")
		r.Sync(append(private, "--exclude-columns=app.item.note")...)
		r.Expect(columns, "a__old b code code__old id mail")
	})
}

func TestHistoryErasesWhatBecomesPrivate(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	const tables = `CREATE TABLE s0 (id INT PRIMARY KEY, note VARCHAR(20)); CREATE TABLE s1 LIKE s0;
		INSERT INTO s0 VALUES (1, '1007'); INSERT INTO s1 VALUES (1, '1008')`
	for name, c := range map[string]struct{ change, rule string }{
		"hashed":              {"UPDATE s0 SET note = 'x'", "--hash-columns=app.s0.note"},
		"excluded":            {"UPDATE s0 SET note = 'x'", "--exclude-columns=app.s0.note"},
		"dropped":             {"ALTER TABLE s0 DROP note; ALTER TABLE s1 DROP note", "--exclude-columns=app.s0.note"},
		"its table dropped":   {"DROP TABLE s0", "--exclude-columns=app.s0.note"},
		"retyped and renamed": {"ALTER TABLE s0 MODIFY note INT;\nALTER TABLE s0 RENAME COLUMN note TO pin", "--exclude-columns=app.s0.pin"},
	} {
		for replica, args := range map[string][]string{"app.s0 r UNION ALL SELECT to_json(r) FROM app.s1": nil, "app.s": {"--combine=app.s?=app.s"}} {
			t.Run(fmt.Sprint(name, args), func(t *testing.T) {
				t.Parallel()
				s := harness.MySQL(t, true)
				s.Exec(tables)
				r := harness.NewReplica(t, s, append(args, "--table-mode=history")...)
				r.Env = append(r.Env, "MILLRACE_HASH_KEY="+harness.HashKey)
				r.Sync()
				for statement := range strings.Lines(c.change) {
					s.Exec("%s", statement)
					r.Sync()
				}
				has := func(value string) string {
					return "SELECT bool_or(regexp_matches(j::VARCHAR, '[:\"]" + value + "[\",]')) FROM (SELECT to_json(r) AS j FROM " + replica + " r)"
				}
				r.Expect(has("1007"), "true")
				r.Sync(c.rule)
				r.Expect(has("1007"), "false")
				r.Expect(has("1008"), "true")
			})
		}
	}
}

func TestReloadErasesADroppedColumnFromIcebergsFiles(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE item (id INT PRIMARY KEY, note TEXT); INSERT INTO item VALUES (1, 'a secret')")
	r := harness.NewReplica(t, s, "--table-mode=history", "--warehouse=iceberg")
	r.Sync()
	s.Exec("ALTER TABLE item DROP note")
	r.Sync()
	reader, err := laketest.StartReader("duckdb")
	harness.Must(t, err)
	defer reader.Close()
	inFiles := func() bool {
		files, err := reader.Rows(laketest.Lake{Location: r.Path("iceberg")}, "SELECT file_path FROM iceberg_metadata('"+r.Path("iceberg", "app", "item")+"') WHERE status <> 'DELETED'")
		harness.Must(t, err)
		return slices.ContainsFunc(files, func(file []string) bool {
			data, err := os.ReadFile(strings.TrimPrefix(file[0], "file://"))
			harness.Must(t, err)
			return bytes.Contains(data, []byte("a secret"))
		})
	}
	settings := filepath.Join(r.Dir, "millrace.yaml")
	harness.Must(t, os.WriteFile(settings, []byte("merge_interval: 1s"), 0o600))
	defer r.Start().Stop()
	r.Await("it runs", func() bool { return r.Try("reload").Code == 0 })
	if !inFiles() {
		t.Fatal("the dropped column's past is gone")
	}
	harness.Must(t, os.WriteFile(settings, []byte("exclude_columns: [app.item.note]"), 0o600))
	r.Do("reload")
	r.Await("it is erased", func() bool { return !inFiles() })
}
