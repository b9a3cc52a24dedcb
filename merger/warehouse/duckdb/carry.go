package duckdb

import (
	"fmt"
	"strings"

	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// carry spares large rows the upsert, which writes a row anew with all its values.
//
// A row is updated in place if all that changes in it has a fixed size. The next checkpoint
// writes each updated column anew for the whole row group, so that must not be a column of large values.
func (tx *tx) carry(r *sqlplan.Renderer, c warehouse.Carry) error {
	if s, err := tx.sizes(); err != nil {
		return err
	} else if s.widest == 0 {
		return tx.exec(r.Step(c)...)
	}
	const folded = "temp.main.folded"
	if err := tx.exec("CREATE OR REPLACE TEMP TABLE folded AS " + r.Folded(c)); err != nil {
		return err
	}
	// A column that no row sets stays out of the statement, so that it is not even read.
	var unset []bool
	anySet := sqlplan.List(c.Values, func(i int, _ warehouse.Value) string { return "bool_or(" + r.Sets(i) + ")::VARCHAR" })
	err := tx.each("SELECT "+anySet+" FROM "+folded+" f HAVING count(*) > 0", func(row [][]byte) error {
		for _, set := range row {
			unset = append(unset, string(set) != "true")
		}
		return nil
	})
	if err != nil || unset == nil {
		return err
	}
	carried, stored, replica := r.Carried(c), r.Stored("r"), quoteTable(r.Replica.Name)
	hasKey := sqlplan.Equal(r.Identity(stored), sqlplan.Labels("f", r.Identity(stored)))
	assignments, conditions := []string(nil), []string{hasKey}
	for i, column := range r.Replica.All() {
		switch kind := sqlType(column.Type); {
		case i < len(unset) && unset[i]:
		case i < len(unset) && (kind == "VARCHAR" || kind == "BLOB" || kind == "JSON" || strings.HasSuffix(kind, "]")):
			conditions = append(conditions, fmt.Sprintf("(%s)::VARCHAR IS NOT DISTINCT FROM %s::VARCHAR", carried.Values[i], stored.Values[i]))
		default:
			assignments = append(assignments, quoteName(column.Name)+" = "+carried.Values[i])
		}
	}
	err = tx.exec(
		fmt.Sprintf("UPDATE %s r SET %s FROM %s f WHERE %s", replica, strings.Join(assignments, ", "), folded, strings.Join(conditions, " AND ")),
		fmt.Sprintf("DELETE FROM %s f USING %s r WHERE %s AND %s = f.o", folded, replica, hasKey, stored.Order))
	left := false
	if err == nil {
		err = tx.each("SELECT '' FROM "+folded+" LIMIT 1", func([][]byte) error { left = true; return nil })
	}
	if err != nil || !left {
		return err
	}
	return tx.exec(r.Carry(c, folded)...)
}
