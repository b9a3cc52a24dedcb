package schema

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
)

// arrayElements are the types of PostgreSQL's whose arrays keep their type. An array of a domain has its elements' kind.
var arrayElements = regexp.MustCompile(`^(smallint|uuid|inet|cidr|macaddr8?|jsonb?)\[\]$`)

var kindElements = map[change.Kind]string{
	change.Bool: "boolean", change.Int32: "integer", change.Int64: "bigint", change.Float: "real", change.Double: "double precision", change.Text: "text",
}

// Native is the type of PostgreSQL's that is closer to a source's column than its kind says. It is empty if there is none.
func Native(c change.Column) string {
	numbers, _ := avro.ArrayOf(change.Column{Form: avro.FormNumber})
	switch element := avro.Element(c.Form); {
	case c.Kind == change.Text && c.SourceType == "uuid":
		return "uuid"
	case c.Kind == change.Text && c.Form == avro.FormInterval:
		return "interval"
	case c.Kind == change.Text && c.Form == avro.FormNumber:
		return "numeric"
	case c.Kind != change.JSON:
		return ""
	case c.Form == numbers:
		return "numeric[]"
	case element != "" && arrayElements.MatchString(c.SourceType):
		return c.SourceType
	case kindElements[element] != "":
		return kindElements[element] + "[]"
	case element != "" || c.SourceType == "jsonb" || c.Form == "" && c.SourceType == "json": // MySQL's has no spelling of its own either
		return "jsonb"
	}
	return ""
}

var uuidForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// FitsNative reports whether text that a user or a script has given is a value of a column's native type.
func FitsNative(c change.Column, text string) bool {
	switch native := Native(c); {
	case native == "uuid":
		return uuidForm.MatchString(text)
	case native == "numeric":
		return row.IsNumber(text)
	case native == "interval":
		months, days, micros, ok := avro.ParseInterval([]byte(text))
		return ok && string(avro.AppendInterval(nil, months, days, micros)) == text
	case strings.HasSuffix(native, "[]"):
		return json.Valid([]byte(text)) && strings.HasPrefix(text, "[")
	}
	return true
}

// Describe names a column's type for a user.
func Describe(c change.Column) string {
	if native := Native(c); native != "" {
		return native
	} else if c.Kind == change.Decimal {
		return fmt.Sprintf("decimal(%d,%d)", c.Precision, c.Scale)
	}
	return string(c.Kind)
}
