package duckdb

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/sqlplan"
)

// Apply implements warehouse.Warehouse.
func (w *Warehouse) Apply(ctx context.Context, commit *warehouse.Commit) error {
	tx, err := w.begin(ctx)
	if err != nil {
		return err
	}
	defer tx.rollback()
	changes := slices.Clone(commit.Changes)
	each := func(work func(*warehouse.Change) error) error {
		for _, c := range changes {
			if err := cmp.Or(work(c), tx.endFeed()); err != nil {
				return warehouse.Blame(err, c.Source, refuses)
			}
		}
		return nil
	}
	if err := each(func(c *warehouse.Change) error { return tx.exec(alterStaging(&c.Staging)...) }); err != nil {
		return err
	}
	for i, c := range changes {
		if c.Staging.Transient {
			changes[i] = c.InTemporary(change.Name{Schema: tempSchema, Table: quoteTable(c.Staging.Name)})
		}
	}
	if err := each(func(c *warehouse.Change) error { return tx.load(ctx, c) }); err != nil {
		return err
	}
	entries, err := commit.Entries()
	if err != nil {
		return err
	}
	// A reshaped table is written anew, which also keeps its columns in the source's order. Tables can trade places, so all are read first.
	reshaped := map[*warehouse.Change]change.Name{}
	err = each(func(c *warehouse.Change) error {
		if c.Reshape == nil {
			return nil
		}
		reshaped[c] = change.Name{Schema: c.Replica.Name.Schema, Table: rand.Text()}
		return tx.reshape(c, reshaped[c])
	})
	if err == nil {
		err = each(func(c *warehouse.Change) error { return tx.change(c, reshaped[c]) })
	}
	if err != nil {
		return err
	}
	return tx.commit(entries)
}

func renderer(c *warehouse.Change) *sqlplan.Renderer {
	r := &sqlplan.Renderer{Dialect: dialect{}, Replica: c.Replica, Staging: c.Staging.Name}
	r.Upsert = func(u sqlplan.Upsert) []string { return upsert(r, u) }
	return r
}

func (tx *tx) load(ctx context.Context, c *warehouse.Change) error {
	s := &c.Staging
	if s.Transient {
		if err := tx.exec(fmt.Sprintf("CREATE TEMP TABLE %s (%s)", quoteTable(s.Name), sqlplan.List(warehouse.WithMetadata(s.Columns), declare))); err != nil {
			return err
		}
	}
	if s.Unload != nil {
		tx.w.firstRows.emptied(s.Name)
	}
	if s.Copy != nil {
		if err := tx.admitAnew(s); err != nil {
			return err
		}
	}
	if err := tx.exec(renderer(c).StagingRows(s)...); err != nil {
		return err
	}
	for _, l := range s.Loads {
		if err := l.Read(ctx, func(next func(*row.Batch) error) error { return tx.stage(s, l.Columns, next) }); err != nil {
			return err
		}
	}
	return nil
}

func (tx *tx) reshape(c *warehouse.Change, into change.Name) error {
	if err := tx.admitAnew(&c.Staging); err != nil {
		return err
	}
	return tx.exec(append(createTable(into, c.Replica.Columns), "INSERT INTO "+quoteTable(into)+" "+renderer(c).Reshaped(c.Reshape))...)
}

// change brings a replica up to date. If it is reshaped, its rows are in the other table by now.
func (tx *tx) change(c *warehouse.Change, reshaped change.Name) (err error) {
	r, name := renderer(c), c.Replica.Name
	switch {
	case c.Drop:
		err = tx.exec(dropTable(name))
	case c.Reshape != nil:
		err = tx.exec(dropTable(name), "ALTER TABLE "+quoteTable(reshaped)+" RENAME TO "+quoteName(name.Table))
	case c.Rebuild != nil:
		err = tx.rebuild(c, r)
	}
	for i := 0; i < len(c.Steps) && err == nil; i++ {
		switch step := c.Steps[i].(type) {
		case warehouse.Merge:
			err = tx.merge(c, r, step)
		case warehouse.Carry:
			err = tx.carry(r, step)
		case warehouse.Expire:
			tx.w.firstRows.emptied(c.Staging.Name)
			err = tx.exec(r.Step(step)...)
		default:
			err = tx.exec(r.Step(step)...)
		}
	}
	if err == nil && c.Staging.Transient {
		return tx.exec(dropTable(c.Staging.Name))
	}
	return err
}

func (tx *tx) rebuild(c *warehouse.Change, r *sqlplan.Renderer) error {
	if err := tx.admitAnew(&c.Staging); err != nil {
		return err
	}
	if err := tx.exec(append([]string{dropTable(c.Replica.Name)}, createTable(c.Replica.Name, c.Replica.Columns)...)...); err != nil {
		return err
	}
	backfill, rest := r.Fill(*c.Rebuild)
	if backfill == "" {
		return tx.merge(c, r, rest)
	}
	err := tx.insert(c, r, *c.Rebuild, func(r *sqlplan.Renderer, _ string) string {
		backfill, _ := r.Fill(*c.Rebuild)
		return backfill
	})
	hasChanges := rest.Repeats || max(c.Staging.Last, tx.staged[c.Staging.Name].last) > rest.Rows.From
	if err != nil || !hasChanges {
		return err
	}
	return tx.merge(c, r, rest)
}
