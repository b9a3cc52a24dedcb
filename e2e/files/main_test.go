// Package files_test tests that the files are like Datastream's, as other readers see them.
package files_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
