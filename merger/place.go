package merger

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/merger/state"
)

// place gives a table that is new to the ledger its names. The fields are those that the templates may have besides.
func (b *batch) place(source, named change.Name, fields ...string) {
	t := &state.Table{Source: source, Phase: state.Detached, Mode: b.m.modeOf(named), Into: b.m.combinedOf(source)}
	if t.IsMember() {
		shared := b.placeCombined(t.Into, t.Mode)
		t.Replica, t.Staging, t.Mode, t.Shared = shared.Replica, shared.Staging, shared.Mode, &shared.Layout
	} else {
		t.Replica, t.Staging = b.names().Name(named, fields...)
	}
	b.next.Store(t)
	b.placed = append(b.placed, t)
}

// placeCombined returns the combined table of a name, which may be new.
func (b *batch) placeCombined(name change.Name, mode state.Mode) *state.Table {
	if b.next.Combined[name] == nil {
		t := &state.Table{Source: name, Mode: mode, Phase: state.Following, Combines: true}
		t.Replica, t.Staging = b.names().Name(name)
		b.next.Store(t)
		b.placed = append(b.placed, t)
	}
	return b.next.Combined[name]
}

// names are those that no table has.
func (b *batch) names() *schema.Namer {
	if b.namer == nil {
		b.namer = schema.NewNamer(b.m.Names, b.m.capabilities.Naming)
		for _, tables := range []map[change.Name]*state.Table{b.next.Tables, b.next.Combined} {
			for _, t := range tables {
				b.namer.Take(t.Replica)
				b.namer.Take(t.Staging)
			}
		}
	}
	return b.namer
}

func (m *Merger) modeOf(name change.Name) state.Mode {
	if m.Mode == nil {
		return state.Merged
	}
	return m.Mode(name)
}

func (m *Merger) combinedOf(name change.Name) change.Name {
	if m.Combine == nil {
		return change.Name{}
	}
	return m.Combine(name)
}

// placeAgain is for the tables that the warehouse has refused from the first, as when another stream has their names.
func (b *batch) placeAgain() {
	refused := slices.DeleteFunc(b.before.Own(), func(t *state.Table) bool {
		return t.Stopped == nil || !t.Untouched() || t.Adopted || b.before.Cut == 0 || b.m.Shard.Count > 1
	})
	for _, t := range refused {
		delete(b.next.Tables, t.Source)
	}
	for _, was := range refused {
		b.place(was.Source, was.Source)
		t := b.next.Tables[was.Source]
		if t.Replica == was.Replica && t.Staging == was.Staging && t.Mode == was.Mode {
			b.next.Tables[was.Source], b.placed = was, b.placed[:len(b.placed)-1]
		} else {
			t.Revision, t.Stopped = was.Revision+1, was.Stopped
		}
	}
}

// followSettings gives merged tables the mode history, or a place in a combined table, if the settings now say so.
// It also erases the past of the columns that they make private. Any other table stays as it is.
func (m *Merger) followSettings(ctx context.Context) error {
	if m.settled || m.Ledger().Job != nil {
		return nil
	}
	b, settled := m.newBatch(new(state.Job)), true
	var changed []*state.Table
	b.placeAgain()
	for _, t := range b.next.Own() {
		mode, into := m.modeOf(t.Source), m.combinedOf(t.Source)
		forgets := slices.ContainsFunc(t.PastColumns(b.next.Stores(t)), func(c schema.Column) bool {
			return b.isPrivate(t, c) && !slices.Contains(t.Erased, c.Source.Name)
		})
		switch joins := into != t.Into; {
		case forgets && (t.Stopped != nil || t.Backfill != nil):
			settled = false
		case forgets:
			b.job.Forget, changed = append(b.job.Forget, t.Source), append(changed, t)
		case t.Suits(mode, into):
		case !t.CanBecome(mode, into):
			if !m.unchanged[t.Source] {
				m.unchanged[t.Source] = true
				m.Log.Warn("table keeps the table_mode and the combine that it has; a new warehouse would follow the settings", "table", t.Source)
			}
		case t.Stopped != nil || t.Backfill != nil || len(t.Letters) > 0 || t.Staged == nil:
			settled = false
		case joins:
			b.job.Join, changed = append(b.job.Join, state.Joining{Table: t.Source, Into: into}), append(changed, t)
		default:
			b.job.BeginHistory, changed = append(b.job.BeginHistory, t.Source), append(changed, t)
		}
	}
	for _, j := range b.job.Join {
		b.placeCombined(j.Into, m.modeOf(j.Table))
	}
	if changed != nil {
		m.Log.Info("tables follow the settings", "history", len(b.job.BeginHistory), "combined", len(b.job.Join), "private", len(b.job.Forget))
	}
	if changed != nil || b.placed != nil {
		b.job.Groups = m.groupsOf(changed)
		if err := b.run(ctx); err != nil {
			return fmt.Errorf("apply table_mode and combine: %w", err)
		}
	}
	m.settled = settled && len(b.rejected) == 0
	return nil
}

// isPrivate reports whether the settings, or capture's, leave out a table's column or have it hashed where the replica has its values.
func (b *batch) isPrivate(t *state.Table, c schema.Column) bool {
	if t.Combines {
		return !slices.ContainsFunc(b.next.Members(t.Source), func(member *state.Table) bool { return !b.isPrivate(member, c) })
	}
	hashed := c.Source.SourceType == change.HashType
	private := func(column string) bool {
		veiled := slices.ContainsFunc(b.veils, func(v change.Veil) bool {
			return v.Name == t.Source && strings.EqualFold(v.Column, column) && (v.KeyID == "" || !hashed)
		})
		treatment := b.m.Privacy.Of(change.ColumnName{Name: t.Source, Column: column})
		return veiled || treatment == change.Omitted || treatment == change.Hashed && !hashed
	}
	return private(c.Source.Name) || c.Became != "" && private(c.Became)
}
