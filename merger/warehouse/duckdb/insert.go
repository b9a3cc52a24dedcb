package duckdb

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// insert adds to the replica what a query selects out of a merge's rows. The query must take each of those by itself.
// It is told which rowids it will meet, as the end of a condition.
//
// DuckDB gives a statement as many threads as its table has committed row groups. So
// the first large batch of a table is read by several scans, into memory, and written from there, a piece at a time.
func (tx *tx) insert(c *warehouse.Change, r *sqlplan.Renderer, m warehouse.Merge, query func(r *sqlplan.Renderer, ids string) string) error {
	first, last, err := tx.newRows(&c.Staging, m.Rows)
	if err != nil || last-first < 8*rowGroup {
		return cmp.Or(err, tx.exec(r.Insert()+query(r, ">= 0")))
	}
	added, writers := tx.staged[c.Staging.Name], tx.w.writers(len(c.Staging.Columns))
	pieces := 1 + added.bytes/added.rows*(last-first)/(tx.w.memory/4)
	var scans []string
	for from, end, step := int64(0), first, (last-first)/(pieces*writers)+1; end <= last; from = end {
		end += step
		scan, ids := *r, fmt.Sprintf("BETWEEN %d AND %d", from, end-1)
		scan.Staged = func([]warehouse.Column, warehouse.Rows) string {
			return "(SELECT *, rowid FROM " + quoteTable(c.Staging.Name) + " WHERE rowid " + ids + ")"
		}
		scans = append(scans, query(&scan, ids))
	}
	for piece := range slices.Chunk(scans, int(writers)) {
		if err := tx.exec(r.Insert() + "WITH piece AS MATERIALIZED (" + strings.Join(piece, " UNION ALL ") + ") FROM piece"); err != nil {
			return err
		}
	}
	return nil
}

// firstNewRow is the least rowid of the rows that a transaction has added.
const firstNewRow = 36028797018960000

// newRows encloses the rowids of a merge's rows among those. Both are 0 unless they are many, and the table had few.
func (tx *tx) newRows(t *warehouse.Staging, rows warehouse.Rows) (first, last int64, _ error) {
	if hidesRowID(t) || tx.staged[t.Name].rows < 8*rowGroup {
		return 0, 0, nil
	}
	large, err := tx.strings(fmt.Sprintf("SELECT table_name FROM duckdb_tables() WHERE schema_name = %s AND table_name = %s AND estimated_size >= %d",
		quoteText(t.Name.Schema), quoteText(t.Name.Table), rowGroup))
	if err != nil || len(large) > 0 {
		return 0, 0, err
	}
	ends := fmt.Sprintf("(rowid), 0) FROM %s g WHERE rowid >= %d AND %s", quoteTable(t.Name), firstNewRow, sqlplan.Selects("g", rows))
	if first, err = tx.number("SELECT COALESCE(min" + ends); err == nil {
		last, err = tx.number("SELECT COALESCE(max" + ends)
	}
	return first, last, err
}

func hidesRowID(t *warehouse.Staging) bool {
	return slices.ContainsFunc(t.Columns, func(c warehouse.Column) bool { return strings.EqualFold(c.Name, "rowid") })
}
