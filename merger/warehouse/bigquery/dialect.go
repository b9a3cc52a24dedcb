package bigquery

import (
	"fmt"
	"slices"
	"strings"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// dialect implements sqlplan.Dialect. A column whose Native is JSON has that type. No other Native counts.
type dialect struct{}

func (dialect) Name(name string) string        { return quoteName(name) }
func (dialect) Table(name change.Name) string  { return quoteTable(name) }
func (dialect) Text(text string) string        { return quoteText(text) }
func (dialect) Type(c warehouse.Column) string { return sqlType(typeOf(c)) }

func typeOf(c warehouse.Column) bq.FieldType {
	if c.Native == string(bq.JSONFieldType) {
		return bq.JSONFieldType
	}
	return fieldType(c.Type)
}

func (d dialect) Constant(text string, c warehouse.Column) string {
	return d.Convert(fromText(quoteText(text), c.Type), warehouse.Column{Type: c.Type}, c)
}

func (dialect) Convert(value string, from, to warehouse.Column) string {
	has, wants := typeOf(from), typeOf(to)
	if has == bq.JSONFieldType && wants != has {
		value, has = "IF("+value+" IS NULL, NULL, TO_JSON_STRING("+value+"))", bq.StringFieldType
	}
	switch {
	case has == wants:
		return value
	case has == bq.BytesFieldType:
		return "TO_BASE64(" + value + ")"
	case wants == bq.JSONFieldType:
		return "PARSE_JSON(" + value + ", wide_number_mode => 'round')"
	}
	return "SAFE_CAST(" + value + " AS " + sqlType(wants) + ")"
}

func (dialect) Member(originals, name string) string {
	return fmt.Sprintf("JSON_VALUE(PARSE_JSON(%s)[%s])", originals, quoteText(name))
}

func (dialect) Object(members []string) string {
	return "NULLIF('{' || IFNULL(ARRAY_TO_STRING([" + strings.Join(append(members, "CAST(NULL AS STRING)"), ", ") + "], ','), '') || '}', '{}')"
}

// Last wraps the value, since an array holds no NULL.
func (dialect) Last(value string, _ warehouse.Column, order, condition string) string {
	return fmt.Sprintf("ARRAY_AGG(STRUCT(%s AS v) ORDER BY IF(%s, %s, -1) DESC LIMIT 1)[OFFSET(0)].v", value, condition, order)
}

// Terms are never NULL, so that a join can be on equality.
func (dialect) Terms(value string, c warehouse.Column, nullable bool) (terms []sqlplan.Term) {
	if nullable {
		terms = append(terms, sqlplan.Term{SQL: "(" + value + " IS NULL)"})
		value = fmt.Sprintf("IFNULL(%s, %s)", value, anyValue(c.Type))
	}
	if typeOf(c) == bq.FloatFieldType { // which cannot divide a window; adding 0 makes one zero of both
		value = "CAST(" + value + " + 0 AS STRING)"
	}
	return append(terms, sqlplan.Term{SQL: value})
}

func (dialect) Content(values []string, _ []warehouse.Column) []sqlplan.Term {
	fields := sqlplan.List(values, func(i int, value string) string { return value + " AS " + position(i) })
	return []sqlplan.Term{{SQL: "SHA256(TO_JSON_STRING(STRUCT(" + fields + ")))"}}
}

func anyValue(t change.Type) string {
	switch {
	case t.Kind.Dated():
		return string(fieldType(t)) + " '1970-01-01'"
	case t.Kind == change.Time:
		return "TIME '00:00:00'"
	case t.Kind == change.Bool:
		return "FALSE"
	case t.Kind == change.Bytes:
		return "b''"
	}
	return fromText("'0'", t)
}

// templateOrder is that of a row of an adopted table. One of the template's ranks by its second and its position, as package dataflow has those.
func templateOrder(t *warehouse.Table, alias string) string {
	column := func(name string) string { return "CAST(" + alias + "." + name + " AS STRING)" }
	pad := func(text string, width int) string { return fmt.Sprintf("LPAD(IFNULL(%s, ''), %d, '0')", text, width) }
	first := column(warehouse.LogFileColumn)
	position := pad("REGEXP_EXTRACT("+first+", '[^.]*$')", warehouse.NumberWidth) + " || " + pad(column(warehouse.PositionColumn), warehouse.NumberWidth)
	if t.Index(warehouse.LSNColumn) >= 0 {
		first = "UPPER(" + column(warehouse.LSNColumn) + ")"
		position = pad("REGEXP_EXTRACT("+first+", '^[^/]*')", warehouse.LSNWidth) + " || " + pad("REGEXP_EXTRACT("+first+", '[^/]*$')", warehouse.LSNWidth)
	} else if t.Index(warehouse.SCNColumn) >= 0 && t.Index(warehouse.RSIDColumn) >= 0 && t.Index(warehouse.SSNColumn) >= 0 {
		first = column(warehouse.SCNColumn)
		position = pad(first, warehouse.NumberWidth) + " || TRIM(IFNULL(" + column(warehouse.RSIDColumn) + ", '')) || '!' || " + pad(column(warehouse.SSNColumn), warehouse.NumberWidth)
	}
	second := pad("CAST(UNIX_SECONDS("+alias+"."+warehouse.TimeColumn+") AS STRING)", warehouse.SecondWidth)
	return fmt.Sprintf("IFNULL(%s.%s, %s || IF(IFNULL(%s, '') = '', '', %s))", alias, warehouse.OrderColumn, second, first, position)
}

// alterColumns adds and drops columns. The table keeps its grants and policies.
func alterColumns(name change.Name, from, to *shape) (statements []string) {
	table := "ALTER TABLE " + quoteTable(name) + " "
	if added := slices.DeleteFunc(slices.Clone(to.schema), func(f *bq.FieldSchema) bool { return from.field(f.Name) != nil }); len(added) > 0 {
		statements = append(statements, table+sqlplan.List(added, func(_ int, f *bq.FieldSchema) string {
			return "ADD COLUMN IF NOT EXISTS " + quoteName(f.Name) + " " + sqlType(f.Type)
		}))
	}
	if dropped := slices.DeleteFunc(slices.Clone(from.schema), func(f *bq.FieldSchema) bool { return to.field(f.Name) != nil }); len(dropped) > 0 {
		statements = append(statements, table+sqlplan.List(dropped, func(_ int, f *bq.FieldSchema) string { return "DROP COLUMN IF EXISTS " + quoteName(f.Name) }))
	}
	return statements
}

func countRows(name change.Name) string { return "SELECT COUNT(*) FROM " + quoteTable(name) }

func dropTable(name change.Name) string { return "DROP TABLE IF EXISTS " + quoteTable(name) }

func renameTable(from change.Name, to string) string {
	return "ALTER TABLE " + quoteTable(from) + " RENAME TO " + quoteName(to)
}

func renameColumn(table change.Name, r warehouse.Rename) string {
	return "ALTER TABLE " + quoteTable(table) + " RENAME COLUMN " + quoteName(r.From) + " TO " + quoteName(r.To)
}

func widenColumn(table change.Name, name string, to bq.FieldType) string {
	return "ALTER TABLE " + quoteTable(table) + " ALTER COLUMN " + quoteName(name) + " SET DATA TYPE " + sqlType(to)
}
