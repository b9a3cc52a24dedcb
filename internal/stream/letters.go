package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"millrace/change"
	"millrace/merger"
	"millrace/merger/deadletter"
	"millrace/merger/state"
)

// Letter is an open dead letter.
type Letter struct {
	deadletter.Letter
	// Superseded is true if the replica is right without it.
	Superseded bool `json:"superseded"`
	// Requested is replay or discard, if the operator has asked for that and the merger has yet to do it.
	Requested deadletter.Tray `json:"requested,omitempty"`
}

// Letters are a table's open dead letters, and what it takes to check an edit of one.
type Letters struct {
	Target  *state.Table `json:"target"`
	Letters []Letter     `json:"letters"`
}

// Letters returns the open dead letters, by table.
func (v *View) Letters() (all []Letters) {
	if v.ledger == nil {
		return nil
	}
	for _, t := range v.ledger.Own() {
		table := Letters{Target: t}
		for _, l := range t.OpenLetters() {
			table.Letters = append(table.Letters, Letter{Letter: l, Superseded: t.Superseded(l)})
		}
		if table.Letters != nil {
			all = append(all, table)
		}
	}
	return all
}

// Letters are those of the View, with what the operator has asked for.
func (s *Stream) Letters(ctx context.Context) ([]Letters, error) {
	all := s.View(ctx).Letters()
	if len(all) == 0 {
		return []Letters{}, nil
	}
	trays, err := s.Queue().Trays(ctx)
	for _, table := range all {
		for i, l := range table.Letters {
			if tray := trays[l.ID]; tray == deadletter.Replay || tray == deadletter.Discard {
				table.Letters[i].Requested = tray
			}
		}
	}
	return all, Explain(s.Config, err)
}

// Ask leaves a letter's record in a tray, for the merger to act on when it next
// looks. If edited is not nil, it replaces the record.
func Ask(ctx context.Context, q deadletter.Queue, tray deadletter.Tray, t *state.Table, l deadletter.Letter, edited []byte) (err error) {
	record := edited
	if record == nil && tray == deadletter.Discard {
		record = []byte{}
	} else if record == nil {
		if record, err = q.Read(ctx, l.ID); errors.Is(err, fs.ErrNotExist) {
			return &change.Problem{Cause: "the queue's folder has no record " + l.ID, Fix: "give one with --file, or discard the letter"}
		} else if err != nil {
			return err
		}
	}
	if tray == deadletter.Replay {
		if err := merger.CheckRecord(record, t, l); err != nil {
			return fmt.Errorf("%s: %w", l.ID, err)
		}
	}
	return q.Put(ctx, tray, l.ID, record)
}

// ErrLetters means that a stream has caught up but for its dead letters.
var ErrLetters = errors.New("rows or files that could not be loaded")

func lettersTrouble(count int) error {
	return fmt.Errorf("%w: %d; millrace dlq list shows them", ErrLetters, count)
}
