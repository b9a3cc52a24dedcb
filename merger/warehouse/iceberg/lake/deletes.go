package lake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"

	"millrace/change"
	"millrace/change/row"
	"millrace/internal/bucket"
	"millrace/merger/warehouse/iceberg/parquetfile"
)

// fewDeletes is how many are always worth writing again, to spare readers a file.
const fewDeletes = 4096

// deleteFile is a file of position deletes, or a deletion vector. Those that Millrace writes name one data file each.
type deleteFile struct {
	file iceberg.DataFile
	// positions are by the path of the data file.
	positions map[string]*roaring.Bitmap
}

// deleteFields have the ids that Iceberg reserves for them.
var deleteFields = []parquetfile.Field{
	{ID: 2147483546, Name: "file_path", Type: change.Type{Kind: change.Text}}, {ID: 2147483545, Name: "pos", Type: change.Type{Kind: change.Int64}},
}

func (l *Lake) readDeletes(ctx context.Context, d *deleteFile) error {
	d.positions = map[string]*roaring.Bitmap{}
	if d.file.FileFormat() == iceberg.PuffinFile {
		return l.readVector(ctx, d)
	}
	return l.readRows(ctx, l.Place.Store, d.file, deleteFields, allOf(d.file), func(positions []uint32, columns []row.Vector) error {
		for at := range positions {
			path := columns[0].Bytes(at)
			if d.positions[string(path)] == nil {
				d.positions[string(path)] = roaring.New()
			}
			d.positions[string(path)].Add(uint32(columns[1].Ints[at]))
		}
		return nil
	})
}

func (l *Lake) readVector(ctx context.Context, d *deleteFile) error {
	name, err := l.Place.object(d.file.FilePath())
	if err != nil {
		return err
	}
	data := make([]byte, *d.file.ContentSizeInBytes())
	if err := l.Place.Store.ReadAt(ctx, name, data, *d.file.ContentOffset()); err != nil {
		return err
	}
	vector, err := dv.DeserializeDV(data, d.file.Count())
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	positions := roaring.New()
	for at := range vector.Positions() {
		positions.Add(uint32(at))
	}
	d.positions[*d.file.ReferencedDataFile()] = positions
	return nil
}

// absorb adds to a data file's new deletes those of its smaller files of deletes, and returns those files. So it keeps
// a few, each at least twice as large as the next, and a position is written again only a few times.
func absorb(positions *roaring.Bitmap, path string, others []*deleteFile) (absorbed []*deleteFile) {
	bySize := func(a, b *deleteFile) int { return cmp.Compare(a.file.Count(), b.file.Count()) }
	for _, d := range slices.SortedFunc(slices.Values(others), bySize) {
		if len(d.positions) == 1 && d.file.Count() <= max(fewDeletes, 2*int64(positions.GetCardinality())) {
			positions.Or(d.positions[path])
			absorbed = append(absorbed, d)
		}
	}
	return absorbed
}

// writeDeletes stores a file of position deletes for one data file.
func (d *Draft) writeDeletes(ctx context.Context, of iceberg.DataFile, spec *iceberg.PartitionSpec, positions *roaring.Bitmap) (iceberg.DataFile, error) {
	out, err := d.newOutput("-deletes.parquet", deleteFields, true)
	if err != nil {
		return nil, err
	}
	defer out.abort()
	columns, some := make([]row.Vector, 2), make([]uint32, row.BatchRows)
	for rest, path := positions.ManyIterator(), []byte(of.FilePath()); ; {
		count := rest.NextMany(some)
		if count == 0 {
			break
		}
		columns[0].Reset()
		columns[1].Reset()
		for _, at := range some[:count] {
			columns[0].AddBytes(path)
			columns[1].AddInt(int64(at))
		}
		if err := out.Write(columns, FirstRows(count)); err != nil {
			return nil, err
		}
	}
	return out.store(ctx, table.DataFileArgs{
		Content: iceberg.EntryContentPosDeletes, Spec: *spec, PartitionValues: of.Partition(), ReferencedDataFile: new(of.FilePath()),
	})
}

// writeVectors stores one Puffin file with all the deletes of each of some data files.
func (d *Draft) writeVectors(ctx context.Context, m table.Metadata, deleted map[iceberg.DataFile]*roaring.Bitmap) ([]iceberg.DataFile, error) {
	vectors := dv.NewDVWriter(fileIO{ctx: ctx, place: d.lake.Place}, func(id int32) *iceberg.PartitionSpec { return m.PartitionSpecByID(int(id)) })
	for f, positions := range deleted {
		vector := dv.NewRoaringPositionBitmap()
		for at := range roaring.Values(positions) {
			vector.Set(uint64(at))
		}
		vectors.Load(f.FilePath(), vector, f.SpecID(), f.Partition())
	}
	return vectors.Flush(ctx, d.lake.Place.Root+d.newName("data/", "-deletes.puffin"))
}

// fileIO is the part of iceberg-go's interface to a store that its writer of vectors calls.
type fileIO struct {
	iceio.WriteFileIO
	ctx   context.Context
	place Place
}

func (f fileIO) WriteFile(path string, data []byte) error {
	return bucket.Create(f.ctx, f.place.Store, strings.TrimPrefix(path, f.place.Root), data)
}
