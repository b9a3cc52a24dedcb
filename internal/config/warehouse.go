package config

import (
	"cmp"
	"errors"
	"strings"

	"millrace/change"
	"millrace/reader/remote"
)

// WarehouseKind names a kind of warehouse for users.
type WarehouseKind string

// The kinds.
const (
	DuckDB     WarehouseKind = "DuckDB"
	BigQuery   WarehouseKind = "BigQuery"
	PostgreSQL WarehouseKind = "PostgreSQL"
	Iceberg    WarehouseKind = "Iceberg"
)

// Warehouse is where the replica is. BigQuery's and Iceberg's own settings are beside it.
type Warehouse struct {
	Kind WarehouseKind
	// Server and Security are PostgreSQL's.
	Server   Source
	Security remote.Security
}

// Embedded reports whether the warehouse is in the data directory. Any other is shared by all processes of a stream.
func (w *Warehouse) Embedded() bool { return w.Kind == DuckDB }

// URL is the setting without its password.
func (w *Warehouse) URL() string {
	if w.Kind != PostgreSQL {
		return strings.ToLower(string(w.Kind))
	}
	for option, mode := range sslModes {
		if mode == w.Server.TLS && option != "allow" {
			return w.Server.URL() + "?sslmode=" + option
		}
	}
	return w.Server.URL()
}

// setWarehouse never quotes the value, which may hold a password.
func setWarehouse(c *Config, v string) (err error) {
	w := &c.Warehouse
	switch scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(v)), "://"); {
	case strings.EqualFold(v, string(DuckDB)):
		w.Kind = DuckDB
	case strings.EqualFold(v, string(BigQuery)):
		w.Kind = BigQuery
	case strings.EqualFold(v, string(Iceberg)):
		w.Kind = Iceberg
	case dialects[scheme] == change.PostgreSQL:
		w.Kind = PostgreSQL
		w.Server, err = ParseSource(v)
	default:
		err = errSourceForm
	}
	if errors.Is(err, errSourceForm) {
		return errors.New("must be duckdb, iceberg, bigquery, or a URL such as postgres://user@host:5432/database")
	}
	return err
}

// RemoveWarehousePassword takes it out of some settings, by key, that are to be stored. It reports whether they had one.
func RemoveWarehousePassword(given map[string][]string) bool {
	var c Config
	if values := given["warehouse"]; len(values) == 0 || setWarehouse(&c, values[len(values)-1]) != nil || c.Warehouse.Server.Password == "" {
		return false
	}
	given["warehouse"] = []string{c.Warehouse.URL()}
	return true
}

// reachesWarehouse reports whether a setting is of the warehouse's password or TLS.
func reachesWarehouse(key string) bool {
	return strings.HasPrefix(key, "warehouse_password") || strings.HasPrefix(key, "warehouse_tls")
}

func (c *Config) completeWarehouse() error {
	w := &c.Warehouse
	if w.Kind != PostgreSQL {
		return nil
	}
	password, err := c.material("warehouse_password")
	w.Server.Password = cmp.Or(password, w.Server.Password)
	return errors.Join(err, c.completeTLS("warehouse_", &w.Security, w.Server.TLS))
}
