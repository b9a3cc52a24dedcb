// Package pgreplica_test tests PostgreSQL as the warehouse.
package pgreplica_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m)
}
