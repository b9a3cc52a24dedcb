package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/verify"
	"millrace/merger/state"
	"millrace/writer"
)

const (
	// barrierLife is how long a barrier is waited for before it is asked for again.
	barrierLife = 30 * time.Second
	// standstill is how long capture may commit nothing, or the merger be in trouble, before a barrier is given up.
	standstill = 2 * time.Minute
)

var errStandby = &change.Problem{
	Cause: "this daemon is a standby, and the active daemon merges into the warehouse",
	Fix:   "run verify with the active daemon's data directory",
}

// Barrier implements verify.Stream.
func (s *Stream) Barrier(ctx context.Context) (*verify.State, error) {
	id, pause, began := rand.Text(), 20*time.Millisecond, s.Now()
	if config.IsRemote(s.Config.Bucket) {
		pause = time.Second
	}
	var latest int64
	state := &verify.State{Sequence: -1, Schemas: map[change.Name]*change.Table{}, Pending: map[change.Name]change.Pending{}}
	for asked := (time.Time{}); state.Sequence < 0; {
		if s.Now().Sub(asked).Abs() >= barrierLife {
			if err := s.Ask(ctx, change.Request{Barrier: id}); err != nil {
				return nil, err
			}
			asked = s.Now()
		}
		if err := sleep(ctx, pause); err != nil {
			return nil, err
		}
		cut, err := writer.LatestCut(ctx, s.bucket, s.Config.Prefix, s.Ledger().Cut)
		if err != nil {
			return nil, err
		} else if cut != nil && cut.Number != latest {
			latest, began = cut.Number, s.Now()
			if i := slices.IndexFunc(cut.Checkpoint.Passed, func(b change.Barrier) bool { return b.ID == id }); i >= 0 {
				state.Sequence = cut.Checkpoint.Passed[i].Sequence
			}
		} else if s.Now().Sub(began) > standstill {
			return nil, &change.Problem{Cause: fmt.Sprintf("capture has not committed a cut in %v", standstill), Fix: "start it, or check millrace status"}
		}
	}
	s.merger.Hurry()
	if err := s.awaitMerger(ctx, pause, func() bool { return s.Ledger().Cut >= latest }); err != nil {
		return nil, err
	}

	state.Ledger = s.Ledger()
	cut, schemas, err := writer.At(ctx, s.bucket, s.Config.Prefix.Cut(state.Ledger.Cut))
	if err != nil {
		return nil, err
	}
	state.Veils, state.Filters = cut.Checkpoint.VeilsByTable(), cut.Checkpoint.FiltersByTable()
	for _, t := range schemas {
		state.Schemas[t.Name] = t
	}
	for _, p := range cut.Checkpoint.Pending {
		state.Pending[p.Table] = p
	}
	return state, nil
}

// awaitMerger waits for a condition, unless the merger is not there to bring it about.
func (s *Stream) awaitMerger(ctx context.Context, pause time.Duration, holds func() bool) error {
	for began := s.Now(); !holds(); {
		if s.mergesElsewhere() {
			return errStandby
		} else if halt := s.monitor.mergeHalt(); halt == "" {
			began = s.Now()
		} else if s.Now().Sub(began) > standstill {
			return fmt.Errorf("the replica does not catch up: %s", halt)
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Ledger is the merger's. It is empty until that has read it.
func (s *Stream) Ledger() *state.Ledger {
	return cmp.Or(s.merger.Ledger(), &state.Ledger{Progress: state.Progress{Shard: s.Config.Shard}})
}
