package duckdb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"millrace/avro"
	"millrace/change"
	"millrace/merger"
)

const (
	ledgerSchema = "_millrace"
	createLedger = `BEGIN;
		CREATE SCHEMA IF NOT EXISTS _millrace;
		CREATE TABLE IF NOT EXISTS _millrace.progress AS SELECT '{"revision":0}' AS state;
		CREATE TABLE IF NOT EXISTS _millrace.tables (source VARCHAR, state VARCHAR);
		COMMIT`
)

// Ledger implements merger.Warehouse.
func (w *Warehouse) Ledger(ctx context.Context) (ledger *merger.Ledger, err error) {
	err = w.with(ctx, func(c *conn) error {
		if err := c.exec("BEGIN TRANSACTION READ ONLY"); err != nil {
			return err
		}
		ledger, err = c.ledger()
		return err
	})
	return ledger, err
}

func (c *conn) ledger() (*merger.Ledger, error) {
	ledger := &merger.Ledger{Tables: map[change.Name]*merger.Target{}}
	err := c.each("SELECT state FROM _millrace.progress", func(row [][]byte) error {
		return json.Unmarshal(row[0], &ledger.Progress)
	})
	if ledger.Format > change.Format {
		return nil, &change.Problem{
			Cause: fmt.Sprintf("the warehouse has format %d, and this build reads up to format %d", ledger.Format, change.Format),
			Fix:   "upgrade Millrace",
		}
	}
	return ledger, errors.Join(err, c.each("SELECT state FROM _millrace.tables", func(row [][]byte) error {
		t := new(merger.Target)
		err := json.Unmarshal(row[0], t)
		ledger.Tables[t.Source] = t
		return err
	}))
}

type tx struct {
	*conn
	warehouse *Warehouse
	batch     avro.Batch
}

// Begin implements merger.Warehouse.
func (w *Warehouse) Begin(ctx context.Context) (merger.Tx, error) {
	c, err := w.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.exec("BEGIN"); err != nil {
		c.close()
		return nil, err
	}
	return &tx{conn: c, warehouse: w}, nil
}

func (tx *tx) Alter(t *merger.Target, a merger.Alteration) error {
	return tx.exec(alterStatements(t, a)...)
}

func (tx *tx) Merge(t *merger.Target, from int64) error { return tx.exec(mergeStatements(t, from)...) }

func (tx *tx) Rebuild(t *merger.Target, backfill int64) error {
	return tx.exec(rebuildStatements(t, backfill)...)
}

func (tx *tx) Drop(t *merger.Target) error { return tx.exec(dropStatement(t)) }

func (tx *tx) Expire(t *merger.Target, through int64) error {
	return tx.exec(expireStatement(t, through))
}

func (tx *tx) Commit(p *merger.Progress, changed []*merger.Target) error {
	stored, err := tx.strings("SELECT state->>'revision' FROM _millrace.progress")
	if err != nil {
		return err
	}
	if len(stored) != 1 || stored[0] != fmt.Sprint(p.Revision-1) {
		return errors.New("the warehouse has moved on since its ledger was read")
	}
	progress, err := json.Marshal(p)
	if err != nil {
		return err
	}
	statements := []string{"UPDATE _millrace.progress SET state = " + quoteText(string(progress))}
	var sources, rows []string
	for _, t := range changed {
		state, err := json.Marshal(t)
		if err != nil {
			return err
		}
		source := quoteText(quoteTable(t.Source))
		sources, rows = append(sources, source), append(rows, "("+source+", "+quoteText(string(state))+")")
	}
	if len(changed) > 0 {
		statements = append(statements,
			"DELETE FROM _millrace.tables WHERE source IN ("+strings.Join(sources, ", ")+")",
			"INSERT INTO _millrace.tables VALUES "+strings.Join(rows, ", "))
	}
	return tx.exec(append(statements, "COMMIT")...)
}

func (tx *tx) Rollback() { tx.close() }
