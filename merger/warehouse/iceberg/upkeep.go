package iceberg

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"sync"
	"time"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// lastUpkeep is how long a warehouse that is being closed goes on with it, so that short runs do their share.
const lastUpkeep = 5 * time.Second

// upkeep compacts tables and removes their unused files, beside the commits. It works only while this process has made the ledger's last record.
// The warehouse's mutex guards the fields up to the first channel.
type upkeep struct {
	w *Warehouse
	// leading is true from a commit until another process is seen to have made one.
	leading bool
	// queue has the tables that have changed, and shapes their columns.
	queue  []change.Name
	shapes map[change.Name]shape
	// running is the compaction that is under way, if there is one.
	running *compaction

	wake, closing chan struct{}
	start         sync.Once
	cancel        context.CancelFunc
	done          sync.WaitGroup
	sweeper       sweeper
}

// shape is a table as its latest commit has left it. The replica is nil for staging.
type shape struct {
	columns []warehouse.Column
	replica *warehouse.Table
}

func newUpkeep(w *Warehouse) *upkeep {
	return &upkeep{w: w, shapes: map[change.Name]shape{}, wake: make(chan struct{}, 1), closing: make(chan struct{}), cancel: func() {}, sweeper: sweeper{w: w}}
}

// forget is called when the tables may have had commits that upkeep has not been told of.
func (u *upkeep) forget() {
	u.leading, u.queue, u.running = false, nil, nil
	clear(u.shapes)
}

// committed is called once a commit is published.
func (u *upkeep) committed(editors []*editor) {
	u.leading = true
	for _, e := range editors {
		u.changed(e.stagingVersion, shape{columns: e.stagingColumns()})
		u.changed(e.replicaVersion, shape{e.change.Replica.All(), new(e.change.Replica)})
	}
	u.start.Do(func() {
		var ctx context.Context
		ctx, u.cancel = context.WithCancel(context.Background())
		u.done.Go(func() { u.run(ctx) })
	})
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

func (u *upkeep) changed(v *lake.Version, s shape) {
	if v == nil {
		return
	}
	if c := u.running; c != nil && c.draft.Name == v.Name {
		maps.Copy(c.emptied, v.Removed)
	}
	if _, queued := u.shapes[v.Name]; !queued {
		u.queue = append(u.queue, v.Name)
	}
	if u.shapes[v.Name] = s; v.Drop {
		u.w.indexes.Delete(v.Name)
		_ = os.RemoveAll(u.w.indexFolder(v.Name)) // it only takes room
	}
}

func (u *upkeep) stop() {
	u.w.mu.Lock()
	u.start.Do(func() {})
	select {
	case <-u.closing:
	default:
		close(u.closing)
	}
	u.w.mu.Unlock()
	defer time.AfterFunc(lastUpkeep, u.cancel).Stop()
	u.done.Wait()
	u.cancel()
}

func (u *upkeep) run(ctx context.Context) {
	for closing := false; ctx.Err() == nil; {
		compacted, err := u.compactNext(ctx)
		u.report(ctx, "cannot compact a table; that is tried again after its next commit", err)
		swept, err := u.sweeper.sweepNext(ctx)
		u.report(ctx, "cannot remove a table's unused files; that is tried again later", err)
		if compacted || swept {
			continue
		} else if closing {
			return
		}
		select {
		case <-u.wake:
		case <-time.After(time.Minute):
		case <-u.closing:
			closing = true
		}
	}
}

func (u *upkeep) report(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, lake.ErrMoved) {
		u.w.Log.Warn(what, "error", err)
	}
}

// stillLeading is called with the mutex held.
func (u *upkeep) stillLeading(ctx context.Context) (bool, error) {
	if !u.leading {
		return false, nil
	}
	err := u.w.catchUp(ctx)
	return u.leading && err == nil, err
}

// compactNext looks at one table that has changed, and reports whether there was one.
func (u *upkeep) compactNext(ctx context.Context) (looked bool, _ error) {
	c, err := u.begin(ctx)
	if c == nil || err != nil || len(c.sources) == 0 {
		return c != nil, err
	}
	if err = c.rewrite(ctx); err == nil {
		err = u.finish(ctx, c)
	}
	if err != nil && !c.offered {
		c.draft.Discard(ctx)
	}
	return true, err
}

// begin returns nil if no table is waiting.
func (u *upkeep) begin(ctx context.Context) (*compaction, error) {
	w := u.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if u.running = nil; len(u.queue) == 0 || w.ledger.unpublished != nil {
		return nil, nil
	}
	name := u.queue[0]
	c := &compaction{shape: u.shapes[name], emptied: map[string]bool{}}
	u.queue = u.queue[1:]
	delete(u.shapes, name)
	u.sweeper.note(name)
	var err error
	if c.draft, err = w.lake.Draft(ctx, name, w.ledger.id, lake.NewToken()); err != nil || !c.draft.Exists() {
		return c, err
	}
	if c.replica != nil {
		indexes := w.indexesOf(c.draft, c.replica, w.ledger.id)
		indexes.prune()
		c.indexer = indexes.observer()
	}
	c.sources, u.running = chooseFiles(c.draft.Files(), c.replica == nil), c
	return c, nil
}

func (u *upkeep) finish(ctx context.Context, c *compaction) error {
	w := u.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if leading, err := u.stillLeading(ctx); !leading || u.running != c {
		return cmp.Or(err, lake.ErrMoved)
	}
	v, err := c.prepare(ctx)
	if err != nil {
		return err
	}
	c.offered = true
	if err := w.lake.Offer(ctx, v); err != nil {
		return err
	}
	if _, queued := u.shapes[v.Name]; !queued { // there may be more to do
		u.queue, u.shapes[v.Name] = append(u.queue, v.Name), c.shape
	}
	return nil
}
