package duckdb

import (
	"context"
	"fmt"
	"regexp"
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

// Query runs one statement of a user's, if that only reads.
func (w *Warehouse) Query(ctx context.Context, sql string, result Result) error {
	return w.with(ctx, func(c *conn) error {
		if err := w.beginReading(c); err != nil {
			return err
		}
		prefix := explainPrefix.FindStringSubmatch(sql)
		if prefix != nil {
			sql = sql[len(prefix[0]):]
		}
		from, err := c.vet(sql, prefix != nil)
		if err != nil {
			return err
		} else if prefix != nil {
			return c.explain(prefix[1]+" FROM "+from, result)
		}
		return c.present(from, result)
	})
}

// explainPrefix matches the comments that a query begins with, and then EXPLAIN.
var explainPrefix = regexp.MustCompile(`(?is)^(?:\s|--[^\n]*\n|/\*.*?\*/)*(EXPLAIN(?:\s+ANALY[SZ]E)?)\b`)

// explain gives a row for each line of a plan.
func (c *conn) explain(statement string, result Result) error {
	var plan string
	if err := c.each(statement, func(row [][]byte) error { plan += string(row[1]); return nil }); err != nil {
		return err
	} else if err := result.Begin([]ResultColumn{{"plan", Text}}); err != nil {
		return err
	}
	for line := range strings.Lines(plan) {
		if err := result.Row([][]byte{[]byte(strings.TrimSuffix(line, "\n"))}); err != nil {
			return err
		}
	}
	return result.End()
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
