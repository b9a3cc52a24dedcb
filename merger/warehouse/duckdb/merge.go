package duckdb

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// upsert implements sqlplan.Renderer.Upsert. An UPDATE would have the next checkpoint write anew each row group that it touched.
func upsert(r *sqlplan.Renderer, u sqlplan.Upsert) []string {
	s, stored, replica := r.Numbered("s"), r.Stored("r"), quoteTable(r.Replica.Name)
	rows, insert := "("+u.Rows+") s", r.Insert()+"SELECT "+s.List()+" FROM temp.main.latest s"
	if u.IfLater {
		rows += fmt.Sprintf(" ANTI JOIN %s r ON %s AND %s >= %s", replica, r.Same(stored, s), stored.Order, s.Order)
	}
	if u.Deletes {
		insert += " WHERE NOT " + s.Deleted
	}
	return []string{
		"CREATE OR REPLACE TEMP TABLE latest AS SELECT s.* FROM " + rows,
		fmt.Sprintf("DELETE FROM %s r USING temp.main.latest s WHERE %s", replica, r.Same(stored, s)),
		insert,
	}
}

func (tx *tx) merge(c *warehouse.Change, r *sqlplan.Renderer, whole warehouse.Merge) error {
	if err := tx.admit(&c.Staging); err != nil {
		return err
	}
	all, err := tx.slices(&c.Staging, whole.Rows)
	for i := 0; i < len(all) && err == nil; i++ {
		m := all[i].of(whole)
		lossy := slices.ContainsFunc(m.Values, func(v warehouse.Value) bool { return v.Required })
		switch keeps := c.Replica.Retention; {
		case len(c.Replica.Key) == 0, keeps == warehouse.EveryChange, lossy, keeps == warehouse.DeletedRowsToo && m.Rows.Round > 0:
			err = tx.exec(r.Merge(m)...)
		case keeps == warehouse.DeletedRowsToo: // only the keys that have a delete need more than a plain merge
			deleted := r.Numbered("s").Deleted
			err = tx.mergeLatest(c, r, m, all[i], "NOT "+deleted)
			if err == nil {
				err = tx.exec(r.Upsert(sqlplan.Upsert{Rows: r.LastValues(m, "SELECT * FROM ("+r.Changes(m)+") s WHERE "+deleted)})...)
			}
		default:
			err = tx.mergeLatest(c, r, m, all[i], "TRUE")
		}
	}
	return err
}

// mergeLatest does what sqlplan's merge does for the changes that meet a condition, in a fraction of the time.
//
// The table latest holds only the key and the order of each row's last change. That keeps whole rows
// out of memory, and it tells DuckDB how few they are, which would otherwise hash the replica.
func (tx *tx) mergeLatest(c *warehouse.Change, r *sqlplan.Renderer, m warehouse.Merge, part slice, condition string) error {
	s, stored, replica := r.Numbered("s"), r.Stored("r"), quoteTable(r.Replica.Name)
	identity := r.Identity(s)
	hasKey := func(row sqlplan.Row) string { return sqlplan.Equal(r.Identity(row), sqlplan.Labels("l", identity)) }
	later := replica
	if r.Replica.OrderBy == warehouse.SequenceColumn { // few row groups reach that far, and no other is read
		later = fmt.Sprintf("(FROM %s WHERE %s >= %d)", replica, warehouse.SequenceColumn, m.Rows.From)
	}
	statements := []string{
		fmt.Sprintf("CREATE OR REPLACE TEMP TABLE latest AS SELECT max(s.o) AS o, %s FROM (%s) s WHERE %s GROUP BY ALL", sqlplan.Labelled(identity), r.Changes(m), condition),
		fmt.Sprintf("DELETE FROM temp.main.latest l USING %s r WHERE %s AND %s >= l.o", later, hasKey(stored), stored.Order),
	}
	if m.Rows.Round > 0 {
		statements = append(statements, fmt.Sprintf("DELETE FROM temp.main.latest l USING (%s) s WHERE %s AND s.o > l.o", r.Tombstones(m), hasKey(s)))
	}
	statements = append(statements, fmt.Sprintf("DELETE FROM %s r USING temp.main.latest l WHERE %s", replica, hasKey(stored)))
	if err := tx.exec(statements...); err != nil {
		return err
	}
	// The rows that a foreign key has changed share their sequence, so it takes the key as well to find one.
	survivors := func(m warehouse.Merge) string {
		distinct := ""
		if m.Rows.Round > 0 {
			distinct = "DISTINCT ON (" + sqlplan.TermList(identity) + ") "
		}
		return fmt.Sprintf("SELECT %s%s FROM (%s) s SEMI JOIN temp.main.latest l ON s.o = l.o AND %s WHERE NOT %s", distinct, s.List(), r.Changes(m), hasKey(s), s.Deleted)
	}
	pieces, err := tx.scans(&c.Staging, part)
	if pieces == nil || m.Rows.Round > 0 {
		return cmp.Or(err, tx.exec(r.Insert()+survivors(m)))
	}
	for i := 0; i < len(pieces) && err == nil; i++ {
		var scans []string
		for _, scan := range pieces[i] {
			scans = append(scans, survivors(scan.of(m)))
		}
		err = tx.exec(r.Insert() + "WITH survivors AS MATERIALIZED (" + strings.Join(scans, " UNION ALL ") + ") FROM survivors")
	}
	return err
}

// scans divides a slice further, or returns nil.
//
// DuckDB gives a statement as many threads as its table has committed row groups. So
// the first large batch of a table is read by several scans, into memory, and written from there, a piece at a time.
func (tx *tx) scans(t *warehouse.Staging, s slice) (pieces [][]slice, _ error) {
	added := tx.staged[t.Name]
	last, rows := cmp.Or(s.last, max(t.Last, added.last)), min(cmp.Or(s.rows, added.rows), added.rows)
	if min(rows, last-s.first) < 8*rowGroup {
		return nil, nil
	}
	large, err := tx.strings(fmt.Sprintf("SELECT table_name FROM duckdb_tables() WHERE schema_name = %s AND table_name = %s AND estimated_size >= %d",
		quoteText(t.Name.Schema), quoteText(t.Name.Table), rowGroup))
	if err != nil || len(large) > 0 {
		return nil, err
	}
	writers := tx.w.writers(len(t.Columns))
	count := 1 + added.bytes/added.rows*rows/(tx.w.memory/2)
	var all []slice
	for first, step := s.first, (last-s.first)/(count*writers)+1; first <= last; first += step {
		all = append(all, slice{first: first, last: min(last, first+step-1)})
	}
	return slices.Collect(slices.Chunk(all, int(writers))), nil
}
