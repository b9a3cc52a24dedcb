package remote

import (
	"context"
	"errors"
	"sync"
	"time"
)

// lookInterval is how often the server is asked whether a statement is in somebody's way.
const lookInterval = 250 * time.Millisecond

// maxBlindLooks is how many of those may fail in a row before the work ends, since it may be in somebody's way by then.
const maxBlindLooks = 8

// ErrGaveWay ends work that a statement of the application's was waiting for. The work can be done again.
var ErrGaveWay = errors.New("it stopped because one of the application's statements was waiting for it, or because it had no spare connection to check for that")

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
			for blind := 0; !gaveWay; {
				select {
				case <-time.After(lookInterval):
					err := p.within(watching, 3*lookInterval, look)
					if blind++; err == nil {
						blind = 0
					}
					// A server with no room may have none because of this work.
					if (p.Full(err) || blind >= maxBlindLooks) && watching.Err() == nil {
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
