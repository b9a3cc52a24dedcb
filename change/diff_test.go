package change

import (
	"strings"
	"testing"
)

func TestDiffNamesColumnsAndTypes(t *testing.T) {
	table := func(name string, key int, columns ...string) *Table {
		table := &Table{Name: Name{"shop", name}, Key: []int{key}}
		for _, c := range columns {
			name, sourceType, _ := strings.Cut(c, " ")
			table.Columns = append(table.Columns, Column{Name: name, SourceType: sourceType})
		}
		return table
	}
	before := table("orders", 0, "id int", "note text")
	for want, c := range map[string]struct {
		after   *Table
		origins []Origin
	}{
		"":                                       {before, Unmoved(2)},
		"Added the column total (decimal(9,2))":  {table("orders", 1, "total decimal(9,2)", "id int", "note text"), []Origin{{Column: Added}, {Column: 0}, {Column: 1}}},
		"Dropped the column note (text)":         {table("orders", 0, "id int"), Unmoved(1)},
		"Renamed the column note to memo (text)": {table("orders", 0, "id int", "memo text"), Unmoved(2)},
		"Renamed the table from shop.orders":     {table("sales", 0, "id int", "note text"), Unmoved(2)},
		"Changed the order of the columns":       {table("orders", 1, "note text", "id int"), nil},
		"Changed the column id from int to bigint; Changed the key from (id) to (note)": {table("orders", 1, "id bigint", "note text"), nil},
		"Added the column memo (text); Dropped the column note (text)":                  {table("orders", 0, "id int", "memo text"), nil},
	} {
		if got := strings.Join(Diff(before, c.after, c.origins), "; "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
