package plan

import (
	"slices"

	"millrace/avro"
	"millrace/change"
	"millrace/change/row"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
)

// Tables that the Dataflow template has made are adopted as inferred ones. Those, and the ones made
// from Datastream's files, become capture's at its first schema for them.

// inherit gives such a table that schema. The columns that it has go on by their names.
func (p *planner) inherit(e *change.Event) {
	t, from := p.t, p.in.Table
	t.Inference = state.Inference{}
	t.PinAll(e.Schema)
	p.evolve(schema.Evolution{Schema: e.Schema, Inherited: true})

	sound := len(t.Key) > 0 && from.Retention() != warehouse.EveryChange && t.Exists || t.Mode == state.StagingOnly
	var origins []change.Origin
	for i, c := range t.Columns {
		at := slices.IndexFunc(from.Columns, func(old schema.Column) bool { return schema.Fold(old.Name) == schema.Fold(c.Name) })
		if at >= 0 && c.Pinned.Kind == "" {
			sound = sound && from.Columns[at].Source.SourceType == row.Unknown
			at = change.Added
		}
		if at >= 0 {
			// The template takes the hex of MySQL's bytes for base64, so no change would find its row.
			misread := t.Adopted && c.Pinned.Kind == change.Bytes && slices.Contains(t.Key, i)
			rehashed := (c.Source.SourceType == change.HashType) != (from.Columns[at].Source.SourceType == change.HashType)
			sound = sound && !misread && !rehashed
		}
		origins = append(origins, change.Origin{Column: at})
	}
	if t.Exists {
		p.replica.reshape = &warehouse.Reshape{Projection: warehouse.Projection{
			From: from.ReplicaTable(), Values: schema.Project(from.Columns, t.Columns, origins), Originals: schema.Originals(from.Columns, t.Columns, origins),
		}}
	}
	t.Phase, p.moved = state.Detached, true
	if sound {
		t.Phase = state.Inherited
	}
}

// takesOver reports whether an event is done with, as part of a table's passing to capture.
func (p *planner) takesOver(e *change.Event) bool {
	t := p.t
	passing := e.Kind == change.Started && t.Pinned != nil && t.Base == 0
	switch {
	case p.moved && e.Kind != change.Altered && e == FirstEvent(p.in.Items):
		if e.Kind == Missed {
			p.resync(reasonMissed, p.batch.Sequence)
		}
		return true
	case t.Inferred:
		if e.Kind == change.Started && t.Mode != state.AppendOnly && p.keyIsMisread() {
			p.resync("the template has stored wrong bytes for its key", e.Sequence)
		}
	case passing && t.Phase == state.Inherited:
		t.Phase, t.Base, t.Altered = state.Following, e.Sequence, e.Sequence
		return true
	case passing:
		p.resync("the rows that it was adopted with cannot be continued: there are none, it has no sound key, or a column has another type or is hashed", e.Sequence)
		return true
	case t.Phase == state.Inherited:
		t.Phase = state.Detached
	}
	return false
}

// keyIsMisread reports whether an adopted table has bytes in the key of capture's schema.
func (p *planner) keyIsMisread() bool {
	t := p.t
	return t.Adopted && t.Schema != nil && slices.ContainsFunc(t.Schema.KeyColumns(), func(c change.Column) bool {
		return t.Pinned[schema.Fold(c.Name)].Kind == change.Bytes || t.Pinned[schema.Fold(avro.Identifier(c.Name))].Kind == change.Bytes
	})
}
