package merger

import (
	"context"
	"maps"
	"slices"

	"millrace/change"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// eraseTables is how many tables one commit drops.
const eraseTables = 20

// ledgerDropper is a warehouse that remembers the ids of its commits for as long as it has its ledger. A new stream would use the same ids again.
type ledgerDropper interface {
	DropLedger(ctx context.Context) error
}

// Erase drops every table that the stream has made in the warehouse, and empties its ledger. If it fails, it can be run again.
func (m *Merger) Erase(ctx context.Context) error {
	if err := m.Load(ctx); err != nil {
		return err
	}
	ledger := m.Ledger().Clone()
	ledger.Revision++ // past the commit that would end an unfinished batch
	tables := slices.AppendSeq(ledger.Own(), maps.Values(ledger.Combined))
	for some := range slices.Chunk(tables, eraseTables) {
		entries, err := ledger.Advance()
		if err != nil {
			return err
		}
		commit := &warehouse.Commit{ID: m.Shard.CommitID(ledger.Revision, 0), Cut: ledger.Cut, AsOf: ledger.AsOf}
		for _, t := range some {
			entries = append(entries, removal(t.Entry()))
			if t.Into == (change.Name{}) && t.Staged != nil {
				commit.Changes = append(commit.Changes, dropOf(t))
			}
		}
		commit.Entries = func() ([]warehouse.Entry, error) { return entries, nil }
		if err := m.Warehouse.Apply(ctx, commit); err != nil {
			return err
		}
	}
	if w, ok := m.Warehouse.(ledgerDropper); ok {
		return w.DropLedger(ctx)
	}
	entries, err := m.Warehouse.Entries(ctx)
	if len(entries) == 0 {
		return err
	}
	for i, e := range entries {
		entries[i] = removal(e)
	}
	return m.Warehouse.Apply(ctx, &warehouse.Commit{ID: m.Shard.CommitID(ledger.Revision+1, 0), Entries: func() ([]warehouse.Entry, error) { return entries, nil }})
}

func removal(e warehouse.Entry) warehouse.Entry {
	return warehouse.Entry{Name: e.Name, Revision: e.Revision + 1, State: warehouse.Removed}
}

// dropOf says that there is a staging table, by columns that are not nil, so that a warehouse checks who has made the table before it drops it.
func dropOf(t *state.Table) *warehouse.Change {
	staging := warehouse.Staging{Name: t.Staging, Columns: []warehouse.Column{}, Drop: true}
	return &warehouse.Change{Source: t.Source, Staging: staging, Replica: t.ReplicaTable(), Drop: t.Exists}
}
