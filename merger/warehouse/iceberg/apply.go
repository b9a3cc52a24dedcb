package iceberg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"

	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// The properties of a snapshot that say how far its table has come.
const (
	cutProperty  = "millrace.cut"
	asOfProperty = "millrace.as-of"
)

// editor carries out one table's change.
type editor struct {
	w      *Warehouse
	change *warehouse.Change
	// owner and token are those of the commit's drafts.
	owner, token     string
	staging, replica *lake.Draft
	// temporary takes the loads of a transient staging, in the commit's scratch.
	temporary *lake.Draft
	scratch   *lake.Scratch
	// history is the staging that this one copies from.
	history *lake.Draft
	// rebuilds is true if the next merge is the change's Rebuild or its Restore.
	rebuilds bool
	// The versions are nil for a table that stays as it is.
	stagingVersion, replicaVersion *lake.Version
}

// Apply implements warehouse.Warehouse.
func (w *Warehouse) Apply(ctx context.Context, c *warehouse.Commit) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.apply(ctx, c)
	if errors.Is(err, lake.ErrMoved) {
		return fmt.Errorf("%w: %w", warehouse.ErrTryAgain, err)
	} else if _, refused := errors.AsType[*warehouse.RejectedTables](err); refused {
		return err
	}
	return w.explain(err)
}

func (w *Warehouse) apply(ctx context.Context, c *warehouse.Commit) (err error) {
	if err := w.open(ctx); err != nil {
		return err
	}
	token := lake.NewToken()
	w.token.Store(&token)
	scratch := new(lake.Scratch)
	if slices.ContainsFunc(c.Changes, func(c *warehouse.Change) bool { return c.Staging.Transient }) {
		if scratch.File, err = createUnnamed(w.Cache); err != nil {
			return err
		}
		defer scratch.File.Close()
	}
	editors := make([]*editor, len(c.Changes))
	for i, change := range c.Changes {
		editors[i] = &editor{w: w, change: change, owner: w.ledger.id, token: token, scratch: scratch}
	}
	r, err := w.prepare(ctx, c, editors)
	if err != nil {
		for _, e := range editors {
			e.discard(ctx)
		}
		return err
	}
	if err := w.ledger.add(ctx, r); err != nil {
		return err
	} else if err := w.ledger.publish(ctx); err != nil {
		return err
	}
	w.upkeep.committed(editors)
	return nil
}

// open makes sure that there is a ledger, and that the tables have all its records.
func (w *Warehouse) open(ctx context.Context) error {
	if !w.checked {
		if err := w.Check(ctx); err != nil {
			return err
		}
		w.checked = true
	}
	if err := w.catchUp(ctx); err != nil || w.ledger.last > 0 {
		return err
	} else if err := w.ledger.begin(ctx); err != nil {
		return err
	}
	return w.catchUp(ctx)
}

// prepare stores all the files of a commit, and returns its record.
func (w *Warehouse) prepare(ctx context.Context, c *warehouse.Commit, editors []*editor) (r *record, err error) {
	phase := func(work func(*editor, context.Context) error) error {
		return each(ctx, editors, func(ctx context.Context, e *editor) error {
			return warehouse.Blame(work(e, ctx), e.change.Source, refuses)
		})
	}
	if err := phase((*editor).alterStaging); err != nil {
		return nil, err
	}
	for _, e := range editors {
		for i := 0; e.change.Staging.Copy != nil && i < len(editors); i++ {
			if from := editors[i]; from.change.Staging.Name == e.change.Staging.Copy.From && from.staging != nil {
				e.history = from.staging.Frozen()
			}
		}
	}
	if err := phase((*editor).fillStaging); err != nil {
		return nil, err
	}
	r = new(record)
	if r.Entries, err = c.Entries(); err != nil {
		return nil, err
	} else if err := w.ledger.fence(r.Entries); err != nil {
		return nil, err
	} else if err := phase((*editor).runSteps); err != nil {
		return nil, err
	}
	summary := iceberg.Properties{}
	if c.Cut > 0 {
		summary[cutProperty], summary[asOfProperty] = strconv.FormatInt(c.Cut, 10), c.AsOf.UTC().Format(time.RFC3339Nano)
	}
	if err := phase(func(e *editor, ctx context.Context) error { return e.prepare(ctx, summary) }); err != nil {
		return nil, err
	}
	for _, e := range editors {
		if e.stagingVersion != nil {
			r.Staging = append(r.Staging, e.stagingVersion)
		}
		if e.replicaVersion != nil {
			r.Replicas = append(r.Replicas, e.replicaVersion)
		}
	}
	return r, nil
}

func (e *editor) draft(ctx context.Context, name change.Name) (*lake.Draft, error) {
	return e.w.lake.Draft(ctx, name, e.owner, e.token)
}

// existing is draft for a table that must be there.
func (e *editor) existing(ctx context.Context, name change.Name) (*lake.Draft, error) {
	d, err := e.draft(ctx, name)
	if err == nil && !d.Exists() {
		err = errDropped(name)
	}
	return d, err
}

func errDropped(name change.Name) error {
	return &change.Problem{
		Cause: "somebody has dropped " + name.String() + ", or it is in another catalog",
		Fix:   "give the iceberg_catalog that the stream began with, or restore the table. A replica can also be rebuilt with a backfill",
	}
}

// runSteps brings the replica up to date, and expires staging.
func (e *editor) runSteps(ctx context.Context) (err error) {
	c, steps := e.change, e.change.Steps
	if c.TouchesReplica() {
		if steps, err = e.beginReplica(ctx); err != nil {
			return err
		}
	}
	for i := 0; i < len(steps) && err == nil; i++ {
		switch step := steps[i].(type) {
		case warehouse.Merge:
			if c.Replica.Retention == warehouse.EveryVersion && !e.rebuilds {
				err = e.mergeVersions(ctx, step)
			} else {
				err = e.merge(ctx, step)
			}
			e.rebuilds = false
		case warehouse.Carry:
			err = e.carry(ctx, step)
		case warehouse.Remove:
			err = e.remove(ctx, step)
		case warehouse.Rewrite:
			err = e.rewrite(ctx, step)
		case warehouse.Rewind:
			err = e.rewind(ctx, step)
		case warehouse.Reconcile:
			err = e.reconcile(ctx, step)
		case warehouse.Purge:
			err = e.purge(ctx)
		case warehouse.Deduplicate:
			err = e.deduplicate(ctx)
		case warehouse.Expire:
			err = e.expire(ctx, step)
		}
	}
	return err
}

// beginReplica gives the replica its columns, and returns the steps that are left.
func (e *editor) beginReplica(ctx context.Context) (steps []warehouse.Step, err error) {
	c := e.change
	if e.replica, err = e.draft(ctx, c.Replica.Name); err != nil {
		return nil, err
	}
	rebuild, steps := c.Rebuild, c.Steps
	switch {
	case c.Drop:
		return steps, nil
	case c.Reshape != nil:
		return steps, e.reshape(ctx, c.Reshape)
	case rebuild != nil:
	case e.replica.Exists():
		return steps, e.setDesign()
	case c.Restore == nil:
		return nil, errDropped(c.Replica.Name)
	default:
		rebuild = c.Restore
		steps = slices.DeleteFunc(slices.Clone(steps), func(s warehouse.Step) bool { _, expires := s.(warehouse.Expire); return !expires })
	}
	reset(e.replica, c.Replica.All())
	e.rebuilds = true
	return slices.Concat([]warehouse.Step{*rebuild}, steps), e.setDesign()
}

func (e *editor) setDesign() error {
	var design lake.Design
	if e.w.Design != nil {
		design = e.w.Design(e.change.Source)
	}
	missing, err := e.replica.SetDesign(design, e.change.Replica.All())
	if len(missing) > 0 {
		if _, again := e.w.warned.LoadOrStore(fmt.Sprint(e.change.Source, missing), true); !again {
			e.w.Log.Warn("iceberg_partition or iceberg_sort names columns that the table lacks, and it does without them", "table", e.change.Source, "columns", missing)
		}
	}
	return err
}

func (e *editor) prepare(ctx context.Context, summary iceberg.Properties) error {
	version := func(d *lake.Draft, drop bool, into **lake.Version) func() (err error) {
		return func() (err error) {
			if d != nil && drop {
				*into = d.Dropped()
			} else if d != nil {
				*into, err = d.Prepare(ctx, "", summary)
			}
			return err
		}
	}
	var both errgroup.Group
	both.Go(version(e.staging, e.change.Staging.Drop, &e.stagingVersion))
	both.Go(version(e.replica, e.change.Drop, &e.replicaVersion))
	return both.Wait()
}

func (e *editor) discard(ctx context.Context) {
	for _, d := range []*lake.Draft{e.staging, e.replica} {
		if d != nil {
			d.Discard(ctx)
		}
	}
}
