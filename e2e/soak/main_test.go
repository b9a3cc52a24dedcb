// Package soak_test is the long fault run.
// It runs only with -soak, as in make soak.
package soak_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
