package schema

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"millrace/change"
	"millrace/merger/warehouse"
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

var fieldForm = regexp.MustCompile(`\{[^{}]+\}`)

// Fields are those that the templates hold besides the schema and the table, with their braces. Each row has its own values for them.
func (t Templates) Fields() []string {
	fields := fieldForm.FindAllString(t.ReplicaDataset+t.ReplicaTable+t.StagingDataset+t.StagingTable, -1)
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(fields))), func(f string) bool { return f == SchemaField || f == TableField })
}

// Fold makes two names equal if a warehouse might take one for the other.
func Fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// free returns the first of name, name_2, name_3... that is not taken, in a form that the warehouse allows.
func free(name string, allowed func(string) string, taken func(string) bool) string {
	name = allowed(name)
	candidate := name
	for n := 2; taken(candidate); n++ {
		candidate = allowed(name + "_" + strconv.Itoa(n))
	}
	return candidate
}

// Namer names new tables. The names are kept in the ledger, also after a drop, so they never move and are never reused.
type Namer struct {
	templates Templates
	naming    warehouse.Naming
	taken     map[change.Name]bool // folded
}

// NewNamer returns one for which no name is taken.
func NewNamer(templates Templates, naming warehouse.Naming) *Namer {
	return &Namer{templates: templates, naming: naming, taken: map[change.Name]bool{}}
}

// Take marks a name as used, and reports whether it was already.
func (n *Namer) Take(name change.Name) (wasTaken bool) {
	name = change.Name{Schema: Fold(name.Schema), Table: Fold(name.Table)}
	wasTaken = n.taken[name]
	n.taken[name] = true
	return wasTaken
}

// Name takes two names for a source table. The fields are pairs of a template's other field and its value.
func (n *Namer) Name(source change.Name, fields ...string) (replica, staging change.Name) {
	values := strings.NewReplacer(append([]string{SchemaField, source.Schema, TableField, source.Table}, fields...)...)
	pick := func(dataset, table string) change.Name {
		dataset = n.naming.Dataset(values.Replace(dataset))
		table = free(values.Replace(table), n.naming.Table, func(table string) bool { return n.Take(change.Name{Schema: dataset, Table: table}) })
		return change.Name{Schema: dataset, Table: table}
	}
	return pick(n.templates.ReplicaDataset, n.templates.ReplicaTable), pick(n.templates.StagingDataset, n.templates.StagingTable)
}
