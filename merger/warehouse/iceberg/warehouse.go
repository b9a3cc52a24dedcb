// Package iceberg keeps staging and the replica as Apache Iceberg tables, in a folder or an object store.
//
// A commit stores its files, and then takes effect by creating the next record of the ledger. That record names each
// table's new version, so whoever reads it can finish publishing them. The package has no SQL, and runs the steps itself.
// Package warehousetest holds it to the same rules as the others, and TestFailureAtEveryCall to the commit.
package iceberg

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

const (
	// batchBytes keeps one commit to some seconds.
	batchBytes = 256 << 20
	// workers is how many tables are worked on at once.
	workers = 8
)

// Options say where the tables are.
type Options struct {
	lake.Options
	// Stream keeps the ledger apart from those of other streams.
	Stream change.Layout
	// Cache is a local folder. All in it may be lost at any time.
	Cache string
	// Design, if set, gives that of a source table's replica.
	Design func(change.Name) lake.Design
	Now    func() time.Time
	Log    *slog.Logger
}

// Warehouse is one stream's tables.
type Warehouse struct {
	Options
	lake *lake.Lake
	// mu is held during a commit, and while upkeep begins or ends a compaction.
	mu     sync.Mutex
	ledger ledger
	// checked is true once the store is known to be fit for commits.
	checked bool
	// owner is the ledger's id, once that is known.
	owner atomic.Pointer[string]
	// token is in the names of the latest commit's files.
	token  atomic.Pointer[string]
	upkeep *upkeep
	// indexes has an *indexCache for each replica's name, and warned the designs that name a missing column.
	indexes, warned sync.Map
}

// headroom is memory that is never touched, and so takes none. Parquet's pages are short-lived, and with a small heap the collector would run all the time.
var headroom = sync.OnceValue(func() []byte { return make([]byte, 96<<20) })

// New makes no call to the store, which it closes in the end.
func New(o Options) *Warehouse {
	headroom()
	w := &Warehouse{Options: o, lake: &lake.Lake{Options: o.Options}}
	w.ledger = ledger{lake: w.lake, folder: o.Place.Folder + ownFolder + "/ledger-" + change.PathSegment(string(o.Stream)) + "/"}
	w.upkeep = newUpkeep(w)
	return w
}

// Close gives upkeep a moment to finish.
func (w *Warehouse) Close() error {
	w.upkeep.stop()
	return w.Place.Store.Close()
}

// Capabilities implements warehouse.Warehouse. No table fills any part of a commit, so a batch is always one.
func (w *Warehouse) Capabilities() warehouse.Capabilities {
	return warehouse.Capabilities{
		ID: fmt.Sprint("iceberg ", w.Place, " ", w.Stream), BatchBytes: batchBytes, Refuses: refuses, Cost: func([]change.Column) float64 { return 0 },
		SkipsStaging: true,
		Naming:       warehouse.Naming{Dataset: namespace, Table: folderName, Column: func(name string) string { return name }},
	}
}

func refuses(err error) bool {
	problem, ok := errors.AsType[*change.Problem](err)
	return ok && !problem.Outage
}

// ownFolder holds the ledgers.
const ownFolder = "_millrace"

// folderName keeps a name to what every engine takes in a path as it is.
func folderName(name string) string {
	const longest = 200
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' {
			return r
		}
		return '_'
	}, name)
	if len(name) > longest {
		return fmt.Sprintf("%s_%.8x", strings.ToValidUTF8(name[:longest-20], ""), sha256.Sum256([]byte(name)))
	}
	return name
}

func namespace(name string) string {
	if name = folderName(name); strings.EqualFold(name, ownFolder) {
		return name + "_2"
	}
	return name
}

// Check makes sure that the store and the catalog can do what a commit needs, and leaves nothing behind.
func (w *Warehouse) Check(ctx context.Context) error {
	if _, local := w.Place.Store.(*bucket.Directory); !local {
		if err := bucket.Probe(ctx, w.Place.Store, w.Place.Folder+ownFolder+"/"); err != nil {
			return w.explain(err)
		}
	}
	return w.Catalog.Check(ctx)
}

// explain names the remedy for what the store refuses.
func (w *Warehouse) explain(err error) error {
	for cause, fix := range map[error]string{
		bucket.ErrNoBucket:   "create the bucket, or correct iceberg_location",
		bucket.ErrDenied:     "check the credentials and the region, and that they may read, write, list and delete there",
		bucket.ErrOverwrites: "upgrade the store, or use one that has conditional writes",
		bucket.ErrAway:       "mount or restore it",
	} {
		if errors.Is(err, cause) { // which is not passed on, or it would be taken for the stream's bucket's
			return &change.Problem{Cause: "cannot use " + w.Place.String(), Err: errors.New(err.Error()), Fix: fix, Outage: true}
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New(err.Error())
	}
	return err
}

// Entries implements warehouse.Warehouse. It finishes a commit that was cut short, and otherwise changes nothing.
func (w *Warehouse) Entries(ctx context.Context) ([]warehouse.Entry, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.catchUp(ctx); err != nil {
		return nil, w.explain(err)
	}
	return w.ledger.all(), nil
}

// catchUp reads what others have added to the ledger, and publishes its last record.
func (w *Warehouse) catchUp(ctx context.Context) error {
	moved, err := w.ledger.refresh(ctx)
	if moved || w.ledger.unpublished != nil {
		w.upkeep.forget()
	}
	if err != nil {
		return err
	}
	w.owner.Store(new(w.ledger.id))
	return w.ledger.publish(ctx)
}

// each works on some items side by side, and returns the first error.
func each[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error {
			if err := working.Err(); err != nil {
				return err
			}
			return work(working, item)
		})
	}
	return group.Wait()
}
