package duckdb

import (
	"crypto/rand"
	"fmt"
	"strings"

	"millrace/change"
	"millrace/merger"
)

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// quoteTable names the catalog, or a table of a schema called main could be taken for a temporary one.
func quoteTable(n change.Name) string {
	return catalog + "." + quoteName(n.Schema) + "." + quoteName(n.Table)
}

func list[T merger.Column | term](items []T, separator string, format func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(item)
	}
	return strings.Join(parts, separator)
}

func columnNames(t *merger.Target) string {
	return list(t.AllColumns(), ", ", func(c merger.Column) string { return quoteName(c.Name) })
}

// declare names the compression of the metadata's text, which spares DuckDB trying each on every row group.
func declare(c merger.Column) string {
	declaration := quoteName(c.Name) + " " + sqlType(c.Type())
	switch {
	case c.Name == merger.UUIDColumn:
		return declaration + " USING COMPRESSION fsst"
	case c.Source.Name == "" && c.Source.Kind == change.Text:
		return declaration + " USING COMPRESSION dictionary"
	}
	return declaration
}

func createTable(name change.Name, columns []merger.Column) []string {
	return []string{
		"CREATE SCHEMA IF NOT EXISTS " + quoteName(name.Schema),
		fmt.Sprintf("CREATE TABLE %s (%s)", quoteTable(name), list(columns, ", ", declare)),
	}
}

func alterStatements(t *merger.Target, a merger.Alteration) (statements []string) {
	if a.Create {
		return createTable(t.Staging, (&merger.Target{Columns: t.Staged}).AllColumns())
	}
	alter := "ALTER TABLE " + quoteTable(t.Staging)
	for _, r := range a.Rename {
		statements = append(statements, alter+" RENAME COLUMN "+quoteName(r.From)+" TO "+quoteName(r.To))
	}
	for _, c := range a.Widen {
		statements = append(statements, alter+" ALTER COLUMN "+quoteName(c.Name)+" TYPE "+sqlType(c.Type()))
	}
	for _, c := range a.Add {
		statements = append(statements, alter+" ADD COLUMN "+declare(c))
	}
	return statements
}

// term is one of the expressions that together tell a row from all others.
type term struct {
	// of gives it for a table's alias.
	of       func(alias string) string
	nullable bool
}

func columnTerm(name string, nullable bool) term {
	return term{func(alias string) string { return alias + "." + quoteName(name) }, nullable}
}

func (t term) equals() string {
	if t.nullable {
		return " IS NOT DISTINCT FROM "
	}
	return " = "
}

// identity is a table's key or, if it has none, its whole row. A value that the
// warehouse cannot hold is told from another by its original.
func identity(t *merger.Target) (terms []term) {
	if len(t.Key) == 0 {
		for _, c := range t.Columns {
			if !c.Source.Virtual {
				terms = append(terms, columnTerm(c.Name, true))
			}
		}
		return append(terms, columnTerm(merger.OriginalColumn, true))
	}
	for _, part := range t.KeyParts() {
		c := t.Columns[part.Index]
		terms = append(terms, columnTerm(c.Name, part.Nullable))
		if part.Original {
			terms = append(terms, term{func(alias string) string {
				return "json_extract_string(" + alias + "." + merger.OriginalColumn + ", " + pointer(c.Source.Name) + ")"
			}, true})
		}
	}
	if parts := terms; t.Strands() {
		terms = append(terms, term{func(alias string) string {
			return "CASE WHEN " + list(parts, " AND ", func(e term) string { return e.of(alias) + " IS NULL" }) + " THEN " + order(alias) + " END"
		}, true})
	}
	return terms
}

// pointer is the path of a column's original.
func pointer(name string) string {
	return quoteText("/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(name))
}

func grouping(t *merger.Target, alias string) string {
	return list(identity(t), ", ", func(e term) string { return e.of(alias) })
}

// outer names the row that a subquery refers to. If the subquery's table had a JSON column of that name, a dot would take its field.
var outer = quoteName(rand.Text())

// sameRow joins two tables.
func sameRow(t *merger.Target, one, other string) string {
	return list(identity(t), " AND ", func(e term) string { return e.of(one) + e.equals() + e.of(other) })
}

func dropStatement(t *merger.Target) string { return "DROP TABLE IF EXISTS " + quoteTable(t.Replica) }

func expireStatement(t *merger.Target) string {
	return fmt.Sprintf("DELETE FROM %s WHERE %s <= %d", quoteTable(t.Staging), merger.SequenceColumn, t.Expired)
}

func unstageStatement(t *merger.Target, p merger.Part) string {
	statement := fmt.Sprintf("DELETE FROM %s WHERE %s BETWEEN %d AND %d", quoteTable(t.Staging), merger.SequenceColumn, p.From, p.Through)
	if p.Cascades {
		statement += " AND coalesce(" + merger.UUIDColumn + " LIKE " + quoteText(merger.CapturedUUID) + ", true)"
	}
	return statement
}
