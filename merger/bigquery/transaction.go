package bigquery

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	bq "cloud.google.com/go/bigquery"

	"millrace/avro"
	"millrace/change"
	"millrace/merger"
)

type action uint8

const (
	none action = iota
	merging
	reconciling
	rebuilding
	dropping
	expiring
)

// table is what a transaction will do for one source table.
type table struct {
	*merger.Target
	// before is the last sequence that staging had when the transaction began.
	before int64
	// created is true if staging is new.
	created  bool
	move     *move
	renames  []merger.Rename
	segments []*segment
	current  *segment
	// unstaged is the part that its new rows replace in staging.
	unstaged *merger.Part

	// Each action undoes the need for those before it: only a rebuild follows a new schema or a drop.
	action         action
	source         *segment
	from           int64
	reconciliation merger.Reconciliation

	// What Commit finds out.
	replica *shape
	replace bool // since it cannot be altered
	guarded bool // by row access policies
	refused merger.Refusal
}

// tx gathers a turn's work. BigQuery hears of nothing until the commit.
type tx struct {
	warehouse *Warehouse
	ctx       context.Context
	turn      merger.Turn

	mu     sync.Mutex
	tables map[change.Name]*table
}

// Begin implements merger.Warehouse.
func (w *Warehouse) Begin(ctx context.Context, turn merger.Turn) (merger.Tx, error) {
	if w.epoch() == "" {
		if err := w.createLedger(ctx); err != nil {
			return nil, fmt.Errorf("create the ledger: %w", err)
		}
	}
	return &tx{warehouse: w, ctx: ctx, turn: turn, tables: map[change.Name]*table{}}, nil
}

func (tx *tx) table(target *merger.Target) *table {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.tables[target.Source] == nil {
		tx.tables[target.Source] = &table{Target: target, before: target.Last}
	}
	return tx.tables[target.Source]
}

func (tx *tx) segment(t *table) *segment {
	if t.current == nil {
		t.current = newSegment(t.Target, tx.warehouse.Dir, digest("marker", tx.warehouse.epoch()))
		t.segments = append(t.segments, t.current)
	}
	return t.current
}

func (tx *tx) Alter(target *merger.Target, a merger.Alteration) error {
	t := tx.table(target)
	t.created, t.renames, t.current = t.created || a.Create, append(t.renames, a.Rename...), nil
	for _, r := range a.Rename {
		for _, s := range t.segments {
			if i := slices.IndexFunc(s.staged, func(name string) bool { return strings.EqualFold(name, r.From) }); i >= 0 {
				s.staged[i] = r.To
			}
		}
	}
	return nil
}

func (tx *tx) Stage(target *merger.Target, piece string, next func(*avro.Batch) error) error {
	return tx.segment(tx.table(target)).add(piece, next)
}

func (tx *tx) Unstage(target *merger.Target, p merger.Part) error {
	tx.table(target).unstaged = &p
	return nil
}

func (tx *tx) act(target *merger.Target, a action, from int64) error {
	t := tx.table(target)
	t.action, t.source, t.from = a, tx.segment(t), from
	t.source.target = *target
	return nil
}

func (tx *tx) Merge(t *merger.Target, from int64) error { return tx.act(t, merging, from) }
func (tx *tx) Rebuild(t *merger.Target) error           { return tx.act(t, rebuilding, 0) }
func (tx *tx) Drop(t *merger.Target) error              { return tx.act(t, dropping, 0) }
func (tx *tx) Expire(t *merger.Target) error            { return tx.act(t, expiring, 0) }

// prepare loads a table's rows, fits its staging, and looks at its replica.
func (tx *tx) prepare(ctx context.Context, t *table) (err error) {
	defer func() {
		if err != nil {
			err = reject(fmt.Errorf("%s: %w", t.Source, err), t)
		}
	}()
	w := tx.warehouse
	if t.Staged != nil {
		if err := w.fitStaging(ctx, t); err != nil {
			return err
		}
	}
	if t.Adopted && t.First {
		if err := w.complete(ctx, t); err != nil {
			return err
		}
	}
	if t.action != none && t.action != expiring || t.moves() {
		meta, err := w.lookUpOwn(ctx, t.Target, t.Replica)
		if t.replica = shapeOf(meta); err == nil && t.action != dropping && meta == nil {
			_, err = w.EnsureDataset(ctx, t.Replica.Schema)
		} else if err == nil && t.action == rebuilding && !w.wanted(&t.source.target).alterable(t.replica) {
			err = w.markForReplacement(ctx, t)
		}
		if err == nil && t.moves() {
			err = tx.prepareMove(ctx, t, false)
		}
		if err != nil {
			return err
		}
	}
	t.refused = merger.Refusal{}
	for _, s := range t.segments {
		refused, err := tx.load(ctx, s)
		if err != nil {
			return err
		}
		maps.Copy(t.refused, refused)
		s.close()
	}
	return nil
}

func (w *Warehouse) markForReplacement(ctx context.Context, t *table) (err error) {
	t.replace = true
	t.guarded, err = w.hasRowPolicies(ctx, t.Replica)
	return err
}

func (tx *tx) Commit(entries []merger.Entry) error {
	w := tx.warehouse
	tables := slices.SortedFunc(maps.Values(tx.tables), func(a, b *table) int { return a.Source.Compare(b.Source) })
	for _, t := range tables {
		if t.move != nil && t.move.History {
			t.move.staged = tx.tables[t.move.From.Source].Staged
		}
	}
	if err := each(tx.ctx, w, tables, tx.prepare); err != nil {
		return err
	}
	refused := merger.Refusal{}
	for _, t := range tables {
		maps.Copy(refused, t.refused)
	}
	if len(refused) > 0 {
		return refused
	}
	err := tx.run(tables, entries)
	if err == nil || !strings.Contains(err.Error(), "recently deleted") {
		return err
	}
	// BigQuery may keep the name of a dropped column for as long as time travel reaches.
	for _, t := range tables {
		var err error
		if t.moves() {
			err = tx.prepareMove(tx.ctx, t, true)
		} else if t.action == rebuilding && t.replica != nil && len(w.rebuilt(t).alter(t.replica)) > 0 {
			err = w.markForReplacement(tx.ctx, t)
		}
		if err != nil {
			return reject(err, t)
		}
	}
	return tx.run(tables, entries)
}

func (tx *tx) run(tables []*table, entries []merger.Entry) error {
	w, turn, s := tx.warehouse, tx.turn, new(script)
	for _, t := range tables {
		if err := w.add(s, *t); err != nil {
			return reject(err, t)
		}
	}
	rows := make([]row, len(entries))
	for i, e := range entries {
		rows[i] = row(e)
	}
	if err := w.commits.Wait(tx.ctx); err != nil {
		return err
	}
	id := fmt.Sprintf("commit_%dof%d_%d_%d", turn.Shard.Index, turn.Shard.Count, turn.Revision, turn.Group)
	sql := w.render(s, turn.Group == 0)
	commit := w.queryTask(id, sql, bq.QueryParameter{Name: "entries", Value: rows})
	commit.intact = func(ctx context.Context) (bool, error) { return w.hasReached(ctx, entries[0]) }
	o, err := w.run(tx.ctx, commit)
	if err == nil && turn.Group == 0 && w.littered.Swap(false) {
		if err := w.sweep(tx.ctx, turn); err != nil {
			w.littered.Store(true)
			w.Log.Warn("scratch tables are left, and will be removed later", "error", err)
		}
	}
	switch {
	case err == nil && o.found, err != nil && strings.Contains(err.Error(), movedText):
		return merger.ErrMoved // the job that ran may not be this one
	case err == nil:
		return nil
	}
	return reject(err, culprits(sql, err, tables)...)
}

func (tx *tx) Rollback() {
	for _, t := range tx.tables {
		for _, s := range t.segments {
			s.close()
		}
	}
}
