// Package release_test tests the release archive.
// It runs only with -archive, as in make check-release.
package release_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
