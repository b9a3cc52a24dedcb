package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/merger"
	"millrace/merger/duckdb"
	"millrace/reader/mysql"
	"millrace/writer"
)

// Validate checks all that a stream needs and changes nothing. It reports each
// check, with nil for one that holds.
func Validate(ctx context.Context, cfg *config.Config, now func() time.Time, report func(check string, err error)) {
	report("data directory "+cfg.DataDir, checkFolder("data-dir", cfg.DataDir))
	b := bucket.NewDirectory(cfg.Bucket)
	var last *change.Cut
	var err error
	if cfg.Capture {
		err = checkFolder("bucket", cfg.Bucket)
	}
	if err == nil {
		last, _, err = writer.Latest(ctx, b, cfg.Prefix)
	}
	report("bucket "+cfg.Bucket, err)
	if cfg.Merge && err == nil {
		report("warehouse", checkWarehouse(ctx, cfg, b))
	}
	if !cfg.Capture {
		return
	}

	source, err := connect(ctx, cfg, now)
	if report("connection to "+cfg.Source.String(), err); err != nil {
		return
	}
	defer source.Close()
	sound := true
	for _, check := range source.Checks() {
		err := check.Run(ctx)
		report(check.Name, err)
		sound = sound && err == nil
	}
	if !sound {
		return
	}
	if last != nil {
		gap, err := source.Resume(ctx, last.Checkpoint.Position, false)
		if gap != "" {
			err = &change.Problem{Cause: gap, Fix: "millrace run mends this by backfilling every table again; keep the log for longer to avoid it"}
		}
		report("position "+last.Checkpoint.Position.Text, err)
	}
	checkTables(ctx, cfg, source, report)
}

// checkFolder tries a write in a folder or, if it is yet to be made, where it would be.
func checkFolder(flag, dir string) error {
	existing := dir
	for _, err := os.Stat(existing); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(existing) {
		if existing == filepath.Dir(existing) {
			break
		}
		existing = filepath.Dir(existing)
	}
	probe, err := os.CreateTemp(existing, ".millrace")
	if err != nil {
		return unwritable(flag, dir, err)
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func checkWarehouse(ctx context.Context, cfg *config.Config, b bucket.Bucket) error {
	w, err := OpenWarehouse(ctx, cfg)
	if running, _ := DataDir(cfg.DataDir).Running(); errors.Is(err, fs.ErrNotExist) || running && errors.Is(err, duckdb.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = merger.New(ctx, merger.Options{Bucket: b, Warehouse: w, Layout: cfg.Prefix})
	return errors.Join(err, w.Close())
}

func checkTables(ctx context.Context, cfg *config.Config, source *mysql.Source, report func(string, error)) {
	names, err := source.Tables(ctx)
	if err != nil {
		report("tables", err)
		return
	}
	for _, p := range cfg.Tables.Include {
		if !slices.ContainsFunc(names, p.Match) {
			report("include "+p.Text, &change.Problem{
				Cause: "it matches no table that the account can see",
				Fix:   "check its spelling and letter case, and that the account has SELECT on those tables",
			})
		}
	}
	sound := 0
	for _, name := range names {
		if !cfg.Tables.Has(name) {
			continue
		}
		if err := source.CheckTable(ctx, name); err != nil {
			report("table "+name.String(), err)
		} else {
			sound++
		}
	}
	report(fmt.Sprintf("tables that can be replicated: %d", sound), nil)
}
