package release_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"millrace/e2e/harness"
)

var engine = flag.String("engine", "", "docker or buildah, whichever has the image that scripts/image has built")

const image = "localhost/millrace"

type imageConfig struct {
	User            string
	Entrypoint, Cmd []string
	Healthcheck     struct{ Test []string }
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command(*engine, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	harness.Must(t, err)
	return strings.TrimSpace(string(out))
}

// startContainer runs the image's own command on this machine's network. It returns the arguments by which the engine runs another beside it.
func startContainer(t *testing.T, source string) (config imageConfig, within []string) {
	variable := "--env=MILLRACE_SOURCE=" + source
	if *engine == "docker" {
		harness.Must(t, json.Unmarshal([]byte(output(t, "image", "inspect", "--format={{json .Config}}", image)), &config))
		name := output(t, "run", "--detach", "--network=host", variable, image)
		t.Cleanup(func() { output(t, "rm", "--force", "--volumes", name) })
		return config, []string{"exec", name}
	}
	var inspected struct{ Docker struct{ Config imageConfig } }
	harness.Must(t, json.Unmarshal([]byte(output(t, "inspect", "--type=image", image)), &inspected))
	name := output(t, "from", "--pull=never", image)
	t.Cleanup(func() { output(t, "rm", name) })
	config, within = inspected.Docker.Config, []string{"run", "--network=host", variable, name, "--"}
	daemon := exec.Command(*engine, slices.Concat(within, config.Entrypoint, config.Cmd)...)
	daemon.Stderr = os.Stderr
	harness.Must(t, daemon.Start())
	t.Cleanup(func() { _, _ = daemon.Process.Signal(syscall.SIGTERM), daemon.Wait() })
	return config, within
}

func TestImage(t *testing.T) {
	if *engine == "" {
		t.Skip("make check-image runs this")
	}
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	config, within := startContainer(t, s.URL())
	if user, _, _ := strings.Cut(config.User, ":"); user == "" || user == "0" || user == "root" {
		t.Errorf("the image's user is %q", config.User)
	}
	healthy := func() bool {
		return exec.Command(*engine, slices.Concat(within, config.Healthcheck.Test[1:])...).Run() == nil
	}
	r := &harness.Replica{T: t}
	r.Await("the health check passes", healthy)
	s.Exec("INSERT INTO t VALUES (2)")
	r.Await("the row is in the replica", func() bool {
		return output(t, slices.Concat(within, config.Entrypoint, []string{"query", "--format=csv", "SELECT sum(id) n FROM app.t"})...) == "n\n3"
	})
	output(t, slices.Concat(within, config.Entrypoint, []string{"pause"})...)
	if healthy() {
		t.Error("the health check passes for a stream that is paused")
	}
}
