package bigquery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
	"millrace/merger/warehouse"
)

// heldTypes are those that an adopted column may have.
var heldTypes = map[bq.FieldType]change.Type{
	bq.BooleanFieldType: {Kind: change.Bool}, bq.IntegerFieldType: {Kind: change.Int64}, bq.FloatFieldType: {Kind: change.Double},
	bq.NumericFieldType: {Kind: change.Decimal, Precision: 38, Scale: 9}, bq.BigNumericFieldType: {Kind: change.Decimal, Precision: 76, Scale: 38},
	bq.StringFieldType: {Kind: change.Text}, bq.BytesFieldType: {Kind: change.Bytes}, bq.DateFieldType: {Kind: change.Date},
	bq.DateTimeFieldType: {Kind: change.DateTime}, bq.TimestampFieldType: {Kind: change.Timestamp}, bq.TimeFieldType: {Kind: change.Time},
	bq.IntervalFieldType: {Kind: change.Duration},
}

// describe gives a table's columns, without the metadata.
func (w *Warehouse) describe(ctx context.Context, name change.Name) (columns []change.Column, _ error) {
	meta, err := w.lookUp(ctx, name)
	if meta == nil {
		return nil, err
	}
	for _, f := range meta.Schema {
		if warehouse.MetadataIndex(f.Name) < 0 {
			columns = append(columns, change.Column{Name: f.Name, Type: cmp.Or(heldTypes[f.Type], change.Type{Kind: change.JSON})})
		}
	}
	return columns, nil
}

// templateColumns knows the template's tables by the columns that its MERGE needs.
func (w *Warehouse) templateColumns(ctx context.Context, name change.Name) (columns []change.Column, _ error) {
	meta, err := w.lookUp(ctx, name)
	if meta == nil || meta.Labels[label] != "" || meta.Type != bq.RegularTable && meta.Type != "" ||
		!hasField(meta.Schema, warehouse.TimeColumn) || !hasField(meta.Schema, warehouse.DeletedColumn) {
		return nil, err
	}
	for _, f := range meta.Schema {
		held, ok := heldTypes[f.Type]
		if own := (&shape{schema: stagingSchema(nil)}).field(f.Name); !ok || f.Repeated || own != nil && own.Type != f.Type {
			return nil, &change.Problem{
				Cause: fmt.Sprintf("%s looks like a table of the Dataflow template's, but the template would not make its column %s a %s", name, f.Name, sqlType(f.Type)),
				Fix:   "drop that column, or rename the table",
			}
		}
		columns = append(columns, change.Column{Name: f.Name, Type: held})
	}
	return columns, nil
}

// addFields gives a table those of some fields that it lacks.
func (w *Warehouse) addFields(ctx context.Context, name change.Name, meta *bq.TableMetadata, wanted bq.Schema) error {
	missing := slices.DeleteFunc(slices.Clone(wanted), func(f *bq.FieldSchema) bool { return hasField(meta.Schema, f.Name) })
	if len(missing) == 0 {
		return nil
	}
	meta.Schema = slices.Concat(meta.Schema, missing)
	return w.call(ctx, func(ctx context.Context) error {
		_, err := w.table(name).Update(ctx, bq.TableMetadataToUpdate{Schema: meta.Schema}, meta.ETag)
		return err
	})
}

// complete gives an adopted replica the columns that Millrace has besides the template's, and that only its staging had.
func (w *Warehouse) complete(ctx context.Context, t *table) error {
	meta, err := w.lookUpOwn(ctx, t, t.Replica.Name)
	if meta == nil {
		return err
	}
	return w.addFields(ctx, t.Replica.Name, meta, w.wanted(t.Source, t.Adopts).schema)
}
