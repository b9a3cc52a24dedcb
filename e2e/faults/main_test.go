// Package faults_test tests that a fault stays where it began, and that the status tells of it.
package faults_test

import (
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
