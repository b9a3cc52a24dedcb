package stream

import (
	"cmp"
	"context"
	"io/fs"
	"slices"

	"millrace/change"
	"millrace/writer"
)

// TableShape is how the stream replicates one table.
type TableShape struct {
	Columns []ColumnShape `json:"columns"`
	Mode    string        `json:"mode"`
	// Filters are the conditions that its rows must pass.
	Filters []string `json:"filters,omitempty"`
}

// ColumnShape is one of the source's columns.
type ColumnShape struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Key  bool   `json:"key"`
	// Treatment is replicated, hashed or left out.
	Treatment string `json:"treatment"`
}

// Shape describes a table as of the latest cut.
func (s *Stream) Shape(ctx context.Context, name change.Name) (TableShape, error) {
	last, schemas, err := writer.Latest(ctx, s.bucket, s.Config.Prefix, s.monitor.latestCut())
	at := slices.IndexFunc(schemas, func(t *change.Table) bool { return t.Name == name })
	if err != nil || at < 0 {
		return TableShape{}, cmp.Or(Explain(s.Config, err), fs.ErrNotExist)
	}
	table := schemas[at]
	shape := TableShape{Mode: cmp.Or(string(s.Config.ModeOf(name)), "merged"), Filters: s.Config.Filters.TextsOf(name)}
	shown, places := table.Veiled(last.Checkpoint.VeilsByTable()[name])
	for i, c := range table.Columns {
		column := ColumnShape{Name: c.Name, Type: c.TypeName(), Key: slices.Contains(table.Key, i), Treatment: "replicated"}
		if place := slices.Index(places, i); place < 0 {
			column.Treatment = "left out"
		} else if shown.Columns[place].SourceType == change.HashType {
			column.Treatment = "hashed"
		}
		shape.Columns = append(shape.Columns, column)
	}
	return shape, nil
}
