package duckdb

import (
	"fmt"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// upsert implements sqlplan.Renderer.Upsert. An UPDATE would have the next checkpoint write anew each row group that it touched.
func upsert(r *sqlplan.Renderer, u sqlplan.Upsert) []string {
	s, stored, replica := r.Numbered("s"), r.Stored("r"), quoteTable(r.Replica.Name)
	return []string{
		fmt.Sprintf("CREATE OR REPLACE TEMP TABLE latest AS SELECT s.* FROM (%s) s ANTI JOIN %s r ON %s AND NOT (%s)", u.Rows, replica, r.Same(stored, s), u.Replaces(s, stored)),
		fmt.Sprintf("DELETE FROM %s r USING temp.main.latest s WHERE %s", replica, r.Same(stored, s)),
		r.Insert() + "SELECT " + s.List() + " FROM temp.main.latest s WHERE NOT " + u.Deletes(s),
	}
}

func (tx *tx) merge(c *warehouse.Change, r *sqlplan.Renderer, whole warehouse.Merge) error {
	if err := tx.admit(&c.Staging); err != nil {
		return err
	}
	all, err := tx.slices(&c.Staging, whole.Rows)
	for i := 0; i < len(all) && err == nil; i++ {
		m := all[i].of(whole)
		switch keeps := c.Replica.Retention; {
		case keeps == warehouse.EveryChange && m.Rows.Round == 0:
			err = tx.insert(c, r, m, func(r *sqlplan.Renderer, _ string) string { return r.Appended(m) })
		case len(c.Replica.Key) == 0, keeps == warehouse.EveryVersion, hidesRowID(&c.Staging), keeps != warehouse.LiveRows && m.Rows.Round > 0:
			err = tx.exec(r.Merge(m)...)
		case keeps == warehouse.DeletedRowsToo: // only the keys that have a delete need more than a plain merge
			deleted := r.Numbered("s").Deleted
			err = tx.mergeLatest(c, r, m, "NOT "+deleted)
			if err == nil && !m.Rows.SkipsDeletes {
				err = tx.exec(r.Upsert(sqlplan.Upsert{Rows: r.LastValues(m, "SELECT * FROM ("+r.Changes(m)+") s WHERE "+deleted), Settled: true})...)
			}
		default:
			err = tx.mergeLatest(c, r, m, "TRUE")
		}
	}
	return err
}

// mergeLatest does what sqlplan's merge does for the changes that meet a condition, in a fraction of the time.
//
// The table latest holds only the key, the order and the rowid of each row's last change. That keeps whole rows
// out of memory, and it tells DuckDB how few they are, which would otherwise hash the replica.
func (tx *tx) mergeLatest(c *warehouse.Change, r *sqlplan.Renderer, m warehouse.Merge, condition string) error {
	r = new(*r)
	r.RowID = []string{"rowid"}
	s, stored, replica := r.Numbered("s"), r.Stored("r"), quoteTable(r.Replica.Name)
	identity := r.Identity(s)
	hasKey := func(row sqlplan.Row) string { return sqlplan.Equal(r.Identity(row), sqlplan.Labels("l", identity)) }
	// With an order of text, arg_max would keep a second copy of each.
	later, last := replica, "max(s.o || chr(0) || (s.id0 + 1e17::BIGINT)) AS last, last[:-20] AS o, last[-18:]::BIGINT - 1e17::BIGINT AS id"
	if r.Replica.OrderBy == warehouse.SequenceColumn { // few row groups reach that far, and no other is read
		last = "max(s.o) AS o, arg_max(s.id0, s.o) AS id"
		later = fmt.Sprintf("(FROM %s WHERE %s >= %d)", replica, warehouse.SequenceColumn, m.Rows.From)
	}
	statements := []string{
		fmt.Sprintf("CREATE OR REPLACE TEMP TABLE latest AS SELECT o, id, %s FROM (SELECT %s, %s FROM (%s) s WHERE %s GROUP BY %s) l",
			sqlplan.TermList(sqlplan.Labels("l", identity)), last, sqlplan.Labelled(identity), r.Located(m), condition, sqlplan.TermList(identity)),
	}
	if m.Repeats || r.Replica.OrderBy != warehouse.SequenceColumn {
		statements = append(statements, fmt.Sprintf("DELETE FROM temp.main.latest l USING %s r WHERE %s AND %s >= l.o", later, hasKey(stored), stored.Order))
	}
	if m.Rows.Round > 0 {
		statements = append(statements, fmt.Sprintf("DELETE FROM temp.main.latest l USING (%s) s WHERE %s AND s.o > l.o", r.Tombstones(m), hasKey(s)))
	}
	statements = append(statements, fmt.Sprintf("DELETE FROM %s r USING temp.main.latest l WHERE %s", replica, hasKey(stored)))
	if err := tx.exec(statements...); err != nil {
		return err
	}
	return tx.insert(c, r, m, func(r *sqlplan.Renderer, ids string) string {
		return fmt.Sprintf("SELECT %s FROM (%s) s SEMI JOIN (FROM temp.main.latest WHERE id %s) l ON s.id0 = l.id WHERE NOT %s", s.List(), r.Located(m), ids, s.Deleted)
	})
}
