package duckdb

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	duck "github.com/duckdb/duckdb-go-bindings"
)

// conn is a connection through DuckDB's C interface. database/sql would do for
// statements, but it does not let a batch be copied into DuckDB's vectors.
type conn struct {
	handle   duck.Connection
	ctx      context.Context
	instance *instance
	// stop keeps the context's end from interrupting the connection, and leave lets go of the instance.
	stop  func() bool
	leave func()
	mu    sync.Mutex // keeps an interrupt from meeting a closed connection
}

const use = "USE " + catalog

// connect returns a connection whose statements end with the context.
func (w *Warehouse) connect(ctx context.Context) (*conn, error) {
	ctx, in, leave, err := w.enter(ctx)
	if err != nil {
		return nil, err
	}
	c := &conn{ctx: ctx, instance: in, leave: leave}
	if duck.Connect(in.db, &c.handle) == duck.StateError {
		leave()
		return nil, errors.New("cannot connect to DuckDB")
	}
	c.stop = context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.handle.Ptr != nil {
			duck.Interrupt(c.handle)
		}
	})
	if err := c.exec(use); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// close may be called again.
func (c *conn) close() {
	c.stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handle.Ptr != nil {
		duck.Disconnect(&c.handle)
		c.handle.Ptr = nil
		c.leave()
	}
}

func (w *Warehouse) with(ctx context.Context, work func(*conn) error) error {
	c, err := w.connect(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	return work(c)
}

// invalidated matches what DuckDB answers once it has given up on the file, as after a failed checkpoint.
var invalidated = regexp.MustCompile(`^(FATAL Error|INTERNAL Error|(\w+ Error: |Failed to commit: )*Database "` + catalog + `" has been invalidated)`)

const outOfMemory = "Out of Memory Error"

func (c *conn) failure(message string) error {
	message, _, _ = strings.Cut(message, "\n\nLINE ")
	if invalidated.MatchString(message) {
		return c.discardOn(errors.New(message))
	}
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	// DuckDB's own advice is statements that a user cannot run.
	if cause, _, ok := strings.Cut(message, "This limit was set by the 'max_temp_directory_size'"); ok {
		return fmt.Errorf("%s Fix: free some disk; a query may spill to 1/%d of what is free", strings.TrimSpace(cause), spillShare)
	}
	if cause, _, ok := strings.Cut(message, "\n\nPossible solutions"); ok {
		return errors.New(cause + ". Fix: raise warehouse_memory")
	}
	return errors.New(message)
}

func (c *conn) exec(statements ...string) error {
	for _, statement := range statements {
		if err := context.Cause(c.ctx); err != nil {
			return err
		}
		if err := context.Cause(c.instance.life); err != nil { // the context may not have heard yet
			return err
		}
		var result duck.Result
		var err error
		if duck.Query(c.handle, statement, &result) == duck.StateError {
			err = c.failure(duck.ResultError(&result))
		}
		duck.DestroyResult(&result)
		if err != nil {
			return err
		}
	}
	return nil
}

// each streams the rows of a query whose columns are all text. A NULL is nil,
// and the values are good only during the call.
func (c *conn) each(query string, visit func(row [][]byte) error) error {
	return c.chunks(query, func(chunk duck.DataChunk) error { return visitChunk(chunk, visit) })
}

func (c *conn) chunks(query string, visit func(duck.DataChunk) error) error {
	var statement duck.PreparedStatement
	defer duck.DestroyPrepare(&statement)
	if duck.Prepare(c.handle, query, &statement) == duck.StateError {
		return c.failure(duck.PrepareError(statement))
	}
	var result duck.Result
	defer duck.DestroyResult(&result)
	if duck.ExecutePreparedStreaming(statement, &result) == duck.StateError {
		return c.failure(duck.ResultError(&result))
	}
	for c.ctx.Err() == nil {
		chunk := duck.FetchChunk(result)
		if chunk.Ptr == nil {
			if message := duck.ResultError(&result); message != "" {
				return c.failure(message)
			}
			return nil
		}
		err := visit(chunk)
		duck.DestroyDataChunk(&chunk)
		if err != nil {
			return err
		}
	}
	return context.Cause(c.ctx)
}

func visitChunk(chunk duck.DataChunk, visit func([][]byte) error) error {
	rows, width := int(duck.DataChunkGetSize(chunk)), int(duck.DataChunkGetColumnCount(chunk))
	values, valid := make([][]stringT, width), make([]unsafe.Pointer, width)
	for i := range width {
		v := duck.DataChunkGetVector(chunk, duck.IdxT(i))
		values[i], valid[i] = slots[stringT](v, rows), duck.VectorGetValidity(v)
	}
	row := make([][]byte, width)
	for r := range rows {
		for i := range row {
			if row[i] = nil; valid[i] == nil || duck.ValidityMaskValueIsValid(valid[i], duck.IdxT(r)) {
				row[i] = values[i][r].bytes()
			}
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

// strings returns the first column of a small query.
func (c *conn) strings(query string) (values []string, err error) {
	err = c.each(query, func(row [][]byte) error {
		values = append(values, string(row[0]))
		return nil
	})
	return values, err
}

// number returns the one value of a query.
func (c *conn) number(query string) (int64, error) {
	values, err := c.strings("SELECT (" + query + ")::VARCHAR")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(values[0], 10, 64)
}
