package merger_test

import (
	"context"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

// intercepting is a warehouse that shows each commit to a function first, which may change or fail it.
type intercepting struct {
	warehouse.Warehouse
	see func(*warehouse.Commit) error
}

func (w intercepting) Apply(ctx context.Context, c *warehouse.Commit) error {
	if err := w.see(c); err != nil {
		return err
	}
	return w.Warehouse.Apply(ctx, c)
}

// intercept holds for the mergers that start later.
func (r *rig) intercept(see func(*warehouse.Commit) error) {
	r.wrap = func(w warehouse.Warehouse) warehouse.Warehouse { return intercepting{w, see} }
}

// eachLoad has the warehouse's loads changed.
func (r *rig) eachLoad(alter func(table change.Name, l *warehouse.Load)) {
	r.intercept(func(c *warehouse.Commit) error {
		for _, change := range c.Changes {
			for i := range change.Staging.Loads {
				alter(change.Source, &change.Staging.Loads[i])
			}
		}
		return nil
	})
}

// refuseLoads has the warehouse refuse the commits that have some loads.
func (r *rig) refuseLoads(cause string, refuses func(table change.Name, part string) bool) {
	r.eachLoad(func(table change.Name, l *warehouse.Load) {
		if refuses(table, l.Part) {
			l.Read = func(context.Context, func(func(*row.Batch) error) error) error {
				return &change.Problem{Cause: cause, Fix: "undo that"}
			}
		}
	})
}
