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
)

// maxLetters is how many open letters keep a merger from taking more cuts, and the most in one plan.
const maxLetters = 5000

var errQueueFull = fmt.Errorf("the queue has reached %d dead letters; replay or discard them with millrace dlq", maxLetters)

// Letters counts the shard's open letters.
func (l *Ledger) Letters() (count int) {
	for _, t := range l.Tables {
		if len(t.Letters) > 0 && l.Shard.Has(t.Source) {
			count += len(t.Open())
		}
	}
	return count
}

// retry tries the letters that are due or that a user has asked for, and leaves
// each record in the tray where it belongs.
func (m *Merger) retry(ctx context.Context) error {
	if m.Ledger().Letters() == 0 {
		return m.tidy(ctx, nil)
	}
	where, err := m.Queue.Trays(ctx)
	if err != nil {
		return fmt.Errorf("list the dead letters: %w", err)
	}
	defer m.tried.Clear()
	plan := new(Plan)
	var targets []*Target
	for _, t := range m.Ledger().Own() {
		if t.Stopped != nil {
			continue
		}
		before := len(plan.Try) + len(plan.Discard)
		for _, l := range t.Open() {
			if tray := where[l.ID]; len(plan.Try)+len(plan.Discard) == maxLetters {
				break
			} else if tray == Discard {
				plan.Discard = append(plan.Discard, l.ID)
			} else if tray == Replay || tray == Retry && m.Now().Sub(l.Tried).Abs() >= m.RetryInterval {
				plan.Try = append(plan.Try, l.ID)
			}
		}
		if len(plan.Try)+len(plan.Discard) > before {
			targets = append(targets, t)
		}
	}
	if plan.Groups = m.groupsOf(targets); len(targets) > 0 {
		if err := m.newBatch(plan).run(ctx); err != nil {
			return fmt.Errorf("replay dead letters: %w", err)
		}
	}
	maps.DeleteFunc(where, func(id string, _ Tray) bool { return !slices.Contains(plan.Try, id) })
	return m.tidy(ctx, where)
}

// tidy removes the records of closed letters, and moves those that were tried in vain from the trays given.
func (m *Merger) tidy(ctx context.Context, tried map[string]Tray) error {
	cleared := map[string]bool{}
	for _, t := range m.Ledger().Tables {
		if len(t.Letters) == 0 || !m.Shard.Has(t.Source) {
			continue
		}
		for _, l := range t.Letters {
			var err error
			if cleared[l.ID] = l.Closed; l.Closed && !m.cleared[l.ID] {
				m.Log.Info("dead letter is closed", "table", t.Source, "id", l.ID)
				err = m.Queue.remove(ctx, l.ID, "")
			} else if tray, ok := tried[l.ID]; ok && !l.Closed {
				m.Log.Warn("dead letter has failed again", "table", t.Source, "id", l.ID, "attempts", l.Attempts, "cause", l.summary())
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

func (m *Merger) shelve(ctx context.Context, l Letter, from Tray) error {
	to := Retry
	if l.Attempts > m.RetryLimit {
		to = Severe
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
	if sum, ok := m.tried.Load(l.ID); ok && sum != sha256.Sum256(data) { // it is a new edit, which has not had its turn
		return nil
	}
	return m.Queue.Put(ctx, to, l.ID, data)
}
