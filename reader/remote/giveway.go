package remote

import (
	"context"
	"errors"
	"sync"
	"time"
)

// lookInterval is how often the server is asked whether a statement is in somebody's way.
const lookInterval = 250 * time.Millisecond

// ErrGaveWay ends work that a statement of the application's was waiting for. The work can be done again.
var ErrGaveWay = errors.New("it gave way to a statement of the application's that was waiting for it, or had no connection left to see that")

// WithCourtesy is With for work that locks users' tables. It ends the work once inTheWay, on another connection, finds that it holds somebody up.
// TestMillraceGivesWay in e2e/deployments holds it to that.
func (p *Pool[C]) WithCourtesy(ctx context.Context, inTheWay func(asker, worker C) (bool, error), work func(C) error) error {
	return p.With(ctx, func(worker C) error {
		watching, stop := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		gaveWay := false
		look := func(asker C) (err error) {
			if gaveWay, err = inTheWay(asker, worker); gaveWay {
				defer worker.Abort()
				return p.End(asker, worker)
			}
			return err
		}
		watcher.Go(func() {
			for !gaveWay {
				select {
				case <-time.After(lookInterval):
					// A server with no room may have none because of this work. If the server is away, the work itself says so.
					if err := p.within(watching, 3*lookInterval, look); p.Full(err) && watching.Err() == nil {
						gaveWay = true
						worker.Abort()
					}
				case <-watching.Done():
					return
				}
			}
		})
		err := work(worker)
		stop()
		if watcher.Wait(); gaveWay {
			return ErrGaveWay
		}
		return err
	})
}
