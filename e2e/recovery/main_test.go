// Package recovery_test tests lost and damaged data, standbys, and the data of earlier releases.
package recovery_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
