// Package cascade works out the changes that MySQL makes through foreign keys, and does not log.
// It also completes the partial rows that move to another key.
//
// Only the replica knows which rows referred to a deleted or updated one. So the package reads just the rows that a
// batch's cascades can meet, and simulates the batch on them. TestCascadeActions and its neighbours hold it to InnoDB's rules.
package cascade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"millrace/change"
	"millrace/merger/cuts"
	"millrace/merger/state"
)

const (
	// maxCascade bounds the memory of one simulation, maxResults that of all the changes
	// that a batch's simulations come to, and maxProbe the values that one query asks for.
	maxCascade = 128 << 20
	maxResults = 512 << 20
	maxProbe   = 3 << 20
	// overhead is about what a row or a value costs besides its bytes.
	rowOverhead, valueOverhead, probeOverhead = 300, 48, 16
)

var (
	errTooMany    = errors.New("a foreign key cascade changed too many rows to apply one by one")
	errUnreadable = errors.New("a foreign key may have carried a change to it from a file that cannot be read")
)

// Batch is what the cascades of some cuts are worked out from.
type Batch struct {
	Cuts      cuts.Store
	Warehouse state.Scanner
	// Table returns one as it is before the batch, or nil.
	Table func(change.Name) *state.Table
	// Files are the batch's, by table, and Reached the tables that they may cascade to.
	Files   map[change.Name][]*change.File
	Reached map[change.Name]bool
	// Cut is the last that is merged, and Sequence the last that the batch has.
	Cut, Sequence int64
	// Missed is true if the cascades are instead all those since the tables' backfills began, which was at one point, and act on those backfills' rows.
	Missed bool
}

// Derive returns a result for each of some tables, whose replicas are whole.
func (b *Batch) Derive(ctx context.Context, family []*state.Table) ([]*Result, error) {
	results := make([]*Result, len(family))
	for i, t := range family {
		results[i] = &Result{table: t, Resync: b.Untraced(t, func(parent change.Name) bool {
			return slices.ContainsFunc(family, func(t *state.Table) bool { return t.Source == parent && !t.LacksRows() && t.Resync == nil })
		})}
	}
	err := b.simulateInTurn(ctx, results)
	if cuts.Unreadable(err) {
		err = errUnreadable
	}
	if errors.Is(err, errTooMany) || errors.Is(err, errUnreadable) {
		for _, r := range results {
			*r = Result{Resync: err.Error(), table: r.table}
		}
	} else if err != nil {
		return nil, fmt.Errorf("follow the foreign keys: %w", err)
	}
	return results, nil
}

// Untraced gives the reason for a resync, if a cascade may have come to a table through a parent whose rows are not at hand.
func (b *Batch) Untraced(t *state.Table, atHand func(parent change.Name) bool) string {
	for _, r := range t.References {
		parent, reached := b.Table(r.Parent), b.Reached[r.Parent]
		if b.Missed && t.Backfill.Family != 0 && parent != nil {
			reached = parent.MissedFamily >= t.Backfill.Family
		}
		if reached && passesOn(parent, r) && !atHand(r.Parent) {
			return "a foreign key carried a change to it through " + r.Parent.String() + ", whose rows were not available to this merger"
		}
	}
	return ""
}

// passesOn reports whether a change that comes to a table through its own foreign keys can go on through a reference to it.
func passesOn(parent *state.Table, to change.Reference) bool {
	return parent == nil || len(parent.References) == 0 || slices.ContainsFunc(parent.References, func(r change.Reference) bool {
		return r.OnDelete == change.Cascade && to.OnDelete != "" || to.OnUpdate != "" && slices.ContainsFunc(r.Columns, func(c change.Referring) bool {
			name := parent.Columns[c.Column].Source.Name
			return slices.ContainsFunc(to.Columns, func(referring change.Referring) bool { return strings.EqualFold(referring.Parent, name) })
		})
	})
}

// simulateInTurn takes as many of the causes at a time as fit in the memory.
func (b *Batch) simulateInTurn(ctx context.Context, results []*Result) error {
	size := 0
	for from, width := int64(0), b.Sequence+1; len(results) > 0 && from <= b.Sequence; {
		s := newSimulator(results, from, min(from+width-1, b.Sequence))
		s.last = s.until == b.Sequence
		err := b.simulate(ctx, s)
		if errors.Is(err, errTooMany) {
			if first, last := s.span(); first < last {
				width = (last - first + 1) / 2
				if s.readAll {
					from = first
				} else {
					width += first - from
				}
				continue
			}
		}
		if err != nil {
			return err
		}
		s.spreadDoubt()
		for _, t := range s.tables {
			t.earlier.Resync, t.earlier.moved = t.resync, t.moved
			size += t.earlier.add(t.derived)
		}
		if size > maxResults {
			return errTooMany
		}
		// The next turn may hold more, so that a stretch with no causes is soon passed.
		if from = s.until + 1; s.size+s.spent < maxCascade/4 {
			width = min(2*width, b.Sequence)
		}
	}
	return nil
}

// simulate runs again and again, each time with the rows that the last run showed a need for.
func (b *Batch) simulate(ctx context.Context, s *simulator) error {
	for _, parent := range s.parents() {
		if err := b.readCauses(ctx, s, parent); err != nil {
			return err
		}
	}
	s.readAll = true
	for _, t := range s.tables {
		if err := b.findMoves(ctx, t); err != nil {
			return err
		}
	}
	for {
		if again, err := s.run(); !again {
			return err
		}
		for _, t := range s.tables {
			if !t.grew {
				continue
			}
			if err := b.readRows(ctx, s, t); err != nil {
				return err
			}
		}
	}
}
