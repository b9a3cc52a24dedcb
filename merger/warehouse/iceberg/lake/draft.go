package lake

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/parquetfile"
)

// filePrefix begins the name of every file that Millrace writes, but for those of metadata.
const filePrefix = "millrace-"

// Draft is a table with changes that nobody else sees. One goroutine at a time may change it.
type Draft struct {
	Name  change.Name
	lake  *Lake
	store dataStore
	owner string
	// base is nil for a table that does not exist yet.
	base   *Table
	schema *iceberg.Schema
	lastID int
	layout layout
	// files are its data files, also those whose rows it has all deleted.
	files []*File
	// cleared is true if none of the table's files stays, whoever has written it.
	cleared bool
	names   *namer
}

// namer names a draft's files.
type namer struct {
	sync.Mutex
	token string
	given []string
}

// Draft begins one from a table as it is now. The token is part of its files' names.
func (l *Lake) Draft(ctx context.Context, name change.Name, owner, token string) (*Draft, error) {
	t, err := l.Load(ctx, name, owner)
	d := &Draft{Name: name, lake: l, store: l.Place.Store, owner: owner, base: t, schema: iceberg.NewSchema(0), names: &namer{token: token}}
	d.layout = layout{spec: *iceberg.UnpartitionedSpec, order: table.UnsortedSortOrder}
	if t == nil {
		return d, err
	}
	d.schema, d.lastID = t.metadata.CurrentSchema(), t.metadata.LastColumnID()
	d.layout = layout{spec: t.metadata.PartitionSpec(), order: t.metadata.SortOrder()}
	for _, data := range t.data {
		f := newFile(data.FilePath())
		f.data, f.stored = data, sync.OnceValue(func() *roaring.Bitmap { return t.deleted(f.Path) })
		d.files = append(d.files, f)
	}
	return d, nil
}

// Latest begins another draft of the table, to which this one's new files can be added. It fails with ErrMoved if the table's columns have changed.
func (d *Draft) Latest(ctx context.Context) (*Draft, error) {
	if _, err := d.head(ctx); err != nil {
		return nil, err
	}
	latest, err := d.lake.Draft(ctx, d.Name, d.owner, "")
	if latest.names = d.names; err == nil && !latest.Exists() {
		err = ErrMoved
	}
	return latest, err
}

// Add takes a file that an earlier draft has written.
func (d *Draft) Add(f *File) { d.files = append(d.files, f) }

// Summary returns some properties of the latest snapshot that has them.
func (d *Draft) Summary(names ...string) iceberg.Properties {
	found, m := iceberg.Properties{}, d.base.metadata
	for s := m.CurrentSnapshot(); s != nil && len(found) == 0; s = m.SnapshotByID(*cmp.Or(s.ParentSnapshotID, new(int64(-1)))) {
		for _, name := range names {
			if s.Summary != nil && s.Summary.Properties[name] != "" {
				found[name] = s.Summary.Properties[name]
			}
		}
	}
	return found
}

// NewToken returns one for a set of drafts.
func NewToken() string { return strings.ToLower(rand.Text()[:16]) }

func (d *Draft) newName(folder, suffix string) string {
	n := d.names
	n.Lock()
	defer n.Unlock()
	n.given = append(n.given, fmt.Sprintf("%s%s%s%s-%d%s", d.lake.Place.folderOf(d.Name), folder, filePrefix, n.token, len(n.given), suffix))
	return n.given[len(n.given)-1]
}

// Discard removes the files of a draft that will not be published. Sweep finds those that it misses.
func (d *Draft) Discard(ctx context.Context) {
	for _, name := range d.names.given {
		if d.lake.Place.Store.Delete(ctx, name) != nil {
			return
		}
	}
}

// Exists reports whether the table was there when the draft began. One that was created for a commit which then failed does not count.
func (d *Draft) Exists() bool {
	return d.base != nil && d.base.metadata.Properties()[commitProperty] != ""
}

// Files returns the data files, some of which may have no live row.
func (d *Draft) Files() []*File { return slices.Clone(d.files) }

// Frozen returns a draft to read from, which keeps the files and the columns that this one has now.
func (d *Draft) Frozen() *Draft {
	frozen := *d
	frozen.files = nil
	for _, f := range d.files {
		f = new(*f)
		f.deleted = f.deleted.Clone()
		frozen.files = append(frozen.files, f)
	}
	return &frozen
}

// Clear deletes all rows.
func (d *Draft) Clear() { d.files, d.cleared = nil, true }

// Has reports whether the table has a column, in a type whose files can be read as that one.
func (d *Draft) Has(c warehouse.Column) bool {
	f, ok := d.schema.FindFieldByName(c.Name)
	return ok && f.Type.Equals(parquetfile.TypeOf(c.Type))
}

// ID is a column's field id, or 0.
func (d *Draft) ID(column string) int {
	f, _ := d.schema.FindFieldByName(column)
	return f.ID
}

// SetColumns gives the table these columns. Each keeps the field id that it is given, or gets a new one for 0.
func (d *Draft) SetColumns(columns []warehouse.Column, ids []int) {
	fields := make([]iceberg.NestedField, len(columns))
	for i, c := range columns {
		// What people have added to a field, such as a comment, stays.
		fields[i], _ = d.schema.FindFieldByID(ids[i])
		if d.base == nil { // a catalog numbers the fields of a new table in order
			fields[i].ID, d.lastID = i+1, i+1
		} else if ids[i] == 0 {
			d.lastID++
			fields[i].ID = d.lastID
		}
		fields[i].Name, fields[i].Type = c.Name, parquetfile.TypeOf(c.Type)
	}
	d.schema = iceberg.NewSchema(d.schema.ID, fields...)
}

func (d *Draft) fields(columns []warehouse.Column) ([]parquetfile.Field, error) {
	fields := make([]parquetfile.Field, len(columns))
	for i, c := range columns {
		if !d.Has(c) {
			return nil, &change.Problem{
				Cause: fmt.Sprintf("%s was changed outside Millrace: it has no column %s of the type %s", d.Name, c.Name, parquetfile.TypeOf(c.Type)),
				Fix:   "undo the change to it, or backfill the table",
			}
		}
		fields[i] = parquetfile.Field{ID: d.ID(c.Name), Name: c.Name, Type: c.Type}
	}
	return fields, nil
}

// Read gives some columns of some rows of a file, in order.
func (d *Draft) Read(ctx context.Context, f *File, columns []warehouse.Column, rows *roaring.Bitmap, visit parquetfile.Visit) error {
	fields, err := d.fields(columns)
	if err != nil {
		return err
	}
	return d.lake.readRows(ctx, d.store, f.data, fields, rows, visit)
}
