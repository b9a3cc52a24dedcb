package iceberg

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"millrace/change"
	"millrace/merger/warehouse/iceberg/lake"
)

// sweepInterval is the time between two looks for a table's unused files.
const sweepInterval = lake.Grace / 4

// sweeper removes them, one table at a time. It keeps its marks in the cache. If those are lost, the files stay for longer.
type sweeper struct {
	w *Warehouse
	// swept has the time of the last sweep of each table that may have such files. It is nil until the cache has been read.
	swept map[change.Name]time.Time
	// due were those at the time looked, and are not swept yet.
	due    []change.Name
	looked time.Time
}

// sweepState is a table's file in the cache.
type sweepState struct {
	Table change.Name `json:"table"`
	Swept time.Time   `json:"swept"`
	Marks lake.Marks  `json:"marks,omitempty"`
}

func (s *sweeper) folder() string { return filepath.Join(s.w.Cache, "marks") }

func (s *sweeper) path(name change.Name) string {
	return filepath.Join(s.folder(), digest(name.Schema, name.Table))
}

func readSweepState(path string) (state sweepState, ok bool) {
	data, err := os.ReadFile(path)
	return state, err == nil && json.Unmarshal(data, &state) == nil
}

func (s *sweeper) load() {
	if s.swept != nil {
		return
	}
	s.swept = map[change.Name]time.Time{}
	files, _ := os.ReadDir(s.folder()) // there may be none
	for _, file := range files {
		if state, ok := readSweepState(filepath.Join(s.folder(), file.Name())); ok {
			s.swept[state.Table] = state.Swept
		}
	}
}

func (s *sweeper) save(state sweepState) error {
	s.swept[state.Table] = state.Swept
	data, _ := json.Marshal(state) // it always marshals
	return cmp.Or(os.MkdirAll(s.folder(), 0o700), os.WriteFile(s.path(state.Table), data, 0o600))
}

// note says that a table has had a commit.
func (s *sweeper) note(name change.Name) {
	if s.load(); s.swept[name].IsZero() {
		_ = s.save(sweepState{Table: name, Swept: s.w.Now()}) // this process knows of it all the same
	}
}

// sweepNext sweeps one table, and reports whether one was due.
func (s *sweeper) sweepNext(ctx context.Context) (due bool, _ error) {
	w, now := s.w, s.w.Now()
	if s.load(); now.Sub(s.looked).Abs() >= time.Minute && len(s.due) == 0 {
		s.looked = now
		for name, swept := range s.swept {
			if now.Sub(swept).Abs() >= sweepInterval {
				s.due = append(s.due, name)
			}
		}
	}
	if len(s.due) == 0 {
		return false, nil
	}
	name := s.due[0]
	s.due = s.due[1:]
	w.mu.Lock()
	leading, err := w.upkeep.stillLeading(ctx)
	owner := w.ledger.id
	w.mu.Unlock()
	if !leading {
		s.due = nil
		return false, err
	}
	state, _ := readSweepState(s.path(name))
	marks, err := w.lake.Sweep(ctx, name, owner, state.Marks, now, func(token string) bool { return token == *w.token.Load() })
	if err != nil {
		s.swept[name] = now
		return true, fmt.Errorf("%s: %w", name, err)
	} else if len(marks) > 0 {
		return true, s.save(sweepState{name, now, marks})
	}
	delete(s.swept, name)
	_ = os.Remove(s.path(name)) // it would cost one more sweep
	return true, nil
}
