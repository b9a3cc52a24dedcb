package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func quoteTable(n change.Name) string { return quoteName(n.Schema) + "." + quoteName(n.Table) }

// plainTypes are spelt as the server's format_type does.
var plainTypes = map[change.Kind]string{
	change.Bool: "boolean", change.Int32: "integer", change.Int64: "bigint", change.Uint64: "numeric(20,0)", change.Bits64: "numeric(20,0)",
	change.Float: "real", change.Double: "double precision", change.Text: "text", change.JSON: "json", change.Bytes: "bytea", change.Date: "date",
	change.DateTime: "timestamp without time zone", change.Timestamp: "timestamp with time zone", change.Time: "time without time zone", change.Duration: "interval",
}

// plainType is the one that staging has.
func plainType(t change.Type) string {
	if t.Kind == change.Decimal {
		return fmt.Sprintf("numeric(%d,%d)", t.Precision, t.Scale)
	}
	return plainTypes[t.Kind]
}

func declare(_ int, c warehouse.Column) string {
	if c.Name == warehouse.OrderColumn && c.Kind == change.Text {
		return quoteName(c.Name) + ` text COLLATE "C"`
	}
	return quoteName(c.Name) + " " + dialect{}.Type(c)
}

// dialect implements sqlplan.Dialect.
type dialect struct{}

func (dialect) Name(name string) string        { return quoteName(name) }
func (dialect) Table(name change.Name) string  { return quoteTable(name) }
func (dialect) Text(text string) string        { return quoteText(text) }
func (dialect) Type(c warehouse.Column) string { return cmp.Or(c.Native, plainType(c.Type)) }

func (dialect) Constant(text string, c warehouse.Column) string {
	return fromText(quoteText(string(appendEscaped(nil, []byte(text))))+"::text", c)
}

// fromText converts what row.Vector.Text prints.
func fromText(text string, c warehouse.Column) string {
	switch {
	case c.Native != "":
		return nativeText(text, c) + "::" + c.Native
	case c.Kind == change.Bytes:
		return "decode(" + text + ", 'base64')"
	case c.Kind == change.Duration: // version 14 parses no more microseconds than 32 bits hold
		return "(" + text + "::bigint * interval '1 microsecond')"
	}
	return text + "::" + plainType(c.Type)
}

// bareArray reports whether no element of such an array needs quoting.
func bareArray(native string) bool {
	return slices.Contains([]string{"boolean[]", "smallint[]", "integer[]", "bigint[]", "real[]", "double precision[]"}, native)
}

// nativeText turns the text of a plain value into that of its native type.
func nativeText(text string, c warehouse.Column) string {
	switch {
	case c.Native == "jsonb": // which has no zero byte either
		return fmt.Sprintf(`replace(replace(replace(%s, '\\', chr(1)), '\u0000', '%c'), chr(1), '\\')`, text, zeroByte)
	case bareArray(c.Native) || c.Native == "numeric[]" || c.Native == "uuid[]":
		return "translate(" + text + ", '[]', '{}')"
	case strings.HasSuffix(c.Native, "[]"):
		return "_millrace.array_literal(" + text + ")"
	}
	return text
}

// plain undoes the conversion to a column's native type.
func plain(value string, c warehouse.Column) string {
	switch {
	case c.Native == "":
		return value
	case bareArray(c.Native):
		return "to_json(" + value + ")"
	case strings.HasSuffix(c.Native, "[]"):
		return "to_json(" + value + "::text::text[])"
	}
	return value + "::" + plainType(c.Type)
}

// tryCast takes text, and one or more types with :: between them.
func tryCast(text, casts string) string {
	return fmt.Sprintf("(CASE WHEN _millrace.converts(%[1]s, %[2]s) THEN %[1]s::%[3]s END)", text, quoteText(casts), casts)
}

func (d dialect) Convert(value string, from, to warehouse.Column) string {
	if d.Type(from) == d.Type(to) {
		return value
	}
	value = convertPlain(plain(value, from), from.Type, to.Type)
	switch {
	case to.Native == "":
		return value
	case from.Checked && from.Type == to.Type:
		return nativeText(value+"::text", to) + "::" + to.Native
	}
	return tryCast(nativeText(value+"::text", to), to.Native)
}

func convertPlain(value string, from, to change.Type) string {
	widens := row.Join(change.Column{Type: to}, change.Column{Type: from}).Type == to
	switch target := plainType(to); {
	case plainType(from) == target:
		return value
	case from.Kind == change.Bytes:
		return "translate(encode(" + value + ", 'base64'), chr(10), '')"
	case to.Kind == change.Bytes:
		return "convert_to(" + value + "::text, 'UTF8')"
	case widens || from.Kind.Dated() && to.Kind.Dated():
		return value + "::" + target
	case row.Numeric(from) && !row.Floating(to):
		return tryCast(value+"::text", "numeric::"+target)
	default:
		return tryCast(value+"::text", target)
	}
}

func (dialect) Member(originals, name string) string {
	return "(" + originals + " ->> " + quoteText(name) + ")"
}

func (dialect) Object(members []string) string {
	return "NULLIF('{' || array_to_string(ARRAY[" + strings.Join(members, ", ") + "]::text[], ',') || '}', '{}')::json"
}

// Last takes an array as text, since there are no arrays of arrays.
func (dialect) Last(value string, c warehouse.Column, order, condition string) string {
	if strings.HasSuffix(c.Native, "[]") {
		return dialect{}.Last(value+"::text", warehouse.Column{}, order, condition) + "::" + c.Native
	}
	return fmt.Sprintf("((array_agg(%s ORDER BY %s DESC) FILTER (WHERE %s))[1])", value, order, condition)
}

// Terms are never NULL, since the server can neither hash nor index IS NOT DISTINCT FROM.
func (dialect) Terms(value string, _ warehouse.Column, nullable bool) []sqlplan.Term {
	if !nullable {
		return []sqlplan.Term{{SQL: value}}
	}
	return []sqlplan.Term{{SQL: "(" + value + " IS NULL)"}, {SQL: "COALESCE(" + value + "::text, '')"}}
}

func (dialect) Content(values []string, _ []warehouse.Column) []sqlplan.Term {
	return []sqlplan.Term{{SQL: "sha256(convert_to(ROW(" + strings.Join(values, ", ") + ")::text, 'UTF8'))"}}
}
