package harness

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"

	"millrace/internal/mysqltest"
)

// binaryVariable names a binary to test in place of the one that is built from this checkout.
// The command never sees it, because Command does not pass on the test's environment.
const binaryVariable = "MILLRACE_E2E_BINARY"

// plainBinary is the command as users build it.
var plainBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(binaryVariable); path != "" {
		return filepath.Abs(path)
	}
	return build("millrace", "")
})

// clockBinary is the command with a clock that a test can set.
var clockBinary = sync.OnceValues(func() (string, error) {
	return build("millrace-clock", "e2e/harness/testdata/clock.go")
})

// build builds cmd/millrace into bin/e2e, with one more source file if extraFile names one.
// The packages of a run take turns, and go build links only if the binary is out of date. So a run links at most once.
func build(name, extraFile string) (string, error) {
	root, err := mysqltest.Root()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	args := []string{"build", "-buildvcs=false"}
	if hasRaceDetector() {
		args = append(args, "-race")
		name += "-race"
	}
	binary := filepath.Join(root, "bin", "e2e", name)
	lock, err := lockFile(binary + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if extraFile != "" {
		overlay := binary + ".json"
		if err := writeOverlay(overlay, root, extraFile); err != nil {
			return "", err
		}
		args = append(args, "-overlay", overlay)
	}
	cmd := exec.Command("go", append(args, "-o", binary, "./cmd/millrace")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the command: %w\n%s", err, out)
	}
	return binary, nil
}

// writeOverlay has go build see a file as part of cmd/millrace, with its main function in place of the command's own.
func writeOverlay(path, root, file string) error {
	folder := filepath.Join(root, "cmd", "millrace")
	source, err := os.ReadFile(filepath.Join(folder, "main.go"))
	if err != nil {
		return err
	}
	withoutMain := path + ".main"
	if err := os.WriteFile(withoutMain, []byte(strings.Replace(string(source), "func main()", "func _()", 1)), 0o644); err != nil {
		return err
	}
	replace := map[string]string{filepath.Join(folder, "main.go"): withoutMain, filepath.Join(folder, "zz_overlay.go"): filepath.Join(root, file)}
	data, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

// lockFile waits for a lock that lasts until the file is closed.
func lockFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	return file, syscall.Flock(int(file.Fd()), syscall.LOCK_EX)
}

// dependOnSources lists every folder of the product. The cache of go test records
// such listings, so it does not reuse a result after the product has changed.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "bin" || entry.Name() == "dist") {
			return filepath.SkipDir
		}
		return err
	})
}

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
