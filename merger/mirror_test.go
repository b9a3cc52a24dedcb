package merger_test

import (
	"context"
	"io"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/duckdb"
)

// mirror copies the Iceberg tables into a new DuckDB file, since the warehouse has no SQL. Other engines read them in e2e/iceberg.
func (r *rig) mirror() *duckdb.Warehouse {
	from := r.openIceberg()
	defer func() { must(r.T, from.Close()) }()
	l, err := state.Read(r.Context(), from, state.Whole)
	must(r.T, err)
	commit := &warehouse.Commit{Entries: func() ([]warehouse.Entry, error) {
		return []warehouse.Entry{{Name: "copy", Revision: 1, State: "{}"}}, nil
	}}
	add := func(name change.Name, columns []warehouse.Column) {
		var batches [][]byte
		must(r.T, from.Scan(r.Context(), warehouse.Query{Table: name, Columns: columns}, func(b *row.Batch) error {
			batches = append(batches, b.AppendRaw(nil))
			return nil
		}))
		read := func(_ context.Context, stage func(func(*row.Batch) error) error) error {
			return stage(func(b *row.Batch) error {
				if len(batches) == 0 {
					return io.EOF
				}
				b.SetRaw(batches[0])
				batches = batches[1:]
				return nil
			})
		}
		staging := warehouse.Staging{Name: name, Columns: columns, Create: true, Loads: []warehouse.Load{{Columns: columns, Read: read}}}
		commit.Changes = append(commit.Changes, &warehouse.Change{Staging: staging})
	}
	for _, t := range l.Tables {
		if t.Staged != nil {
			add(t.Staging, schema.InStaging(t.Staged))
		}
		if t.Exists {
			add(t.Replica, t.ReplicaTable().Columns)
		}
	}
	to, err := duckdb.Open(r.Context(), duckdb.Options{Dir: r.TempDir(), Memory: 1e9})
	must(r.T, err)
	must(r.T, to.Apply(r.Context(), commit))
	return to
}
