// Package harness runs the built millrace command against real servers, for the end-to-end tests.
//
// A package of tests calls [Main] from its TestMain, and each test calls t.Parallel.
// A test gets a [Source] from [MySQL] or [Postgres], and has that server to itself until it ends.
// It then makes a [Replica], and runs commands in it:
//
//	s := harness.MySQL(t, true)
//	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
//	r := harness.NewReplica(t, s)
//	r.Sync()
//	s.Exec("INSERT INTO t VALUES (1)")
//	r.SyncWithoutBackfill()
//	r.Equal(s, "SELECT id FROM app.t")
//
// Tests judge by the replica's rows, the [Events] in the cuts, and the [Status]. They do not
// depend on the wording of the log. TestHiddenBackfillIsSeen in e2e/mysql shows that the guard
// against hidden backfills can fail.
//
// The package does not import DuckDB or Google's clients, because they make each test binary slow to link.
// The helpers for Google's services are in the package google.
package harness

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

// Main runs a package's tests, stops the servers that they shared, and exits. The package may have more to stop.
func Main(m *testing.M, more ...func() error) {
	mysqltest.PreferMemory()
	code := m.Run()
	pgtest.CloseScratch()
	err := errors.Join(withGTIDs.close(), withoutGTIDs.close(), postgresServers.close())
	for _, stop := range more {
		err = errors.Join(err, stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}
