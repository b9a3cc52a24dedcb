package bigquery

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	bq "cloud.google.com/go/bigquery"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

// table is a change, and what BigQuery has for it.
type table struct {
	*warehouse.Change
	segments []*segment
	rejected warehouse.RejectedParts

	// replica is nil if there is none, or it is not to be touched.
	replica *shape
	replace bool // since it cannot be altered
	guarded bool // by row access policies
	copying *copying
}

// tx is a commit on its way. BigQuery hears of nothing that counts until its script.
type tx struct {
	*warehouse.Commit
	w *Warehouse
}

// Apply implements warehouse.Warehouse.
func (w *Warehouse) Apply(ctx context.Context, commit *warehouse.Commit) error {
	if w.epoch() == "" {
		if err := w.createLedger(ctx); err != nil {
			return fmt.Errorf("create the ledger: %w", err)
		}
	}
	tx := &tx{Commit: commit, w: w}
	var tables []*table
	for _, c := range commit.Changes {
		t := &table{Change: c, rejected: warehouse.RejectedParts{}}
		defer t.close()
		tables = append(tables, t)
	}
	slices.SortFunc(tables, func(a, b *table) int { return a.Source.Compare(b.Source) })
	if err := each(ctx, w.staging, tables, tx.encode); err != nil {
		return err
	}
	entries, err := commit.Entries()
	if err != nil {
		return err
	}
	if err := each(ctx, w.loading, tables, tx.prepare); err != nil {
		return err
	}
	rejected := warehouse.RejectedParts{}
	for _, t := range tables {
		maps.Copy(rejected, t.rejected)
	}
	if len(rejected) > 0 {
		return rejected
	}
	err = tx.run(ctx, tables, entries)
	if err == nil || !strings.Contains(err.Error(), "recently deleted") {
		return err
	}
	// BigQuery may keep the name of a dropped column for as long as time travel reaches.
	for _, t := range tables {
		var err error
		if t.Reshape != nil {
			err = tx.prepareReshape(ctx, t, true)
		} else if t.Rebuild != nil && t.replica != nil && len(alterColumns(t.Replica.Name, t.replica, w.wanted(t.Source, &t.Replica))) > 0 {
			err = w.markForReplacement(ctx, t)
		}
		if err != nil {
			return reject(err, t)
		}
	}
	return tx.run(ctx, tables, entries)
}

func (t *table) close() {
	for _, s := range t.segments {
		s.close()
	}
}

// merges lists the change's.
func (t *table) merges() (merges []warehouse.Merge) {
	if t.Rebuild != nil {
		merges = append(merges, *t.Rebuild)
	}
	for _, step := range t.Steps {
		if m, ok := step.(warehouse.Merge); ok {
			merges = append(merges, m)
		}
	}
	return merges
}

// encode puts a table's rows into segments.
func (tx *tx) encode(ctx context.Context, t *table) error {
	var key []string
	for _, m := range t.merges() {
		for _, part := range t.Replica.Key {
			for _, from := range m.Values[part.Index].From {
				key = append(key, from.Name)
			}
		}
	}
	for i, l := range t.Staging.Loads {
		if i == 0 || !slices.Equal(l.Columns, t.Staging.Loads[i-1].Columns) {
			s := newSegment(l.Columns, key, tx.w.Dir, digest("marker", tx.w.epoch()))
			s.source, t.segments = t.Source, append(t.segments, s)
		}
		s := t.segments[len(t.segments)-1]
		if err := l.Read(ctx, func(next func(*row.Batch) error) error { return s.add(l.Part, next) }); err != nil {
			return warehouse.Blame(err, t.Source, change.IsProblem)
		}
	}
	return nil
}

// prepare fits a table's staging, looks at its replica, and loads its rows.
func (tx *tx) prepare(ctx context.Context, t *table) (err error) {
	w := tx.w
	if t.Staging.Drop {
		err = w.dropStaging(ctx, t)
	} else if t.Staging.Columns != nil {
		err = w.fitStaging(ctx, t)
	}
	if err == nil && t.Adopts != nil && t.Adopts.Columns != nil {
		err = w.complete(ctx, t)
	}
	if err == nil && t.TouchesReplica() {
		err = tx.inspectReplica(ctx, t)
	}
	for i := 0; i < len(t.segments) && err == nil; i++ {
		var rejected warehouse.RejectedParts
		rejected, err = tx.load(ctx, t.segments[i])
		maps.Copy(t.rejected, rejected)
		t.segments[i].close()
	}
	if err != nil {
		return reject(fmt.Errorf("%s: %w", t.Source, err), t)
	}
	return nil
}

func (tx *tx) inspectReplica(ctx context.Context, t *table) error {
	w := tx.w
	meta, err := w.lookUpOwn(ctx, t, t.Replica.Name)
	t.replica = shapeOf(meta)
	switch {
	case err != nil || t.Drop:
	case meta == nil:
		_, err = w.EnsureDataset(ctx, t.Replica.Name.Schema)
	case t.Rebuild != nil && !w.wanted(t.Source, &t.Replica).alterable(t.replica):
		err = w.markForReplacement(ctx, t)
	}
	if err == nil && t.Reshape != nil {
		return tx.prepareReshape(ctx, t, false)
	}
	return err
}

func (w *Warehouse) markForReplacement(ctx context.Context, t *table) (err error) {
	t.replace = true
	t.guarded, err = w.hasRowPolicies(ctx, t.Replica.Name)
	return err
}

func (tx *tx) run(ctx context.Context, tables []*table, entries []warehouse.Entry) error {
	w, s := tx.w, new(script)
	for _, t := range tables {
		if err := w.add(s, *t); err != nil {
			return reject(err, t)
		}
	}
	rows := make([]ledgerRow, len(entries))
	for i, e := range entries {
		rows[i] = ledgerRow(e)
	}
	if err := w.commits.Wait(ctx); err != nil {
		return err
	}
	id := fmt.Sprintf("commit_%dof%d_%d_%d", tx.ID.Shard, tx.ID.Shards, tx.ID.Revision, tx.ID.Group)
	sql := w.render(s, tx.ID.Group == 0)
	commit := w.queryTask(id, sql, bq.QueryParameter{Name: "entries", Value: rows})
	commit.fragile = s.renames
	commit.intact = func(ctx context.Context) (bool, error) { return w.hasReached(ctx, entries[0]) }
	o, err := w.run(ctx, commit)
	if err == nil && tx.ID.Group == 0 && w.littered.Swap(false) {
		if err := w.sweep(ctx, tx.Commit); err != nil {
			w.littered.Store(true)
			w.Log.Warn("scratch tables are left, and will be removed later", "error", err)
		}
	}
	switch {
	case err == nil && o.found, err != nil && strings.Contains(err.Error(), movedText):
		return warehouse.ErrConflict // the job that ran may not be this one
	case err == nil:
		return nil
	}
	return reject(err, culprits(sql, err, tables)...)
}
