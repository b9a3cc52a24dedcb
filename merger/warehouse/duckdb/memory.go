package duckdb

import (
	"fmt"
	"strconv"

	"millrace/change/row"
)

// DuckDB reads and writes 2,048 rows at a time, and cannot spill their text or
// bytes. So a table of large rows needs room for that many of them, several
// times over, or it could be neither merged nor read. The limit on memory
// follows the large rows that the warehouse has taken.
const (
	// largeRow is the size from which rows are counted.
	largeRow = 16 << 10
	// copies is how many such vectors a merge and its checkpoint can hold at once.
	copies = 6

	// writingMemory is what a commit or a checkpoint cannot spill, for each column of the table that it is writing.
	writingMemory = 400 << 10

	createSizes = "CREATE TABLE IF NOT EXISTS _millrace.sizes AS SELECT 0::BIGINT AS widest, 0::BIGINT AS total"
)

// sizes describes the large rows.
type sizes struct{ widest, total int64 }

func (c *conn) sizes() (s sizes, err error) {
	err = c.each("SELECT widest::VARCHAR, total::VARCHAR FROM _millrace.sizes", func(row [][]byte) error {
		if s.widest, err = strconv.ParseInt(string(row[0]), 10, 64); err == nil {
			s.total, err = strconv.ParseInt(string(row[1]), 10, 64)
		}
		return err
	})
	return s, err
}

// limitMemory allows what the user did, and what the large rows, the table with the most columns and an
// overfilled transaction need. It stops at DuckDB's own default, which is most of the machine or container.
func (w *Warehouse) limitMemory(c *conn, filled float64) error {
	s, err := c.sizes()
	if err != nil {
		return err
	}
	allowed, need := int64(max(1, filled)*float64(w.memory)), copies*min(s.total, row.BatchRows*s.widest)+w.columns.Load()*writingMemory
	limit := max(w.memory, min(max(allowed, allowed-w.memory/2+need), w.ceiling))
	if err := c.exec(fmt.Sprintf("SET memory_limit = '%dB'", limit)); err != nil {
		return err
	}
	w.limit.Store(limit)
	return nil
}

// MemoryLimit is the limit in force, in bytes.
func (w *Warehouse) MemoryLimit() int64 { return w.limit.Load() }

// readerMemory is enough for a reader to replay the write-ahead log, whose first rows it cannot spill either.
func (w *Warehouse) readerMemory() int64 {
	return max(w.MemoryLimit(), int64(w.firstRows.share()*float64(w.memory)))
}

// writers is how many threads may write to a table at once. Each fills blocks of its own for every column.
func (w *Warehouse) writers(columns int) int64 {
	const thread, column = 128 << 20, 1 << 20
	return min(maxStagers, max(1, w.memory/int64(thread+column*columns)))
}

// makeRoom is called with each batch before it is staged.
func (tx *tx) makeRoom(b *row.Batch) error {
	bytes := int64(b.Size())
	if bytes < largeRow*int64(b.Rows) {
		return nil
	}
	if err := tx.endFeed(); err != nil {
		return err
	}
	s, err := tx.sizes()
	if err != nil {
		return err
	}
	s = sizes{max(s.widest, bytes/int64(b.Rows)), s.total + bytes}
	if err := tx.exec(fmt.Sprintf("UPDATE _millrace.sizes SET widest = %d, total = %d", s.widest, s.total)); err != nil {
		return err
	}
	return tx.w.limitMemory(tx.conn, tx.filled)
}
