package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/merger"
	"millrace/merger/schema"
	"millrace/merger/warehouse/bigquery"
	"millrace/reader"
	"millrace/writer"
)

// Warning is the outcome of a check that does not keep a stream from running, and that the operator should read.
type Warning string

func (w Warning) Error() string { return string(w) }

// Fails reports whether the outcome of a check is worse than a warning.
func Fails(outcome error) bool { return outcome != nil && !errors.As(outcome, new(Warning)) }

// Validate checks all that a stream needs and leaves nothing behind. It reports each
// check, with nil for one that holds.
func Validate(ctx context.Context, cfg *config.Config, now func() time.Time, report func(check string, err error)) {
	report("data directory "+cfg.DataDir, checkFolder("data-dir", cfg.DataDir))
	for _, note := range cfg.Notes {
		report(note, nil)
	}
	if err := cfg.CheckKey(); err != nil {
		report("hash key", err)
	}
	if cfg.Merge && cfg.Transform.File != "" {
		_, err := openTransform(ctx, cfg, now, slog.New(slog.DiscardHandler))
		report("transform "+cfg.Transform.File, err)
	}
	var last *change.Cut
	var own claim
	b, err := OpenBucket(ctx, cfg)
	if err == nil {
		defer b.Close()
		if last, err = checkBucket(ctx, cfg, b); err == nil {
			own, err = claimOf(ctx, cfg, b, false)
		}
	}
	if report("bucket "+cfg.Bucket, Explain(cfg, err)); err != nil {
		b = nil
	}
	if publishes(cfg) || subscribes(cfg) {
		if client, err := openPubSub(ctx, &cfg.Google); err != nil {
			report("Pub/Sub", err)
		} else {
			defer client.Close()
			checkPubSub(ctx, cfg, client, report)
		}
	}
	var source checkedSource
	if cfg.Capture {
		source = checkSource(ctx, cfg, now, own, last, report)
	}
	if cfg.Merge && checkAccess(ctx, cfg, source, report) && b != nil {
		report("warehouse", checkWarehouse(ctx, cfg, b))
	}
}

// checkedSource is what the checks have learnt of it.
type checkedSource struct {
	identity string
	// schemas are those of the tables that can be replicated.
	schemas []string
}

func checkSource(ctx context.Context, cfg *config.Config, now func() time.Time, own claim, last *change.Cut, report func(string, error)) (checked checkedSource) {
	source, err := connect(ctx, cfg, own, last, now)
	if report("connection to "+cfg.Source.String(), err); err != nil {
		return
	}
	defer source.Close()
	checked.identity = source.Position().Source
	sound := true
	for _, check := range source.Checks() {
		err := check.Run(ctx)
		report(check.Name, err)
		sound = sound && err == nil
	}
	if advice, err := source.Advice(ctx, cmp.Or(last, new(change.Cut)).Checkpoint.Position); err == nil { // or a check says why not
		for _, text := range advice {
			report("the source's log", Warning(text))
		}
	}
	if last != nil && sound {
		gap, err := source.Resume(ctx, last.Checkpoint.Position, false)
		if gap != "" {
			err = &change.Problem{Cause: gap, Fix: "millrace run recovers by backfilling every table again; keep the log for longer to avoid it"}
		}
		report("position "+last.Checkpoint.Position.Text, err)
	}
	if seeker, ok := source.(reader.Seeker); ok && sound && last == nil && cfg.StartPosition != "" {
		report("start position "+cfg.StartPosition, cmp.Or(source.Start(ctx), seeker.StartAt(ctx, cfg.StartPosition, new(reader.Survey))))
	}
	if cfg.Privacy().Rule != nil {
		unmatched, err := matchPrivateColumns(ctx, cfg, source)
		if err != nil || unmatched == nil {
			report("private columns", err)
		}
		for _, problem := range unmatched {
			report("private columns", problem)
		}
	}
	if len(cfg.Filters) > 0 {
		report("row filters", checkFilters(ctx, cfg, source, nil, nil))
	}
	checked.schemas = checkTables(ctx, cfg, source, report)
	return checked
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

// checkBucket returns the latest cut. A merger writes to the bucket too, if only dead letters.
func checkBucket(ctx context.Context, cfg *config.Config, b bucket.Bucket) (*change.Cut, error) {
	if config.IsRemote(cfg.Bucket) {
		if err := probe(ctx, cfg, b); err != nil {
			return nil, err
		}
	} else if cfg.Capture {
		if err := checkFolder("bucket", cfg.Bucket); err != nil {
			return nil, err
		}
	}
	last, _, err := writer.Latest(ctx, b, cfg.Prefix, 0)
	return last, err
}

func checkBigQuery(ctx context.Context, cfg *config.Config, schemas []string, report func(string, error)) (sound bool) {
	w, err := openBigQuery(ctx, cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		report("BigQuery", err)
		return false
	}
	defer w.Close()
	sound = true
	check := func(what string, run func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		err := run(ctx)
		report(what, err)
		sound = sound && err == nil
	}
	check("BigQuery jobs in "+cfg.Google.Project, w.CheckJobs)
	checkDataset := w.CheckDataset
	if cfg.Derived() { // millrace setup cannot know of a stream that the API is about to create, and the merger makes what is missing
		checkDataset = w.CheckDatasetCreation
	}
	for _, name := range cfg.Datasets() {
		check("dataset "+name, func(ctx context.Context) error { return checkDataset(ctx, name) })
	}
	for _, template := range []string{cfg.Names.StagingDataset, cfg.Names.ReplicaDataset} {
		for _, source := range schemas {
			if name := strings.ReplaceAll(template, schema.SchemaField, source); name != template && !strings.Contains(name, "{") {
				name = bigquery.DatasetName(name)
				check("dataset "+name, func(ctx context.Context) error { return w.CheckDatasetCreation(ctx, name) })
			}
		}
	}
	return sound
}

func checkWarehouse(ctx context.Context, cfg *config.Config, b bucket.Bucket) error {
	// The daemon may be this process, which would lose its lock on the file by closing it once more.
	dir := DataDir(cfg.DataDir)
	if running, _ := dir.Running(); (running || dir.isInTheWay(cfg)) && cfg.Warehouse.Embedded() {
		return nil
	}
	w, err := inspectWarehouse(ctx, cfg)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	err = merger.New(merger.Options{Bucket: b, Warehouse: w, Layout: cfg.Prefix, Shard: cfg.Shard}).Load(ctx)
	return errors.Join(err, w.Close())
}

func checkTables(ctx context.Context, cfg *config.Config, source reader.Server, report func(string, error)) (schemas []string) {
	names, err := source.Tables(ctx)
	if err != nil {
		report("tables", err)
		return
	}
	if err := checkReach(ctx, cfg, source, names); err != nil {
		report("tables", err)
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
		note, err := source.CheckTable(ctx, name)
		if err != nil {
			report("table "+name.String(), err)
			continue
		} else if note != "" {
			report("table "+name.String(), Warning("it "+note))
		}
		sound, schemas = sound+1, append(schemas, name.Schema)
	}
	report(fmt.Sprintf("tables that can be replicated: %d", sound), nil)
	return slices.Compact(schemas)
}

// checkReach looks for a stream that would replicate nothing, or that takes all tables with an account that may read only some.
func checkReach(ctx context.Context, cfg *config.Config, source reader.Server, visible []change.Name) error {
	seesAll := true
	if limited, ok := source.(reader.Limited); ok {
		var err error
		if seesAll, err = limited.SeesAll(ctx); err != nil {
			return err
		}
	}
	switch {
	case len(visible) == 0 && !seesAll:
		return &change.Problem{Cause: "the account can see no table", Fix: "grant it SELECT on the tables to replicate"}
	case len(visible) == 0:
		return Warning("the source has no table, so nothing is replicated until one is created. Fix: check that this is the right server and database")
	case !seesAll && len(cfg.Tables.Include) == 0:
		return &change.Problem{
			Cause: "the stream takes all tables, but the account may read only some. Any other table would fail as soon as it is written to",
			Fix:   "name the tables in include, or grant the account SELECT on *.*",
		}
	}
	return nil
}
