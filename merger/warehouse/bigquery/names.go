package bigquery

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"millrace/change"
)

// reservedPrefix begins the names of Millrace's own tables and variables.
const reservedPrefix = "_millrace_"

var reservedColumns = []string{
	"_table_", "_file_", "_partition", "_row_timestamp", "__root__", "_colidentifier",
	"_change_sequence_number", "_change_type", "_change_timestamp", "_field_", reservedPrefix,
}

func keep(name string, allowed func(rune) bool) string {
	return strings.Map(func(r rune) rune {
		if allowed(r) {
			return r
		}
		return '_'
	}, name)
}

func inTableName(r rune) bool {
	return r == ' ' || unicode.In(r, unicode.L, unicode.M, unicode.N, unicode.Pc, unicode.Pd)
}

// DatasetName is the nearest name that a dataset can have.
func DatasetName(name string) string {
	return keep(name, func(r rune) bool { return r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) })
}

func tableName(name string) string { return unreserved(keep(name, inTableName), reservedPrefix) }

func columnName(name string) string {
	return unreserved(keep(name, func(r rune) bool { return inTableName(r) || strings.ContainsRune("|&%=+:'<>#", r) }), reservedColumns...)
}

func unreserved(name string, prefixes ...string) string {
	if slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(strings.ToLower(name), p) }) {
		return "x" + name
	}
	return name
}

func quote(text string, mark rune) string {
	var b strings.Builder
	b.WriteRune(mark)
	for _, r := range text {
		switch {
		case r == mark || r == '\\':
			b.WriteString(`\` + string(r))
		case unicode.IsPrint(r):
			b.WriteRune(r)
		default:
			fmt.Fprintf(&b, `\U%08X`, r)
		}
	}
	b.WriteRune(mark)
	return b.String()
}

func quoteName(name string) string { return quote(name, '`') }

func quoteText(text string) string { return quote(text, '\'') }

// quoteTable names a table in the project that runs the job.
func quoteTable(n change.Name) string { return quoteName(n.Schema) + "." + quoteName(n.Table) }
