package bigquery

import (
	"fmt"
	"strings"

	bq "cloud.google.com/go/bigquery"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// renderer makes the statements for a replica of some shape.
func (t *table) renderer(replica *shape) *sqlplan.Renderer {
	r := &sqlplan.Renderer{Dialect: dialect{}, Replica: t.Replica, Staging: t.Staging.Name, Staged: t.staged}
	r.Replica.Columns = replica.typed(r.Replica.Columns)
	if t.Replica.Adopted {
		r.Order = func(alias string) string { return templateOrder(&t.Replica, alias) }
	}
	return r
}

// loadedOnly reports whether all of some rows are in the scratch tables.
func (t *table) loadedOnly(rows warehouse.Rows) bool {
	return rows.Round > 0 && rows.FirstRound == 0 || rows.From > t.Staging.Last
}

// staged joins the scratch tables to staging, which is read only for the rows of earlier commits.
func (t *table) staged(columns []warehouse.Column, rows warehouse.Rows) string {
	var parts []string
	for _, s := range t.segments {
		if len(s.tables) > 0 {
			parts = append(parts, s.loaded(columns, true))
		}
	}
	if !t.loadedOnly(rows) || parts == nil {
		names := sqlplan.List(columns, func(_ int, c warehouse.Column) string { return "l." + quoteName(c.Name) })
		parts = append(parts, "SELECT "+names+" FROM "+quoteTable(t.Staging.Name)+" l")
	}
	return "(" + strings.Join(parts, " UNION ALL ") + ")"
}

// bounds are conditions that the replica's rows meet if a merge can change them. It reports whether one is about the column that the replica is partitioned by.
func (t *table) bounds(r *sqlplan.Renderer, m warehouse.Merge) (conditions []string, partitioned bool) {
	if len(t.segments) != 1 || !t.loadedOnly(m.Rows) {
		return nil, false
	}
	s := t.segments[0]
	for _, part := range t.Replica.Key {
		c, v := t.Replica.Columns[part.Index], m.Values[part.Index]
		for _, b := range s.bounds {
			if len(v.From) != 1 || v.From[0] != s.columns[b.column] || v.From[0].Type != c.Type || v.Via != nil {
				continue
			}
			if condition := b.condition(r.Stored("r").Values[part.Index]); condition != "" {
				conditions, partitioned = append(conditions, condition), partitioned || c.Name == t.replica.Partition
			}
		}
	}
	return conditions, partitioned
}

// upsert is a MERGE. If the replica is partitioned by a column that can change, it first looks up the days of the rows that it meets.
func (t *table) upsert(script *script, r *sqlplan.Renderer, m warehouse.Merge, u sqlplan.Upsert) (statements []string) {
	s, stored, table := r.Numbered("s"), r.Stored("r"), quoteTable(t.Replica.Name)
	bounds, partitioned := t.bounds(r, m)
	on := strings.Join(append([]string{r.Same(stored, s)}, bounds...), " AND ")
	if partition := t.replica.Partition; partition != "" && !partitioned {
		variable := fmt.Sprintf("%sdays_%d", reservedPrefix, len(script.variables))
		script.variables = append(script.variables, variable)
		column := "r." + quoteName(partition)
		day := column
		if t.replica.field(partition).Type != bq.DateFieldType {
			day = "DATE(" + column + ")"
		}
		statements = append(statements, fmt.Sprintf("SET %s = ARRAY(SELECT DISTINCT %s FROM %s r JOIN (%s) s ON %s WHERE %s IS NOT NULL)",
			variable, day, table, r.Changes(m), on, column))
		on += fmt.Sprintf(" AND (%s IN UNNEST(%s) OR %s IS NULL)", day, variable, column)
	}
	set := sqlplan.List(stored.Values, func(i int, column string) string { return column + " = " + s.Values[i] })
	return append(statements, fmt.Sprintf("MERGE %[1]s r USING (%[2]s) s ON %[3]s\n"+
		"WHEN MATCHED AND %[4]s AND %[5]s THEN DELETE\nWHEN MATCHED AND %[4]s THEN UPDATE SET %[6]s\nWHEN NOT MATCHED AND NOT %[5]s THEN INSERT (%[7]s) VALUES (%[8]s)",
		table, u.Rows, on, u.Replaces(s, stored), u.Deletes(s), set, sqlplan.Names(r, r.Replica.All()), s.List()))
}
