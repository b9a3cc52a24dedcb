package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"millrace/change"
	"millrace/internal/verify"
	"millrace/merger"
	"millrace/writer"
)

const (
	// barrierLife is how long a barrier is waited for before it is asked for again.
	barrierLife = 30 * time.Second
	// noCapture is how long a request may lie in the bucket before nobody is taken to be there for it.
	noCapture = 2 * time.Minute
)

// Barrier implements verify.Stream.
func (s *Stream) Barrier(ctx context.Context) (*verify.State, error) {
	id, pause, began := rand.Text(), 20*time.Millisecond, s.Now()
	if s.Config.Google.Bucket != "" {
		pause = time.Second
	}
	wait := func() error {
		select {
		case <-time.After(pause):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var passed, first int64
	for asked := (time.Time{}); passed == 0; {
		if s.Now().Sub(asked).Abs() >= barrierLife {
			if err := s.Ask(ctx, change.Request{Barrier: id}); err != nil {
				return nil, err
			}
			asked = s.Now()
		}
		if err := wait(); err != nil {
			return nil, err
		}
		cut, err := writer.LatestCut(ctx, s.bucket, s.Config.Prefix, s.Ledger().Cut)
		switch {
		case err != nil:
			return nil, err
		case cut == nil:
		case slices.Contains(cut.Checkpoint.Passed, id):
			passed = cut.Number
		case first == 0:
			first = cut.Number
		case cut.Number == first && s.Now().Sub(began) > noCapture:
			return nil, &change.Problem{Cause: fmt.Sprintf("capture has not committed a cut in %v", noCapture), Fix: "start it, or see what millrace status says of it"}
		}
	}
	for s.merger.Hurry(); !s.merged(passed); {
		if err := wait(); err != nil {
			return nil, err
		}
	}

	state := &verify.State{Ledger: s.Ledger(), Schemas: map[change.Name]*change.Table{}, Pending: map[change.Name]change.Pending{}}
	cut, schemas, err := writer.At(ctx, s.bucket, s.Config.Prefix.Cut(state.Ledger.Cut))
	if err != nil {
		return nil, err
	}
	for _, t := range schemas {
		state.Schemas[t.Name] = t
	}
	for _, p := range cut.Checkpoint.Pending {
		state.Pending[p.Table] = p
	}
	return state, nil
}

func (s *Stream) merged(cut int64) bool { return s.Ledger().Cut >= cut }

// Ledger is the merger's. It is empty until that has read it.
func (s *Stream) Ledger() *merger.Ledger {
	return cmp.Or(s.merger.Ledger(), &merger.Ledger{Progress: merger.Progress{Shard: s.Config.Shard}})
}
