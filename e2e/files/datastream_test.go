package files_test

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

// realFiles returns the folder of the files that Datastream wrote.
func realFiles(t *testing.T) string {
	dir, err := filepath.Abs("../../../shared/datastream-files")
	if _, missing := os.Stat(dir); err != nil || missing != nil {
		t.Skip("the real Datastream files are not beside the project")
	}
	return dir
}

// readReal reads one with goavro or encoding/json.
func readReal(t *testing.T, path string) (records []harness.Record) {
	data, err := os.ReadFile(path)
	harness.Must(t, err)
	add := func(datum any) {
		envelope := datum.(map[string]any)
		records = append(records, harness.Record{
			File: path, Envelope: envelope, Meta: envelope["source_metadata"].(map[string]any), Payload: envelope["payload"].(map[string]any),
		})
	}
	if filepath.Ext(path) == ".avro" {
		in, err := goavro.NewOCFReader(bytes.NewReader(data))
		for harness.Must(t, err); in.Scan(); {
			datum, err := in.Read()
			harness.Must(t, err)
			add(datum)
		}
		return records
	}
	lines := json.NewDecoder(bytes.NewReader(data))
	for lines.UseNumber(); lines.More(); {
		var datum any
		harness.Must(t, lines.Decode(&datum))
		add(datum)
	}
	return records
}

// expected is a value of either reader's, as SQL that gives it in DuckDB.
func expected(value any) string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	switch v := value.(type) {
	case nil:
		return "NULL"
	case string:
		return quote(v)
	case []byte:
		return "from_base64('" + base64.StdEncoding.EncodeToString(v) + "')"
	case time.Time:
		return fmt.Sprintf("make_timestamptz(%d)", v.UnixMicro())
	case *big.Rat:
		return v.FloatString(9)
	case float32:
		return quote(strconv.FormatFloat(float64(v), 'g', -1, 32))
	case map[string]any:
		if text, ok := v["value"]; ok {
			return expected(text)
		} else if micros, ok := v["long.time-interval-micros"]; ok {
			return fmt.Sprintf("to_microseconds(%d)", micros)
		} else if _, ok := v["nestedArray"]; ok {
			return quote(arrayJSON(v))
		}
		return expected(harness.Plain(v))
	}
	return fmt.Sprint(value)
}

func arrayJSON(v map[string]any) string {
	items, nested := harness.Plain(v["nestedArray"]).([]any)
	if text, ok := harness.Plain(v["elementValue"]).(string); ok && (!json.Valid([]byte(text)) || !strings.ContainsAny(text[:1], `{["`)) {
		return row.Quote(text)
	} else if !nested {
		return strings.Replace(fmt.Sprint(harness.Plain(v["elementValue"])), "<nil>", "null", 1)
	}
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = arrayJSON(item.(map[string]any))
	}
	return "[" + strings.Join(parts, ",") + "]"
}

func TestRealFilesMerge(t *testing.T) {
	t.Parallel()
	dir := realFiles(t)
	paths, err := filepath.Glob(filepath.Join(dir, "*.[aj]*[ol]"))
	if harness.Must(t, err); len(paths) < 14 {
		t.Fatalf("there are only %v", paths)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			bucket := t.TempDir()
			harness.Must(t, os.Symlink(path, filepath.Join(bucket, filepath.Base(path))))
			mergesTo(t, bucket, path)
		})
	}
	t.Run("all", func(t *testing.T) { mergesTo(t, dir, paths...) })
}

func mergesTo(t *testing.T, bucket string, paths ...string) {
	r := &harness.Replica{T: t, Dir: t.TempDir(), Args: []string{"--only", "merge", "--bucket", bucket}}
	r.Sync()
	var records []harness.Record
	for _, path := range paths {
		records = append(records, readReal(t, path)...)
	}
	rank := func(r harness.Record) string {
		stamp := r.Envelope["source_timestamp"]
		if text, ok := stamp.(string); ok {
			stamp, _ = time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(text, "Z"))
		}
		if at, ok := stamp.(time.Time); ok {
			stamp = at.UnixMilli()
		}
		return fmt.Sprintf("%020d %v %020v %v", stamp.(int64)/1000, cmp.Or(harness.Plain(r.Meta["log_file"]), any("")), harness.Plain(r.Meta["log_position"]), harness.Plain(r.Meta["is_deleted"]) != true)
	}
	slices.SortStableFunc(records, func(a, b harness.Record) int { return cmp.Compare(rank(a), rank(b)) })
	tables := map[string]map[string]string{}
	for _, rec := range records {
		table := fmt.Sprintf("%q.%q", cmp.Or(rec.Meta["schema"], rec.Meta["database"]), rec.Meta["table"])
		key, conditions := fmt.Sprint(rec.Meta["row_id"]), []string{}
		names, _ := harness.Plain(rec.Meta["primary_keys"]).([]any)
		if len(names) == 0 && rec.Meta["row_id"] == nil { // then every event is a row
			key = fmt.Sprint(rec.Envelope["uuid"])
		}
		for _, name := range names {
			key += expected(rec.Payload[name.(string)])
		}
		for name, value := range rec.Payload {
			condition := fmt.Sprintf("%q IS NOT DISTINCT FROM %s", name, expected(value))
			if _, ok := harness.Plain(value).(int64); ok && name == "time_column" { // whose logical type goavro does not know
				condition = fmt.Sprintf("epoch_us(%s) = %s", name, expected(value))
			}
			conditions = append(conditions, condition)
		}
		if tables[table] == nil {
			tables[table] = map[string]string{}
		}
		if tables[table][key] = strings.Join(conditions, " AND "); harness.Plain(rec.Meta["is_deleted"]) == true {
			delete(tables[table], key)
		}
	}
	for table, rows := range tables {
		counts := []string{fmt.Sprintf("count(*) = %d", len(rows))}
		for _, row := range rows {
			counts = append(counts, "count(*) FILTER ("+row+") = 1")
		}
		r.Expect("SELECT "+strings.Join(counts, " AND ")+" FROM "+table, "true")
	}
	if status := r.Status(); len(status.Tables) != len(tables) || status.DeadLetters > 0 {
		t.Errorf("the status is %+v", status)
	}
}

// A table is made for a real record and given its values. Millrace's record of that must be the same, in both formats.
func TestRecordsMatchDatastreams(t *testing.T) {
	t.Parallel()
	dir := realFiles(t)
	types := map[string]string{
		"varchar": "VARCHAR(20) PRIMARY KEY", "decimal": "DECIMAL(10,2)", "char": "CHAR(10)", "enum": "ENUM('1','2','3')",
		"other_bool": "BOOL", "binary": "BINARY(20)", "varbinary": "VARBINARY(20)", "bit": "BIT(7)",
	}
	for format, name := range map[string]string{"avro": "mysql-cdc-alltypes-update.avro", "json": "mysql-cdc-alltypes-insert.jsonl"} {
		file, err := os.ReadFile(filepath.Join(dir, name))
		harness.Must(t, err)
		var columns, values []string
		for e, err := range avro.Events(name, bytes.NewReader(file), int64(len(file)), nil) {
			harness.Must(t, err)
			for _, f := range e.Payload {
				kind, value := strings.TrimSuffix(f.Name, "_column"), "'"+strings.TrimSuffix(f.Text, "Z")+"'"
				switch {
				case strings.HasSuffix(kind, "blob") || strings.HasSuffix(kind, "binary"):
					value = "X" + value
				case kind == "time":
					value = "SEC_TO_TIME(" + f.Text + " / 1000000)"
				case kind == "bit":
					value = f.Text
				}
				columns, values = append(columns, f.Name+" "+cmp.Or(types[kind], kind)), append(values, value)
			}
			break
		}
		theirs, s := readReal(t, filepath.Join(dir, name))[0], harness.MySQL(t, true)
		table := fmt.Sprint(theirs.Meta["database"], ".", theirs.Meta["table"])
		s.Exec("CREATE DATABASE %s; CREATE TABLE %s (%s)", theirs.Meta["database"], table, strings.Join(columns, ", "))
		insert := "SET time_zone = '+00:00'; INSERT INTO " + table + " VALUES (" + strings.Join(values, ", ") + ")"
		if format == "avro" {
			s.Exec("%s; UPDATE %s SET int_column = 0", insert, table)
			insert = "UPDATE " + table + " SET int_column = " + expected(theirs.Payload["int_column"])
		}
		r := harness.NewReplica(t, s, "--only=capture", "--backfill=none", "--file-format="+format, "--stream-name="+theirs.Envelope["stream_name"].(string))
		r.Sync()
		s.Exec("%s", insert)
		r.Sync()
		path := r.Path("bucket", r.Files()[0])
		ours := readReal(t, path)[0]
		delete(ours.Meta, "sequence")
		delete(ours.Meta, "original")
		for _, part := range [][2]map[string]any{{ours.Envelope, theirs.Envelope}, {ours.Meta, theirs.Meta}, {ours.Payload, theirs.Payload}} {
			if a, b := slices.Sorted(maps.Keys(part[0])), slices.Sorted(maps.Keys(part[1])); !slices.Equal(a, b) {
				t.Fatalf("%s: the fields are %v, and Datastream's %v", format, a, b)
			}
			for field, want := range part[1] {
				got := part[0][field]
				if field == "source_metadata" || field == "payload" { // which are the other two parts
					continue
				} else if slices.Contains([]string{"uuid", "read_timestamp", "source_timestamp", "schema_key", "sort_keys", "log_file", "log_position"}, field) {
					got, want = outline(got), outline(want)
				}
				if !reflect.DeepEqual(got, want) {
					t.Errorf("%s: %s is %#v, and Datastream's %#v", format, field, got, want)
				}
			}
		}
		if written, err := os.ReadFile(path); format == "json" {
			names := func(line []byte) (names []string) {
				members, _ := avro.Members(bytes.SplitN(line, []byte("\n"), 2)[0])
				for _, m := range members {
					names = append(names, m.Name)
				}
				return names
			}
			if harness.Must(t, err); !slices.Equal(names(written), names(file)) {
				t.Errorf("the order of the fields is %v", names(written))
			}
		}
	}
}

// outline is what two streams' values of a field have in common.
func outline(value any) string {
	switch v := harness.Plain(value).(type) {
	case []any:
		return fmt.Sprint(len(v), outline(v[0])[:6], outline(v[1])[:6], outline(v[2])[:6])
	case string:
		if strings.Contains(v, "bin") {
			return "string"
		}
		return fmt.Sprint("string of ", len(v))
	case time.Time, int64, json.Number:
		if union, ok := value.(map[string]any); !ok || len(union) == 1 {
			return fmt.Sprintf("%-6T", v)
		}
	}
	return "object"
}

// template is the model of the Dataflow template's MERGE. Staged rows are ranked by the whole second, the file as text and the position. On
// a tie a row beats a delete, and any other tie is its own choice, so the model fails it. A winner changes the replica only if it is strictly newer.
type template struct {
	t               *testing.T
	staged, replica map[string]harness.Record
	seen            map[string]bool
}

func (m *template) run(r *harness.Replica, table string) {
	newer := func(a, b harness.Record) int {
		second := func(r harness.Record) int64 { return r.Envelope["source_timestamp"].(time.Time).Unix() }
		return cmp.Or(cmp.Compare(second(a), second(b)), cmp.Compare(harness.Plain(a.Meta["log_file"]).(string), harness.Plain(b.Meta["log_file"]).(string)),
			cmp.Compare(harness.Plain(a.Meta["log_position"]).(int64), harness.Plain(b.Meta["log_position"]).(int64)))
	}
	for _, name := range slices.Backward(r.Files()) {
		if m.seen[name] || !strings.Contains(name, "/app_"+table+"/") {
			continue
		}
		m.seen[name] = true
		for _, rec := range slices.Backward(readReal(m.t, r.Path("bucket", name))) {
			key := fmt.Sprint(harness.Plain(rec.Payload[rec.Meta["primary_keys"].([]any)[0].(string)]))
			old, ok := m.staged[key]
			if ok && newer(rec, old) == 0 && rec.Deleted() == old.Deleted() && !reflect.DeepEqual(rec.Payload, old.Payload) {
				m.t.Fatalf("the template could take either of\n%v\n%v", rec.Envelope, old.Envelope)
			} else if !ok || newer(rec, old) > 0 || newer(rec, old) == 0 && !rec.Deleted() {
				m.staged[key] = rec
			}
		}
	}
	for key, winner := range m.staged {
		if old, matched := m.replica[key]; matched && newer(winner, old) <= 0 {
			continue
		} else if m.replica[key] = winner; winner.Deleted() {
			delete(m.replica, key)
		}
	}
}

func (m *template) rows(columns ...string) (res harness.Result) {
	for _, rec := range m.replica {
		var row []string
		for _, column := range columns {
			row = append(row, strings.Replace(fmt.Sprint(harness.Plain(rec.Payload[column])), "<nil>", mysqltest.Null, 1))
		}
		res.Rows = append(res.Rows, row)
	}
	return res
}

func TestTemplatesRulesGiveTheSourcesRows(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	b := harness.NewBank(s, 3000)
	if !s.MariaDB {
		b.Setting = "SET binlog_transaction_compression = ON"
	}
	s.Exec("CREATE TABLE knot (id INT PRIMARY KEY, n INT); INSERT INTO knot SELECT n, 0 FROM %s", harness.Numbers(20))
	stop := b.Run(2)
	r := harness.NewReplica(t, s, "--only=capture", "--backfill-chunk-rows=200", "--backfill-rows-per-second=5000")
	models := map[string]*template{}
	merge := func() {
		for _, table := range []string{"debit", "credit", "knot"} {
			models[table] = cmp.Or(models[table], &template{t, map[string]harness.Record{}, map[string]harness.Record{}, map[string]bool{}})
			models[table].run(r, table)
		}
	}
	d := r.Start()
	for round := range 6 {
		s.Exec(`%s; BEGIN; UPDATE knot SET id = id + 1 ORDER BY id DESC; UPDATE knot SET id = id - 1, n = n + 1 ORDER BY id;
			INSERT INTO knot VALUES (1, 0), (1, 0), (30, 0), (1, 0), (30, 0) ON DUPLICATE KEY UPDATE n = n + 1;
			REPLACE INTO knot VALUES (2, 1), (2, 2), (2, %[2]d); INSERT INTO knot VALUES (50, 0); DELETE FROM knot WHERE id IN (50, 10 + %[2]d); COMMIT`,
			map[bool]string{true: b.Setting + " "}[round%2 == 0]+map[bool]string{true: "DO 0"}[round%2 == 1 || s.MariaDB], round)
		if b.AwaitMore(r, 50); round == 3 {
			r.AwaitEvents(change.BackfillDone, 4)
			r.Do("backfill", "app.debit", "app.knot")
		}
		merge()
	}
	stop()
	d.Stop()
	r.Sync()
	merge()
	for table, columns := range map[string][]string{"debit": {"id", "balance", "version"}, "credit": {"id", "balance", "version"}, "knot": {"id", "n"}} {
		if d := models[table].rows(columns...).Diff(s.Rows("SELECT * FROM app." + table)); d != "" {
			t.Errorf("%s: %s", table, d)
		}
	}
}
