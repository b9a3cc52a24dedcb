package schema

import (
	"cmp"
	"slices"

	"millrace/change"
	"millrace/merger/warehouse"
)

// A replica that has every version keeps the values of a column that its table has lost. That retired column has a name such as note__old, and is NULL in later versions.

// Retire is for a replica whose columns become others, which have some origins. The old ones from the place own on are retired already.
// It returns the retired columns, and the origins of the new and then of those. A column that is private is dropped.
func Retire(from []Column, own int, to []Column, origins []change.Origin, private func(Column) bool, naming warehouse.Naming) (retired []Column, all []change.Origin) {
	kept, became := map[int]bool{}, map[string]string{}
	for i, origin := range origins {
		if origin.Column != change.Added {
			kept[origin.Column] = kept[origin.Column] || keepsValues(from[origin.Column], to[i])
			became[from[origin.Column].Source.Name] = to[i].Source.Name
		}
	}
	all = slices.Clone(origins)
	for i := range from {
		at := (own + i) % len(from) // those that are retired already come first, and so keep their names
		c := from[at]
		if at < own {
			c.Became = became[c.Source.Name]
		} else {
			c.Became = cmp.Or(became[c.Became], c.Became)
		}
		if kept[at] || private(c) {
			continue
		}
		if others := slices.Concat(to, retired); at < own || hasName(others, c.Name) {
			c = Retired(c, slices.Concat(others, from[own:]), naming)
		}
		retired, all = append(retired, c), append(all, change.Origin{Column: at})
	}
	return retired, all
}

// Retired is a column under the name that it gets when it is retired beside some others.
func Retired(c Column, others []Column, naming warehouse.Naming) Column {
	c.Name = free(c.Source.Name+"__old", naming.Column, func(name string) bool { return hasName(others, name) })
	return c
}

func hasName(columns []Column, name string) bool {
	return slices.ContainsFunc(columns, func(c Column) bool { return Fold(c.Name) == Fold(name) })
}

// keepsValues reports whether each value of one column converts to the type of another without loss.
func keepsValues(from, to Column) bool {
	was, is := from.InReplica(), to.InReplica()
	if is.Native != "" && is.Native != was.Native {
		return false
	}
	return was.Type == is.Type || Widens(was.Type, is.Type) || is.Kind == change.Text && Faithful(was.Type, is.Type)
}
