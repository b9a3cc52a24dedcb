package duckdb

import (
	"testing"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/warehousetest"
)

// A warehouse that has taken large rows updates some in place.
func TestContractWithLargeRows(t *testing.T) {
	open := func(t *testing.T) (warehouse.Warehouse, string) {
		w, err := Open(t.Context(), Options{Dir: t.TempDir(), Memory: 1e9})
		must(t, err)
		t.Cleanup(func() { must(t, w.Close()) })
		must(t, w.with(t.Context(), func(c *conn) error { return c.exec("UPDATE _millrace.sizes SET widest = 1") }))
		return w, "s"
	}
	seeds := 6
	if testing.Short() {
		seeds = 1
	}
	warehousetest.Run(t, warehousetest.Options{Open: open, Seeds: seeds, Steps: 14, Divisions: []float64{0.5}})
}
