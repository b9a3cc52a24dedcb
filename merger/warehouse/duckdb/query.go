package duckdb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Class says how to present the text of a result's column.
type Class uint8

// A list, struct or map comes as JSON.
const (
	Other Class = iota
	Text
	Number
	Boolean
	JSON
)

// ResultColumn is a column of a query's result.
type ResultColumn struct {
	Name  string
	Class Class
}

// Result takes a query's rows as text.
type Result interface {
	Begin(columns []ResultColumn) error
	// Row gets nil for a NULL. The values are good only during the call.
	Row(values [][]byte) error
	End() error
}

// tableFunctions are those that a query may call. Of the others, some read
// files, run SQL of their own, or change the database from within a SELECT.
var tableFunctions = []string{
	"range", "generate_series", "unnest", "repeat", "json_each", "json_tree", "pragma_table_info", "pragma_database_size",
	"duckdb_tables", "duckdb_columns", "duckdb_schemas", "duckdb_functions", "duckdb_types", "duckdb_keywords", "pg_timezone_names",
}

// unsafeFunctions are the other functions that bind SQL of their own, or write.
const unsafeFunctions = "'json_serialize_plan', 'write_log'"

// Query runs one SELECT of a user's.
func (w *Warehouse) Query(ctx context.Context, sql string, result Result) error {
	return w.with(ctx, func(c *conn) error {
		if err := w.beginReading(c); err != nil {
			return err
		}
		if err := c.vet(sql); err != nil {
			return err
		}
		return c.present("query("+quoteText(sql)+")", result)
	})
}

// vet has DuckDB's own parser say what a query is.
func (c *conn) vet(sql string) error {
	if strings.ContainsRune(sql, 0) {
		return errors.New("the query holds a zero byte")
	}
	tree := "json_serialize_sql(" + quoteText(sql) + ")"
	err := c.each("SELECT t->>'error_type', t->>'error_message', json_array_length(t, 'statements')::VARCHAR FROM (SELECT "+tree+" t)",
		func(row [][]byte) error {
			if string(row[0]) == "parser" {
				return errors.New(string(row[1]))
			} else if string(row[2]) != "1" {
				return errors.New("a query must be one SELECT: the warehouse is read-only")
			}
			return nil
		})
	if err != nil {
		return err
	}
	called, err := c.strings("SELECT value->>'$' FROM json_tree(" + tree + ") WHERE suffix(fullkey, '.function.function_name')" +
		" OR key = 'function_name' AND lower(value->>'$') IN (" + unsafeFunctions + ")")
	for _, name := range called {
		if !slices.Contains(tableFunctions, strings.ToLower(name)) {
			return fmt.Errorf("a query may not call %s: it can only read the warehouse's tables", name)
		}
	}
	return err
}

// present sends all of a table expression to a result.
func (c *conn) present(from string, result Result) error {
	var columns []ResultColumn
	var casts []string
	err := c.each("SELECT column_name, column_type FROM (DESCRIBE SELECT * FROM "+from+")", func(row [][]byte) error {
		class, cast := classify(string(row[1]))
		columns = append(columns, ResultColumn{string(row[0]), class})
		casts = append(casts, fmt.Sprintf("%s(#%d)::VARCHAR", cast, len(columns)))
		return nil
	})
	if err != nil {
		return err
	}
	if err := result.Begin(columns); err != nil {
		return err
	}
	if err := c.each("SELECT "+strings.Join(casts, ", ")+" FROM "+from, result.Row); err != nil {
		return err
	}
	return result.End()
}

func classify(sqlType string) (_ Class, function string) {
	name, _, _ := strings.Cut(sqlType, "(")
	switch {
	case strings.HasSuffix(sqlType, "]") || name == "STRUCT" || name == "MAP":
		return JSON, "to_json"
	case name == "JSON":
		return JSON, ""
	case name == "BOOLEAN":
		return Boolean, ""
	case name == "VARCHAR" || name == "ENUM" || name == "BLOB":
		return Text, ""
	case strings.HasSuffix(name, "INT") || slices.Contains([]string{"INTEGER", "UINTEGER", "DECIMAL", "FLOAT", "DOUBLE"}, name):
		return Number, ""
	}
	return Other, ""
}
