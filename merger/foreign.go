package merger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
)

// Foreign says how to merge the files of a bucket that has no cuts.
type Foreign struct {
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
	// maxFound is the most new files that one listing keeps, and batchForeign the most in a batch.
	maxFound, batchForeign = 200_000, 2000
)

// admit reports whether an event is selected, and veils it before anything is made of its values.
func (o *Foreign) admit(table change.Name, e *avro.Event) bool {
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
				hash.Text = o.Privacy.Hash([]byte(cmp.Or(field.Original, avro.Spell(field.Text, field.Column.Type, true))))
			}
			*field = hash
		}
	}
	return true
}

// search is the state of the looking for files.
type search struct {
	// begun is true if capture has begun a stream under the prefix.
	begun  bool
	next   time.Time
	hinted bool
	// anywhere is true if the last listing was of the whole bucket.
	anywhere bool
	// deferred has the stopped table of each file that was read for one. It is not read again until that is due.
	deferred map[string]change.Name

	mu      sync.Mutex
	noticed map[string]bool // folders
}

// Notice says that the bucket has a new object.
func (m *Merger) Notice(name string) {
	if l := m.Ledger(); !m.Foreign.Wanted || l != nil && l.Cut > 0 || !isData(name) {
		return
	}
	m.search.mu.Lock()
	defer m.search.mu.Unlock()
	if m.search.noticed == nil {
		m.search.noticed = map[string]bool{}
	}
	m.search.noticed[name[:strings.LastIndexByte(name, '/')+1]] = true
}

func isData(name string) bool {
	return avro.IsLines(name) || strings.HasSuffix(strings.TrimSuffix(strings.ToLower(name), ".gz"), ".avro")
}

// hasBegun reports whether capture has, which takes the lease before it stores a file.
func (m *Merger) hasBegun(ctx context.Context) (bool, error) {
	names, err := m.Bucket.List(ctx, m.Layout.Lease(), "")
	if len(names) == 0 && err == nil {
		names, err = m.Bucket.List(ctx, m.Layout.Cuts(), "")
	}
	return len(names) > 0, err
}

// hasForeign reports whether a ledger with no cut has met Datastream's files.
func (l *Ledger) hasForeign() bool { return len(l.Folders) > 0 || l.HasStopped() }

// drainForeign merges Datastream's files, until the warehouse has merged a cut. Those that it left before capture began still count.
func (m *Merger) drainForeign(ctx context.Context) error {
	for more := true; more; {
		l := m.Ledger()
		if l.Cut > 0 || l.Plan != nil || !m.Foreign.Wanted && !l.hasForeign() {
			return nil
		}
		due := namesOf(m.due(), func(*Target) bool { return true })
		if len(due) > 0 {
			maps.DeleteFunc(m.search.deferred, func(_ string, table change.Name) bool { return slices.Contains(due, table) })
			m.search.next = time.Time{}
			m.attempted(due)
		}
		var found []bucket.Object
		var err error
		if found, more, err = m.findFiles(ctx); err != nil {
			return err
		} else if len(found) > 0 && m.Shard.Count > 1 {
			return &change.Problem{Cause: "the bucket has Datastream's files, which shards cannot share", Fix: "leave out the setting shard"}
		}
		for len(found) > 0 {
			if m.Ledger().Letters() >= maxLetters {
				return cmp.Or(m.retry(ctx), errQueueFull)
			}
			b := m.newBatch(&Plan{Files: m.Ledger().firstBatch(found), Resume: due})
			if err = m.rest(ctx); err == nil {
				err = b.run(ctx)
			}
			if err != nil {
				m.search.next = time.Time{} // the notices are spent
				return fmt.Errorf("merge Datastream's files: %w", err)
			}
			m.Log.Debug("merged", "files", len(b.Files), "tables", len(b.intake.inflows))
			found = found[len(b.Files):]
			due = slices.DeleteFunc(slices.Clone(due), func(name change.Name) bool { return b.rejected[name] != nil })
		}
		if !more {
			if err := m.release(ctx, due); err != nil {
				return err
			}
		}
	}
	if m.search.begun && len(m.search.deferred) > 0 {
		return &change.Problem{Cause: "capture's cuts must wait until all of Datastream's files are merged", Err: m.Ledger().Refusals(), Fix: "remove that cause"}
	}
	return nil
}

// release ends the stop of those among some tables for which no file was waiting.
func (m *Merger) release(ctx context.Context, tables []change.Name) error {
	plan := new(Plan)
	for _, name := range tables {
		if m.Ledger().Tables[name].Stopped != nil && !slices.Contains(slices.Collect(maps.Values(m.search.deferred)), name) {
			plan.Resume, plan.Groups = append(plan.Resume, name), append(plan.Groups, []change.Name{name})
		}
	}
	if plan.Resume == nil {
		return nil
	}
	return m.newBatch(plan).run(ctx)
}

// findFiles returns those that the ledger does not have, oldest first, and whether there are more.
func (m *Merger) findFiles(ctx context.Context) (found []bucket.Object, more bool, err error) {
	s, began := &m.search, m.Now()
	if s.begun, err = m.hasBegun(ctx); err != nil || s.begun && !m.Ledger().hasForeign() {
		return nil, false, err
	}
	s.mu.Lock()
	noticed := slices.Sorted(maps.Keys(s.noticed))
	clear(s.noticed)
	s.mu.Unlock()

	c := &census{ledger: m.Ledger(), deferred: s.deferred, folders: map[string]*count{}, found: map[string]bucket.Object{}}
	whole := s.begun || !began.Before(s.next)
	if s.next = latest(s.next, began); whole {
		err = m.listAll(ctx, c)
	}
	for i := 0; i < len(noticed) && !whole && err == nil; i++ {
		if strings.HasPrefix(noticed[i], m.Layout.Root()) || s.anywhere {
			err = m.list(ctx, noticed[i], c)
		}
	}
	if err == nil && !s.begun && len(c.found) > 0 {
		s.begun, err = m.hasBegun(ctx)
	}
	if err != nil {
		s.next = time.Time{}
		return nil, false, fmt.Errorf("list the bucket: %w", err)
	}
	if more = len(c.found) == maxFound; whole && !more {
		rest := listingRest * m.Now().Sub(began)
		if m.Foreign.Noticed {
			rest = max(rest, noticedRest)
		}
		s.next = m.Now().Add(rest)
		if more, err = m.seal(ctx, c); more {
			s.next = time.Time{}
		}
	}
	return slices.SortedFunc(maps.Values(c.found), func(a, b bucket.Object) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name)) }), more, err
}

var errOtherCuts = errors.New("the bucket has a stream of Millrace's under another prefix")

func (m *Merger) listAll(ctx context.Context, c *census) error {
	err := m.list(ctx, m.Layout.Root(), c)
	outside := slices.ContainsFunc(slices.Collect(maps.Keys(c.ledger.Folders)), func(name string) bool { return !strings.HasPrefix(name, m.Layout.Root()) })
	if m.search.anywhere = m.Foreign.Anywhere && (len(c.folders) == 0 || outside); err == nil && m.search.anywhere {
		clear(c.folders)
		if err = m.list(ctx, "", c); errors.Is(err, errOtherCuts) {
			clear(c.found)
			m.search.anywhere = false
			m.hint(err.Error() + "; give that with --prefix")
			return nil
		}
	}
	if err == nil && len(c.folders) == 0 {
		m.hint("the bucket has no cuts and no files yet")
	}
	return err
}

func (m *Merger) hint(text string) {
	if !m.search.hinted {
		m.search.hinted = true
		m.Log.Info(text, "prefix", m.Layout)
	}
}

func (m *Merger) list(ctx context.Context, folder string, c *census) error {
	return m.Bucket.Walk(ctx, folder, func(o bucket.Object) error {
		prefix, below, ours := strings.Cut(o.Name, ".millrace/")
		switch {
		case ours && folder == "" && m.Foreign.Anywhere && change.Layout(prefix) != m.Layout && (strings.HasPrefix(below, "cuts/") || strings.HasPrefix(below, "lease/")):
			return errOtherCuts
		case ours || !isData(o.Name) || m.Queue.holds(o.Name) || o.Created.Before(m.Foreign.Since):
		default:
			c.add(o)
		}
		return nil
	})
}

// holds reports whether an object of the stream's bucket looks like a record of the queue's.
func (q Queue) holds(name string) bool {
	return slices.ContainsFunc(trays, func(tray Tray) bool {
		return strings.HasPrefix(name, q.Folder+string(tray)+"/") && strings.HasSuffix(name, ".json")
	})
}
