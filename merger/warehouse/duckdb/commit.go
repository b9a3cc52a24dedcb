package duckdb

import (
	"context"
	"errors"
	"fmt"
	"strings"

	duck "github.com/duckdb/duckdb-go-bindings"
)

// errCheckpointLater means that a reader or a transaction is in the way of a checkpoint.
var errCheckpointLater = errors.New("no checkpoint can be made now")

// commit ends the connection's transaction, with a checkpoint if one is due and the file is not lent.
func (w *Warehouse) commit(c *conn) error {
	if err := w.lender.gate.Acquire(c.ctx, 1); err != nil {
		return context.Cause(c.ctx)
	}
	defer w.lender.gate.Release(1)
	threshold := never
	if w.lender.exclusive(c.instance) {
		threshold = fmt.Sprint(checkpointBytes, "B")
	}
	if err := c.exec("SET checkpoint_threshold = '" + threshold + "'"); err != nil {
		return err
	}
	return c.discardOn(c.exec("COMMIT"))
}

func (w *Warehouse) checkpoint(c *conn) error {
	if err := w.lender.gate.Acquire(c.ctx, 1); err != nil {
		return context.Cause(c.ctx)
	}
	defer w.lender.gate.Release(1)
	if !w.lender.exclusive(c.instance) {
		return errCheckpointLater
	}
	err := c.exec("CHECKPOINT")
	if err != nil && strings.HasPrefix(err.Error(), "TransactionContext Error: Cannot CHECKPOINT") {
		return errCheckpointLater
	}
	if err == nil {
		w.firstRows.checkpointed()
	}
	return c.discardOn(err)
}

// checkpointAlone is for a caller that knows the instance to have no users.
func (w *Warehouse) checkpointAlone(ctx context.Context, in *instance) error {
	c := &conn{ctx: ctx, instance: in}
	if !in.usable() || duck.Connect(in.db, &c.handle) == duck.StateError {
		return errClosed
	}
	defer duck.Disconnect(&c.handle)
	if err := c.exec(use); err != nil {
		return err
	}
	return w.checkpoint(c)
}

// rollBack ends the connection's transaction, even if its context has ended.
func (c *conn) rollBack() {
	c.stop() // an interrupt must not meet the rollback
	c.mu.Lock()
	defer c.mu.Unlock()
	var result duck.Result
	defer duck.DestroyResult(&result)
	if c.instance.usable() && duck.Query(c.handle, "ROLLBACK", &result) == duck.StateError {
		_ = c.discardOn(errors.New(duck.ResultError(&result)))
	}
}

// discardOn discards the instance if there is an error, and returns the error.
func (c *conn) discardOn(err error) error {
	if err != nil {
		c.instance.discard(errors.New("DuckDB's file is being opened again, after a write to it failed"))
	}
	return err
}
