// Package mysql_test tests all that depends on the MySQL or MariaDB server.
// make test-all runs it on every version.
package mysql_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
