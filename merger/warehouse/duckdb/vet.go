package duckdb

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// tableFunctions are those that a query may call. Of the others, some read
// files, run SQL of their own, or change the database from within a SELECT.
var tableFunctions = []string{
	"range", "generate_series", "unnest", "repeat", "json_each", "json_tree", "pragma_table_info", "pragma_database_size",
	"duckdb_tables", "duckdb_columns", "duckdb_schemas", "duckdb_functions", "duckdb_types", "duckdb_keywords", "pg_timezone_names",
}

// unsafeFunctions are the other functions that bind SQL of their own, or write.
const unsafeFunctions = "'json_serialize_plan', 'write_log'"

// allTables answers SHOW TABLES. DuckDB's own answer has only the schema main, where no replica is.
const allTables = `(SELECT schema_name AS schema, table_name AS name FROM duckdb_tables()
	WHERE database_name = current_database() AND schema_name <> '_millrace' ORDER BY ALL)`

var errNotSelect = errors.New("the warehouse is read-only: a query must be one SELECT, PIVOT, DESCRIBE, SHOW or EXPLAIN")

// vet has DuckDB's own parser say what a query is. It returns the table expression that has its rows.
func (c *conn) vet(sql string, explained bool) (from string, _ error) {
	if strings.ContainsRune(sql, 0) {
		return "", errors.New("the query holds a zero byte")
	}
	tree := "json_serialize_sql(" + quoteText(sql) + ")"
	var failure, message, statements, shown string
	err := c.each(`SELECT t->>'error_type', t->>'error_message', json_array_length(t, 'statements')::VARCHAR,
		CASE WHEN (t->>'$.statements[0].node.from_table.type') = 'SHOW_REF' THEN t->>'$.statements[0].node.from_table.table_name' END FROM (SELECT `+tree+" t)",
		func(row [][]byte) error {
			failure, message, statements, shown = string(row[0]), string(row[1]), string(row[2]), string(row[3])
			return nil
		})
	switch {
	case err != nil:
		return "", err
	case failure == "parser":
		return "", errors.New(message)
	case failure != "" && pivotWord.MatchString(sql) && explained:
		return "", errors.New("a PIVOT can be explained only if it lists its columns with IN")
	case failure != "" && pivotWord.MatchString(sql):
		return c.pivot(sql)
	case statements != "1":
		return "", errNotSelect
	case strings.EqualFold(shown, `"tables"`):
		return allTables, nil
	}
	called, err := c.strings("SELECT value->>'$' FROM json_tree(" + tree + ") WHERE suffix(fullkey, '.function.function_name')" +
		" OR key = 'function_name' AND lower(value->>'$') IN (" + unsafeFunctions + ")")
	for _, name := range called {
		if !slices.Contains(tableFunctions, strings.ToLower(name)) {
			return "", errCall(name)
		}
	}
	return "query(" + quoteText(sql) + ")", err
}

func errCall(function string) error {
	return fmt.Errorf("a query may not call %s: it can only read the warehouse's tables", function)
}

var (
	pivotWord = regexp.MustCompile(`(?i)\bPIVOT(_WIDER)?\b`)
	// mayCall matches a word that a parenthesis or a comment follows, with nothing between but quotes and any kind of space.
	mayCall = regexp.MustCompile(`(\w+)(?:"|[^!-~])*(?:\(|--|/\*)`)
)

// pivot runs a PIVOT that finds its own columns. DuckDB turns that into several statements, and gives no syntax tree of those.
// So its text is vetted instead: with no semicolon it stays within one SELECT, and no word of it may be a call of a forbidden function.
func (c *conn) pivot(sql string) (from string, _ error) {
	sql = strings.TrimRight(sql, "; \t\r\n")
	if strings.Contains(sql, ";") || strings.Contains(strings.ToUpper(sql), "U&") {
		return "", fmt.Errorf("%w; a PIVOT with no IN list may not hold a semicolon or a Unicode escape", errNotSelect)
	}
	functions, err := c.strings("SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type IN ('table', 'table_macro') OR function_name IN (" + unsafeFunctions + ")")
	if err != nil {
		return "", err
	}
	for _, call := range mayCall.FindAllStringSubmatch(strings.ToLower(sql), -1) {
		if slices.Contains(functions, call[1]) && !slices.Contains(tableFunctions, call[1]) {
			return "", errCall(call[1])
		}
	}
	return "temp.main.pivoted", c.exec("CREATE TEMP TABLE pivoted AS FROM (" + sql + "\n)")
}
