package merger_test

import (
	"testing"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/warehousetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	open := func(newRig func(*testing.T) *rig) func(*testing.T) (warehouse.Warehouse, string) {
		return func(t *testing.T) (warehouse.Warehouse, string) {
			r := newRig(t)
			return r.warehouse(), r.options.Names.ReplicaDataset
		}
	}
	seeds := 8
	if testing.Short() {
		seeds = 1
	}
	divisions := []float64{0, 0.3, 1}
	for name, o := range map[string]warehousetest.Options{
		"duckdb":             {Open: open(newDuckDB), Seeds: seeds, Steps: 14, Divisions: divisions},
		"postgres":           {Open: open(newPostgres), Seeds: seeds, Steps: 14, Divisions: divisions},
		"iceberg":            {Open: open(newIceberg), Seeds: seeds, Steps: 14, Divisions: divisions},
		"iceberg, version 3": {Open: open(newDesignedIceberg), Seeds: seeds, Steps: 14, Divisions: divisions[1:]},
		"bigquery":           {Open: open(newBigQuery), Seeds: 2, Steps: 8, Divisions: divisions[:2]},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			warehousetest.Run(t, o)
		})
	}
}
