package stream

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"millrace/change"
	"millrace/internal/config"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/duckdb"
	"millrace/merger/warehouse/iceberg"
	"millrace/merger/warehouse/iceberg/lake"
	"millrace/merger/warehouse/postgres"
)

// newWarehouse makes no call to it.
func newWarehouse(ctx context.Context, cfg *config.Config, log *slog.Logger) (warehouse.Warehouse, error) {
	switch cfg.Warehouse.Kind {
	case config.BigQuery:
		return openBigQuery(ctx, cfg, log)
	case config.PostgreSQL:
		return newPostgres(cfg), nil
	case config.Iceberg:
		return newIceberg(ctx, cfg, log)
	}
	return duckdb.New(duckdb.Options{Dir: cfg.DataDir, Memory: cfg.WarehouseMemory})
}

// inspectWarehouse opens one to read its ledger.
func inspectWarehouse(ctx context.Context, cfg *config.Config) (warehouse.Warehouse, error) {
	if cfg.Warehouse.Embedded() {
		return OpenWarehouse(ctx, cfg)
	}
	return newWarehouse(ctx, cfg, slog.New(slog.DiscardHandler))
}

// checkAccess reports each thing that the account must be able to do. It takes what is known of the source.
func checkAccess(ctx context.Context, cfg *config.Config, source checkedSource, report func(string, error)) (sound bool) {
	switch cfg.Warehouse.Kind {
	case config.BigQuery:
		return checkBigQuery(ctx, cfg, source.schemas, report)
	case config.PostgreSQL:
		w := newPostgres(cfg)
		err := errors.Join(w.Check(ctx, source.identity), w.Close())
		report("connection to the warehouse "+cfg.Warehouse.Server.String(), err)
		return err == nil
	case config.Iceberg:
		err := checkIceberg(ctx, cfg)
		report(strings.TrimSuffix("Iceberg tables in "+cfg.Iceberg.Location+", with the catalog "+cfg.Iceberg.Catalog.URL, ", with the catalog "), err)
		return err == nil
	}
	return true
}

// errNotEmbedded refuses a query or an export.
func errNotEmbedded(cfg *config.Config) error {
	fix := "use bq query, bq extract or BigQuery's console"
	switch cfg.Warehouse.Kind {
	case config.PostgreSQL:
		fix = "use psql, or any other client of " + cfg.Warehouse.Server.String()
	case config.Iceberg:
		fix = "read its tables in " + cfg.Iceberg.Location + " with DuckDB, Spark, Trino or any other engine: see docs/reference/iceberg.md"
	}
	return &change.Problem{Cause: "the replica is in " + string(cfg.Warehouse.Kind) + ", and this command reads the embedded warehouse", Fix: fix}
}

func newPostgres(cfg *config.Config) *postgres.Warehouse {
	server, security := cfg.Warehouse.Server, &cfg.Warehouse.Security
	return postgres.New(postgres.Options{
		Addresses: server.Addresses, User: server.User, Password: server.Password, Database: server.Database, Stream: cfg.Prefix,
		TLS: security.Config, OptionalTLS: security.Optional(),
	})
}

func newIceberg(ctx context.Context, cfg *config.Config, log *slog.Logger) (*iceberg.Warehouse, error) {
	i := &cfg.Iceberg
	root, place := i.Location, lake.Place{Root: "file://" + i.Location + "/"}
	if config.IsRemote(root) {
		parts := strings.SplitN(root+"/", "/", 4)
		root = strings.Join(parts[:3], "/")
		place = lake.Place{Root: root + "/", Folder: parts[3]}
	}
	var err error
	if place.Store, err = openAt(ctx, cfg, root); err != nil {
		return nil, err
	}
	var catalog lake.Catalog = lake.Folder{Place: place}
	if i.Catalog.URL != "" {
		catalog = &lake.REST{RESTOptions: i.Catalog}
	}
	return iceberg.New(iceberg.Options{
		Options: lake.Options{Place: place, Catalog: catalog, Format: i.Format, Snapshots: i.Snapshots},
		Stream:  cfg.Prefix, Cache: DataDir(cfg.DataDir).Path("iceberg-cache"), Design: i.Design, Now: time.Now, Log: log,
	}), nil
}

func checkIceberg(ctx context.Context, cfg *config.Config) error {
	if !config.IsRemote(cfg.Iceberg.Location) {
		if err := checkFolder("iceberg-location", cfg.Iceberg.Location); err != nil {
			return err
		}
	}
	w, err := newIceberg(ctx, cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return errors.Join(w.Check(ctx), w.Close())
}
