package duckdb

import (
	"fmt"
	"strconv"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// changeMemory is what a merge takes for each change, with room for the rows that pass through it.
const changeMemory = 256

// slice is some of a merge's sequences, both ends included.
type slice struct {
	first, last int64
	// rows is 0 if they were not counted.
	rows int64
}

// of narrows a merge to the slice.
func (s slice) of(m warehouse.Merge) warehouse.Merge {
	if m.Rows.Round == 0 {
		m.Rows.From, m.Rows.Through = s.first, s.last
	}
	return m
}

// slices divides a merge's changes, to be merged in turn. A join that outgrows the memory takes
// several times as long, and more than its limit. The last sequence is 0 if there is no end.
func (tx *tx) slices(t *warehouse.Staging, rows warehouse.Rows) ([]slice, error) {
	most, all := tx.w.memory/changeMemory, []slice{{first: rows.From, last: rows.Through}}
	if rows.Round > 0 || max(t.Last, tx.staged[t.Name].last)-rows.From < most {
		return all, nil
	}
	if err := tx.endFeed(); err != nil {
		return nil, err
	}
	query := fmt.Sprintf("SELECT min(%[1]s)::VARCHAR, count(*)::VARCHAR FROM %[2]s g WHERE %[3]s GROUP BY %[1]s // %[4]d ORDER BY min(%[1]s)",
		warehouse.SequenceColumn, quoteTable(t.Name), sqlplan.Selects("g", rows), most/8)
	err := tx.each(query, func(row [][]byte) error {
		first, err := strconv.ParseInt(string(row[0]), 10, 64)
		if err != nil {
			return err
		}
		count, err := strconv.ParseInt(string(row[1]), 10, 64)
		if open := &all[len(all)-1]; open.rows > 0 && open.rows+count > most {
			open.last = first - 1
			all = append(all, slice{first: first, last: rows.Through})
		}
		all[len(all)-1].rows += count
		return err
	})
	return all, err
}
