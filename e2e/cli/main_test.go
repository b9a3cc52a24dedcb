// Package cli_test tests the commands, the settings, and the care for secrets and private columns.
package cli_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
