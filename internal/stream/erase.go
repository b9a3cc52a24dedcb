package stream

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/merger"
	"millrace/merger/cuts"
	"millrace/writer"
)

// LastCut is the number of the bucket's latest cut, or 0.
func LastCut(ctx context.Context, cfg *config.Config) (int64, error) {
	b, err := OpenBucket(ctx, cfg)
	if err != nil {
		return 0, err
	}
	defer b.Close()
	cut, err := writer.LatestCut(ctx, b, cfg.Prefix, 0)
	if cut == nil {
		return 0, Explain(cfg, err)
	}
	return cut.Number, nil
}

// EraseTables drops what a stream that is not running has made in a warehouse outside its data directory.
func EraseTables(ctx context.Context, cfg *config.Config, log *slog.Logger) error {
	if !cfg.Merge || cfg.Warehouse.Embedded() {
		return nil
	}
	b, err := OpenBucket(ctx, cfg)
	if err != nil {
		return err
	}
	defer b.Close()
	w, err := newWarehouse(ctx, cfg, log)
	if err != nil {
		return err
	}
	err = merger.New(merger.Options{Bucket: b, Warehouse: w, Layout: cfg.Prefix, Shard: cfg.Shard, Now: time.Now, Log: log}).Erase(ctx)
	return errors.Join(Explain(cfg, err), w.Close())
}

// EraseFiles removes from the bucket the files that a stream's cuts name, and then its own folder. Anything else under the prefix stays.
func EraseFiles(ctx context.Context, cfg *config.Config) error {
	b, err := OpenBucket(ctx, cfg)
	if err != nil {
		return err
	}
	return errors.Join(Explain(cfg, eraseFiles(ctx, b, cfg.Prefix)), b.Close())
}

func eraseFiles(ctx context.Context, b bucket.Bucket, layout change.Layout) error {
	store := cuts.Store{Bucket: b, Layout: layout}
	numbers, err := store.Numbers(ctx, 0)
	if err != nil {
		return err
	}
	for _, number := range numbers {
		cut, err := store.Read(ctx, number)
		if err != nil {
			return err
		} else if cut == nil { // it is damaged
			continue
		}
		var names []string
		for _, f := range cut.Files {
			names = append(names, f.Objects()...)
		}
		if err := deleteAll(ctx, b, names); err != nil {
			return err
		}
	}
	var own []string
	if err := b.Walk(ctx, layout.Own(), func(o bucket.Object) error { own = append(own, o.Name); return nil }); err != nil {
		return err
	}
	return deleteAll(ctx, b, own)
}

func deleteAll(ctx context.Context, b bucket.Bucket, names []string) error {
	const atOnce = 16
	group, deleting := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, name := range names {
		group.Go(func() error { return b.Delete(deleting, name) })
	}
	return group.Wait()
}
