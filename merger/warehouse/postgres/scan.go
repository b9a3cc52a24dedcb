package postgres

import (
	"context"
	"encoding/json"
	"fmt"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// Scan implements warehouse.Warehouse.
func (w *Warehouse) Scan(ctx context.Context, q warehouse.Query, visit func(*row.Batch) error) error {
	columns := q.Selected()
	return w.with(ctx, func(c *conn) error {
		result := c.ExecParams(ctx, sqlplan.Select(dialect{}, &q, selected, passes), nil, nil, nil, []int16{1})
		var b row.Batch
		for more := true; more; {
			b.Reset(len(q.Columns))
			vectors := q.Vectors(&b)
			for ; !b.Full(); b.Rows++ {
				if more = result.NextRow(); !more {
					break
				}
				for i, data := range result.Values() {
					if err := addValue(vectors[i], data, columns[i].Type); err != nil {
						return fmt.Errorf("a value of %s %w", columns[i].Name, err)
					}
				}
			}
			if b.Rows == 0 {
				break
			} else if err := visit(&b); err != nil {
				return err
			}
		}
		_, err := result.Close()
		return explain(err)
	})
}

// selected casts every column, so that one that was altered by hand is not misread.
func selected(c warehouse.Column) string {
	value := plain("t."+quoteName(c.Name), c) + "::" + plainType(c.Type)
	if readAsText(c.Kind) {
		return value + "::text"
	}
	return value
}

func passes(c warehouse.Column, among warehouse.Among) string {
	values := make([]string, len(among.Values))
	for i, value := range among.Values {
		values[i] = string(appendEscaped(nil, []byte(value)))
	}
	list, _ := json.Marshal(values) // strings always marshal
	name := "t." + quoteName(c.Name)
	if among.Match == change.Padded || among.Match == change.Caseless {
		name, c.Native = name+`::text COLLATE "C"`, ""
	}
	in := " IN (SELECT " + fromText("u.value", c) + " FROM json_array_elements_text(" + quoteText(string(list)) + ") u)"
	switch among.Match {
	case change.Padded:
		return "rtrim(" + name + ", ' ')" + in
	case change.Caseless:
		return "(lower(" + name + ")" + in + " OR " + name + " ~ " + quoteText(warehouse.Incomparable) + ")"
	}
	return name + in
}
