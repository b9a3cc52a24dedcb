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
	"io"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/cuts"
	"millrace/merger/state"
)

const (
	// maxCascade bounds the memory of that, and maxProbe the values that one query asks for.
	maxCascade = 128 << 20
	maxProbe   = 3 << 20
	// overhead is about what a row or a value costs besides its bytes.
	rowOverhead, valueOverhead, probeOverhead = 300, 48, 16
)

var (
	errTooMany    = errors.New("a foreign key carried a change to more rows than are worth following one by one")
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
	// Missed is true if the cascades are instead all those since a table's backfill began, and act on that backfill's rows.
	Missed bool
}

// Result is what has come to one table.
type Result struct {
	// Resync is why the table must be backfilled, if the changes are not sure.
	Resync  string
	table   *state.Table
	changes []childChange
	moved   map[int64]avro.Values
}

// Sequences are those of the first change and the last. They are 0 if there is none.
func (r *Result) Sequences() (first, last int64) {
	if len(r.changes) == 0 {
		return 0, 0
	}
	return r.changes[0].cause.sequence, r.changes[len(r.changes)-1].cause.sequence
}

// Rows returns a function that fills a batch with the next changes, or returns io.EOF.
func (r *Result) Rows() func(*row.Batch) error {
	columns, next := r.table.SourceColumns(), 0
	return func(b *row.Batch) error {
		for b.Reset(len(columns)); next < len(r.changes) && !b.Full(); next++ {
			r.changes[next].addTo(b, columns, fmt.Sprint(r.table.Source, " ", next))
		}
		if b.Rows == 0 {
			return io.EOF
		}
		return nil
	}
}

// Derive returns a result for each of some tables, whose replicas are whole.
func (b *Batch) Derive(ctx context.Context, family []*state.Table) ([]*Result, error) {
	s := newSimulator(family)
	for _, t := range s.tables {
		for _, r := range t.References {
			if b.Reached[r.Parent] && s.table(r.Parent) == nil {
				t.resync = "a foreign key carried a change to it through " + r.Parent.String() + ", whose rows this merger did not have at hand"
			}
		}
	}
	err := b.simulate(ctx, s)
	if cuts.Unreadable(err) {
		err = errUnreadable
	}
	if errors.Is(err, errTooMany) || errors.Is(err, errUnreadable) {
		for _, t := range s.tables {
			t.resync, t.derived, t.moved = err.Error(), nil, nil
		}
	} else if err != nil {
		return nil, fmt.Errorf("follow the foreign keys: %w", err)
	}
	s.spreadDoubt()
	results := make([]*Result, len(s.tables))
	for i, t := range s.tables {
		results[i] = &Result{Resync: t.resync, table: t.Table, changes: t.derived, moved: t.moved}
	}
	return results, nil
}

// simulate runs again and again, each time with the rows that the last run showed a need for.
func (b *Batch) simulate(ctx context.Context, s *simulator) error {
	for _, parent := range s.parents() {
		if err := b.readCauses(ctx, s, parent); err != nil {
			return err
		}
	}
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
