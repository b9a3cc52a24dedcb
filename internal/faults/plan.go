// Package faults wraps the bucket, the notifications and the warehouse, so that a
// test can fail any one of their operations. It is not part of the binary.
package faults

import (
	"errors"
	"sync"

	"millrace/change"
)

var (
	// ErrInjected is what a failed operation returns.
	ErrInjected = errors.New("injected fault")
	// ErrCrashed is what all return after a crash. Nothing tries again after it.
	ErrCrashed error = &change.Problem{Cause: "injected crash", Fix: "start anew"}
)

// Hook is given each operation, and may or may not do it.
type Hook func(operation string, do func() error) error

// Plan fails one operation.
type Plan struct {
	// Step counts operations from 1.
	Step int
	// After is true if that one is done, and its reply lost.
	After bool
	// Crash is true if no later operation is done.
	Crash bool

	mu     sync.Mutex
	seen   int
	struck string
}

// Hook carries the plan out.
func (p *Plan) Hook(operation string, do func() error) error {
	p.mu.Lock()
	p.seen++
	due, dead := p.seen == p.Step, p.seen > p.Step && p.struck != "" && p.Crash
	if due {
		p.struck = operation
	}
	p.mu.Unlock()
	if !due && !dead {
		return do()
	}
	if due && p.After {
		_ = do() // that is the reply
	}
	if p.Crash {
		return ErrCrashed
	}
	return ErrInjected
}

// Struck names the operation that has failed, if one has.
func (p *Plan) Struck() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.struck
}
