package duckdb

import (
	"encoding/base64"
	"fmt"
	"strings"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// quoteTable names the catalog, or a table of a schema called main could be taken for a temporary one.
// tempSchema stands for that of a connection's temporary tables. No dataset gets its name.
const tempSchema = "temp"

// placeOf returns a table's catalog and schema.
func placeOf(n change.Name) (string, string) {
	if n.Schema == tempSchema {
		return "temp", "main"
	}
	return catalog, n.Schema
}

func quoteTable(n change.Name) string {
	database, schema := placeOf(n)
	return database + "." + quoteName(schema) + "." + quoteName(n.Table)
}

// dialect implements sqlplan.Dialect.
type dialect struct{}

func (dialect) Name(name string) string        { return quoteName(name) }
func (dialect) Table(name change.Name) string  { return quoteTable(name) }
func (dialect) Text(text string) string        { return quoteText(text) }
func (dialect) Type(c warehouse.Column) string { return sqlType(c.Type) }

// Constant goes through base64, since a zero byte would end the statement.
func (dialect) Constant(text string, c warehouse.Column) string {
	return fromText("decode(from_base64('"+base64.StdEncoding.EncodeToString([]byte(text))+"'))", c.Type)
}

// fromText converts what row.Vector.Text prints.
func fromText(text string, t change.Type) string {
	switch t.Kind {
	case change.Bytes:
		return "from_base64(" + text + ")"
	case change.Duration:
		return "to_microseconds(" + text + "::BIGINT)"
	case change.Float: // which is printed as a double
		return text + "::DOUBLE::FLOAT"
	}
	return text + "::" + sqlType(t)
}

func (dialect) Convert(value string, from, to warehouse.Column) string {
	switch {
	case sqlType(from.Type) == sqlType(to.Type):
		return value
	case from.Kind == change.Decimal && to.Kind == change.Double: // the plain cast would not give what a new row gets
		value += "::VARCHAR"
	case from.Kind == change.Bytes:
		return "to_base64(" + value + ")"
	case to.Kind == change.Bytes:
		return "encode(" + value + "::VARCHAR)"
	case from.Kind == change.JSON:
		value += "::VARCHAR"
	}
	return "TRY_CAST(" + value + " AS " + sqlType(to.Type) + ")"
}

func (dialect) Member(originals, name string) string {
	pointer := "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(name)
	return "json_extract_string(" + originals + ", " + quoteText(pointer) + ")"
}

func (dialect) Object(members []string) string {
	return "nullif('{' || concat_ws(',', " + strings.Join(append(members, "NULL"), ", ") + ") || '}', '{}')"
}

func (dialect) Last(value string, _ warehouse.Column, order, condition string) string {
	return fmt.Sprintf("arg_max_null(%s, %s) FILTER (%s)", value, order, condition)
}

func (dialect) Terms(value string, _ warehouse.Column, nullable bool) []sqlplan.Term {
	return []sqlplan.Term{{SQL: value, Nullable: nullable}}
}

func (dialect) Content(values []string, _ []warehouse.Column) (terms []sqlplan.Term) {
	for _, value := range values {
		terms = append(terms, sqlplan.Term{SQL: value, Nullable: true})
	}
	return terms
}

// declare names the compression of text, which spares DuckDB trying each on every row group. It may choose for a replica's own columns, which users filter by.
func declare(_ int, c warehouse.Column) string {
	declaration := quoteName(c.Name) + " " + sqlType(c.Type)
	switch {
	case c.Kind != change.Text:
	case c.Name == warehouse.UUIDColumn || c.Name == warehouse.OrderColumn || c.Checked:
		return declaration + " USING COMPRESSION fsst"
	case c.SourceName == "":
		return declaration + " USING COMPRESSION dictionary"
	}
	return declaration
}

func createTable(name change.Name, columns []warehouse.Column) []string {
	return []string{
		"CREATE SCHEMA IF NOT EXISTS " + quoteName(name.Schema),
		fmt.Sprintf("CREATE TABLE %s (%s)", quoteTable(name), sqlplan.List(warehouse.WithMetadata(columns), declare)),
	}
}

func dropTable(name change.Name) string { return "DROP TABLE IF EXISTS " + quoteTable(name) }

func alterStaging(s *warehouse.Staging) (statements []string) {
	if s.Drop {
		return []string{dropTable(s.Name)}
	} else if s.Create {
		return createTable(s.Name, s.Columns)
	}
	alter := "ALTER TABLE " + quoteTable(s.Name)
	for _, r := range s.Rename {
		statements = append(statements, alter+" RENAME COLUMN "+quoteName(r.From)+" TO "+quoteName(r.To))
	}
	for _, r := range s.Widen {
		name := quoteName(r.To.Name)
		statements = append(statements, alter+" ALTER COLUMN "+name+" TYPE "+sqlType(r.To.Type)+" USING "+dialect{}.Convert(name, r.From, r.To))
	}
	for i, c := range s.Add {
		statements = append(statements, alter+" ADD COLUMN "+declare(i, c))
	}
	return statements
}
