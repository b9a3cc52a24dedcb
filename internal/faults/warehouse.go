package faults

import (
	"context"

	"millrace/change/row"
	"millrace/merger/warehouse"
)

// Warehouse passes each operation through a hook. In a commit those are the whole, each load, and the point between the loads and the merges.
type Warehouse struct {
	warehouse.Warehouse
	Hook Hook
}

// Entries implements warehouse.Warehouse.
func (w Warehouse) Entries(ctx context.Context) (entries []warehouse.Entry, err error) {
	err = w.Hook("entries", func() error {
		entries, err = w.Warehouse.Entries(ctx)
		return err
	})
	return entries, err
}

// Scan implements warehouse.Warehouse.
func (w Warehouse) Scan(ctx context.Context, q warehouse.Query, visit func(*row.Batch) error) error {
	return w.Hook("select", func() error { return w.Warehouse.Scan(ctx, q, visit) })
}

// Apply implements warehouse.Warehouse.
func (w Warehouse) Apply(ctx context.Context, c *warehouse.Commit) error {
	for _, change := range c.Changes {
		for i, l := range change.Staging.Loads {
			change.Staging.Loads[i].Read = func(ctx context.Context, stage func(func(*row.Batch) error) error) error {
				return w.Hook("stage", func() error { return l.Read(ctx, stage) })
			}
		}
	}
	entriesOf := c.Entries
	c.Entries = func() (entries []warehouse.Entry, err error) {
		err = w.Hook("merge", func() error {
			entries, err = entriesOf()
			return err
		})
		return entries, err
	}
	return w.Hook("commit", func() error { return w.Warehouse.Apply(ctx, c) })
}
