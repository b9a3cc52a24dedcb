package postgres_test

import (
	"strings"
	"testing"

	"millrace/e2e/harness"
)

// Only MySQL has tools that make such tables as copies of others.
func TestPostgresTablesNamedLikeCopiesAreTheirOwn(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	for _, table := range []string{"orders", "_orders_new", "users", "_users_old"} {
		s.Exec("CREATE TABLE %s (id int PRIMARY KEY)", table)
	}
	r := harness.NewReplica(t, s, "--include=app.orders", "--include=app.*users*", "--exclude=app.users")
	if tables := strings.Join(r.SyncEvents().Backfills().Tables(), " "); tables != "app._users_old app.orders" {
		t.Errorf("it has copied %s", tables)
	}
	s.Expect("SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables", "_users_old orders")
}
