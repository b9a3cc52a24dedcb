package duckdb

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"millrace/change"
	"millrace/merger/state"
)

// Snapshot is every replica as of one cut.
type Snapshot struct {
	conn    *conn
	scratch string
	// Tables are those that have a replica, by their source's name.
	Tables []*state.Table
}

// Snapshot runs work on a snapshot. Merges go on meanwhile.
func (w *Warehouse) Snapshot(ctx context.Context, work func(*Snapshot) error) error {
	return w.with(ctx, func(c *conn) error {
		if err := w.beginReading(c); err != nil {
			return err
		}
		ledger, err := state.Read(ctx, c, state.Whole)
		if err != nil {
			return err
		}
		if ledger.Midway() {
			return &change.Problem{Cause: "a merge of many tables was interrupted, so they are not all at the same cut", Fix: "let millrace run finish it"}
		}
		s := &Snapshot{conn: c, scratch: w.scratch}
		for _, t := range ledger.Own() {
			if t.Exists {
				s.Tables = append(s.Tables, t)
			}
		}
		return work(s)
	})
}

// Rows sends a replica to a result.
func (s *Snapshot) Rows(t *state.Table, result Result) error {
	return s.conn.present(quoteTable(t.Replica), result)
}

// Parquet writes a replica as a Parquet file.
func (s *Snapshot) Parquet(t *state.Table, out io.Writer) (err error) {
	dir, err := os.MkdirTemp(s.scratch, "export")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "table.parquet")

	var columns []string
	err = s.conn.each("SELECT column_name, column_type FROM (DESCRIBE "+quoteTable(t.Replica)+")", func(row [][]byte) error {
		name := quoteName(string(row[0]))
		if string(row[1]) == "INTERVAL" { // Parquet's own has no sign, and only milliseconds
			name = "epoch_us(" + name + ") AS " + name
		}
		columns = append(columns, name)
		return nil
	})
	if err != nil {
		return err
	}
	query := "SELECT " + strings.Join(columns, ", ") + " FROM " + quoteTable(t.Replica)
	if err := s.conn.exec("COPY (" + query + ") TO " + quoteText(path) + " (FORMAT parquet)"); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(out, file)
	return err
}
