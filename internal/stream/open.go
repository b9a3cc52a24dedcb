package stream

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/merger"
	"millrace/merger/duckdb"
)

// checkUploads makes sure that files can wait for their cut.
func checkUploads(b bucket.Bucket, cfg *config.Config) error {
	flag, where := "bucket", cfg.Bucket
	if cfg.Google.Bucket != "" {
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
	if cfg.Google.BigQuery {
		return nil, &change.Problem{Cause: "the replica is in BigQuery, and this command reads the embedded warehouse", Fix: "use bq query, bq extract or BigQuery's console"}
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

// warehouse is one that must be closed.
type warehouse interface {
	merger.Warehouse
	Close() error
}

// inspectWarehouse opens either kind, to read its ledger.
func inspectWarehouse(ctx context.Context, cfg *config.Config) (warehouse, error) {
	if cfg.Google.BigQuery {
		return openBigQuery(ctx, cfg, slog.New(slog.DiscardHandler))
	}
	return OpenWarehouse(ctx, cfg)
}
