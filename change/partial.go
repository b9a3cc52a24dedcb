package change

import (
	"slices"
	"strings"
)

// Missing is the last column of a file of partial rows. It has the names of the columns that are NULL for lack of their values.
var Missing = Column{Name: "_metadata_missing", Type: Type{Kind: Text}, SourceType: "missing columns"}

// MissingSeparator lies between two of those names.
const MissingSeparator = ","

var missingEscapes = strings.NewReplacer("%", "%25", MissingSeparator, "%2C")

// MissingName is a column's name as that list has it.
func MissingName(column string) string { return missingEscapes.Replace(column) }

// MissingColumns returns the places of the columns that such a list names.
func MissingColumns(list string, columns []Column) (places []int) {
	names := strings.Split(list, MissingSeparator)
	for i, c := range columns {
		if slices.Contains(names, MissingName(c.Name)) {
			places = append(places, i)
		}
	}
	return places
}

// Partial is the schema of the table's files of partial rows.
func (t *Table) Partial() *Table {
	partial := *t
	partial.Columns = append(slices.Clone(t.Columns), Missing)
	return &partial
}

// Lack is a row that must be read from the source, though the cuts have all its changes.
type Lack struct {
	// Key is as avro.Values packs it.
	Key []byte `json:"key"`
	// Columns are the places of those whose values are not known.
	Columns []int `json:"columns,omitempty"`
	// Copy is true if the row is also wanted whole, for a file of Copies.
	Copy bool `json:"copy,omitempty"`
}
