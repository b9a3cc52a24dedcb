package postgres

import (
	"fmt"
	"strings"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// afterRemoval makes an INSERT wait for the DELETE of its statement, which would otherwise run last.
const afterRemoval = "(SELECT count(*) FROM removed) >= 0"

// upsert implements sqlplan.Renderer.Upsert for a table that has its primary key.
func (rel *relation) upsert(r *sqlplan.Renderer, u sqlplan.Upsert) []string {
	remove, insert := rel.upsertRegular(r, u, "TRUE", "TRUE", "")
	return []string{"WITH s AS MATERIALIZED (" + u.Rows + "), removed AS (" + remove + ") " + insert}
}

// upsertRegular gives two statements about the rows called s that meet a condition. The replica's must meet another, and so does its unique index.
func (rel *relation) upsertRegular(r *sqlplan.Renderer, u sqlplan.Upsert, given, stored, indexed string) (remove, insert string) {
	s, old, t := r.Numbered("s"), r.Stored("r"), &r.Replica
	deleted, conditions := "FALSE", []string{given, stored}
	if u.Deletes {
		deleted = s.Deleted
	}
	for _, part := range t.Key {
		conditions = append(conditions, old.Values[part.Index]+" = "+s.Values[part.Index])
	}
	set := sqlplan.List(t.All(), func(_ int, c warehouse.Column) string { return quoteName(c.Name) + " = excluded." + quoteName(c.Name) })
	if u.IfLater {
		conditions = append(conditions, s.Order+" > "+old.Order)
		set += " WHERE " + r.Stored("excluded").Order + " > " + old.Order
	}
	removed, conflict := deleted, "DO UPDATE SET "+set
	if rel.constrained { // a user's index is checked row by row, so no old version may be there when a new one comes
		removed, conflict = "TRUE", "DO NOTHING"
	}
	return fmt.Sprintf("DELETE FROM %s r USING s WHERE %s AND %s RETURNING 1", quoteTable(t.Name), removed, strings.Join(conditions, " AND ")),
		fmt.Sprintf("INSERT INTO %s AS r (%s) SELECT %s FROM s WHERE %s AND %s AND NOT %s ON CONFLICT (%s) %s %s",
			quoteTable(t.Name), sqlplan.Names(r, t.All()), s.List(), afterRemoval, given, deleted, keyList(t), indexed, conflict)
}

// upsertIrregular is upsert for a table that has such rows.
func (rel *relation) upsertIrregular(r *sqlplan.Renderer, u sqlplan.Upsert) []string {
	s, old, t := r.Numbered("s"), r.Stored("r"), &r.Replica
	remove, insert := rel.upsertRegular(r, u, "NOT "+irregular(t, s), "NOT "+irregular(t, old), "WHERE NOT "+irregular(t, unqualified(t)))
	same, later, kept := irregular(t, old)+" AND "+r.Same(old, s), "TRUE", "TRUE"
	if u.IfLater {
		later = s.Order + " > " + old.Order
	}
	if u.Deletes {
		kept = "NOT " + s.Deleted
	}
	return []string{fmt.Sprintf(`WITH s AS MATERIALIZED (%[1]s), removed AS (%[2]s), inserted AS (%[3]s),
		replaced AS (DELETE FROM %[4]s r USING s WHERE %[5]s AND %[6]s)
		%[7]s SELECT %[8]s FROM s WHERE %[9]s AND %[10]s AND NOT EXISTS (SELECT FROM %[4]s r WHERE %[5]s AND NOT %[6]s)`,
		u.Rows, remove, insert, quoteTable(t.Name), same, later, r.Insert(), s.List(), irregular(t, s), kept)}
}
