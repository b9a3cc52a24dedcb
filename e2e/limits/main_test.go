// Package limits_test tests the largest row, the widest tables and the most tables.
package limits_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
