package merger

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"millrace/change"
)

// The fields that a name's template may hold.
const (
	SchemaField = "{_metadata_schema}"
	TableField  = "{_metadata_table}"
)

// Templates name a source table's tables in the warehouse.
type Templates struct {
	ReplicaDataset, ReplicaTable string
	StagingDataset, StagingTable string
}

// DefaultTemplates put shop.orders into shop.orders and shop_log.orders_log.
func DefaultTemplates() Templates {
	return Templates{SchemaField, TableField, SchemaField + "_log", TableField + "_log"}
}

// fold makes two names equal if the warehouse would take one for the other.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name)
}

// free returns the name, or else the first of name_2, name_3... that is not taken.
func free(name string, taken func(string) bool) string {
	candidate := name
	for n := 2; taken(candidate); n++ {
		candidate = name + "_" + strconv.Itoa(n)
	}
	return candidate
}

// place names a new table's replica and staging. The names are kept in the
// ledger, also after a drop, so they never move and are never reused.
func place(source change.Name, names Templates, others map[change.Name]*Target, reserved func(string) bool) *Target {
	t := &Target{Source: source}
	fields := strings.NewReplacer(SchemaField, source.Schema, TableField, source.Table)
	pick := func(dataset, table string) change.Name {
		dataset = free(fields.Replace(dataset), reserved)
		return change.Name{Schema: dataset, Table: free(fields.Replace(table), func(table string) bool {
			same := func(n change.Name) bool {
				return len(n.Table) == len(table) && fold(n.Table) == fold(table) && fold(n.Schema) == fold(dataset)
			}
			for _, o := range others {
				if same(o.Replica) || same(o.Staging) {
					return true
				}
			}
			return same(t.Replica)
		})}
	}
	t.Replica = pick(names.ReplicaDataset, names.ReplicaTable)
	t.Staging = pick(names.StagingDataset, names.StagingTable)
	return t
}

// Alteration is what staging needs to take rows of a new schema.
type Alteration struct {
	// Create is true if there is no staging table yet.
	Create bool
	// Rename moves aside the columns whose names are needed for another type.
	Rename []Rename
	Add    []Column
}

// Rename gives a column of staging another name.
type Rename struct{ From, To string }

// evolve gives a target a new schema. No column of staging is ever dropped or
// converted, so its history stays as it was written.
func (t *Target) evolve(schema *change.Table) Alteration {
	a := Alteration{Create: t.Staged == nil}
	t.Columns, t.Key, t.Staged = make([]Column, len(schema.Columns)), schema.Key, slices.Clone(t.Staged)

	taken := map[string]bool{}
	for _, m := range MetadataColumns() {
		taken[m.Name] = true
	}
	for i, c := range schema.Columns {
		if t.Columns[i].Source = c; !taken[fold(c.Name)] {
			t.Columns[i].Name, taken[fold(c.Name)] = c.Name, true
		}
	}
	for i := range t.Columns {
		c := &t.Columns[i]
		c.Name = cmp.Or(c.Name, free(c.Source.Name, func(name string) bool { return taken[fold(name)] }))
		taken[fold(c.Name)] = true
	}

	staged := map[string]int{}
	for i, c := range t.Staged {
		staged[fold(c.Name)], taken[fold(c.Name)] = i, true
	}
	for _, c := range t.Columns {
		i, ok := staged[fold(c.Name)]
		if ok && t.Staged[i].Source.Type == c.Source.Type {
			continue
		}
		if ok {
			old := &t.Staged[i]
			aside := free(old.Name+"__old", func(name string) bool { return taken[fold(name)] })
			a.Rename = append(a.Rename, Rename{old.Name, aside})
			old.Name, taken[fold(aside)] = aside, true
		}
		a.Add, t.Staged = append(a.Add, c), append(t.Staged, c)
	}
	return a
}
