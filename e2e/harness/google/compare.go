package google

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	bq "cloud.google.com/go/bigquery"
	"cloud.google.com/go/civil"

	"millrace/change"
	"millrace/e2e/harness"
	"millrace/internal/cloudtest"
	"millrace/internal/mysqltest"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/bigquery"
)

// reading is how a type is read on the source, and the types that it may have in BigQuery.
func reading(dataType string) (expression string, types string) {
	switch dataType {
	case "tinyint", "smallint", "mediumint", "int", "year":
		return "@ + 0", "INTEGER"
	case "bigint", "bit":
		return "@ + 0", "INTEGER NUMERIC"
	case "decimal":
		return "@", "NUMERIC BIGNUMERIC STRING"
	case "float", "double":
		return "CAST(@ AS DOUBLE)", "FLOAT"
	case "date", "datetime", "timestamp":
		return "CAST(@ AS CHAR)", strings.ToUpper(dataType)
	case "time":
		return "TIMESTAMPDIFF(MICROSECOND, '2000-01-01', TIMESTAMP('2000-01-01', @))", "INTERVAL"
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set", "json":
		// A binary label that is not UTF-8 converts to NULL. The cases have only such labels of one byte.
		return "COALESCE(CONVERT(@ USING utf8mb4), IF(LENGTH(@) = 1, '?', NULL))", "STRING"
	}
	return "HEX(@)", "BYTES"
}

// spell gives a value of either side one spelling.
func spell(value bq.Value, dataType string) string {
	const layout = time.DateTime + ".999999"
	switch v := value.(type) {
	case nil:
		return mysqltest.Null
	case []byte:
		return fmt.Sprintf("%X", v)
	case *big.Rat:
		return v.RatString()
	case civil.DateTime:
		return v.In(time.UTC).Format(layout)
	case time.Time:
		return v.UTC().Format(layout)

	case string:
		return spellText(v, dataType)
	}
	return fmt.Sprint(value)
}

func spellText(text, dataType string) string {
	switch dataType {
	case "decimal":
		if n, ok := new(big.Rat).SetString(text); ok {
			return n.RatString()
		}
	case "float", "double":
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return spell(f, dataType)
		}
	case "time":
		if _, clock, ok := strings.Cut(text, "0-0 0 "); ok {
			d, _ := time.ParseDuration(strings.Replace(strings.Replace(clock, ":", "h", 1), ":", "m", 1) + "s")
			return fmt.Sprint(d.Microseconds())
		}
	case "datetime", "timestamp":
		if strings.Contains(text, ".") {
			return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
	}
	return text
}

// Equal compares every column of every table with the source's own reading of it, but for those that some flags exclude.
func (p Project) Equal(s harness.Source, flags ...string) {
	p.T.Helper()
	w, err := bigquery.Open(p.T.Context(), bigquery.Options{
		Project: p.Project, Dataset: p.ID + "_log", Stream: change.Layout(p.ID), Shards: 1, Log: slog.Default(),
		Client: cloudtest.Options(p.BigQuery, cloudtest.BigQueryPath),
	})
	harness.Must(p.T, err)
	defer w.Close()
	ledger, err := state.Read(p.T.Context(), w, state.Whole)
	harness.Must(p.T, err)
	tables := s.Rows(`SELECT table_schema, table_name FROM information_schema.tables
		WHERE table_type = 'BASE TABLE' AND table_schema NOT IN ('mysql', 'sys', 'performance_schema')`)
	tables = slices.DeleteFunc(tables, func(t []string) bool { return slices.Contains(flags, "--exclude="+t[0]+"."+t[1]) })
	if replicas := slices.DeleteFunc(ledger.Own(), func(t *state.Table) bool { return !t.Exists }); len(replicas) != len(tables) || ledger.Letters() > 0 {
		p.T.Fatalf("%d replicas of %d tables, and %d dead letters", len(replicas), len(tables), ledger.Letters())
	}
	for _, table := range tables {
		p.equalTable(s, ledger.Tables[change.Name{Schema: table[0], Table: table[1]}])
	}
}

func (p Project) equalTable(s harness.Source, t *state.Table) {
	p.T.Helper()
	quote := func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
	// A virtual column has no one value: it depends on the session that reads it.
	columns := s.Rows(fmt.Sprintf(`SELECT column_name, data_type FROM information_schema.columns
		WHERE table_schema = BINARY %q AND table_name = BINARY %q AND NOT (extra LIKE '%%VIRTUAL%%' AND data_type = 'date') ORDER BY ordinal_position`, t.Source.Schema, t.Source.Table))
	values, fields, err := p.Query(p.T.Context(), fmt.Sprintf("SELECT * FROM `%s`.`%s`", t.Replica.Schema, t.Replica.Table))
	harness.Must(p.T, err)
	var intervals []string
	for _, f := range fields {
		if f.Type == bq.IntervalFieldType { // whose fraction the client misreads
			intervals = append(intervals, fmt.Sprintf("CAST(`%[1]s` AS STRING) AS `%[1]s`", f.Name))
		}
	}
	if intervals != nil {
		values, _, err = p.Query(p.T.Context(), fmt.Sprintf("SELECT * REPLACE (%s) FROM `%s`.`%s`", strings.Join(intervals, ", "), t.Replica.Schema, t.Replica.Table))
		harness.Must(p.T, err)
	}
	at := func(name string) int {
		return slices.IndexFunc(fields, func(f *bq.FieldSchema) bool { return f.Name == name })
	}

	var selection []string
	got := harness.Result{Rows: make([][]string, len(values))}
	for _, c := range columns {
		expression, types := reading(c[1])
		selection = append(selection, strings.ReplaceAll(expression, "@", quote(c[0])))
		i := at(t.Columns[slices.IndexFunc(t.Columns, func(o schema.Column) bool { return o.Source.Name == c[0] })].Name)
		if !slices.Contains(strings.Fields(types), string(fields[i].Type)) && (p.Real() || c[1] != "time") {
			p.T.Errorf("%s.%s is a %s, and in BigQuery a %s", t.Source, c[0], c[1], fields[i].Type)
		}
		for r, row := range values {
			value := row[i]
			if text, ok := row[at(warehouse.OriginalColumn)].(string); ok && value == nil {
				var originals map[string]bq.Value
				harness.Must(p.T, json.Unmarshal([]byte(text), &originals))
				value = originals[c[0]]
			}
			got.Rows[r] = append(got.Rows[r], spell(value, c[1]))
		}
	}
	want := s.Rows("SET time_zone = '+00:00'; SELECT " + strings.Join(selection, ", ") + " FROM " + quote(t.Source.Schema) + "." + quote(t.Source.Table))
	for _, row := range want {
		for i, v := range row {
			row[i] = spell(v, columns[i][1])
		}
	}
	if d := got.Diff(want); d != "" {
		p.T.Errorf("%s: %s", t.Source, d)
	}
}
