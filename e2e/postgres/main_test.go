// Package postgres_test tests all that depends on the PostgreSQL server.
// make test-all runs it on every version.
package postgres_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
