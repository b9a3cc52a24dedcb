package lake

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/change"
	"millrace/internal/bucket"
)

// keptVersions is how many files of metadata a table has, so that a reader finds the one that the hint has just named.
const keptVersions = 16

const hintFile = "version-hint.text"

var versionFile = regexp.MustCompile(`/v(\d+)\.metadata\.json$`)

// Folder is the catalog that needs no server. A table's metadata is its vN.metadata.json with the greatest N, as in
// Iceberg's Hadoop catalog. A commit creates the next if that name is free, which is safe on an object store too.
type Folder struct{ Place }

func (f Folder) metadataFolder(name change.Name) string { return f.folderOf(name) + "metadata/" }

func (f Folder) file(name change.Name, version int) string {
	return fmt.Sprintf("%sv%d.metadata.json", f.metadataFolder(name), version)
}

func versionOf(path string) (version int) {
	if parts := versionFile.FindStringSubmatch(path); parts != nil {
		version, _ = strconv.Atoi(parts[1]) // it is digits
	}
	return version
}

// versions are in order.
func (f Folder) versions(ctx context.Context, name change.Name) (versions []int, _ error) {
	names, err := f.Store.List(ctx, f.metadataFolder(name), f.metadataFolder(name)+"v0")
	for _, name := range names {
		if v := versionOf(name); v > 0 {
			versions = append(versions, v)
		}
	}
	slices.Sort(versions)
	return versions, err
}

// Check implements Catalog.
func (Folder) Check(context.Context) error { return nil }

// Load implements Catalog.
func (f Folder) Load(ctx context.Context, name change.Name, known *Metadata) (*Metadata, error) {
	versions, err := f.versions(ctx, name)
	if len(versions) == 0 || err != nil {
		return nil, err
	}
	file := f.file(name, slices.Max(versions))
	data, err := bucket.Read(ctx, f.Store, file)
	if err != nil {
		return nil, err
	} else if known != nil && known.Path == f.Root+file && bytes.Equal(known.stored, data) {
		return known, nil
	}
	m, err := table.ParseMetadataBytes(data)
	if err != nil {
		return nil, &change.Problem{Cause: f.Root + file + " is damaged", Err: err, Fix: "restore it from a backup"}
	}
	return &Metadata{m, f.Root + file, data}, nil
}

// Create implements Catalog.
func (f Folder) Create(ctx context.Context, name change.Name, schema *iceberg.Schema, location string, properties iceberg.Properties) (*Metadata, error) {
	m, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, location, properties)
	if err != nil {
		return nil, err
	}
	return f.store(ctx, name, m, 1)
}

// Commit implements Catalog.
func (f Folder) Commit(ctx context.Context, name change.Name, base *Metadata, updates []table.Update) (*Metadata, error) {
	m, err := table.UpdateTableMetadata(base.Metadata, updates, base.Path)
	if err != nil {
		return nil, err
	}
	return f.store(ctx, name, m, versionOf(base.Path)+1)
}

func (f Folder) store(ctx context.Context, name change.Name, m table.Metadata, version int) (*Metadata, error) {
	data, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	if err := bucket.Create(ctx, f.Store, f.file(name, version), data); errors.Is(err, fs.ErrExist) {
		return nil, ErrMoved
	} else if err != nil {
		return nil, err
	}
	// Old versions are removed, so a process that was frozen can find a number free that was once taken.
	versions, err := f.versions(ctx, name)
	if err != nil {
		return nil, err
	} else if len(versions) == 0 || slices.Max(versions) >= version+keptVersions {
		return nil, ErrMoved
	}
	err = f.hint(ctx, name, slices.Max(versions))
	for i := 0; i < len(versions)-keptVersions && err == nil; i++ {
		err = f.Store.Delete(ctx, f.file(name, versions[i]))
	}
	return &Metadata{m, f.Root + f.file(name, version), data}, err
}

func (f Folder) hint(ctx context.Context, name change.Name, version int) error {
	return f.Store.Replace(ctx, f.metadataFolder(name)+hintFile, []byte(strconv.Itoa(version)))
}

// Settle implements Catalog.
func (f Folder) Settle(ctx context.Context, name change.Name, m *Metadata) error {
	return f.hint(ctx, name, versionOf(m.Path))
}

// Drop implements Catalog. The newest version goes last, so the table is whole until it is gone.
func (f Folder) Drop(ctx context.Context, name change.Name) error {
	versions, err := f.versions(ctx, name)
	if err == nil {
		err = f.Store.Delete(ctx, f.metadataFolder(name)+hintFile)
	}
	for i := 0; i < len(versions) && err == nil; i++ {
		err = f.Store.Delete(ctx, f.file(name, versions[i]))
	}
	return err
}
