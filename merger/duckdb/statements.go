package duckdb

import (
	"fmt"
	"strings"

	"millrace/change"
	"millrace/merger"
)

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func quoteTable(n change.Name) string { return quoteName(n.Schema) + "." + quoteName(n.Table) }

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

func declare(c merger.Column) string { return quoteName(c.Name) + " " + sqlType(c.Source.Type) }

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
		statements = append(statements, alter+" ALTER COLUMN "+quoteName(c.Name)+" TYPE "+sqlType(c.Source.Type))
	}
	for _, c := range a.Add {
		statements = append(statements, alter+" ADD COLUMN "+declare(c))
	}
	return statements
}

// term is one of the expressions that together tell a row from all others. In
// its text, the alias of the table goes between before and after.
type term struct {
	before, after string
	nullable      bool
}

func (t term) of(alias string) string { return t.before + alias + "." + t.after }

// identity is a table's key or, if it has none, its whole row. A value that the
// warehouse cannot hold is told from another by its original.
func identity(t *merger.Target) (terms []term) {
	if len(t.Key) == 0 {
		for _, c := range t.Columns {
			if !c.Source.Virtual {
				terms = append(terms, term{after: quoteName(c.Name), nullable: true})
			}
		}
		return append(terms, term{after: merger.OriginalColumn, nullable: true})
	}
	for _, part := range t.KeyParts() {
		c := t.Columns[part.Index]
		terms = append(terms, term{after: quoteName(c.Name), nullable: part.Nullable})
		if part.Original {
			terms = append(terms, term{"json_extract_string(", merger.OriginalColumn + ", " + pointer(c.Source.Name) + ")", true})
		}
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

func sameRow(t *merger.Target, a, b string) string {
	return list(identity(t), " AND ", func(e term) string {
		if e.nullable {
			return e.of(a) + " IS NOT DISTINCT FROM " + e.of(b)
		}
		return e.of(a) + " = " + e.of(b)
	})
}

// staged selects the replica's columns from some rows of staging.
func staged(t *merger.Target, condition string) string {
	return fmt.Sprintf("(SELECT %s FROM %s WHERE %s)", columnNames(t), quoteTable(t.Staging), condition)
}

func logged(t *merger.Target, from int64) string {
	return staged(t, fmt.Sprintf("%s >= %d AND NOT contains(%s, 'backfill')", merger.SequenceColumn, from, merger.ReadMethodColumn))
}

// latest keeps the last change to each key. Finding its sequence first keeps
// whole rows out of memory. The rows that a foreign key has changed share theirs.
func latest(t *merger.Target, changes string) string {
	last := []string{fmt.Sprintf("max(c.%s) AS sequence", merger.SequenceColumn)}
	same := []string{fmt.Sprintf("c.%s = l.sequence", merger.SequenceColumn)}
	for i, e := range identity(t) {
		last, same = append(last, fmt.Sprintf("%s AS k%d", e.of("c"), i)), append(same, fmt.Sprintf("%s IS NOT DISTINCT FROM l.k%d", e.of("c"), i))
	}
	return fmt.Sprintf("(SELECT c.* FROM %[1]s c SEMI JOIN (SELECT %[2]s FROM %[1]s c GROUP BY %[3]s) l ON %[4]s)",
		changes, strings.Join(last, ", "), grouping(t, "c"), strings.Join(same, " AND "))
}

func mergeStatements(t *merger.Target, from int64) []string {
	changes, replica := logged(t, from), quoteTable(t.Replica)
	if len(t.Key) > 0 {
		return []string{fmt.Sprintf(`MERGE INTO %[1]s r USING %[2]s s ON %[3]s
			WHEN MATCHED AND s.%[5]s > r.%[5]s AND s.%[4]s THEN DELETE
			WHEN MATCHED AND s.%[5]s > r.%[5]s THEN UPDATE
			WHEN NOT MATCHED AND NOT s.%[4]s THEN INSERT`,
			replica, latest(t, changes), sameRow(t, "r", "s"), merger.DeletedColumn, merger.SequenceColumn)}
	}
	// Without a key, each delete cancels the oldest copy of its row. All the
	// copies of such rows are taken out, and the survivors put back.
	deletes := fmt.Sprintf("(SELECT * FROM %s WHERE %s)", changes, merger.DeletedColumn)
	hit := fmt.Sprintf("EXISTS (SELECT 1 FROM %s s WHERE %s)", deletes, sameRow(t, "r", "s"))
	return []string{
		fmt.Sprintf(`CREATE TEMP TABLE survivors AS
			SELECT * FROM (SELECT * FROM %[1]s r WHERE %[2]s UNION ALL SELECT * FROM %[3]s) c
			QUALIFY NOT %[4]s AND row_number() OVER (PARTITION BY %[5]s ORDER BY %[4]s, %[6]s) > count_if(%[4]s) OVER (PARTITION BY %[5]s)`,
			replica, hit, changes, merger.DeletedColumn, grouping(t, "c"), merger.SequenceColumn),
		fmt.Sprintf("DELETE FROM %s r WHERE %s", replica, hit),
		fmt.Sprintf("INSERT INTO %s SELECT * FROM temp.main.survivors", replica),
		"DROP TABLE temp.main.survivors",
	}
}

func rebuildStatements(t *merger.Target) []string {
	backfill := t.Base
	statements := append([]string{dropStatement(t)}, createTable(t.Replica, t.AllColumns())...)
	insert := "INSERT INTO " + quoteTable(t.Replica) + " SELECT * FROM "
	rows := staged(t, fmt.Sprintf("%s = %d", merger.SequenceColumn, backfill))
	if len(t.Key) == 0 {
		return append(append(statements, insert+rows), mergeStatements(t, backfill+1)...)
	}
	changes := logged(t, backfill+1)
	return append(statements,
		insert+rows+" b ANTI JOIN "+changes+" s ON "+sameRow(t, "b", "s"),
		insert+latest(t, changes)+" WHERE NOT "+merger.DeletedColumn)
}

func dropStatement(t *merger.Target) string { return "DROP TABLE IF EXISTS " + quoteTable(t.Replica) }

func expireStatement(t *merger.Target) string {
	return fmt.Sprintf("DELETE FROM %s WHERE %s <= %d", quoteTable(t.Staging), merger.SequenceColumn, t.Expired)
}
