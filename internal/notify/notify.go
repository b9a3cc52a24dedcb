// Package notify tells the merger that the bucket has new files.
//
// A notification is only a reason to look: it may be lost, late or repeated.
// Publishing never waits for a subscriber. TestContract holds every
// implementation to that.
package notify

import (
	"context"
	"time"
)

// Object is a file that was stored.
type Object struct {
	Name       string
	Size       int64
	CRC32C     uint32
	Generation int64
	Time       time.Time
}

// Publisher announces files.
type Publisher interface {
	Publish(ctx context.Context, objects []Object) error
}

// Subscriber learns of them.
type Subscriber interface {
	// Wait returns once something was announced since it last returned, or
	// with the context's error.
	Wait(ctx context.Context) error
}

// Local joins a writer and a merger in one process.
type Local chan struct{}

// NewLocal returns a Local with nothing announced.
func NewLocal() Local { return make(Local, 1) }

// Publish implements Publisher.
func (l Local) Publish(context.Context, []Object) error {
	select {
	case l <- struct{}{}:
	default:
	}
	return nil
}

// Wait implements Subscriber.
func (l Local) Wait(ctx context.Context) error {
	select {
	case <-l:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
