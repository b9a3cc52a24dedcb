package stream

import (
	"context"
	"errors"
	"os"
	"time"

	"millrace/internal/verify"
)

const (
	// stampFile was last changed one verify_interval before the next comparison is due.
	stampFile = "verified.last"
	// After a comparison that fails, the next waits for at least leastRest, and restShare times as long as that one took.
	leastRest, restShare = time.Minute, 10
)

// schedule compares the replica with the source at each verify_interval. A restart does not put that off, nor bring it forward.
type schedule struct {
	*Stream
	// rest is the wait after the latest comparison, if that has failed. It doubles with each, up to the interval.
	rest time.Duration
}

func (s *schedule) run(ctx context.Context, working func()) error {
	for {
		if err := s.awaitDue(ctx); err != nil {
			return err
		}
		// If the comparison is what kills the process, the next start must not repeat it at once.
		if err := s.dueIn(leastRest); err != nil {
			return err
		} else if s.mergesElsewhere() {
			continue
		}
		began := s.Now()
		results, err := s.Verify(ctx, Verification{Repair: s.Config.VerifyRepair}, func(verify.Progress) {})
		if err != nil && !errors.Is(err, errCancelled) {
			if ctx.Err() == nil {
				s.rest = min(s.Config.VerifyInterval, max(leastRest, 2*s.rest, restShare*s.Now().Sub(began)))
				_ = s.dueIn(s.rest) // the next attempt reports a stamp that cannot be written
			}
			return err
		}
		s.rest = 0
		working()
		for _, r := range results {
			if r.Verdict != verify.Equal && r.Verdict != verify.Incomparable {
				s.Log.Warn("verify", "table", r.Name, "verdict", r.Verdict, "drifted_rows", r.Drifted, "note", r.Note)
			}
		}
		s.Log.Info("verify is done", "tables", len(results))
		if err := s.dueIn(s.Config.VerifyInterval); err != nil {
			return err
		}
	}
}

func (s *schedule) awaitDue(ctx context.Context) error {
	interval, passed := s.Config.VerifyInterval, time.Duration(0)
	if info, err := os.Stat(s.dir.Path(stampFile)); err == nil {
		passed = max(0, s.Now().Sub(info.ModTime()))
	} else if err := os.WriteFile(s.dir.Path(stampFile), nil, 0o600); err != nil {
		return err
	}
	return sleep(ctx, interval-passed)
}

// dueIn sets when the next comparison begins, at the latest after the interval.
func (s *schedule) dueIn(wait time.Duration) error {
	stamp := s.Now().Add(min(0, wait-s.Config.VerifyInterval))
	return os.Chtimes(s.dir.Path(stampFile), stamp, stamp)
}
