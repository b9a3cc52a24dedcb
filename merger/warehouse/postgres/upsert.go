package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// upsert implements sqlplan.Renderer.Upsert for a table that has its primary key.
func (rel *relation) upsert(r *sqlplan.Renderer, u sqlplan.Upsert) []string {
	if u.Changes != "" { // the rows then need not be kept between the two statements
		return slices.Concat([]string{rel.remove(r, u, "("+u.Changes+") s", "TRUE")}, byHashing(rel.insert(r, u, "("+u.Rows+") s", "TRUE", "")))
	}
	statement := fmt.Sprintf("WITH s AS MATERIALIZED (%s), removed AS (%s RETURNING 1) %s", u.Rows, rel.remove(r, u, "s", "TRUE"), rel.insert(r, u, "s", afterRemoval, ""))
	if u.ReadsHistory {
		return byHashing(statement)
	}
	return []string{statement}
}

// afterRemoval makes an INSERT wait for the DELETE of its statement, which would otherwise run last.
const afterRemoval = "(SELECT count(*) FROM removed) >= 0"

// remove deletes the stored rows that insert will not update. The new rows are called s.
func (rel *relation) remove(r *sqlplan.Renderer, u sqlplan.Upsert, rows, condition string) string {
	s, stored := r.Numbered("s"), r.Stored("r")
	conditions := []string{condition, u.Replaces(s, stored)}
	if !rel.constrained { // a user's index is checked row by row, so no old version may be there when a new one comes
		conditions = append(conditions, u.Deletes(s))
	}
	for _, part := range r.Replica.Key {
		conditions = append(conditions, stored.Values[part.Index]+" = "+s.Values[part.Index])
	}
	return fmt.Sprintf("DELETE FROM %s r USING %s WHERE %s", quoteTable(r.Replica.Name), rows, strings.Join(conditions, " AND "))
}

// insert takes the rows that meet a condition. If the table's unique index is partial, indexed is its WHERE clause.
func (rel *relation) insert(r *sqlplan.Renderer, u sqlplan.Upsert, rows, condition, indexed string) string {
	s, t, conflict := r.Numbered("s"), &r.Replica, "DO NOTHING"
	if !rel.constrained {
		set := sqlplan.List(t.All(), func(_ int, c warehouse.Column) string { return quoteName(c.Name) + " = excluded." + quoteName(c.Name) })
		conflict = "DO UPDATE SET " + set + " WHERE " + u.Replaces(r.Stored("excluded"), r.Stored("r"))
	}
	return fmt.Sprintf("INSERT INTO %s AS r (%s) SELECT %s FROM %s WHERE %s AND NOT %s ON CONFLICT (%s) %s %s",
		quoteTable(t.Name), sqlplan.Names(r, t.All()), s.List(), rows, condition, u.Deletes(s), keyList(t), indexed, conflict)
}

// upsertIrregular is upsert for a table that has such rows.
func (rel *relation) upsertIrregular(r *sqlplan.Renderer, u sqlplan.Upsert) []string {
	s, stored, t := r.Numbered("s"), r.Stored("r"), &r.Replica
	remove := rel.remove(r, u, "s", "NOT "+irregular(t, s)+" AND NOT "+irregular(t, stored))
	insert := rel.insert(r, u, "s", afterRemoval+" AND NOT "+irregular(t, s), "WHERE NOT "+irregular(t, unqualified(t)))
	return []string{fmt.Sprintf(`WITH s AS MATERIALIZED (%[1]s), removed AS (%[2]s RETURNING 1), inserted AS (%[3]s),
		replaced AS (DELETE FROM %[4]s r USING s WHERE %[5]s AND %[6]s)
		%[7]s SELECT %[8]s FROM s WHERE %[9]s AND NOT %[10]s AND NOT EXISTS (SELECT FROM %[4]s r WHERE %[5]s AND NOT %[6]s)`,
		u.Rows, remove, insert, quoteTable(t.Name), irregular(t, stored)+" AND "+r.Same(stored, s), u.Replaces(s, stored), r.Insert(), s.List(), irregular(t, s), u.Deletes(s))}
}

// upsertInBulk is upsert for a table that has no index yet, or no rows.
func upsertInBulk(r *sqlplan.Renderer, u sqlplan.Upsert) []string {
	s, stored, table := r.Numbered("s"), r.Stored("r"), quoteTable(r.Replica.Name)
	return []string{fmt.Sprintf(`WITH removed AS (DELETE FROM %[1]s r USING (%[2]s) s WHERE %[3]s AND %[4]s)
		%[5]s SELECT %[6]s FROM (%[7]s) s WHERE NOT %[8]s AND NOT EXISTS (SELECT FROM %[1]s r WHERE %[3]s AND NOT (%[4]s))`,
		table, cmp.Or(u.Changes, u.Rows), r.Same(stored, s), u.Replaces(s, stored), r.Insert(), s.List(), u.Rows, u.Deletes(s))}
}
