package duckdb

import (
	"errors"
	"fmt"
	"io"
	"slices"

	duck "github.com/duckdb/duckdb-go-bindings"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

const (
	// maxStagers is about as many threads as one decoder keeps busy.
	maxStagers = 4
	// backlog is how many batches may wait for them.
	backlog = 4
	// slotSize is the most that a value takes in a vector.
	slotSize = 16
)

// stage appends rows. The loads that have the same columns share one statement, which ends when another begins.
func (tx *tx) stage(t *warehouse.Staging, columns []warehouse.Column, next func(*row.Batch) error) error {
	if err := tx.admit(t); err != nil {
		return err
	}
	for {
		if err := next(tx.batch); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := tx.makeRoom(tx.batch); err != nil {
			return err
		}
		if tx.feed == nil || tx.fed != t.Name || !slices.Equal(tx.feed.columns[:len(tx.feed.columns)-len(warehouse.Metadata())], columns) {
			if err := tx.beginFeed(t, warehouse.WithMetadata(columns)); err != nil {
				return err
			}
		}
		sum, rows := tx.staged[t.Name], int64(tx.batch.Rows)
		sum.rows, sum.last = sum.rows+rows, max(sum.last, tx.batch.Sequence.Ints[rows-1])
		sum.bytes += int64(tx.batch.Size()) + rows*slotSize*int64(len(tx.feed.columns))
		tx.staged[t.Name] = sum
		select {
		case tx.feed.full <- tx.batch:
		case <-tx.feed.done:
			return tx.endFeed()
		}
		select {
		case tx.batch = <-tx.spare:
		default:
			tx.batch = new(row.Batch)
		}
	}
}

func (tx *tx) beginFeed(t *warehouse.Staging, columns []warehouse.Column) (err error) {
	if err := tx.endFeed(); err != nil {
		return err
	}
	f := &feed{columns: columns, free: tx.spare, full: make(chan *row.Batch, backlog), done: make(chan struct{})}
	if f.types, err = tx.columnTypes(t.Name, f.columns); err != nil {
		return err
	}
	f.seats = make([]seat, tx.w.writers(len(t.Columns)))
	tx.feed, tx.fed = f, t.Name
	f.start(tx.conn, quoteTable(t.Name)+" ("+sqlplan.Names(dialect{}, columns)+")")
	return nil
}

// endFeed waits until all that was staged is in the transaction.
func (tx *tx) endFeed() error {
	f := tx.feed
	if f == nil {
		return nil
	}
	close(f.full)
	<-f.done
	destroy(f.types)
	if tx.feed = nil; f.err != nil {
		return fmt.Errorf("stage rows in %s: %w", tx.fed, f.err)
	}
	return nil
}

// columnTypes are those of a table's columns, which the caller must destroy.
func (c *conn) columnTypes(table change.Name, columns []warehouse.Column) (types []duck.LogicalType, err error) {
	var appender duck.Appender
	defer duck.AppenderDestroy(&appender)
	database, schema := placeOf(table)
	if duck.AppenderCreateExt(c.handle, database, schema, table.Table, &appender) == duck.StateError {
		return nil, c.missing(table, duck.AppenderError(appender))
	}
	for _, column := range columns {
		if duck.AppenderAddColumn(appender, column.Name) == duck.StateError {
			return nil, c.missing(table, duck.AppenderError(appender))
		}
	}
	for i, column := range columns {
		// fill writes into the vector's memory, so a table that was altered by hand must not get that far.
		if types = append(types, duck.AppenderColumnType(appender, duck.IdxT(i))); !holds(types[i], column.Type) {
			destroy(types)
			return nil, &change.Problem{
				Cause: "column " + column.Name + " of " + table.String() + " is no longer a " + sqlType(column.Type),
				Fix:   "give it that type again",
			}
		}
	}
	return types, nil
}

// missing is the error for a table or column that an appender does not find.
func (c *conn) missing(table change.Name, message string) error {
	err := c.failure(message)
	if c.ctx.Err() != nil || !c.instance.usable() {
		return err
	}
	return &change.Problem{Cause: table.String() + " was changed outside Millrace", Err: err, Fix: "undo the change to it"}
}

func destroy(types []duck.LogicalType) {
	for i := range types {
		duck.DestroyLogicalType(&types[i])
	}
}
