package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/internal/bucket"
)

// publishTries is how often in a row a version may lose a race with another engine.
const publishTries = 8

// Version is what a table is to be. All its files are stored.
type Version struct {
	Name change.Name `json:"name"`
	UUID uuid.UUID   `json:"uuid"`
	// Drop is true if there is to be no table.
	Drop     bool                  `json:"drop,omitempty"`
	Schema   *iceberg.Schema       `json:"schema,omitempty"`
	Spec     iceberg.PartitionSpec `json:"spec,omitzero"`
	Order    table.SortOrder       `json:"order,omitzero"`
	Snapshot table.Snapshot        `json:"snapshot,omitzero"`
	// Removed has the paths of the data files that it takes out. Like base, it is known only to the process that has prepared it.
	Removed map[string]bool `json:"-"`
	base    *Metadata
}

// Dropped is the version that removes the draft's table, or nil if there is none.
func (d *Draft) Dropped() *Version {
	if d.base == nil {
		return nil
	}
	return &Version{Name: d.Name, UUID: d.base.metadata.TableUUID(), Drop: true}
}

// shape returns the updates that give a table the version's columns and layout.
func (v *Version) shape(m table.Metadata) (updates []table.Update) {
	// A catalog does not add a schema that the table has had, as after a column was added and dropped.
	if at := slices.IndexFunc(m.Schemas(), v.Schema.Equals); at < 0 {
		const lastAdded = -1
		updates = append(updates, table.NewAddSchemaUpdate(iceberg.NewSchema(len(m.Schemas()), v.Schema.Fields()...)), table.NewSetCurrentSchemaUpdate(lastAdded))
	} else if !m.CurrentSchema().Equals(v.Schema) {
		updates = append(updates, table.NewSetCurrentSchemaUpdate(m.Schemas()[at].ID))
	}
	if m.PartitionSpecByID(v.Spec.ID()) == nil {
		updates = append(updates, table.NewAddPartitionSpecUpdate(&v.Spec, false))
	}
	if m.DefaultPartitionSpec() != v.Spec.ID() {
		updates = append(updates, table.NewSetDefaultSpecUpdate(v.Spec.ID()))
	}
	if !slices.ContainsFunc(m.SortOrders(), func(o table.SortOrder) bool { return o.OrderID() == v.Order.OrderID() }) {
		updates = append(updates, table.NewAddSortOrderUpdate(&v.Order))
	}
	if m.DefaultSortOrder() != v.Order.OrderID() {
		updates = append(updates, table.NewSetDefaultSortOrderUpdate(v.Order.OrderID()))
	}
	return updates
}

// updates also expire the snapshots that are then too many. Sweep removes their files.
func (v *Version) updates(m table.Metadata, keep int) []table.Update {
	s := v.Snapshot
	s.ParentSnapshotID, s.SequenceNumber, s.TimestampMs = nil, m.LastSequenceNumber()+1, max(time.Now().UnixMilli(), m.LastUpdatedMillis())
	if parent := m.CurrentSnapshot(); parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
	if s.AddedRows != nil {
		s.FirstRowID = new(m.NextRowID())
	}
	updates := append(v.shape(m), table.NewAddSnapshotUpdate(&s), table.NewSetSnapshotRefUpdate(table.MainBranch, s.SnapshotID, table.BranchRef, 0, 0, 0))
	named := map[int64]bool{}
	for name, ref := range m.Refs() {
		named[ref.SnapshotID] = named[ref.SnapshotID] || name != table.MainBranch
	}
	var stale []int
	for _, spec := range m.PartitionSpecs() {
		if lacksSource(v.Schema, &spec) {
			stale, keep = append(stale, spec.ID()), 1
		}
	}
	all := slices.SortedFunc(slices.Values(m.Snapshots()), func(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) })
	for _, old := range all[:max(0, len(all)+1-keep)] {
		if !named[old.SnapshotID] {
			updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{old.SnapshotID}, false)) // older catalogs take one at a time
		}
	}
	if stale != nil {
		updates = append(updates, table.NewRemoveSpecUpdate(stale))
	}
	return updates
}

// lacksSource reports whether a spec has lost a column. Some engines cannot read a table that has such a spec,
// so it goes, with the files and the snapshots that use it.
func lacksSource(schema *iceberg.Schema, spec *iceberg.PartitionSpec) bool {
	for _, f := range spec.Fields() {
		if _, ok := schema.FindFieldByID(f.SourceID()); !ok {
			return true
		}
	}
	return false
}

// Offer publishes a version that changes no row. It fails with ErrMoved if the table has changed since that was prepared.
func (l *Lake) Offer(ctx context.Context, v *Version) error {
	m, err := l.Catalog.Commit(ctx, v.Name, v.base, v.updates(v.base, l.Snapshots))
	if err == nil {
		l.remember(v.Name, m)
	}
	return err
}

// Publish makes a table what a numbered commit of its owner's says, unless it has that commit or a later one.
//
// If another engine has committed in the moment since the version was prepared, that work is undone. All that such
// an engine may do is to rewrite files, so the rows are right either way.
func (l *Lake) Publish(ctx context.Context, v *Version, commit int64) (err error) {
	m := v.base
	for try := 1; ; try, m = try+1, nil {
		fresh := m == nil
		if fresh {
			if m, err = l.metadata(ctx, v.Name); err != nil {
				return err
			}
		}
		if m == nil && v.Drop {
			return l.removeFiles(ctx, v.Name)
		} else if m == nil || m.TableUUID() != v.UUID { // somebody has dropped it
			return nil
		}
		if has, _ := strconv.ParseInt(m.Properties()[commitProperty], 10, 64); has >= commit { // a new table has none
			return l.Catalog.Settle(ctx, v.Name, m)
		} else if v.Drop {
			return l.drop(ctx, v.Name)
		} else if fresh {
			if err := l.checkFiles(ctx, v, m); err != nil {
				return err
			}
		}
		number := table.NewSetPropertiesUpdate(iceberg.Properties{commitProperty: strconv.FormatInt(commit, 10)})
		if m, err = l.Catalog.Commit(ctx, v.Name, m, append(v.updates(m, l.Snapshots), number)); err == nil {
			l.remember(v.Name, m)
			return nil
		} else if !errors.Is(err, ErrMoved) || try == publishTries {
			return fmt.Errorf("commit to %s: %w", v.Name, err)
		}
	}
}

// checkFiles is for a version that has waited. Another engine may have taken its files for orphans.
func (l *Lake) checkFiles(ctx context.Context, v *Version, m *Metadata) error {
	t, err := l.readTable(ctx, m, &v.Snapshot, nil)
	present := map[string]bool{}
	if err == nil {
		err = l.Place.Store.Walk(ctx, l.Place.folderOf(v.Name), func(o bucket.Object) error {
			present[o.Name] = true
			return nil
		})
	}
	for i := 0; err == nil && i < len(t.data); i++ {
		if name, _ := l.Place.object(t.data[i].FilePath()); !present[name] { // reading it reports the rest
			err = l.Place.Store.ReadAt(ctx, name, make([]byte, 1), 0)
		}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return &change.Problem{
		Cause: "the last commit to " + v.Name.String() + " cannot be finished, since its files have been removed", Err: errors.New(err.Error()),
		Fix: "restore them; or drop that table, and backfill it",
	}
}

func (l *Lake) drop(ctx context.Context, name change.Name) error {
	if err := l.Catalog.Drop(ctx, name); err != nil {
		return fmt.Errorf("drop %s: %w", name, err)
	}
	l.caches.Delete(name)
	return l.removeFiles(ctx, name)
}

// removeFiles empties the folder of a table that is dropped.
func (l *Lake) removeFiles(ctx context.Context, name change.Name) error {
	var names []string
	err := l.Place.Store.Walk(ctx, l.Place.folderOf(name), func(o bucket.Object) error {
		names = append(names, o.Name)
		return nil
	})
	return cmp.Or(err, l.remove(ctx, names))
}

func (l *Lake) remove(ctx context.Context, names []string) error {
	removers, removing := errgroup.WithContext(ctx)
	removers.SetLimit(transfers)
	for _, name := range names {
		removers.Go(func() error { return l.Place.Store.Delete(removing, name) })
	}
	return removers.Wait()
}
