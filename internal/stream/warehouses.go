package stream

import (
	"context"
	"errors"
	"log/slog"

	"millrace/change"
	"millrace/internal/config"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/duckdb"
	"millrace/merger/warehouse/postgres"
)

// newWarehouse makes no call to it.
func newWarehouse(ctx context.Context, cfg *config.Config, log *slog.Logger) (warehouse.Warehouse, error) {
	switch cfg.Warehouse.Kind {
	case config.BigQuery:
		return openBigQuery(ctx, cfg, log)
	case config.PostgreSQL:
		return newPostgres(cfg), nil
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
	}
	return true
}

// errNotEmbedded refuses a query or an export.
func errNotEmbedded(cfg *config.Config) error {
	fix := "use bq query, bq extract or BigQuery's console"
	if cfg.Warehouse.Kind == config.PostgreSQL {
		fix = "use psql, or any other client of " + cfg.Warehouse.Server.String()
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
