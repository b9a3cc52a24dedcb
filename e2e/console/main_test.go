// Package console_test drives the console in Chromium.
// It runs only with -chromium, as in make check-console.
package console_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
