package warehouse

import (
	"slices"

	"millrace/change"
	"millrace/change/row"
)

// Query selects rows of staging or of a replica.
type Query struct {
	Table change.Name
	// Columns leave out the metadata.
	Columns []Column
	// From and Through enclose the sequences. Each is 0 if there is no such end. With From, marks are left out.
	From, Through int64
	// Live leaves out the rows that have DeletedColumn set.
	Live bool
	// Deletes keeps only the rows whose change type is DELETE.
	Deletes bool
	// Any, unless it is nil, keeps only the rows that pass one of its filters.
	Any []Filter
	// Bare leaves a batch's metadata empty, but for Deleted and Original.
	Bare bool
}

// Selected are the columns to read.
func (q *Query) Selected() []Column {
	if q.Bare {
		return append(slices.Clone(q.Columns), metadata(DeletedColumn, change.Bool), metadata(OriginalColumn, change.JSON))
	}
	return WithMetadata(q.Columns)
}

// Vectors are in the order of Selected.
func (q *Query) Vectors(b *row.Batch) []*row.Vector {
	all := Vectors(b)
	if q.Bare {
		return append(all[:len(b.Payload)], &b.Deleted, &b.Original)
	}
	return all
}

// Filter passes a row whose columns each pass.
type Filter []Among

// Among passes a column that has one of some values.
type Among struct {
	Column int
	// Values are as row.Vector.Text gives them. For Padded they have no spaces at the end, and for Caseless they are in lower case.
	Values []string
	// Match says how to compare. If it is Caseless, text that matches Incomparable passes too.
	Match change.Match
}

// Incomparable is a regular expression for the text that change.Caseless cannot compare.
const Incomparable = `[^ -~]| $`
