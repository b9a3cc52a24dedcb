package duckdb

import (
	"errors"
	"io"
	"runtime"

	duck "github.com/duckdb/duckdb-go-bindings"

	"millrace/avro"
	"millrace/change"
	"millrace/merger"
)

// Stage implements merger.Tx.
func (tx *tx) Stage(t *merger.Target, _ string, next func(*avro.Batch) error) error {
	var appender duck.Appender
	defer duck.AppenderDestroy(&appender)
	check := func(state duck.State) error {
		if state == duck.StateError {
			return tx.failure(duck.AppenderError(appender))
		}
		return nil
	}
	if err := check(duck.AppenderCreateExt(tx.handle, catalog, t.Staging.Schema, t.Staging.Table, &appender)); err != nil {
		return err
	}
	columns := t.AllColumns()
	types := make([]duck.LogicalType, len(columns))
	for i, c := range columns {
		if err := check(duck.AppenderAddColumn(appender, c.Name)); err != nil {
			return err
		}
		types[i] = duck.AppenderColumnType(appender, duck.IdxT(i))
		defer duck.DestroyLogicalType(&types[i])
		// fill writes into the vector's memory, so a table that was altered by hand must not get that far.
		if !holds(types[i], c.Source.Type) {
			return &change.Problem{
				Cause: "column " + c.Name + " of " + t.Staging.String() + " is no longer a " + sqlType(c.Source.Type),
				Fix:   "give it that type again",
			}
		}
	}
	chunk := duck.CreateDataChunk(types)
	defer duck.DestroyDataChunk(&chunk)

	for {
		if err := next(&tx.batch); errors.Is(err, io.EOF) {
			return check(duck.AppenderFlush(appender))
		} else if err != nil {
			return err
		}
		if err := tx.makeRoom(&tx.batch); err != nil {
			return err
		}
		var pins runtime.Pinner
		duck.DataChunkReset(chunk)
		for i, values := range merger.Vectors(&tx.batch) {
			fill(duck.DataChunkGetVector(chunk, duck.IdxT(i)), columns[i].Source.Type, values, &pins)
		}
		duck.DataChunkSetSize(chunk, duck.IdxT(tx.batch.Rows))
		err := check(duck.AppendDataChunk(appender, chunk))
		pins.Unpin()
		if err != nil {
			return err
		}
	}
}
