package remote

import (
	"context"
	"sync"
	"time"
)

// maxIdle is how long a connection is trusted to be alive without use.
const maxIdle = 10 * time.Second

// Conn is a connection that a pool can end.
type Conn interface {
	comparable
	// Abort may be called from any goroutine, and interrupts a query.
	Abort()
	// Leave says goodbye first.
	Leave()
}

// Pool lends connections to one server.
type Pool[C Conn] struct {
	Connect func(context.Context) (C, error)
	// Full reports whether an error says that the server or the account has no room for another connection.
	Full func(error) bool
	// End has the server stop one connection's statement and free its locks, at the word of another.
	End func(asker, other C) error

	mu   sync.Mutex
	idle map[C]*time.Timer
}

// With runs work on a connection. The end of the context interrupts it.
func (p *Pool[C]) With(ctx context.Context, work func(C) error) error {
	return p.within(ctx, ConnectTimeout, work)
}

// within waits only so long for the server to have room.
func (p *Pool[C]) within(ctx context.Context, patience time.Duration, work func(C) error) error {
	c, err := p.take(ctx, patience)
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, c.Abort)
	err = work(c)
	switch {
	case !stop():
		return ctx.Err()
	case err != nil: // it may be inside a result or a transaction, or hold a lock
		c.Abort()
	default:
		p.Put(c)
	}
	return err
}

func (p *Pool[C]) take(ctx context.Context, patience time.Duration) (C, error) {
	return p.awaitRoom(ctx, patience, func() (C, error) {
		if c, ok := p.takeIdle(); ok {
			return c, nil
		}
		return p.Connect(ctx)
	})
}

func (p *Pool[C]) takeIdle() (none C, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c, timer := range p.idle {
		timer.Stop()
		delete(p.idle, c)
		return c, true
	}
	return none, false
}

// Apart makes a connection that is not the pool's. If there is no room for it, idle ones make way.
func (p *Pool[C]) Apart(ctx context.Context, connect func() (C, error)) (C, error) {
	return p.awaitRoom(ctx, ConnectTimeout, func() (C, error) {
		c, err := connect()
		if p.Full(err) {
			p.Close()
		}
		return c, err
	})
}

// awaitRoom tries again for a while. A connection may come back to the pool, or the server may notice that one has ended.
func (p *Pool[C]) awaitRoom(ctx context.Context, patience time.Duration, try func() (C, error)) (C, error) {
	for deadline := time.Now().Add(patience); ; {
		c, err := try()
		if !p.Full(err) || time.Now().After(deadline) {
			return c, err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return c, err
		}
	}
}

// Put takes a connection that is not in use.
func (p *Pool[C]) Put(c C) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = map[C]*time.Timer{}
	}
	p.idle[c] = time.AfterFunc(maxIdle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.idle[c] != nil {
			delete(p.idle, c)
			c.Leave()
		}
	})
}

// Close ends those that are not in use.
func (p *Pool[C]) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c, timer := range p.idle {
		timer.Stop()
		c.Leave()
	}
	p.idle = nil
}
