// Package verify_test tests that millrace verify finds and repairs drift, and does not take lag for drift.
package verify_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
