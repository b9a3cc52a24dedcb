package bigquery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// MaxCluster is how many columns BigQuery clusters on.
const MaxCluster = 4

// Design is how a replica is laid out. It names columns as the source does.
type Design struct {
	// Partition is a column of dates or times, and Unit is HOUR, DAY, MONTH or YEAR.
	Partition, Unit string
	// Cluster is nil for the table's key.
	Cluster []string
}

// shape is a replica's definition.
type shape struct {
	// schema is in the order of the replica's columns.
	schema bq.Schema
	Design
	// adopted is true if the table is to keep the design that it has.
	adopted bool
}

func (s *shape) field(name string) *bq.FieldSchema {
	if i := slices.IndexFunc(s.schema, func(f *bq.FieldSchema) bool { return strings.EqualFold(f.Name, name) }); i >= 0 {
		return s.schema[i]
	}
	return nil
}

func shapeOf(meta *bq.TableMetadata) *shape {
	if meta == nil {
		return nil
	}
	s := &shape{schema: meta.Schema}
	if p := meta.TimePartitioning; p != nil {
		s.Partition, s.Unit = p.Field, string(p.Type)
	}
	if meta.Clustering != nil {
		s.Cluster = meta.Clustering.Fields
	}
	return s
}

// wanted is the shape that the settings give a target. What does not suit the
// table is left out, since one pattern may match tables of all kinds.
func (w *Warehouse) wanted(source change.Name, t *warehouse.Table) *shape {
	s, columns := &shape{adopted: t.Adopted}, t.All()
	for i, c := range slices.Concat(columns, t.Spare) {
		inKey := slices.ContainsFunc(t.Key, func(part warehouse.KeyPart) bool { return part.Index == i }) // JSON has no equality
		field := &bq.FieldSchema{Name: c.Name, Type: fieldType(c.Type)}
		if w.JSON && c.Kind == change.JSON && c.SourceName != "" && !inKey {
			field.Type = bq.JSONFieldType
		}
		s.schema = append(s.schema, field)
	}
	find := func(use, name string, suits func(bq.FieldType) bool) string {
		i := slices.IndexFunc(columns, func(c warehouse.Column) bool { return strings.EqualFold(cmp.Or(c.SourceName, c.Name), name) })
		if i < 0 || !suits(s.schema[i].Type) {
			w.Log.Warn("the replica cannot be "+use+" by that column: it has none of that name and of a suitable type", "table", source, "column", name)
			return ""
		}
		return columns[i].Name
	}
	design := w.Design(source)
	if design.Partition != "" {
		s.Partition = find("partitioned", design.Partition, func(t bq.FieldType) bool {
			return t == bq.DateTimeFieldType || t == bq.TimestampFieldType || t == bq.DateFieldType && design.Unit != "HOUR"
		})
	}
	if s.Partition != "" {
		s.Unit = design.Unit
	}
	for _, name := range design.Cluster {
		if name = find("clustered", name, clusterable); name != "" && !slices.Contains(s.Cluster, name) {
			s.Cluster = append(s.Cluster, name)
		}
	}
	if s.Cluster == nil {
		for _, part := range t.Key {
			if i := part.Index; len(s.Cluster) < MaxCluster && clusterable(s.schema[i].Type) {
				s.Cluster = append(s.Cluster, columns[i].Name)
			}
		}
	}
	return s
}

// tagged reports whether a column has a policy tag.
func (s *shape) tagged() bool {
	return slices.ContainsFunc(s.schema, func(f *bq.FieldSchema) bool { return f.PolicyTags != nil && len(f.PolicyTags.Names) > 0 })
}

func (s *shape) sameDesign(o *shape) bool {
	return s.Partition == o.Partition && s.Unit == o.Unit && slices.Equal(s.Cluster, o.Cluster)
}

// alterable reports whether adding and dropping columns makes this shape of another.
func (s *shape) alterable(from *shape) bool {
	return (s.adopted || s.sameDesign(from)) && !slices.ContainsFunc(s.schema, func(f *bq.FieldSchema) bool {
		old := from.field(f.Name)
		return old != nil && old.Type != f.Type
	})
}

// clauses are those of CREATE TABLE.
func (s *shape) clauses() (sql string) {
	if s.Partition != "" {
		column := quoteName(s.Partition)
		if kind := s.field(s.Partition).Type; kind != bq.DateFieldType || s.Unit != "DAY" {
			column = fmt.Sprintf("%s_TRUNC(%s, %s)", kind, column, s.Unit)
		}
		sql += " PARTITION BY " + column
	}
	if s.Cluster != nil {
		sql += " CLUSTER BY " + sqlplan.List(s.Cluster, func(_ int, name string) string { return quoteName(name) })
	}
	return sql
}

// typed says which of some columns the shape has as JSON. The others are plain.
func (s *shape) typed(columns []warehouse.Column) []warehouse.Column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].Native = ""
		if f := s.field(columns[i].Name); f != nil && f.Type == bq.JSONFieldType {
			columns[i].Native = string(bq.JSONFieldType)
		}
	}
	return columns
}
