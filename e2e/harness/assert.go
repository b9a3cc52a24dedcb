package harness

import (
	"cmp"
	"os"
	"strings"
	"testing"
	"time"
)

// Timeout only ends a test that is stuck. No test asserts a speed.
// E2E_TIMEOUT replaces it.
var Timeout = func() time.Duration {
	given, _ := time.ParseDuration(os.Getenv("E2E_TIMEOUT"))
	return cmp.Or(given, 3*time.Minute)
}()

// Must fails the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Await polls until a condition holds, and fails the test after Timeout.
func (r *Replica) Await(what string, holds func() bool) {
	r.T.Helper()
	await(r.T, what, holds)
}

// await polls less often as time goes by, because many conditions cost a process.
func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	began := time.Now()
	for !holds() {
		waited := time.Since(began)
		if waited > Timeout {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(min(10*time.Millisecond+waited/8, 250*time.Millisecond))
	}
}

// Contains asserts that a text has every part.
func Contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

// Lacks asserts that a text has none of the parts.
func Lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q is in:\n%s", part, text)
		}
	}
}

// ReadText returns a file's contents.
func ReadText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Must(t, err)
	return string(text)
}
