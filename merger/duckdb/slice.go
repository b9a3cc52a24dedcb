package duckdb

import (
	"fmt"
	"math"
	"strconv"

	"millrace/merger"
)

// changeMemory is what a merge takes for each change, with room for the rows that pass through it.
const changeMemory = 256

// slice is the staged changes of a table between two sequences, both included.
type slice struct {
	first, last int64
	// rows is 0 if they were not counted.
	rows int64
}

func (s slice) holds() string {
	if s.last == math.MaxInt64 {
		return fmt.Sprintf("%s >= %d", merger.SequenceColumn, s.first)
	}
	return fmt.Sprintf("%s BETWEEN %d AND %d", merger.SequenceColumn, s.first, s.last)
}

// slices divides the changes from a sequence on, to be merged in turn. A join
// that outgrows the memory takes several times as long, and more than its limit.
func (tx *tx) slices(t *merger.Target, from int64) ([]slice, error) {
	most, all := tx.warehouse.memory/changeMemory, []slice{{first: from, last: math.MaxInt64}}
	if t.Last-from < most {
		return all, nil
	}
	if err := tx.endFeed(); err != nil {
		return nil, err
	}
	query := fmt.Sprintf("SELECT min(%[1]s)::VARCHAR, count(*)::VARCHAR FROM %[2]s WHERE %[3]s GROUP BY %[1]s // %[4]d ORDER BY min(%[1]s)",
		merger.SequenceColumn, quoteTable(t.Staging), all[0].holds(), most/8)
	err := tx.each(query, func(row [][]byte) error {
		first, err := strconv.ParseInt(string(row[0]), 10, 64)
		if err != nil {
			return err
		}
		rows, err := strconv.ParseInt(string(row[1]), 10, 64)
		if open := &all[len(all)-1]; open.rows > 0 && open.rows+rows > most {
			open.last = first - 1
			all = append(all, slice{first: first, last: math.MaxInt64})
		}
		all[len(all)-1].rows += rows
		return err
	})
	return all, err
}
