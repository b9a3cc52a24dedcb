package harness

import (
	"strings"
	"sync"
)

// Log collects what processes write to standard error. A test may check its format, and that
// it holds no secret or row. A test must not wait for a message in it, or judge by one.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
