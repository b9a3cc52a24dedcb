package harness

import (
	"strings"
	"sync"
)

// Log collects what processes write to standard error. A test may check its format, that it holds no
// secret, row or warning, and the error with which a process exits. A test must not depend on the wording of a logged message.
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
