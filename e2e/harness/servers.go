package harness

import (
	"testing"

	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

var (
	withGTIDs       = pool[*mysqltest.Server]{start: func() (*mysqltest.Server, error) { return mysqltest.NewSmall(true) }}
	withoutGTIDs    = pool[*mysqltest.Server]{start: func() (*mysqltest.Server, error) { return mysqltest.NewSmall(false) }}
	postgresServers = pool[*pgtest.Server]{start: func() (*pgtest.Server, error) {
		return pgtest.New("max_replication_slots=20", "max_prepared_transactions=5", "wal_writer_delay=10ms", "fsync=off")
	}}
)

// MySQL leases a server that has only an empty database app. The test must undo any global setting or account that it makes.
func MySQL(t *testing.T, gtids bool) Source {
	t.Helper()
	servers := &withoutGTIDs
	if gtids {
		servers = &withGTIDs
	}
	s := Source{Server: servers.lease(t), T: t}
	for _, db := range s.Rows("SHOW DATABASES WHERE `Database` NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')") {
		Must(t, s.Server.Exec("SET foreign_key_checks = 0; DROP DATABASE `"+db[0]+"`"))
	}
	Must(t, s.Server.Exec("SET GLOBAL time_zone = DEFAULT; CREATE DATABASE app"))
	return s
}

// OwnMySQL starts a server with more arguments, which the test may stop or damage.
func OwnMySQL(t *testing.T, gtids bool, args ...string) Source {
	t.Helper()
	s, err := mysqltest.NewSmall(gtids, args...)
	Must(t, err)
	t.Cleanup(func() { Must(t, s.Close()) })
	Must(t, s.Exec("CREATE DATABASE app"))
	return Source{Server: s, T: t}
}

// WithAndWithoutGTIDs runs a test both ways, side by side.
func WithAndWithoutGTIDs(t *testing.T, test func(t *testing.T, gtids bool)) {
	for name, gtids := range map[string]bool{"gtid": true, "file": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, gtids)
		})
	}
}

// Postgres leases a server that has no slot, and a new database with an empty schema app.
func Postgres(t *testing.T) Source {
	t.Helper()
	s := postgresServers.lease(t)
	// This drops the database's slots too, and fails until the last test's readers have let go of them.
	await(t, "the last test's database is dropped", func() bool {
		_, err := s.RowsIn(pgtest.Root, "DROP DATABASE IF EXISTS shop (FORCE)")
		return err == nil
	})
	_, err := s.RowsIn(pgtest.Root, "CREATE DATABASE shop OWNER app")
	Must(t, err)
	Must(t, s.Exec("CREATE SCHEMA app"))
	return Source{T: t, Postgres: s}
}

// OwnPostgres starts a server with more settings, which the test may stop or damage.
func OwnPostgres(t *testing.T, settings ...string) Source {
	t.Helper()
	s, err := pgtest.New(settings...)
	Must(t, err)
	t.Cleanup(func() { Must(t, s.Close()) })
	Must(t, s.Exec("CREATE SCHEMA app"))
	return Source{T: t, Postgres: s}
}
