package merger_test

import (
	"testing"

	"millrace/change"
)

// aliases are names that the warehouses' statements give to tables.
var aliases = []string{"c", "g", "l", "n", "o", "r", "s", "t"}

func TestColumnsNamedLikeAliases(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		// In DuckDB a dot also takes a field of JSON, so that there a clash would be no error.
		tables := []*change.Table{pair("keyed", change.Int32, 0), pair("keyless", change.Int32)}
		row := func(k, v int) []any {
			values := []any{k, v}
			for range aliases {
				values = append(values, `{"k": 2, "v": 2}`)
			}
			return values
		}
		for _, table := range tables {
			for _, name := range aliases {
				table.Columns = append(table.Columns, change.Column{Name: name, Type: change.Type{Kind: change.JSON}})
			}
			r.start(table)
			r.log(table, change.Insert, row(1, 1)...)
			r.log(table, change.Insert, row(2, 2)...)
		}
		r.cut()
		r.drain()
		for _, table := range tables {
			r.log(table, change.Delete, row(1, 1)...)
		}
		r.cut()
		r.drain()
		r.expect("SELECT k, v FROM replica.keyed UNION ALL SELECT k, v FROM replica.keyless", "2:2 2:2")
	})
}

func TestForeignColumnsNamedLikeAliases(t *testing.T) {
	eachWarehouse(t, func(r *rig) {
		keyless := func(place int64, change string, k int) event {
			fields := []field{typed("v", "int", place)}
			for _, name := range aliases {
				fields = append(fields, logical(name, "string", "json", `"{\"k\":2,\"k0\":2}"`, `{"k":2,"k0":2}`))
			}
			e := at(place, change, k, fields...)
			e.key = nil
			return e
		}
		r.deliver("a.avro", keyless(1, "INSERT", 1), keyless(2, "UPDATE-INSERT", 1), keyless(3, "INSERT", 2), keyless(5, "DELETE", 2))
		r.drain()
		r.options.Datastream.LogicalKey = func(change.Name) []string { return []string{"k"} }
		r.deliver("b.avro", keyless(6, "INSERT", 3), keyless(7, "INSERT", 4), keyless(9, "DELETE", 4))
		r.drain()
		r.deliver("c.avro", keyless(0, "INSERT", 1), keyless(8, "UPDATE-INSERT", 4), keyless(10, "UPDATE-INSERT", 3))
		r.drain()
		r.expect("SELECT k, v FROM replica.t", "1:2 3:10")
	})
}
