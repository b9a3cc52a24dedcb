package lake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"millrace/change"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"
)

// delta is what a snapshot does to the files of the one before.
type delta struct {
	added []iceberg.DataFile
	// removed has their keys.
	removed map[string]bool
}

// Prepare stores what is left of the draft's files, on top of the table as it is now. It creates the table if that is new.
// The summary is the snapshot's. The version is nil if nothing has changed.
func (d *Draft) Prepare(ctx context.Context, operation table.Operation, summary iceberg.Properties) (*Version, error) {
	if !d.changed() {
		return nil, nil
	}
	head, err := d.head(ctx)
	if err != nil {
		return nil, err
	}
	v := &Version{Name: d.Name, UUID: head.metadata.TableUUID(), Schema: d.schema, Spec: d.layout.spec, Order: d.layout.order, base: head.metadata}
	// The files are described by the metadata that the table will have.
	next := head.metadata.Metadata
	if updates := v.shape(next); updates != nil {
		if next, err = table.UpdateTableMetadata(next, updates, ""); err != nil {
			return nil, &change.Problem{Cause: "Iceberg does not allow that layout of " + d.Name.String(), Err: err, Fix: "change iceberg_partition or iceberg_sort"}
		}
	}
	changes, deleted, err := d.dataDelta(head)
	if err != nil {
		return nil, err
	}
	v.Removed = maps.Clone(changes.removed)
	if err := d.addDeletes(ctx, head, next, &changes, deleted); err != nil {
		return nil, err
	}
	v.Snapshot, err = d.writeSnapshot(ctx, head, next, changes, operation, summary)
	return v, err
}

func (d *Draft) changed() bool {
	if d.cleared || d.base == nil || !d.schema.Equals(d.base.metadata.CurrentSchema()) {
		return true
	}
	return slices.ContainsFunc(d.files, func(f *File) bool { return f.added || !f.deleted.IsEmpty() })
}

// head is the table as it is now. Another engine may have rewritten files since the draft began.
func (d *Draft) head(ctx context.Context) (*Table, error) {
	l := d.lake
	if d.base == nil {
		if err := l.checkVacant(ctx, d.Name); err != nil {
			return nil, err
		}
		properties := iceberg.Properties{
			ownerProperty: d.owner, table.PropertyFormatVersion: strconv.Itoa(l.Format),
			table.MetadataDeleteAfterCommitEnabledKey: "true", table.MetadataPreviousVersionsMaxKey: strconv.Itoa(keptVersions - 1),
		}
		m, err := l.Catalog.Create(ctx, d.Name, d.schema, strings.TrimSuffix(l.Place.Root+l.Place.folderOf(d.Name), "/"), properties)
		if err != nil {
			return nil, fmt.Errorf("create %s: %w", d.Name, err)
		} else if !m.CurrentSchema().Equals(d.schema) { // the catalog has numbered its fields otherwise
			return nil, ErrMoved
		}
		return l.readTable(ctx, m, nil, nil)
	}
	head, err := l.Load(ctx, d.Name, d.owner)
	if err != nil {
		return nil, err
	}
	was := d.base.metadata
	if head == nil || head.metadata.TableUUID() != was.TableUUID() || head.metadata.CurrentSchema().ID != was.CurrentSchema().ID ||
		len(head.metadata.PartitionSpecs()) != len(was.PartitionSpecs()) {
		return nil, ErrMoved
	}
	return head, nil
}

// dataDelta also returns the new deletes of each data file that stays.
func (d *Draft) dataDelta(head *Table) (changes delta, deleted map[iceberg.DataFile]*roaring.Bitmap, _ error) {
	changes.removed, deleted = map[string]bool{}, map[iceberg.DataFile]*roaring.Bitmap{}
	current := map[string]bool{}
	for _, f := range head.data {
		if current[f.FilePath()] = true; d.cleared {
			changes.removed[f.FilePath()] = true
		}
	}
	for _, f := range d.files {
		switch touched := !f.deleted.IsEmpty(); {
		case !f.added && !touched:
			continue
		case !f.added && !current[f.Path]:
			return changes, nil, ErrMoved
		case touched && f.LiveRows() == 0:
			changes.removed[f.Path] = true
			continue
		case touched:
			deleted[f.data] = roaring.AndNot(f.deleted, head.deleted(f.Path))
		}
		if f.added {
			changes.added = append(changes.added, f.data)
		}
	}
	maps.DeleteFunc(deleted, func(_ iceberg.DataFile, positions *roaring.Bitmap) bool { return positions.IsEmpty() })
	return changes, deleted, nil
}

// addDeletes stores the new deletes, and removes the files of deletes that are no longer needed.
func (d *Draft) addDeletes(ctx context.Context, head *Table, next table.Metadata, changes *delta, deleted map[iceberg.DataFile]*roaring.Bitmap) error {
	needed := map[*deleteFile]bool{}
	for _, f := range head.data {
		for _, file := range head.deletes[f.FilePath()] {
			needed[file] = needed[file] || !changes.removed[f.FilePath()]
		}
	}
	vectors := next.Version() >= 3
	for f, positions := range deleted {
		replaced := head.deletes[f.FilePath()]
		if vectors {
			positions.Or(head.deleted(f.FilePath()))
		} else {
			replaced = absorb(positions, f.FilePath(), replaced)
		}
		for _, file := range replaced {
			needed[file] = len(file.positions) > 1
		}
	}
	for key, file := range head.deleteFiles {
		changes.removed[key] = !needed[file]
	}
	if vectors {
		files, err := d.writeVectors(ctx, next, deleted)
		changes.added = append(changes.added, files...)
		return err
	}
	var mu sync.Mutex
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(transfers)
	for f, positions := range deleted {
		writers.Go(func() error {
			file, err := d.writeDeletes(writing, f, next.PartitionSpecByID(int(f.SpecID())), positions)
			mu.Lock()
			defer mu.Unlock()
			changes.added = append(changes.added, file)
			return err
		})
	}
	return writers.Wait()
}
