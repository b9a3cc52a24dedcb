package lake

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"

	"millrace/change"
	"millrace/change/row"
	"millrace/internal/bucket"
	"millrace/merger/warehouse/iceberg/parquetfile"
)

// smallFile is the size up to which a file is fetched whole.
const smallFile = 1 << 20

// File is a data file of a draft's.
type File struct {
	Path string
	data iceberg.DataFile
	// stored gives the rows that were deleted before the draft, and deleted has those that it deletes.
	stored  func() *roaring.Bitmap
	deleted *roaring.Bitmap
	added   bool
}

func newFile(path string) *File {
	return &File{Path: path, stored: sync.OnceValue(roaring.New), deleted: roaring.New()}
}

// Rows counts the deleted ones too.
func (f *File) Rows() int64 { return f.data.Count() }

// Size is in bytes.
func (f *File) Size() int64 { return f.data.FileSizeBytes() }

// Partition is the same for the files of one.
func (f *File) Partition() string { return fmt.Sprintf("%d %#v", f.data.SpecID(), f.data.Partition()) }

func allOf(f iceberg.DataFile) *roaring.Bitmap {
	all := roaring.New()
	all.AddRange(0, uint64(f.Count()))
	return all
}

// Live returns the positions of the rows that are not deleted.
func (f *File) Live() *roaring.Bitmap {
	live := allOf(f.data)
	live.AndNot(f.stored())
	live.AndNot(f.deleted)
	return live
}

// LiveRows is how many those are.
func (f *File) LiveRows() int64 { return f.Rows() - int64(f.stored().OrCardinality(f.deleted)) }

// IsLive reports whether a row is not deleted.
func (f *File) IsLive(at uint32) bool { return !f.stored().Contains(at) && !f.deleted.Contains(at) }

// Delete takes a live row out of the table.
func (f *File) Delete(at uint32) { f.deleted.Add(at) }

// DeleteAll takes the file out of the table.
func (f *File) DeleteAll() { f.deleted.Or(f.Live()) }

// readRows gives some rows of a Parquet file.
func (l *Lake) readRows(ctx context.Context, store dataStore, f iceberg.DataFile, fields []parquetfile.Field, rows *roaring.Bitmap, visit parquetfile.Visit) (err error) {
	name, err := l.Place.object(f.FilePath())
	if err != nil || rows.IsEmpty() {
		return err
	}
	defer func() {
		if errors.Is(err, fs.ErrNotExist) && !change.IsProblem(err) {
			err = &change.Problem{Cause: "somebody has removed " + f.FilePath(), Err: err, Fix: "restore it. If it belongs to a replica, you can backfill the table instead"}
		}
	}()
	var from io.ReaderAt = object{ctx, store, name}
	if b, stored := store.(bucket.Bucket); stored && f.FileSizeBytes() <= smallFile {
		data, err := bucket.Read(ctx, b, name)
		if err != nil {
			return err
		}
		from = bytes.NewReader(data)
	}
	var stopped error
	err = parquetfile.Read(from, f.FileSizeBytes(), fields, rows, func(positions []uint32, columns []row.Vector) error {
		stopped = cmp.Or(ctx.Err(), visit(positions, columns))
		return stopped
	})
	if err != nil && stopped == nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return err
}

type object struct {
	ctx   context.Context
	store dataStore
	name  string
}

func (o object) ReadAt(p []byte, offset int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	} else if err := o.store.ReadAt(o.ctx, o.name, p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// MayHold is false if a file surely has no value between two in a column of whole numbers or booleans.
func (d *Draft) MayHold(f *File, column string, least, most int64) bool {
	field, ok := d.schema.FindFieldByName(column)
	if !ok {
		return true
	}
	if nulls, known := f.data.NullValueCounts()[field.ID]; known && nulls == f.Rows() {
		return false
	}
	decode := func(bound []byte, none int64) int64 {
		switch len(bound) {
		case 1:
			return int64(bound[0])
		case 4:
			return int64(int32(binary.LittleEndian.Uint32(bound)))
		case 8:
			return int64(binary.LittleEndian.Uint64(bound))
		}
		return none
	}
	return decode(f.data.LowerBoundValues()[field.ID], math.MinInt64) <= most && decode(f.data.UpperBoundValues()[field.ID], math.MaxInt64) >= least
}
