// Package cuts reads a stream's cuts, and the files that they name.
//
// Nothing that it returns has failed its checksum. The tests in the merger's gap_test.go and letter_test.go hold it to that.
package cuts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"

	"millrace/change"
	"millrace/internal/bucket"
)

// Store is a stream in a bucket.
type Store struct {
	Bucket bucket.Bucket
	Layout change.Layout
}

// Read returns nil if there is no such cut, or it is damaged.
func (s Store) Read(ctx context.Context, number int64) (*change.Cut, error) {
	name := s.Layout.Cut(number)
	data, err := bucket.Read(ctx, s.Bucket, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	cut, err := change.DecodeCut(name, data)
	if errors.Is(err, change.ErrDamaged) {
		return nil, nil
	}
	return cut, err
}

// Numbers lists the cuts from one on.
func (s Store) Numbers(ctx context.Context, first int64) (numbers []int64, err error) {
	names, err := s.Bucket.List(ctx, s.Layout.Cuts(), s.Layout.Cut(first))
	for _, name := range names {
		if number, ok := s.Layout.CutNumber(name); ok {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// FirstSound returns the first cut from a number on that can be read, or nil if there is none at all.
func (s Store) FirstSound(ctx context.Context, first int64) (*change.Cut, error) {
	numbers, err := s.Numbers(ctx, first)
	if err != nil || len(numbers) == 0 {
		return nil, err
	}
	// A listing can miss a cut that comes during it, and show the next.
	for _, number := range slices.Compact(slices.Insert(numbers, 0, first)) {
		if cut, err := s.Read(ctx, number); cut != nil || err != nil {
			return cut, err
		}
	}
	return nil, fmt.Errorf("%s is damaged, and no later cut has come yet", s.Layout.Cut(numbers[len(numbers)-1]))
}

// Schemas returns every table's at a cut, with the private columns as the files have them.
func (s Store) Schemas(ctx context.Context, cut *change.Cut) ([]*change.Table, error) {
	data, err := bucket.Read(ctx, s.Bucket, cut.Schemas)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	schemas, err := cut.DecodeSchemas(data)
	veils := cut.Checkpoint.VeilsByTable()
	for i, t := range schemas {
		schemas[i], _ = t.Veiled(veils[t.Name])
	}
	return schemas, err
}

// FirstDescribed returns the first cut from one on whose schemas can be read, and those.
func (s Store) FirstDescribed(ctx context.Context, cut *change.Cut) (*change.Cut, []*change.Table, error) {
	for {
		schemas, damage := s.Schemas(ctx, cut)
		if !errors.Is(damage, change.ErrDamaged) {
			return cut, schemas, damage
		}
		for lost := cut.Schemas; cut.Schemas == lost; {
			var err error
			if cut, err = s.Read(ctx, cut.Number+1); cut == nil {
				return nil, nil, cmp.Or(err, damage)
			}
		}
	}
}

// Item is an event or a file of a cut.
type Item struct {
	Cut   int64
	Event *change.Event
	File  *change.File
}

// Items yields a cut's events and files in order, with their tables. It leaves out the files that are only for cascades.
func Items(cut *change.Cut) iter.Seq2[change.Name, Item] {
	return func(yield func(change.Name, Item) bool) {
		// Both lists are in order. An event comes before the backfill that has its sequence.
		for files, events := cut.Files, cut.Events; len(files)+len(events) > 0; {
			var table change.Name
			item := Item{Cut: cut.Number}
			if len(files) == 0 || len(events) > 0 && events[0].Sequence <= files[0].First {
				table, item.Event = events[0].Table, &events[0]
				events = events[1:]
			} else {
				table, item.File = files[0].Table, &files[0]
				files = files[1:]
			}
			if (item.File == nil || !item.File.Keys) && !yield(table, item) {
				return
			}
		}
	}
}
