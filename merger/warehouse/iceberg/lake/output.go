package lake

import (
	"context"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/bucket"
	"millrace/merger/warehouse/iceberg/parquetfile"
)

// output is a Parquet file on its way to the store.
type output struct {
	*parquetfile.Writer
	upload     bucket.Upload
	name, path string
}

func (d *Draft) newOutput(suffix string, fields []parquetfile.Field, required bool) (_ *output, err error) {
	o := &output{upload: d.store.NewUpload(), name: d.newName("data/", suffix)}
	o.path = d.lake.Place.Root + o.name
	o.Writer, err = parquetfile.NewWriter(o.upload, fields, required)
	return o, err
}

func (o *output) abort() {
	o.Abort()
	o.upload.Abort()
}

// store ends the file, and describes it for a manifest.
func (o *output) store(ctx context.Context, args table.DataFileArgs) (iceberg.DataFile, error) {
	footer, err := o.Close()
	if err != nil {
		return nil, err
	}
	if _, err := o.upload.Commit(ctx, o.name); err != nil {
		return nil, err
	}
	args.Schema, args.Metadata, args.Format, args.FilePath, args.FileSize = footer.Schema, footer.Metadata, iceberg.ParquetFile, o.path, footer.Size
	args.Properties = iceberg.Properties{}
	for _, name := range footer.Unbounded {
		args.Properties[table.MetricsModeColumnConfPrefix+"."+name] = "counts"
	}
	return table.DataFileFromMetadata(args)
}
