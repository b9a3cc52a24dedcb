// Package manual_test follows the manual as a reader would.
package manual_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
