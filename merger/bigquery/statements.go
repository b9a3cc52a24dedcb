package bigquery

import (
	"fmt"
	"slices"
	"strings"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
	"millrace/merger"
)

// Within a statement, rows have the columns c0, c1 and so on, with the types of
// staging. So no name of a user's can be taken for one of ours.

func join[T string | merger.Column | *bq.FieldSchema](items []T, format func(int, T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(i, item)
	}
	return strings.Join(parts, ", ")
}

func (s *segment) index(name string) int {
	return slices.IndexFunc(s.columns, func(c merger.Column) bool { return c.Name == name })
}

// at names a metadata column within a statement.
func (s *segment) at(name string) string { return position(s.index(name)) }

// loaded selects the rows of the scratch tables.
func (s *segment) loaded() string {
	tables := make([]string, len(s.tables))
	for i, t := range s.tables {
		tables[i] = "SELECT * FROM " + quoteTable(t)
	}
	return "SELECT " + join(s.columns, func(i int, c merger.Column) string {
		if !s.loads(i) {
			return quoteText(s.stagedAt) + " AS " + position(i)
		} else if value := typed(position(i), c.Type()); value != position(i) {
			return value + " AS " + position(i)
		}
		return position(i)
	}) + " FROM (" + strings.Join(tables, " UNION ALL ") + ")"
}

func (s *segment) insertStaging() string {
	return fmt.Sprintf("INSERT INTO %s (%s) %s", quoteTable(s.target.Staging), join(s.staged, func(_ int, name string) string { return quoteName(name) }), s.loaded())
}

// changes selects the logged rows from a sequence on and, if base is true, the
// rows of the replica's backfill. It reads staging only for those of earlier transactions.
func (s *segment) changes(from int64, base, earlier bool) string {
	condition := func(column func(string) string) string {
		sequence := column(merger.SequenceColumn)
		logged := fmt.Sprintf("%s NOT LIKE '%%backfill%%'", column(merger.ReadMethodColumn))
		if base {
			logged = fmt.Sprintf("(%s = %d OR %s)", sequence, from, logged)
		}
		return fmt.Sprintf(" WHERE %s >= %d AND %s", sequence, from, logged)
	}
	var parts []string
	if earlier || len(s.tables) == 0 {
		parts = append(parts, "SELECT "+join(s.staged, func(i int, name string) string { return "g." + quoteName(name) + " AS " + position(i) })+
			" FROM "+quoteTable(s.target.Staging)+" g"+condition(func(name string) string { return "g." + name }))
	}
	if len(s.tables) > 0 {
		parts = append(parts, "SELECT * FROM ("+s.loaded()+")"+condition(s.at))
	}
	return "(" + strings.Join(parts, " UNION ALL ") + ")"
}

// key lists expressions that together tell a row from all others, given the
// expression for each column. None is NULL, so that a join can be on equality.
func (s *segment) key(column func(int) string, window bool) (terms []string) {
	for _, part := range s.target.KeyParts() {
		c, value := s.columns[part.Index], column(part.Index)
		if s.target.Logical {
			terms = append(terms, "("+value+" IS NULL)")
		}
		if part.Nullable { // the original tells a date's NULL from that day
			value = fmt.Sprintf("IFNULL(%s, %s)", value, anyValue(c.Type()))
		}
		if window && fieldType(c.Type()) == bq.FloatFieldType { // which cannot divide one; adding 0 makes one zero of both
			value = "CAST(" + value + " + 0 AS STRING)"
		}
		if terms = append(terms, value); part.Original {
			terms = append(terms, "IFNULL("+originalOf(column(s.index(merger.OriginalColumn)), c.Source.Name)+", '')")
		}
	}
	if s.target.Strands() {
		absent := column(s.index(merger.OriginalColumn)) + " IS NULL"
		for _, i := range s.target.Key {
			absent += " AND " + column(i) + " IS NULL"
		}
		terms = append(terms, "IF("+absent+", IFNULL("+column(s.index(merger.OrderColumn))+", ''), '')")
	}
	return terms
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

func originalOf(originals, column string) string {
	return fmt.Sprintf("JSON_VALUE(PARSE_JSON(%s)[%s])", originals, quoteText(column))
}

func parseJSON(value string) string { return "PARSE_JSON(" + value + ", wide_number_mode => 'round')" }

// lastBy keeps, for each key, the change that is greatest in a column.
func (s *segment) lastBy(changes, column string) string {
	return fmt.Sprintf("(SELECT * FROM %s WHERE TRUE QUALIFY ROW_NUMBER() OVER (PARTITION BY %s ORDER BY %s DESC) = 1)",
		changes, strings.Join(s.key(position, true), ", "), s.at(column))
}

// content tells apart the rows of a table without a key.
func (s *segment) content(column func(int) string) string {
	var values []string
	for i, c := range s.columns {
		if i < len(s.target.Columns) && !c.Source.Virtual || c.Name == merger.OriginalColumn {
			values = append(values, column(i)+" AS "+position(i))
		}
	}
	return "SHA256(TO_JSON_STRING(STRUCT(" + strings.Join(values, ", ") + ")))"
}

// survives is true, in a window of equal rows, for those that no delete cancels. Each cancels the oldest.
func (s *segment) survives(content string) string {
	return fmt.Sprintf("ROW_NUMBER() OVER (PARTITION BY %[1]s ORDER BY %[2]s, %[3]s) > COUNTIF(%[2]s) OVER (PARTITION BY %[1]s)",
		content, s.at(merger.DeletedColumn), s.at(merger.SequenceColumn))
}

// replica makes the statements for a replica of some shape, from a segment's rows.
type replica struct {
	*segment
	*shape
	// rows, if set, is a query that gives all that it should hold.
	rows string
}

func (r replica) name(i int) string { return quoteName(r.columns[i].Name) }

func (r replica) old(i int) string { return "r." + r.name(i) }

// value is a column of the rows called s, as the replica holds it.
func (r replica) value(i int) string {
	if f := r.field(r.columns[i].Name); f != nil && f.Type == bq.JSONFieldType {
		return parseJSON("s." + position(i))
	}
	return "s." + position(i)
}

func (r replica) list(format func(int) string) string {
	return join(r.columns, func(i int, _ merger.Column) string { return format(i) })
}

// whole selects all that the replica should hold.
func (r replica) whole() string {
	if r.rows != "" {
		return r.rows
	}
	rows, deleted := r.changes(r.target.Base, true, true), r.at(merger.DeletedColumn)
	filter := " s WHERE NOT " + deleted
	if r.target.KeepsDeletes() {
		rows, filter = r.lastBy(rows, merger.SequenceColumn), " s"
	} else if len(r.target.Key) > 0 {
		rows = r.lastBy(rows, merger.SequenceColumn)
	} else {
		filter = " s WHERE TRUE QUALIFY NOT " + deleted + " AND " + r.survives(r.content(position))
	}
	return "SELECT " + r.list(func(i int) string { return r.value(i) + " AS " + r.name(i) }) + " FROM " + rows + filter
}

func (r replica) create(name change.Name, owner string) string {
	return fmt.Sprintf("CREATE OR REPLACE TABLE %s%s OPTIONS (labels = [(%s, %s)]) AS %s", quoteTable(name), r.clauses(), quoteText(label), quoteText(owner), r.whole())
}

func (r replica) refill() []string {
	if r.target.KeepsDeletes() && r.rows == "" {
		return r.softRefill()
	}
	table := quoteTable(r.target.Replica)
	return []string{"TRUNCATE TABLE " + table, fmt.Sprintf("INSERT INTO %s (%s) %s", table, r.list(r.name), r.whole())}
}

func (r replica) insert() string {
	return fmt.Sprintf("THEN INSERT (%s) VALUES (%s)", r.list(r.name), r.list(r.value))
}

// merge applies the logged changes from a sequence on. An adopted row has no sequence.
func (r replica) merge(from int64, earlier bool, variable string) []string {
	changes := r.changes(from, false, earlier)
	if len(r.target.Key) == 0 {
		return []string{r.mergeKeyless(changes, r.insert())}
	}
	newer := fmt.Sprintf("s.%s > IFNULL(r.%s, 0)", r.at(merger.SequenceColumn), merger.SequenceColumn)
	return r.mergeKeyed(changes, r.lastBy(changes, merger.SequenceColumn), newer, !earlier, variable)
}

// mergeKeyed applies the winners among some changes, which may all be within the segment's bounds. If the replica
// is partitioned by a column that can change, it first looks up the days of the rows that they meet, into the variable.
func (r replica) mergeKeyed(changes, winners, newer string, within bool, variable string) (statements []string) {
	table, on := quoteTable(r.target.Replica), []string{r.sameKey(r.old, fresh)}
	bounded := false
	for _, b := range r.bounds {
		if condition := b.condition(r.old(b.column)); condition != "" && within {
			on, bounded = append(on, condition), bounded || r.columns[b.column].Name == r.Partition
		}
	}
	if r.Partition != "" && !bounded {
		column := "r." + quoteName(r.Partition)
		day := column
		if r.field(r.Partition).Type != bq.DateFieldType {
			day = "DATE(" + column + ")"
		}
		statements = append(statements, fmt.Sprintf("SET %s = ARRAY(SELECT DISTINCT %s FROM %s r JOIN %s s ON %s WHERE %s IS NOT NULL)",
			variable, day, table, changes, strings.Join(on, " AND "), column))
		on = append(on, fmt.Sprintf("(%s IN UNNEST(%s) OR %s IS NULL)", day, variable, column))
	}
	deleted := "s." + r.at(merger.DeletedColumn)
	if r.target.KeepsDeletes() {
		deleted = "FALSE"
	}
	return append(statements, fmt.Sprintf("MERGE %[1]s r USING %[2]s s ON %[3]s\n"+
		"WHEN MATCHED AND %[4]s AND %[5]s THEN DELETE\nWHEN MATCHED AND %[4]s THEN UPDATE SET %[6]s\nWHEN NOT MATCHED AND NOT %[5]s %[7]s",
		table, winners, strings.Join(on, " AND "), newer, deleted, r.list(func(i int) string { return r.old(i) + " = " + r.value(i) }), r.insert()))
}

// mergeKeyless lines up the changes with the replica's copies of the rows that they
// delete. An old copy that does not survive is deleted, and a new one that does is inserted.
func (r replica) mergeKeyless(changes, insert string) string {
	sequence, deleted, uuid := r.at(merger.SequenceColumn), r.at(merger.DeletedColumn), r.at(merger.UUIDColumn)
	return fmt.Sprintf(`MERGE %[1]s r USING (
WITH changes AS (SELECT s.*, %[2]s AS content FROM %[3]s s),
copies AS (
SELECT content, %[5]s, %[6]s, %[7]s, FALSE AS old FROM changes UNION ALL
SELECT %[4]s, r.%[8]s, FALSE, r.%[9]s, TRUE FROM %[1]s r WHERE %[4]s IN (SELECT content FROM changes WHERE %[6]s)),
turned AS (SELECT %[7]s AS uuid, old FROM copies WHERE TRUE QUALIFY NOT %[6]s AND (%[10]s) <> old)
SELECT turned.uuid, turned.old, changes.* FROM turned LEFT JOIN changes ON changes.%[7]s = turned.uuid
) s ON r.%[9]s = s.uuid
WHEN MATCHED AND s.old THEN DELETE
WHEN NOT MATCHED %[11]s`,
		quoteTable(r.target.Replica), r.content(r.value), changes, r.content(r.old), sequence, deleted, uuid,
		merger.SequenceColumn, merger.UUIDColumn, r.survives("content"), insert)
}

// alter adds and drops columns. The table keeps its grants and policies.
func (r replica) alter(from *shape) (statements []string) {
	table := "ALTER TABLE " + quoteTable(r.target.Replica) + " "
	if added := slices.DeleteFunc(slices.Clone(r.schema), func(f *bq.FieldSchema) bool { return from.field(f.Name) != nil }); len(added) > 0 {
		statements = append(statements, table+join(added, func(_ int, f *bq.FieldSchema) string {
			return "ADD COLUMN IF NOT EXISTS " + quoteName(f.Name) + " " + sqlType(f.Type)
		}))
	}
	if dropped := slices.DeleteFunc(slices.Clone(from.schema), func(f *bq.FieldSchema) bool { return r.field(f.Name) != nil }); len(dropped) > 0 {
		statements = append(statements, table+join(dropped, func(_ int, f *bq.FieldSchema) string { return "DROP COLUMN IF EXISTS " + quoteName(f.Name) }))
	}
	return statements
}

func countRows(name change.Name) string { return "SELECT COUNT(*) FROM " + quoteTable(name) }

func dropTable(name change.Name) string { return "DROP TABLE IF EXISTS " + quoteTable(name) }

func renameTable(from change.Name, to string) string {
	return "ALTER TABLE " + quoteTable(from) + " RENAME TO " + quoteName(to)
}

func renameColumn(table change.Name, r merger.Rename) string {
	return "ALTER TABLE " + quoteTable(table) + " RENAME COLUMN " + quoteName(r.From) + " TO " + quoteName(r.To)
}

func widenColumn(table change.Name, name string, to bq.FieldType) string {
	return "ALTER TABLE " + quoteTable(table) + " ALTER COLUMN " + quoteName(name) + " SET DATA TYPE " + sqlType(to)
}

func unstage(t *merger.Target, p *merger.Part) string {
	statement := fmt.Sprintf("DELETE FROM %s WHERE %s BETWEEN %d AND %d", quoteTable(t.Staging), merger.SequenceColumn, p.From, p.Through)
	if p.Cascades {
		statement += " AND IFNULL(" + merger.UUIDColumn + " LIKE " + quoteText(merger.CapturedUUID) + ", TRUE)"
	}
	return statement
}

func expire(t *merger.Target) string {
	return fmt.Sprintf("DELETE FROM %s WHERE %s <= %d", quoteTable(t.Staging), merger.SequenceColumn, t.Expired)
}
