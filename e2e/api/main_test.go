// Package api_test tests the daemon's HTTP API, with plain requests and with Google's own client.
package api_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
