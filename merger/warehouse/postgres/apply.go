package postgres

import (
	"context"
	"fmt"
	"slices"

	"millrace/change"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// tx is a commit on its way.
type tx struct {
	*conn
	w      *Warehouse
	stream string
	// relations are those of the commit's tables that are there.
	relations map[change.Name]*relation
	// copies are the temporary tables that hold the rows of some reshapes.
	copies map[*warehouse.Change]change.Name
}

// Apply implements warehouse.Warehouse.
func (w *Warehouse) Apply(ctx context.Context, commit *warehouse.Commit) error {
	return w.with(ctx, func(c *conn) error {
		if err := c.refuseSource(commit.Source); err != nil {
			return err
		} else if err := w.setUp(c); err != nil {
			return err
		}
		tx := &tx{conn: c, w: w, stream: string(w.Stream), relations: map[change.Name]*relation{}, copies: map[*warehouse.Change]change.Name{}}
		if err := tx.begin(commit); err != nil {
			return err
		}
		return tx.apply(commit)
	})
}

func (tx *tx) begin(commit *warehouse.Commit) error {
	entries, err := commit.Entries()
	if err != nil {
		return err
	}
	if err := tx.exec("BEGIN"); err != nil {
		return err
	} else if err := tx.lockShard(commit.ID); err != nil {
		return err
	} else if err := tx.fence(entries); err != nil {
		return err
	}
	var names []change.Name
	for _, c := range commit.Changes {
		names = append(names, c.Staging.Name, c.Replica.Name)
	}
	return tx.lookUp(names...)
}

func (tx *tx) apply(commit *warehouse.Commit) error {
	// DDL keeps readers out until the commit, so the tables that need it come last.
	changes := slices.Clone(commit.Changes)
	rank := func(c *warehouse.Change) int {
		if c.Reshape != nil || c.Rebuild != nil {
			return 1
		} else if c.Drop { // its table may be renamed first
			return 2
		}
		return 0
	}
	slices.SortStableFunc(changes, func(a, b *warehouse.Change) int { return rank(a) - rank(b) })
	each := func(work func(*warehouse.Change) error) error {
		for _, c := range changes {
			if err := work(c); err != nil {
				return warehouse.Blame(err, c.Source, refuses)
			}
		}
		return nil
	}
	for _, phase := range []func(*warehouse.Change) error{tx.checkOwner, tx.alterStaging} {
		if err := each(phase); err != nil {
			return err
		}
	}
	for i, c := range changes {
		if c.Staging.Transient {
			changes[i] = c.InTemporary(change.Name{Schema: "pg_temp", Table: fmt.Sprint("staging_", i)})
		}
	}
	if err := each(tx.load); err != nil {
		return err
	}
	entries, err := commit.Entries()
	if err == nil {
		err = each(func(c *warehouse.Change) error { return tx.copyRows(c, changes) })
	}
	if err == nil {
		err = each(tx.change)
	}
	if err != nil {
		return err
	}
	return tx.commit(entries)
}

func renderer(c *warehouse.Change) *sqlplan.Renderer {
	return &sqlplan.Renderer{Dialect: dialect{}, Replica: c.Replica, Staging: c.Staging.Name, RowID: []string{"tableoid", "ctid"}}
}

// change brings a replica up to date.
func (tx *tx) change(c *warehouse.Change) (err error) {
	steps := c.Steps
	switch name := c.Replica.Name; {
	case c.Drop:
		return tx.drop(name)
	case c.Rebuild != nil:
		err = tx.rebuild(c, *c.Rebuild)
	case c.Reshape != nil:
		err = tx.reshape(c)
	case tx.relations[name] != nil || !c.TouchesReplica():
	case c.Restore != nil:
		err = tx.rebuild(c, *c.Restore)
		steps = slices.DeleteFunc(slices.Clone(steps), func(s warehouse.Step) bool { _, expires := s.(warehouse.Expire); return !expires })
	default:
		return errGone(name)
	}
	for i := 0; i < len(steps) && err == nil; i++ {
		switch step := steps[i].(type) {
		case warehouse.Merge:
			err = tx.merge(c, step, step)
		case warehouse.Carry:
			err = tx.merge(c, step.Merge, step)
		case warehouse.Expire:
			err = tx.expire(c, step)
		default:
			err = tx.exec(byHashing(renderer(c).Step(step)...)...)
		}
	}
	if err == nil && c.TouchesReplica() {
		return tx.ensureKey(c, false)
	}
	return err
}

func errGone(table change.Name) error {
	return &change.Problem{Cause: table.String() + " is gone", Fix: "restore it from a backup; a replica can also be made again by millrace backfill"}
}

// byHashing is for statements that join on more than an index has. The server knows nothing of this transaction's rows,
// and might loop over a whole table for each.
func byHashing(statements ...string) []string {
	return slices.Concat([]string{"SET LOCAL enable_nestloop = off"}, statements, []string{"SET LOCAL enable_nestloop = on"})
}

// merge runs a step that puts the rows of a merge into the replica.
func (tx *tx) merge(c *warehouse.Change, m warehouse.Merge, step warehouse.Step) error {
	r, regular, err := tx.rendererFor(c, m)
	if err == nil && c.Replica.Retention == warehouse.EveryVersion {
		return tx.mergeVersions(c, r, m, regular)
	}
	inBulk := false
	if err == nil && regular {
		inBulk, err = tx.takesBulk(c)
	}
	if err != nil {
		return err
	} else if inBulk {
		r.Upsert = func(u sqlplan.Upsert) []string { return upsertInBulk(r, u) }
		return tx.exec(byHashing(r.Step(step)...)...)
	}
	if err := tx.ensureKey(c, !regular); err != nil {
		return err
	}
	replica := tx.relations[c.Replica.Name]
	if !replica.key.primary {
		r = renderer(c)
		r.Upsert = func(u sqlplan.Upsert) []string { return replica.upsertIrregular(r, u) }
		return tx.exec(byHashing(r.Step(step)...)...)
	}
	r.Upsert = func(u sqlplan.Upsert) []string { return replica.upsert(r, u) }
	return tx.exec(r.Step(step)...)
}

// mergeVersions finds the open versions by their index, unless some of its rows are irregular or it is large.
func (tx *tx) mergeVersions(c *warehouse.Change, r *sqlplan.Renderer, m warehouse.Merge, regular bool) error {
	if t := &c.Replica; regular && len(t.Key) > 0 && irregular(t, unqualified(t)) != "" {
		r.Indexed = func(stored sqlplan.Row) string { return "NOT " + irregular(t, stored) }
	}
	statements := r.Merge(m)
	if !regular || len(c.Replica.Key) == 0 || tx.relations[c.Replica.Name].key.indexes == nil {
		return tx.exec(byHashing(statements...)...)
	} else if m.Rows.Missing == "" { // the last joins the changes to themselves
		last := len(statements) - 1
		statements = append(statements[:last:last], byHashing(statements[last])...)
	}
	return tx.exec(statements...)
}

// takesBulk reports whether a replica needs no index to be merged into: it is new, and gets its key afterwards, or it is empty.
func (tx *tx) takesBulk(c *warehouse.Change) (bool, error) {
	table := quoteTable(c.Replica.Name)
	if tx.relations[c.Replica.Name].fresh {
		found, err := tx.anyIrregular(&c.Replica, unqualified(&c.Replica), table)
		return !found, err
	} else if !isLarge(c.Staging.Loads) || !tx.keySuits(&c.Replica, false) {
		return false, nil
	}
	rows, err := tx.rows("SELECT 1 FROM " + table + " LIMIT 1")
	return len(rows) == 0, err
}

// rebuild deletes the rows where TRUNCATE would wait for readers, and show them an empty table.
func (tx *tx) rebuild(c *warehouse.Change, m warehouse.Merge) error {
	r, regular, err := tx.rendererFor(c, m)
	if err == nil {
		err = tx.empty(c, !regular)
	}
	if err != nil {
		return err
	}
	backfill, rest := r.Fill(m)
	if backfill == "" {
		return tx.exec(r.Insert() + r.Contents(m))
	} else if err := tx.exec(r.Insert() + backfill); err != nil {
		return err
	}
	return tx.merge(c, rest, rest)
}
