package merger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"millrace/internal/bucket"
	"millrace/merger/deadletter"
	"millrace/merger/state"
)

// maxLetters is how many open letters keep a merger from taking more cuts, and the most in one job.
const maxLetters = 5000

var errQueueFull = fmt.Errorf("the queue has reached %d dead letters; replay or discard them with millrace dlq", maxLetters)

// retryLetters tries the letters that are due or that a user has asked for, and leaves
// each record in the tray where it belongs.
func (m *Merger) retryLetters(ctx context.Context) error {
	if m.Ledger().Letters() == 0 {
		return m.tidy(ctx, nil)
	}
	where, err := m.Queue.Trays(ctx)
	if err != nil {
		return fmt.Errorf("list the dead letters: %w", err)
	}
	defer clear(m.tried)
	job := new(state.Job)
	var tables []*state.Table
	for _, t := range m.Ledger().Own() {
		if t.Stopped != nil {
			continue
		}
		before := len(job.Replay) + len(job.Discard)
		for _, l := range t.OpenLetters() {
			if tray := where[l.ID]; len(job.Replay)+len(job.Discard) == maxLetters {
				break
			} else if tray == deadletter.Discard {
				job.Discard = append(job.Discard, l.ID)
			} else if tray == deadletter.Replay || tray == deadletter.Retry && m.Now().Sub(l.Tried).Abs() >= m.RetryInterval {
				job.Replay = append(job.Replay, l.ID)
			}
		}
		if len(job.Replay)+len(job.Discard) > before {
			tables = append(tables, t)
		}
	}
	if job.Groups = m.groupsOf(tables); len(tables) > 0 {
		if err := m.newBatch(job).run(ctx); err != nil {
			return fmt.Errorf("replay dead letters: %w", err)
		}
	}
	maps.DeleteFunc(where, func(id string, _ deadletter.Tray) bool { return !slices.Contains(job.Replay, id) })
	return m.tidy(ctx, where)
}

// tidy removes the records of closed letters, and moves those that were tried in vain from the trays given.
func (m *Merger) tidy(ctx context.Context, tried map[string]deadletter.Tray) error {
	cleared := map[string]bool{}
	for _, t := range m.Ledger().Tables {
		if len(t.Letters) == 0 || !m.Shard.Has(t.Source) {
			continue
		}
		for _, l := range t.Letters {
			var err error
			if cleared[l.ID] = l.Closed; l.Closed && !m.cleared[l.ID] {
				m.Log.Info("dead letter is closed", "table", t.Source, "id", l.ID)
				err = m.Queue.Remove(ctx, l.ID, "")
			} else if tray, ok := tried[l.ID]; ok && !l.Closed {
				m.Log.Warn("dead letter has failed again", "table", t.Source, "id", l.ID, "attempts", l.Attempts, "cause", l.Summary())
				err = m.shelve(ctx, l, tray)
			}
			if err != nil {
				return fmt.Errorf("dead letter %s: %w", l.ID, err)
			}
		}
	}
	m.cleared = cleared
	return nil
}

func (m *Merger) shelve(ctx context.Context, l deadletter.Letter, from deadletter.Tray) error {
	to := deadletter.Retry
	if l.Attempts > m.RetryLimit {
		to = deadletter.Severe
	}
	if to == from {
		return nil
	}
	// A record that has left its tray meanwhile is where the user wants it.
	data, err := bucket.Read(ctx, m.Queue.Bucket, m.Queue.Path(from, l.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if sum, ok := m.tried[l.ID]; ok && sum != sha256.Sum256(data) { // it is a new edit, which has not had its turn
		return nil
	}
	return m.Queue.Put(ctx, to, l.ID, data)
}
