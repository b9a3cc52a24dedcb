package bigquery

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	bq "cloud.google.com/go/bigquery"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"millrace/change"
	"millrace/merger/warehouse"
)

const defaultLocation = "US"

// each works on some items at once.
func each[T change.Name | *table](ctx context.Context, slots *semaphore.Weighted, items []T, work func(context.Context, T) error) error {
	group, working := errgroup.WithContext(ctx)
	for _, item := range items {
		if slots.Acquire(working, 1) != nil {
			break
		}
		group.Go(func() error {
			defer slots.Release(1)
			return work(working, item)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// lookUp returns nil if there is no such table.
func (w *Warehouse) lookUp(ctx context.Context, name change.Name) (meta *bq.TableMetadata, err error) {
	err = w.call(ctx, func(ctx context.Context) error {
		meta, err = w.table(name).Metadata(ctx, bq.WithMetadataView(bq.BasicMetadataView))
		return err
	})
	if reason(err) == "accessDenied" { // an account's roles may be on only the datasets that it makes
		if dataset, unknown := w.lookUpDataset(ctx, name.Schema); dataset == nil && unknown == nil {
			return nil, nil
		}
	} else if notFound(err) {
		return nil, nil
	}
	return meta, err
}

// scratchLife is how long a scratch table stays if its stream is never heard of again.
const scratchLife = 7 * 24 * time.Hour

func (w *Warehouse) expire(ctx context.Context, name change.Name) error {
	return w.call(ctx, func(ctx context.Context) error {
		_, err := w.table(name).Update(ctx, bq.TableMetadataToUpdate{ExpirationTime: time.Now().Add(scratchLife)}, "")
		return err
	})
}

// create leaves a table that is there already as it is.
func (w *Warehouse) create(ctx context.Context, name change.Name, meta *bq.TableMetadata) error {
	err := w.call(ctx, func(ctx context.Context) error {
		if err := w.creations.Wait(ctx); err != nil {
			return err
		}
		return w.table(name).Create(ctx, meta)
	})
	if !duplicate(err) {
		return err
	}
	return nil
}

func (w *Warehouse) remove(ctx context.Context, name change.Name) error {
	if err := w.call(ctx, w.table(name).Delete); !notFound(err) {
		return err
	}
	return nil
}

func (w *Warehouse) lookUpDataset(ctx context.Context, name string) (meta *bq.DatasetMetadata, err error) {
	err = w.call(ctx, func(ctx context.Context) error {
		meta, err = w.client.Dataset(name).Metadata(ctx)
		return err
	})
	if notFound(err) {
		return nil, nil
	}
	return meta, err
}

// location is where all datasets must be: one statement cannot reach two.
func (w *Warehouse) location(ctx context.Context) (string, error) {
	if w.Location != "" {
		return w.Location, nil
	}
	meta, err := w.lookUpDataset(ctx, w.Dataset)
	if meta == nil {
		return defaultLocation, err
	}
	return meta.Location, nil
}

// findDataset makes sure that a dataset, if there is one, can be used.
func (w *Warehouse) findDataset(ctx context.Context, name string) (exists bool, location string, err error) {
	if location, err = w.location(ctx); err != nil {
		return false, "", err
	}
	meta, err := w.lookUpDataset(ctx, name)
	if meta == nil {
		return false, location, err
	}
	if !strings.EqualFold(meta.Location, location) {
		err = &change.Problem{
			Cause: fmt.Sprintf("the dataset %s is in %s, and the stream's tables belong in %s", name, meta.Location, location),
			Fix:   "use datasets of one location, and name that in the setting location",
		}
	} else if meta.DefaultCollation != "" {
		err = &change.Problem{
			Cause: fmt.Sprintf("the dataset %s has the default collation %s, which treats keys that differ only in letter case as equal", name, meta.DefaultCollation),
			Fix:   "ALTER SCHEMA " + quoteName(name) + " SET DEFAULT COLLATE ''",
		}
	} else if meta.DefaultTableExpiration > 0 {
		err = &change.Problem{
			Cause: fmt.Sprintf("the dataset %s would remove the stream's tables after %v", name, meta.DefaultTableExpiration),
			Fix:   "bq update --default_table_expiration 0 " + w.Project + ":" + name,
		}
	} else if meta.DefaultPartitionExpiration > 0 {
		err = &change.Problem{
			Cause: fmt.Sprintf("the dataset %s would remove the stream's rows after %v", name, meta.DefaultPartitionExpiration),
			Fix:   "bq update --default_partition_expiration 0 " + w.Project + ":" + name + ", and set staging_retention instead",
		}
	}
	return true, location, err
}

// EnsureDataset creates a dataset unless it is there.
func (w *Warehouse) EnsureDataset(ctx context.Context, name string) (created bool, err error) {
	if err := w.finding.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer w.finding.Release(1)
	if w.datasets[name] {
		return false, nil
	}
	exists, location, err := w.findDataset(ctx, name)
	if !exists && err == nil {
		err = w.call(ctx, func(ctx context.Context) error {
			return w.client.Dataset(name).Create(ctx, &bq.DatasetMetadata{Location: location})
		})
		if created = err == nil; duplicate(err) {
			err = nil
		}
	}
	w.datasets[name] = err == nil
	return created, err
}

// owner is the label of a source table's tables.
func (w *Warehouse) owner(source change.Name) string {
	return w.epoch() + "-" + digest(source.Schema, source.Table)[:16]
}

// lookUpOwn refuses a table that Millrace did not make or adopt for this source table.
func (w *Warehouse) lookUpOwn(ctx context.Context, t *table, name change.Name) (*bq.TableMetadata, error) {
	meta, err := w.lookUp(ctx, name)
	if meta != nil && meta.Labels[label] != w.owner(t.Source) && (!t.Replica.Adopted || meta.Labels[label] != "") {
		return nil, &change.Problem{
			Cause: fmt.Sprintf("%s is there already, and was not made by this stream: it lacks the label %s:%s", name, label, w.owner(t.Source)),
			Fix:   warehouse.NameTaken,
		}
	}
	return meta, err
}

func hasField(schema bq.Schema, name string) bool {
	return slices.ContainsFunc(schema, func(f *bq.FieldSchema) bool { return strings.EqualFold(f.Name, name) })
}

func stagingSchema(columns []warehouse.Column) (schema bq.Schema) {
	for _, c := range warehouse.WithMetadata(columns) {
		schema = append(schema, &bq.FieldSchema{Name: c.Name, Type: fieldType(c.Type)})
	}
	return schema
}

// dropStaging comes before the transaction. The stored job sees to it that the table then leaves the ledger.
func (w *Warehouse) dropStaging(ctx context.Context, t *table) error {
	if meta, err := w.lookUpOwn(ctx, t, t.Staging.Name); meta == nil {
		return err
	}
	return w.remove(ctx, t.Staging.Name)
}

// fitStaging gives staging the columns that a table has come to need. It goes by
// what staging has now, so it can be repeated after a crash.
func (w *Warehouse) fitStaging(ctx context.Context, t *table) error {
	wanted := stagingSchema(t.Staging.Columns)
	meta, err := w.lookUpOwn(ctx, t, t.Staging.Name)
	switch {
	case err != nil:
		return err
	case meta == nil && !t.Staging.Create && t.Adopts == nil:
		return errGone(t.Staging.Name)
	case meta == nil:
		if _, err := w.EnsureDataset(ctx, t.Staging.Name.Schema); err != nil {
			return err
		}
		return w.create(ctx, t.Staging.Name, &bq.TableMetadata{
			Schema: wanted, Labels: map[string]string{label: w.owner(t.Source)},
			TimePartitioning: &bq.TimePartitioning{Type: bq.DayPartitioningType}, Clustering: &bq.Clustering{Fields: []string{warehouse.SequenceColumn}},
		})
	}
	for _, r := range t.Staging.Rename {
		if !hasField(meta.Schema, r.From) || hasField(meta.Schema, r.To) {
			continue
		}
		// Within a batch a new name is used once, so the job's id lets no rename run twice.
		rename := w.queryTask("rename_"+digest(t.Staging.Name.String(), r.To), renameColumn(t.Staging.Name, r))
		rename.intact = func(ctx context.Context) (bool, error) {
			meta, err := w.lookUp(ctx, t.Staging.Name)
			return meta != nil && hasField(meta.Schema, r.To), err
		}
		if _, err := w.run(ctx, rename); err != nil {
			return err
		}
		if meta, err = w.lookUp(ctx, t.Staging.Name); meta == nil {
			return cmp.Or(err, warehouse.ErrConflict)
		}
	}
	for _, r := range t.Staging.Widen {
		to := fieldType(r.To.Type)
		if f := (&shape{schema: meta.Schema}).field(r.To.Name); f == nil || f.Type == to {
			continue
		}
		if _, err := w.query(ctx, "widen", widenColumn(t.Staging.Name, r.To.Name, to)); err != nil {
			return err
		}
		if meta, err = w.lookUp(ctx, t.Staging.Name); meta == nil {
			return cmp.Or(err, warehouse.ErrConflict)
		}
	}
	return w.addFields(ctx, t.Staging.Name, meta, wanted)
}
