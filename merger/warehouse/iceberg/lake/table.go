package lake

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"millrace/change"
)

// transfers is how many files of one table are read or written at once.
const transfers = 8

// Table is one version of a table. It never changes.
type Table struct {
	metadata  *Metadata
	manifests []*manifest
	// data has its data files in the order of the manifests, and deletes the files of deletes that name each, by its path.
	data    []iceberg.DataFile
	deletes map[string][]*deleteFile
	// deleteFiles are by their keys.
	deleteFiles map[string]*deleteFile
}

// manifest has the entries of the files that are part of its table.
type manifest struct {
	file    iceberg.ManifestFile
	entries []iceberg.ManifestEntry
}

// keyOf tells a file from all others. Several deletion vectors can share a path.
func keyOf(f iceberg.DataFile) string {
	if f.FileFormat() == iceberg.PuffinFile {
		return fmt.Sprint(f.FilePath(), "#", *f.ContentOffset())
	}
	return f.FilePath()
}

func (l *Lake) readManifestList(ctx context.Context, s *table.Snapshot) ([]iceberg.ManifestFile, error) {
	data, err := l.Place.read(ctx, s.ManifestList)
	if err != nil {
		return nil, err
	}
	return iceberg.ReadManifestList(bytes.NewReader(data))
}

func (l *Lake) readManifest(ctx context.Context, f iceberg.ManifestFile) ([]iceberg.ManifestEntry, error) {
	data, err := l.Place.read(ctx, f.FilePath())
	if err != nil {
		return nil, err
	}
	return iceberg.ReadManifest(f, bytes.NewReader(data), true)
}

// readTable reads a snapshot, or takes nil for none. It reads no file that an earlier version has.
func (l *Lake) readTable(ctx context.Context, m *Metadata, s *table.Snapshot, earlier *Table) (*Table, error) {
	t := &Table{metadata: m, deletes: map[string][]*deleteFile{}, deleteFiles: map[string]*deleteFile{}}
	if s == nil {
		return t, nil
	}
	earlier = cmp.Or(earlier, new(Table))
	if err := l.readManifests(ctx, t, s, earlier); err != nil {
		return nil, err
	}
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(transfers)
	for _, manifest := range t.manifests {
		for _, e := range manifest.entries {
			switch f := e.DataFile(); {
			case f.ContentType() == iceberg.EntryContentEqDeletes || f.FileFormat() != iceberg.ParquetFile && f.FileFormat() != iceberg.PuffinFile:
				return nil, errors.Join(readers.Wait(), &change.Problem{
					Cause: "another engine has written " + f.FilePath() + ", which has equality deletes or is not Parquet",
					Fix:   "have that engine rewrite the table's data as Parquet",
				})
			case f.ContentType() == iceberg.EntryContentData:
				t.data = append(t.data, f)
			case earlier.deleteFiles[keyOf(f)] != nil:
				t.deleteFiles[keyOf(f)] = earlier.deleteFiles[keyOf(f)]
			default:
				d := &deleteFile{file: f}
				t.deleteFiles[keyOf(f)] = d
				readers.Go(func() error { return l.readDeletes(reading, d) })
			}
		}
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	for _, d := range t.deleteFiles {
		for path := range d.positions {
			t.deletes[path] = append(t.deletes[path], d)
		}
	}
	return t, nil
}

func (l *Lake) readManifests(ctx context.Context, t *Table, s *table.Snapshot, earlier *Table) error {
	files, err := l.readManifestList(ctx, s)
	if err != nil {
		return err
	}
	known := map[string]*manifest{}
	for _, m := range earlier.manifests {
		known[m.file.FilePath()] = m
	}
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(transfers)
	for _, f := range files {
		m := &manifest{file: f}
		if t.manifests = append(t.manifests, m); known[f.FilePath()] != nil {
			m.entries = known[f.FilePath()].entries
			continue
		}
		readers.Go(func() (err error) {
			m.entries, err = l.readManifest(reading, f)
			return err
		})
	}
	return readers.Wait()
}

// deleted returns the positions of a data file's rows that are deleted.
func (t *Table) deleted(path string) *roaring.Bitmap {
	all := roaring.New()
	for _, d := range t.deletes[path] {
		all.Or(d.positions[path])
	}
	return all
}
