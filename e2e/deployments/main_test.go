// Package deployments_test runs Millrace beside clusters, poolers, standbys, narrow accounts and a busy application.
package deployments_test

import (
	"os/exec"
	"strings"
	"testing"

	"millrace/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// installed has a script of the project's install something, and returns what that prints.
func installed(t *testing.T, script string, args ...string) string {
	t.Helper()
	harness.Slow(t)
	out, err := exec.Command("../../scripts/"+script, args...).Output()
	harness.Must(t, err)
	return strings.TrimSpace(string(out))
}

func validate(r *harness.Replica) harness.Outcome {
	return r.Try(append([]string{"validate"}, r.Args...)...)
}
