package harness

import (
	"errors"
	"io"
	"sync"
	"testing"
)

// pool lends servers to tests, one test at a time. It starts a server only when none
// is idle, so it never holds more than the number of tests that run side by side.
type pool[S io.Closer] struct {
	start func() (S, error)

	mu   sync.Mutex
	idle []S
}

// lease returns a server that the test has until it ends.
func (p *pool[S]) lease(t *testing.T) S {
	t.Helper()
	server, ok := p.take()
	if !ok {
		var err error
		server, err = p.start()
		Must(t, err)
	}
	t.Cleanup(func() {
		if t.Failed() { // it may have left a setting changed
			Must(t, server.Close())
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, server)
	})
	return server
}

func (p *pool[S]) take() (server S, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return server, false
	}
	server = p.idle[0]
	p.idle = p.idle[1:]
	return server, true
}

// close stops the servers, once every test has ended.
func (p *pool[S]) close() (err error) {
	for _, server := range p.idle {
		err = errors.Join(err, server.Close())
	}
	return err
}
