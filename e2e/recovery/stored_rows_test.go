package recovery_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"millrace/e2e/harness"
)

var (
	// shownMetadata is listed beside a row's own columns.
	shownMetadata = []string{"_metadata_missing", "_metadata_change_type", "_metadata_deleted", "_metadata_read_method", "_metadata_original"}
	// mergeMetadata says when a row was merged, and so differs between runs.
	mergeMetadata = []string{"_metadata_dataflow_timestamp", "_metadata_batch"}
)

// check compares every table of the replica and of staging with what the release had at this step.
func (c *storedCase) check(name string) {
	if c.adopted {
		return
	}
	name += ".txt"
	got := c.listing()
	if *release != "" && !exists(filepath.Join(c.folder, name)) {
		c.write(name, got)
	}
	want := harness.ReadText(c.T, filepath.Join(c.folder, name))
	gotTables, wantTables := strings.Split(got, "\n\n"), strings.Split(want, "\n\n")
	for _, table := range gotTables {
		if !slices.Contains(wantTables, table) {
			c.T.Errorf("the warehouse has this, and %s does not:\n%s", name, table)
		}
	}
	for _, table := range wantTables {
		if !slices.Contains(gotTables, table) {
			c.T.Errorf("%s has this, and the warehouse does not:\n%s", name, table)
		}
	}
	if c.T.Failed() {
		c.T.FailNow()
	}
}

type listedTable struct {
	name    string
	columns []string
	types   map[string]string
}

// listing has a paragraph for each table, with its rows in the order of their changes.
func (c *storedCase) listing() string {
	var tables []*listedTable
	for _, row := range c.Rows(`SELECT table_schema || '.' || table_name, column_name, data_type FROM information_schema.columns
		WHERE NOT starts_with(table_schema, '_millrace') ORDER BY 1, ordinal_position`) {
		if len(tables) == 0 || tables[len(tables)-1].name != row[0] {
			tables = append(tables, &listedTable{name: row[0], types: map[string]string{}})
		}
		t := tables[len(tables)-1]
		t.columns = append(t.columns, row[1])
		t.types[row[1]] = row[2]
	}
	// Times and positions are the same in every run only until a new source gives rows.
	exact := c.source.T == nil
	var queries []string
	for _, t := range tables {
		queries = append(queries, t.query(exact))
	}
	rows := map[string][]string{}
	for _, row := range c.Rows("SELECT name, line FROM (" + strings.Join(queries, " UNION ALL ") + ") ORDER BY name, place, line") {
		rows[row[0]] = append(rows[row[0]], "  "+row[1]+"\n")
	}

	var text strings.Builder
	for _, t := range tables {
		var headings []string
		for _, column := range t.shown() {
			if !isMetadata(column) {
				column += " " + t.types[column]
			}
			headings = append(headings, strings.TrimPrefix(column, "_metadata_"))
		}
		fmt.Fprintf(&text, "%s: %s\n%s\n", t.name, strings.Join(headings, " | "), abridged(rows[t.name]))
	}
	fmt.Fprintf(&text, "dead letters: %d\n", c.Status().DeadLetters)
	return text.String()
}

// abridged gives only a count and a hash of the middle of a long table.
func abridged(lines []string) string {
	const ends = 10
	if len(lines) <= 3*ends {
		return strings.Join(lines, "")
	}
	middle := lines[ends : len(lines)-ends]
	summary := fmt.Sprintf("  ... %d rows #%.4x\n", len(middle), sha256.Sum256([]byte(strings.Join(middle, ""))))
	return strings.Join(lines[:ends], "") + summary + strings.Join(lines[len(lines)-ends:], "")
}

func isMetadata(column string) bool { return strings.HasPrefix(column, "_metadata_") }

func (t *listedTable) shown() []string {
	own := slices.DeleteFunc(slices.Clone(t.columns), isMetadata)
	return append(own, slices.DeleteFunc(slices.Clone(shownMetadata), func(column string) bool { return t.types[column] == "" })...)
}

// query gives each row as a line. An exact line ends with a hash of the metadata.
func (t *listedTable) query(exact bool) string {
	joined := func(columns []string) string {
		var values []string
		for _, column := range columns {
			values = append(values, fmt.Sprintf("coalesce(%q::VARCHAR, 'NULL')", column))
		}
		return "concat_ws(' | ', " + strings.Join(values, ", ") + ")"
	}
	line := joined(t.shown())
	if exact {
		hashed := slices.DeleteFunc(slices.Sorted(slices.Values(t.columns)), func(column string) bool {
			return !isMetadata(column) || slices.Contains(mergeMetadata, column)
		})
		// The order of one of Datastream's rows ends with a hash, which only has to break ties between different rows.
		line += " || ' #' || left(md5(" + strings.Replace(joined(hashed), `"_metadata_order"`, `regexp_replace(_metadata_order, '^(\d.*).{12}$', '\1')`, 1) + "), 8)"
	}
	place := "lpad(_metadata_sequence::VARCHAR, 20, '0')"
	if t.types["_metadata_order"] != "" { // Datastream's rows have no sequence
		place = "coalesce(" + place + ", _metadata_order)"
	}
	schema, table, _ := strings.Cut(t.name, ".")
	return fmt.Sprintf("SELECT '%s' AS name, %s AS place, %s AS line FROM %q.%q", t.name, place, line, schema, table)
}
