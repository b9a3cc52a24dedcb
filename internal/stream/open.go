package stream

import (
	"context"
	"errors"
	"io/fs"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/merger/warehouse/duckdb"
)

// checkUploads makes sure that files can wait for their cut.
func checkUploads(b bucket.Bucket, cfg *config.Config) error {
	flag, where := "bucket", cfg.Bucket
	if config.IsRemote(cfg.Bucket) {
		flag, where = "data-dir", cfg.DataDir
	}
	upload := b.NewUpload()
	defer upload.Abort()
	if _, err := upload.Write([]byte("probe")); errors.Is(err, bucket.ErrAway) {
		return err
	} else if err != nil {
		return unwritable(flag, where, err)
	}
	return nil
}

func unwritable(flag, where string, err error) error {
	return &change.Problem{
		Cause: "cannot write to " + where, Err: err,
		Fix: "make it a folder that this user may write to, or choose another with --" + flag,
	}
}

// OpenWarehouse opens the warehouse of a stream that is not merging, to read it.
// It fails with duckdb.ErrLocked at once if one is.
func OpenWarehouse(ctx context.Context, cfg *config.Config) (*duckdb.Warehouse, error) {
	if !cfg.Warehouse.Embedded() {
		return nil, errNotEmbedded(cfg)
	}
	w, err := duckdb.Open(ctx, duckdb.Options{Dir: cfg.DataDir, ReadOnly: true, Memory: cfg.WarehouseMemory})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &change.Problem{
			Cause: cfg.DataDir + " holds no warehouse", Err: fs.ErrNotExist,
			Fix: "start millrace run first, or name its folder with --data-dir",
		}
	}
	return w, err
}
