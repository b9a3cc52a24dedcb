// Package query answers users' queries and exports from the embedded warehouse.
//
// Beside a merger, each runs in a process of its own, with its own memory and a bounded share of
// the disk. DuckDB has one pool of memory for all that runs in it, does not count all that a query
// allocates, and can crash. So only a separate process lets a query fail alone.
// TestGreedyQueriesFailAlone in e2e holds it to that.
package query

import (
	"context"
	"io"

	"millrace/merger/warehouse/duckdb"
)

// Request is one of a query and an export.
type Request struct {
	Select *Select `json:"select,omitempty"`
	Export *Export `json:"export,omitempty"`
}

// Run answers it in this process.
func (r Request) Run(ctx context.Context, w *duckdb.Warehouse, out io.Writer) error {
	if r.Select != nil {
		return r.Select.run(ctx, w, out)
	}
	return r.Export.run(ctx, w, out)
}
