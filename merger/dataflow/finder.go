package dataflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/internal/bucket"
	"millrace/merger/cuts"
	"millrace/merger/deadletter"
	"millrace/merger/state"
)

// Files says which of Datastream's to merge, and what to leave out of them.
type Files struct {
	// Wanted is false in a merger that has a capture beside it.
	Wanted bool
	// Anywhere lets the whole bucket be searched while the prefix has no file.
	Anywhere bool
	// Noticed is true if Notice is told of new files, so that few listings are needed.
	Noticed bool
	// Since leaves out the files that were created before.
	Since time.Time
	// These do for those files what capture does for its own.
	Selected   func(change.Name) bool
	LogicalKey func(change.Name) []string
	Privacy    change.Privacy
}

const (
	// listingRest is how many times as long as a listing took the next one waits, and noticedRest how long with notifications.
	listingRest, noticedRest = 10, time.Hour
	// maxFound is the most new files that one listing keeps.
	maxFound = 200_000
	// BatchFiles is the most in a batch.
	BatchFiles = 2000
)

// admit reports whether an event is selected, and masks its private columns before anything is made of its values.
func (o *Files) admit(table change.Name, e *avro.Event) bool {
	if o.Selected != nil && !o.Selected(table) {
		return false
	}
	for i := len(e.Payload) - 1; i >= 0 && o.Privacy.Rule != nil; i-- {
		field := &e.Payload[i]
		treatment := o.Privacy.Of(change.ColumnName{Name: table, Column: field.Column.Name})
		if original := e.Source.Get("original"); treatment != change.Shown {
			original.Text, original.Null = "", true
		}
		switch treatment {
		case change.Omitted:
			e.Payload = slices.Delete(e.Payload, i, i+1)
		case change.Hashed:
			hash := avro.Field{Name: field.Name, Null: field.Null && field.Original == "", Column: change.Column{Name: field.Column.Name, Type: change.Type{Kind: change.Text}, SourceType: change.HashType}}
			if !hash.Null {
				hash.Text = o.Privacy.Hash([]byte(cmp.Or(field.Original, row.Spell(field.Text, field.Column.Type, true))))
			}
			*field = hash
		}
	}
	return true
}

// Finder looks for files that the ledger does not have. It is for one goroutine, apart from Notice.
type Finder struct {
	Cuts  cuts.Store
	Files Files
	Queue deadletter.Queue
	Now   func() time.Time
	Log   *slog.Logger
	// Deferred has the stopped table of each file that was read for one. Such a file is not found again.
	Deferred map[string]change.Name
	// CaptureHasBegun is what the last look showed of the prefix.
	CaptureHasBegun bool

	// next is when the whole prefix may be listed again.
	next   time.Time
	hinted bool
	// anywhere is true if the last listing was of the whole bucket.
	anywhere bool

	mu      sync.Mutex
	noticed map[string]bool // folders
}

// Notice says that the bucket has a new object.
func (f *Finder) Notice(name string) {
	if !isData(name) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.noticed == nil {
		f.noticed = map[string]bool{}
	}
	f.noticed[name[:strings.LastIndexByte(name, '/')+1]] = true
}

// Rewind has the next look list all.
func (f *Finder) Rewind() { f.next = time.Time{} }

func isData(name string) bool {
	return avro.IsLines(name) || strings.HasSuffix(strings.TrimSuffix(strings.ToLower(name), ".gz"), ".avro")
}

// LookForCapture sets CaptureHasBegun. Capture takes the lease before it stores a file.
func (f *Finder) LookForCapture(ctx context.Context) error {
	names, err := f.Cuts.Bucket.List(ctx, f.Cuts.Layout.Lease(), "")
	if len(names) == 0 && err == nil {
		names, err = f.Cuts.Bucket.List(ctx, f.Cuts.Layout.Cuts(), "")
	}
	f.CaptureHasBegun = len(names) > 0
	return err
}

// Found is the result of one look.
type Found struct {
	// Files are in the order of their creation.
	Files []bucket.Object
	// Update is to be committed before they are merged.
	Update Update
	// More is true if another look would find more.
	More bool
}

// HasFiles reports whether a ledger with no cut has met Datastream's files.
func HasFiles(l *state.Ledger) bool { return len(l.Folders) > 0 || l.HasStopped() }

// Find lists the folders that were noticed, or all if it is time.
func (f *Finder) Find(ctx context.Context, l *state.Ledger) (found Found, err error) {
	began := f.Now()
	if err := f.LookForCapture(ctx); err != nil || f.CaptureHasBegun && !HasFiles(l) {
		return found, err
	}
	f.mu.Lock()
	noticed := slices.Sorted(maps.Keys(f.noticed))
	clear(f.noticed)
	f.mu.Unlock()

	c := &listing{ledger: l, deferred: f.Deferred, folders: map[string]*count{}, found: map[string]bucket.Object{}}
	whole := f.CaptureHasBegun || !began.Before(f.next)
	f.next = change.Latest(f.next, began)
	if whole {
		err = f.listAll(ctx, c)
	}
	for i := 0; i < len(noticed) && !whole && err == nil; i++ {
		if strings.HasPrefix(noticed[i], f.Cuts.Layout.Root()) || f.anywhere {
			err = f.list(ctx, noticed[i], c)
		}
	}
	if err == nil && !f.CaptureHasBegun && len(c.found) > 0 {
		err = f.LookForCapture(ctx)
	}
	if err != nil {
		f.Rewind()
		return found, fmt.Errorf("list the bucket: %w", err)
	}
	found.Files = slices.SortedFunc(maps.Values(c.found), func(a, b bucket.Object) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) })
	found.More = len(c.found) == maxFound
	if found.More { // the notices are spent
		f.Rewind()
	}
	if !whole || found.More {
		return found, nil
	}
	rest := listingRest * f.Now().Sub(began)
	if f.Files.Noticed {
		rest = max(rest, noticedRest)
	}
	f.next = f.Now().Add(rest)
	if found.Update, found.More = c.seal(f.Now()); found.More {
		f.Rewind()
	}
	return found, nil
}

var errOtherCuts = errors.New("the bucket has a stream of Millrace's under another prefix")

func (f *Finder) listAll(ctx context.Context, c *listing) error {
	err := f.list(ctx, f.Cuts.Layout.Root(), c)
	outside := slices.ContainsFunc(slices.Collect(maps.Keys(c.ledger.Folders)), func(name string) bool { return !strings.HasPrefix(name, f.Cuts.Layout.Root()) })
	if f.anywhere = f.Files.Anywhere && (len(c.folders) == 0 || outside); err == nil && f.anywhere {
		clear(c.folders)
		if err = f.list(ctx, "", c); errors.Is(err, errOtherCuts) {
			clear(c.found)
			f.anywhere = false
			f.hint(err.Error() + "; give that with --prefix")
			return nil
		}
	}
	if err == nil && len(c.folders) == 0 {
		f.hint("the bucket has no cuts and no files yet")
	}
	return err
}

func (f *Finder) hint(text string) {
	if !f.hinted {
		f.hinted = true
		f.Log.Info(text, "prefix", f.Cuts.Layout)
	}
}

func (f *Finder) list(ctx context.Context, folder string, c *listing) error {
	return f.Cuts.Bucket.Walk(ctx, folder, func(o bucket.Object) error {
		prefix, below, ours := strings.Cut(o.Name, ".millrace/")
		switch {
		case ours && folder == "" && f.Files.Anywhere && change.Layout(prefix) != f.Cuts.Layout && (strings.HasPrefix(below, "cuts/") || strings.HasPrefix(below, "lease/")):
			return errOtherCuts
		case ours || !isData(o.Name) || f.Queue.Holds(o.Name) || o.Created.Before(f.Files.Since):
		default:
			c.add(o)
		}
		return nil
	})
}
