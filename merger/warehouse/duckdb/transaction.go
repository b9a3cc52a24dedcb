package duckdb

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

const (
	ledgerSchema = "_millrace"
	createLedger = `CREATE SCHEMA IF NOT EXISTS _millrace;
		CREATE TABLE IF NOT EXISTS _millrace.ledger (name VARCHAR, revision BIGINT, state VARCHAR)`
)

// Entries implements warehouse.Warehouse.
func (w *Warehouse) Entries(ctx context.Context) (entries []warehouse.Entry, err error) {
	err = w.with(ctx, func(c *conn) error {
		entries, err = c.Entries(ctx)
		return err
	})
	return entries, err
}

// Entries returns the ledger as the connection's transaction sees it.
func (c *conn) Entries(context.Context) (entries []warehouse.Entry, err error) {
	err = c.each("SELECT name, revision::VARCHAR, state FROM _millrace.ledger ORDER BY name", func(row [][]byte) error {
		revision, err := strconv.ParseInt(string(row[1]), 10, 64)
		entries = append(entries, warehouse.Entry{Name: string(row[0]), Revision: revision, State: string(row[2])})
		return err
	})
	return entries, err
}

type tx struct {
	*conn
	w *Warehouse

	// batch is the one to decode into, and spare has room for all others.
	batch *row.Batch
	spare chan *row.Batch
	feed  *feed
	fed   change.Name
	// staged is what each staging table has got.
	staged map[change.Name]amount
	// filled sums the shares of those tables.
	filled float64
	// over is true once it has been committed or rolled back.
	over bool
	// caller is the context that it was begun with, which outlasts the connection's.
	caller context.Context
}

// amount is a number of rows, and about the memory that they take as vectors. last is the greatest sequence among them.
type amount struct{ rows, bytes, last int64 }

func (tx *tx) exec(statements ...string) error {
	if err := tx.endFeed(); err != nil {
		return err
	}
	return tx.conn.exec(statements...)
}

func (w *Warehouse) begin(ctx context.Context) (*tx, error) {
	c, err := w.connect(ctx)
	if err != nil {
		return nil, err
	}
	filled, err := w.freeFirstRows(c)
	if err != nil {
		c.close()
		return nil, err
	}
	// Rows that need not keep their order are written by several threads.
	if err := c.exec("SET SESSION preserve_insertion_order = false", "BEGIN"); err != nil {
		c.close()
		return nil, err
	}
	return &tx{conn: c, caller: ctx, w: w, filled: filled, batch: new(row.Batch), spare: make(chan *row.Batch, maxStagers+backlog+1), staged: map[change.Name]amount{}}, nil
}

func (tx *tx) commit(entries []warehouse.Entry) error {
	if err := tx.endFeed(); err != nil {
		return err
	}
	rows := make([]string, len(entries))
	for i, e := range entries {
		rows[i] = fmt.Sprintf("(%s, %d, %s)", quoteText(e.Name), e.Revision, quoteText(e.State))
	}
	given := "(VALUES " + strings.Join(rows, ", ") + ") e(name, revision, state)"
	if moved, err := tx.strings("SELECT name FROM _millrace.ledger l JOIN " + given + " USING (name) WHERE e.revision BETWEEN 1 AND l.revision"); err != nil {
		return err
	} else if len(moved) > 0 {
		return warehouse.ErrConflict
	}
	// The commit may make a checkpoint. What that rewrites should follow the rows that came.
	var staged int64
	for _, added := range tx.staged {
		staged = max(staged, added.rows)
	}
	err := tx.exec(fmt.Sprint("SET max_vacuum_tasks = ", 2+2*staged/rowGroup), `MERGE INTO _millrace.ledger l
		USING (FROM `+given+` WHERE state <> '' QUALIFY revision = max(revision) OVER (PARTITION BY name)) e ON l.name = e.name
		WHEN MATCHED AND e.state = `+quoteText(warehouse.Removed)+` THEN DELETE
		WHEN MATCHED AND e.revision > l.revision THEN UPDATE WHEN NOT MATCHED THEN INSERT`)
	if err == nil {
		err = tx.w.commit(tx.conn)
	}
	tx.over = err == nil
	return err
}

// rollback does nothing once the transaction has committed.
func (tx *tx) rollback() {
	_ = tx.endFeed() // its rows go either way
	if !tx.over {
		tx.over = true
		tx.rollBack()
	}
	tx.close()
	if tx.filled > 1 {
		tx.filled = 0
		// If DuckDB cannot go back to the lower limit yet, the higher stays.
		_ = tx.w.with(tx.caller, func(c *conn) error { return tx.w.limitMemory(c, 0) })
	}
}
