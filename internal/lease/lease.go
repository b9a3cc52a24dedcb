// Package lease lets one process at a time capture a stream.
//
// A lease is a series of numbered notes in the bucket, and belongs to whoever
// made the newest. Its holder keeps adding to them. Another takes it by adding the
// next, once it has watched for a whole term and seen none. No two clocks are compared.
// TestOneHolderAtATime and TestFrozenHolderIsFenced hold it to that.
package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/internal/bucket"
)

// ErrLost means that another process has taken the lease.
var ErrLost = errors.New("another Millrace has taken over the stream")

// Note is one of the series.
type Note struct {
	// Holder is empty once the lease is given up.
	Holder string `json:"holder"`
	Host   string `json:"host,omitempty"`
	// Term is how long the others are to wait for the next note.
	Term time.Duration `json:"term_ns"`
	// Cut is a recent one, which spares them a listing of all.
	Cut int64 `json:"cut"`
}

// Lease is one process's way to a stream's lease.
type Lease struct {
	Bucket bucket.Bucket
	Folder string
	// Note gives this process's own. Its holder and term never change.
	Note func() Note
}

func (l *Lease) name(number int64) string { return fmt.Sprintf("%s%020d.json", l.Folder, number) }

// numbers are those of the notes, in order.
func (l *Lease) numbers(ctx context.Context) (numbers []int64, err error) {
	names, err := l.Bucket.List(ctx, l.Folder, "")
	for _, name := range names {
		if number, _ := strconv.ParseInt(strings.TrimSuffix(name[len(l.Folder):], ".json"), 10, 64); name == l.name(number) {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// Newest returns the last note and its number, which is 0 if there is none.
func (l *Lease) Newest(ctx context.Context) (number int64, note Note, err error) {
	for {
		numbers, err := l.numbers(ctx)
		if err != nil || len(numbers) == 0 {
			return 0, Note{}, err
		}
		number = slices.Max(numbers)
		data, err := bucket.Read(ctx, l.Bucket, l.name(number))
		if errors.Is(err, fs.ErrNotExist) && ctx.Err() == nil { // the next has replaced it
			continue
		}
		if err == nil && json.Unmarshal(data, &note) != nil {
			note = Note{Holder: "unknown", Term: l.Note().Term}
		}
		return number, note, err
	}
}

// add makes a note, and fails with fs.ErrExist unless that is then the newest. Old
// notes are removed, so a process that was frozen can find a number free that was once taken.
func (l *Lease) add(ctx context.Context, number int64, note Note) error {
	data, _ := json.Marshal(note) // it always marshals
	if err := bucket.Create(ctx, l.Bucket, l.name(number), append(data, '\n')); err != nil {
		return err
	}
	numbers, err := l.numbers(ctx)
	if err != nil {
		return err
	} else if len(numbers) == 0 || slices.Max(numbers) != number {
		return fs.ErrExist
	}
	for _, old := range numbers[:len(numbers)-1] {
		if l.Bucket.Delete(ctx, l.name(old)) != nil { // the next note tries again; where none may go, trying all would outlast the term
			break
		}
	}
	return nil
}

// Claim says when a lease may be taken before its term is over.
type Claim struct {
	// Inherits reports whether a holder is known to be dead.
	Inherits func(holder string) bool
	// Taking is called before each attempt, with the holder that would be displaced.
	Taking func(holder string) error
	// Waiting is called at each look. A holder is alive once it has been seen to add a note.
	Waiting func(note Note, alive bool) error
}

// Acquire waits for the lease, and then keeps it until it is lost or released.
func (l *Lease) Acquire(ctx context.Context, c Claim) (*Tenure, error) {
	own := l.Note()
	var seen int64
	var since time.Time
	for alive := false; ; {
		number, note, err := l.Newest(ctx)
		if err != nil {
			return nil, fmt.Errorf("read the lease: %w", err)
		}
		if number != seen {
			alive, seen, since = seen != 0, number, time.Now()
		}
		if note.Holder == "" || note.Holder == own.Holder || c.Inherits(note.Holder) || time.Since(since) >= note.Term {
			if err := c.Taking(note.Holder); err != nil {
				return nil, err
			}
			t := &Tenure{Before: note, lease: l, number: number + 1, renewed: time.Now()}
			own.Cut = max(own.Cut, note.Cut)
			if err := l.add(ctx, t.number, own); err == nil {
				t.keep()
				return t, nil
			} else if !errors.Is(err, fs.ErrExist) {
				return nil, fmt.Errorf("take the lease: %w", err)
			}
			continue
		}
		if err := c.Waiting(note, alive); err != nil {
			return nil, err
		}
		select {
		case <-time.After(note.Term / looks):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
