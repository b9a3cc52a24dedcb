package mysql

import (
	"context"
	"sync"
	"time"
)

// maxIdle is how long a connection is trusted to be alive without use.
const maxIdle = 10 * time.Second

// pool lends connections to one server.
type pool struct {
	connect func(context.Context) (*conn, error)

	mu   sync.Mutex
	idle map[*conn]*time.Timer
}

// with runs work on a connection. The end of the context interrupts it.
func (p *pool) with(ctx context.Context, work func(*conn) error) error {
	c, err := p.take(ctx)
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, c.close)
	err = work(c)
	switch {
	case !stop():
		return ctx.Err()
	case err != nil: // it may be inside a result or a transaction, or hold a lock
		c.close()
	default:
		p.put(c)
	}
	return err
}

func (p *pool) take(ctx context.Context) (*conn, error) {
	p.mu.Lock()
	for c, timer := range p.idle {
		timer.Stop()
		delete(p.idle, c)
		p.mu.Unlock()
		return c, nil
	}
	p.mu.Unlock()
	return p.connect(ctx)
}

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = map[*conn]*time.Timer{}
	}
	p.idle[c] = time.AfterFunc(maxIdle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.idle[c] != nil {
			delete(p.idle, c)
			c.quit()
		}
	})
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c, timer := range p.idle {
		timer.Stop()
		c.quit()
	}
	p.idle = nil
}
