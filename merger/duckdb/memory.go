package duckdb

import (
	"fmt"
	"strconv"

	"millrace/avro"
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

// limitMemory allows what the user did, and what the large rows need. It stops
// at DuckDB's own default, which is most of the machine or container.
func (w *Warehouse) limitMemory(c *conn, s sizes) error {
	need := copies * min(s.total, avro.BatchRows*s.widest)
	return c.exec(fmt.Sprintf("SET memory_limit = '%dB'", max(w.memory, min(w.memory/2+need, w.ceiling))))
}

// makeRoom is called with each batch before it is staged.
func (tx *tx) makeRoom(b *avro.Batch) error {
	bytes := int64(b.Size())
	if bytes < largeRow*int64(b.Rows) {
		return nil
	}
	s, err := tx.sizes()
	if err != nil {
		return err
	}
	s = sizes{max(s.widest, bytes/int64(b.Rows)), s.total + bytes}
	if err := tx.exec(fmt.Sprintf("UPDATE _millrace.sizes SET widest = %d, total = %d", s.widest, s.total)); err != nil {
		return err
	}
	return tx.warehouse.limitMemory(tx.conn, s)
}
