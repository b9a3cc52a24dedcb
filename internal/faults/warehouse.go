package faults

import (
	"context"

	"millrace/avro"
	"millrace/merger"
)

// Warehouse passes each operation through a hook.
type Warehouse struct {
	merger.Warehouse
	Hook Hook
}

// Entries implements merger.Warehouse.
func (w Warehouse) Entries(ctx context.Context) (entries []merger.Entry, err error) {
	err = w.Hook("entries", func() error {
		entries, err = w.Warehouse.Entries(ctx)
		return err
	})
	return entries, err
}

// Read implements merger.Warehouse.
func (w Warehouse) Read(ctx context.Context, s merger.Selection, visit func(*avro.Batch) error) error {
	return w.Hook("select", func() error { return w.Warehouse.Read(ctx, s, visit) })
}

// Begin implements merger.Warehouse.
func (w Warehouse) Begin(ctx context.Context, turn merger.Turn) (begun merger.Tx, err error) {
	err = w.Hook("begin", func() error {
		begun, err = w.Warehouse.Begin(ctx, turn)
		return err
	})
	if err == nil {
		return tx{begun, w.Hook}, nil
	} else if begun != nil {
		begun.Rollback()
	}
	return nil, err
}

type tx struct {
	merger.Tx
	hook Hook
}

func (x tx) Move(moves []merger.Move) error {
	return x.hook("move", func() error { return x.Tx.Move(moves) })
}

func (x tx) Alter(t *merger.Target, a merger.Alteration) error {
	return x.hook("alter", func() error { return x.Tx.Alter(t, a) })
}

func (x tx) Stage(t *merger.Target, piece string, next func(*avro.Batch) error) error {
	return x.hook("stage", func() error { return x.Tx.Stage(t, piece, next) })
}

func (x tx) Merge(t *merger.Target, from int64) error {
	return x.hook("merge", func() error { return x.Tx.Merge(t, from) })
}

func (x tx) Rebuild(t *merger.Target) error {
	return x.hook("rebuild", func() error { return x.Tx.Rebuild(t) })
}

func (x tx) Reconcile(t *merger.Target, r merger.Reconciliation) error {
	return x.hook("reconcile", func() error { return x.Tx.Reconcile(t, r) })
}

func (x tx) Drop(t *merger.Target) error {
	return x.hook("drop", func() error { return x.Tx.Drop(t) })
}

func (x tx) Expire(t *merger.Target) error {
	return x.hook("expire", func() error { return x.Tx.Expire(t) })
}

func (x tx) Unstage(t *merger.Target, p merger.Part) error {
	return x.hook("unstage", func() error { return x.Tx.Unstage(t, p) })
}

func (x tx) Commit(entries []merger.Entry) error {
	return x.hook("commit", func() error { return x.Tx.Commit(entries) })
}
