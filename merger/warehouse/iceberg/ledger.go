package iceberg

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// wholeEvery is how often a record has all entries, so that the earlier ones can go.
const wholeEvery = 32

// record is one commit. Records are numbered, and each is created only if its name is free.
type record struct {
	// ID is the same in all records of a ledger, and marks its tables.
	ID     string `json:"id"`
	Number int64  `json:"number"`
	// Whole is true if it has every entry, and not only those that have changed.
	Whole   bool              `json:"whole,omitempty"`
	Entries []warehouse.Entry `json:"entries,omitempty"`
	// Staging is published before the replicas, so that it always has what they have.
	Staging  []*lake.Version `json:"staging,omitempty"`
	Replicas []*lake.Version `json:"replicas,omitempty"`
}

// ledger is what the records come to.
type ledger struct {
	lake   *lake.Lake
	folder string
	id     string
	// last is the number of the latest record, or 0.
	last    int64
	entries map[string]warehouse.Entry
	// unpublished is that record, until its tables are known to have it. No record is added before that.
	unpublished *record
}

func (l *ledger) name(number int64) string { return fmt.Sprintf("%s%020d.json", l.folder, number) }

// names are those of the records from a number on.
func (l *ledger) names(ctx context.Context, from int64) ([]string, error) {
	names, err := l.lake.Place.Store.List(ctx, l.folder, l.name(from))
	return slices.DeleteFunc(names, func(name string) bool { return !recordName.MatchString(name[len(l.folder):]) }), err
}

var recordName = regexp.MustCompile(`^\d{20}\.json$`)

// refresh reports whether there were records that it did not know.
func (l *ledger) refresh(ctx context.Context) (moved bool, _ error) {
	names, err := l.names(ctx, l.last)
	if err != nil {
		return false, err
	} else if l.last > 0 && len(names) == 0 {
		return false, l.damaged(errors.New("its records have gone"))
	}
	var news []*record
	for _, name := range slices.Backward(names) {
		if name == l.name(l.last) || len(news) > 0 && news[len(news)-1].Whole {
			break
		}
		data, err := bucket.Read(ctx, l.lake.Place.Store, name)
		if err != nil {
			return false, err
		}
		news = append(news, new(record))
		if err := json.Unmarshal(data, news[len(news)-1]); err != nil {
			return false, l.damaged(fmt.Errorf("%s: %w", name, err))
		}
	}
	for _, r := range slices.Backward(news) {
		if !r.Whole && r.Number != l.last+1 {
			return true, l.damaged(fmt.Errorf("the record before number %d is missing", r.Number))
		}
		l.take(r)
	}
	return news != nil, nil
}

func (l *ledger) damaged(err error) error {
	place := l.lake.Place
	return &change.Problem{Cause: "the ledger in " + place.Root + l.folder + " is damaged", Err: err, Fix: "restore it, or begin again with another iceberg_location", Outage: true}
}

func (l *ledger) take(r *record) {
	if r.Whole {
		l.entries = map[string]warehouse.Entry{}
	}
	store(l.entries, r.Entries)
	l.id, l.last, l.unpublished = r.ID, r.Number, r
}

func store(into map[string]warehouse.Entry, entries []warehouse.Entry) {
	for _, e := range entries {
		if old, known := into[e.Name]; e.State == warehouse.Removed {
			delete(into, e.Name)
		} else if e.State != "" && (!known || e.Revision > old.Revision) {
			into[e.Name] = e
		}
	}
}

func sorted(entries map[string]warehouse.Entry) []warehouse.Entry {
	return slices.SortedFunc(maps.Values(entries), func(a, b warehouse.Entry) int { return strings.Compare(a.Name, b.Name) })
}

func (l *ledger) all() []warehouse.Entry { return sorted(l.entries) }

// fence fails unless the ledger is behind every entry.
func (l *ledger) fence(entries []warehouse.Entry) error {
	if slices.ContainsFunc(entries, func(e warehouse.Entry) bool { return 0 < e.Revision && e.Revision <= l.entries[e.Name].Revision }) {
		return warehouse.ErrConflict
	}
	return nil
}

// begin gives a new ledger its id, before any table is marked with it.
func (l *ledger) begin(ctx context.Context) error {
	l.id = rand.Text()
	return l.add(ctx, new(record))
}

// add is the moment at which a commit takes effect.
func (l *ledger) add(ctx context.Context, r *record) error {
	r.ID, r.Number = l.id, l.last+1
	if r.Whole = r.Number%wholeEvery == 1; r.Whole {
		all := map[string]warehouse.Entry{}
		maps.Copy(all, l.entries)
		store(all, r.Entries)
		r.Entries = sorted(all)
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	objects := l.lake.Place.Store
	if err := bucket.Create(ctx, objects, l.name(r.Number), data); errors.Is(err, fs.ErrExist) {
		return warehouse.ErrConflict
	} else if err != nil {
		return err
	}
	// Old records are removed, so a process that was frozen can find a number free that was once taken.
	names, err := l.names(ctx, 0)
	if err != nil {
		return err
	} else if len(names) == 0 || names[len(names)-1] != l.name(r.Number) {
		return warehouse.ErrConflict
	}
	l.take(r)
	if !r.Whole {
		return nil
	}
	// Those since the whole one before stay, for a reader that has just listed them.
	expired := slices.DeleteFunc(names, func(name string) bool { return name >= l.name(max(0, r.Number-wholeEvery)) })
	_ = each(ctx, expired, objects.Delete) // the next whole record tries again
	return nil
}

// publish gives the tables their versions of the latest record.
func (l *ledger) publish(ctx context.Context) error {
	r := l.unpublished
	if r == nil {
		return nil
	}
	for _, versions := range [][]*lake.Version{r.Staging, r.Replicas} {
		if err := each(ctx, versions, func(ctx context.Context, v *lake.Version) error { return l.lake.Publish(ctx, v, r.Number) }); err != nil {
			return fmt.Errorf("finish commit %d: %w", r.Number, err)
		}
	}
	l.unpublished = nil
	return nil
}
