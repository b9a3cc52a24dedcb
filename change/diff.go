package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Diff says, in sentences for an operator, how a table's schema has changed. The origins are those of an Altered event.
// If they are nil, columns are matched by name.
func Diff(before, after *Table, origins []Origin) (changes []string) {
	if before.Name != after.Name {
		changes = append(changes, "Renamed the table from "+before.Name.String())
	}
	places := make([]int, len(after.Columns))
	for i, c := range after.Columns {
		if origins != nil {
			places[i] = origins[i].Column
		} else {
			places[i] = slices.IndexFunc(before.Columns, func(old Column) bool { return old.Name == c.Name })
		}
		if places[i] < 0 || places[i] >= len(before.Columns) {
			changes = append(changes, fmt.Sprintf("Added the column %s (%s)", c.Name, c.TypeName()))
			continue
		}
		old := before.Columns[places[i]]
		if old.Name != c.Name {
			changes = append(changes, fmt.Sprintf("Renamed the column %s to %s (%s)", old.Name, c.Name, c.TypeName()))
		}
		if old.TypeName() != c.TypeName() {
			changes = append(changes, fmt.Sprintf("Changed the column %s from %s to %s", c.Name, old.TypeName(), c.TypeName()))
		}
	}
	for i, old := range before.Columns {
		if !slices.Contains(places, i) {
			changes = append(changes, fmt.Sprintf("Dropped the column %s (%s)", old.Name, old.TypeName()))
		}
	}
	if !slices.IsSorted(slices.DeleteFunc(slices.Clone(places), func(place int) bool { return place < 0 })) {
		changes = append(changes, "Changed the order of the columns")
	}
	if !slices.EqualFunc(before.Key, after.Key, func(old, now int) bool { return places[now] == old }) {
		changes = append(changes, fmt.Sprintf("Changed the key from %s to %s", before.keyText(), after.keyText()))
	}
	return changes
}

// TypeName is the column's type as the source spells it.
func (c Column) TypeName() string { return cmp.Or(c.SourceType, string(c.Kind)) }

func (t *Table) keyText() string {
	if len(t.Key) == 0 {
		return "none"
	}
	var names []string
	for _, c := range t.KeyColumns() {
		names = append(names, c.Name)
	}
	return "(" + strings.Join(names, ", ") + ")"
}
