package lake

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"millrace/change/row"
	"millrace/internal/bucket"
	"millrace/merger/warehouse/iceberg/parquetfile"
)

// output is a Parquet file on its way to the store.
type output struct {
	*parquetfile.Writer
	upload     bucket.Upload
	name, path string
	size       int64
	// pending is what has yet to be sent. spare is the memory of what is being sent, while the next row group is encoded.
	pending, spare []byte
	sending        errgroup.Group
}

func (d *Draft) newOutput(suffix string, fields []parquetfile.Field, required bool) (_ *output, err error) {
	o := &output{upload: d.lake.Place.Store.NewUpload(), name: d.newName("data/", suffix)}
	o.path = d.lake.Place.Root + o.name
	o.Writer, err = parquetfile.NewWriter(sink{o}, fields, required)
	return o, err
}

type sink struct{ *output }

func (s sink) Write(p []byte) (int, error) {
	if s.spare != nil {
		if err := s.sending.Wait(); err != nil {
			return 0, err
		}
		s.pending, s.spare = s.spare[:0], nil
	}
	s.size, s.pending = s.size+int64(len(p)), append(s.pending, p...)
	return len(p), nil
}

// Write appends some rows of some columns, and sends each row group that they complete.
func (o *output) Write(columns []row.Vector, rows []int32) error {
	for some := range slices.Chunk(rows, row.BatchRows) {
		if err := o.Writer.Write(columns, some); err != nil {
			return err
		}
		o.send()
	}
	return nil
}

func (o *output) send() {
	if data := o.pending; len(data) > 0 {
		o.pending, o.spare = nil, data
		o.sending.Go(func() error {
			_, err := o.upload.Write(data)
			return err
		})
	}
}

// flush returns once the upload has all that was encoded, and keeps no memory.
func (o *output) flush() error {
	o.send()
	o.spare = nil
	return o.sending.Wait()
}

func (o *output) abort() {
	_ = o.sending.Wait() // the file is given up
	o.upload.Abort()
}

// store ends the file, and describes it for a manifest.
func (o *output) store(ctx context.Context, args table.DataFileArgs) (iceberg.DataFile, error) {
	footer, err := o.Close()
	if err = cmp.Or(err, o.flush()); err != nil {
		return nil, err
	}
	if _, err := o.upload.Commit(ctx, o.name); err != nil {
		return nil, err
	}
	args.Schema, args.Metadata, args.Format, args.FilePath, args.FileSize = footer.Schema, footer.Metadata, iceberg.ParquetFile, o.path, o.size
	args.Properties = iceberg.Properties{}
	for _, name := range footer.Unbounded {
		args.Properties[table.MetricsModeColumnConfPrefix+"."+name] = "counts"
	}
	return table.DataFileFromMetadata(args)
}
