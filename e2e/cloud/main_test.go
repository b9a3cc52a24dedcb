// Package cloud_test tests streams that use Cloud Storage, Pub/Sub or BigQuery.
package cloud_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
