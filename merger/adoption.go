package merger

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"millrace/avro"
	"millrace/change"
)

// Tables that the template has made are adopted as loose ones. Those, and the ones
// made from Datastream's files, become capture's at its first schema for them. All
// along, their columns keep their names and types, and values are recast on their way in and out.

// adopt returns a target that has nothing in the warehouse yet, with the template's tables if there are any.
func (m *Merger) adopt(ctx context.Context, fresh *Target) (*Target, error) {
	if !fresh.untouched() || fresh.Adopted || fresh.Source == strays {
		return fresh, nil
	}
	replica, staging, err := m.Warehouse.Heritage(ctx, fresh)
	if err != nil || replica == nil && staging == nil {
		return fresh, err
	}
	t := *fresh
	t.Adopted, t.Loose, t.Exists, t.Kept = true, true, replica != nil && t.Mode != Unmerged, map[string]change.Type{}
	for _, c := range slices.Concat(replica, staging) {
		if kept, ok := t.Kept[fold(c.Name)]; ok && kept != c.Type {
			return nil, &change.Problem{
				Cause: fmt.Sprintf("the column %s has one type in %s and another in %s", c.Name, t.Replica, t.Staging),
				Fix:   "rename the staging table, and a new one is made",
			}
		} else if !ok && !IsMetadata(c.Name) {
			t.Kept[fold(c.Name)], t.Columns = c.Type, append(t.Columns, Column{Name: c.Name, Source: c, Held: c.Type})
		}
	}
	t.Staged = slices.Clone(t.Columns)
	m.Log.Info("adopting the template's tables", "table", t.Source, "replica", t.Replica, "staging", t.Staging)
	return &t, nil
}

// holds reports whether a column of one type can go on with a source's column of another.
// It allows the template's INT64 for BIGINT UNSIGNED, whose large values become dead letters.
func holds(kept, source change.Type) bool {
	switch {
	case kept == source || kept.Kind == change.Text:
		return true
	case kept.Kind == change.Int64:
		return slices.Contains([]change.Kind{change.Int32, change.Uint64, change.Bits64}, source.Kind)
	case kept.Kind == change.Double:
		return source.Kind == change.Float
	case kept.Kind == change.Uint64:
		return source.Kind == change.Bits64
	case kept.Kind == change.Decimal:
		return avro.Join(change.Column{Type: kept}, change.Column{Type: source}).Type == kept
	}
	return source.Kind.Dated() && (kept.Kind == change.Timestamp || kept.Kind == change.DateTime)
}

// keep returns a schema's columns, with the names and types of those that are kept. A type is
// no longer kept once its column is dropped or has outgrown it, and it follows a column that is renamed.
func (t *Target) keep(schema *change.Table, before []Column, origins []change.Origin) []Column {
	columns, names := make([]Column, len(schema.Columns)), avro.FieldNames(schema)
	kept := maps.Clone(t.Kept)
	for _, c := range before {
		if !t.Inherited {
			delete(kept, fold(c.Name))
		}
	}
	for i, c := range schema.Columns {
		columns[i].Source = c
		if kept == nil {
			continue
		}
		name := c.Name
		held, ok := t.Kept[fold(name)]
		if !ok { // the template has Avro's name for it
			name = names[i]
			held, ok = t.Kept[fold(name)]
		}
		if at := slices.IndexFunc(before, func(c Column) bool { return fold(c.Name) == fold(name) }); ok && at >= 0 && t.Inherited {
			name = before[at].Name
		}
		if origins != nil && origins[i].Column != change.Added && before[origins[i].Column].Name != name {
			held = before[origins[i].Column].Held
			ok = held.Kind != ""
		}
		if delete(kept, fold(name)); ok && holds(held, c.Type) {
			columns[i].Name, columns[i].Held, kept[fold(name)] = name, held, held
		}
	}
	t.Kept = kept
	return columns
}

// inherit gives a loose table capture's first schema. The columns that it has go on by their names.
func (w *work) inherit(e *change.Event) *Move {
	m := &Move{From: *w.batch.target(w.Source), Target: w.Target}
	w.Inherited, w.Kept, w.Looseness = true, map[string]change.Type{}, Looseness{}
	dated := map[string]bool{}
	for _, c := range e.Schema.Columns {
		dated[fold(avro.Identifier(c.Name))] = c.Kind.Dated()
	}
	for _, c := range w.Columns {
		misspelt := c.Source.SourceType == avro.Guessed && dated[fold(c.Name)] // capture's times would not equal that text
		if !misspelt && c.Source.SourceType != avro.Unknown && c.Name != OrderColumn && c.Name != RoundColumn {
			w.Kept[fold(c.Name)] = c.Type()
		}
	}
	m.Staging = w.evolve(e.Schema, nil, w.batch.traits.Naming)
	for i, c := range w.Columns {
		at := slices.IndexFunc(m.From.Columns, func(old Column) bool { return fold(old.Name) == fold(c.Name) })
		if at >= 0 && c.Held.Kind == "" {
			w.Inherited, at = w.Inherited && m.From.Columns[at].Source.SourceType == avro.Unknown, change.Added
		}
		// The template takes the hex of MySQL's bytes for base64, so no change would find its row.
		if at >= 0 && (w.Adopted && c.Held.Kind == change.Bytes && slices.Contains(w.Key, i) ||
			(c.Source.SourceType == change.HashType) != (m.From.Columns[at].Source.SourceType == change.HashType)) {
			w.Inherited = false
		}
		m.Origins = append(m.Origins, change.Origin{Column: at})
	}
	w.Inherited = w.Inherited && (len(w.Key) > 0 && !m.From.Appends() && w.Exists || w.Mode == Unmerged)
	w.Following, w.moved, m.To = false, true, *w.Target
	return m
}

// misreadKey reports whether an adopted table has bytes in the key of capture's schema.
func (w *work) misreadKey() bool {
	return w.Adopted && w.Schema != nil && slices.ContainsFunc(w.Schema.KeyColumns(), func(c change.Column) bool {
		return w.Kept[fold(c.Name)].Kind == change.Bytes || w.Kept[fold(avro.Identifier(c.Name))].Kind == change.Bytes
	})
}

// inherits reports whether an event is done with, as part of a table's passing to capture.
func (w *work) inherits(e *change.Event) bool {
	switch passing := w.Kept != nil && w.Base == 0; {
	case w.moved && e.Kind != change.Altered && e == w.batch.steps[w.Source][0].event:
		if e.Kind == missed {
			w.want(reasonMissed, w.batch.sequence)
		}
		return true
	case e.Kind == change.Started && passing && w.Inherited:
		w.Following, w.Base, w.Altered, w.Inherited = true, e.Sequence, e.Sequence, false
		return true
	case e.Kind == change.Started && passing:
		w.want("the rows that it was adopted with cannot be continued: there are none, it has no sound key, or a column has another type or is hashed", e.Sequence)
		return true
	}
	w.Inherited = false
	return false
}

// heldOrigins gives the values of added columns the types that those are held as.
func (t *Target) heldOrigins(origins []change.Origin) []change.Origin {
	origins = slices.Clone(origins)
	for i, c := range t.Columns {
		if o := &origins[i]; o.Value != nil {
			text, ok := avro.Recast(*o.Value, c.Source.Type, c.Type(), true)
			if o.Value = &text; !ok {
				o.Value = nil
			}
		}
	}
	return origins
}

// converts reports whether the warehouse's own casts carry a move's values over. It empties the columns for which they would not.
func converts(m *Move) (all bool) {
	all = true
	for i, origin := range m.Origins {
		if origin.Column == change.Added {
			continue
		}
		was, is := m.From.Columns[origin.Column], m.To.Columns[i]
		if was.Held.Kind != "" && was.Type() != is.Type() && (!avro.Numeric(was.Type()) || avro.Join(change.Column{Type: is.Type()}, change.Column{Type: was.Type()}).Type != is.Type()) {
			m.Origins[i], all = change.Origin{Column: change.Added}, false
		}
	}
	return all
}

func cannotHold(c Column) string {
	return fmt.Sprintf("the column %s was adopted as %s, which does not hold its value", c.Name, c.Held.Kind)
}

// misfit says which value of a row its column does not hold, if there is one.
func (t *Target) misfit(b *avro.Batch, row int) string {
	for i, c := range t.Columns {
		if kind := c.Source.Kind; c.Held.Kind == change.Int64 && (kind == change.Uint64 || kind == change.Bits64) && b.Payload[i].Ints[row] < 0 {
			return cannotHold(c)
		}
	}
	return ""
}

// toHeld gives a batch the types of the warehouse.
func (t *Target) toHeld(b *avro.Batch) {
	for i, c := range t.Columns {
		if c.Type() != c.Source.Type && !t.Loose {
			b.Payload[i].Recast(c.Source.Type, c.Held)
		}
	}
}

// Read is a warehouse's, with the types of the source in the selection and in the rows.
func Read(ctx context.Context, w Warehouse, s Selection, visit func(*avro.Batch) error) error {
	columns := s.Target.Columns
	s.Any = slices.Clone(s.Any)
	for i := range s.Any {
		s.Any[i] = slices.Clone(s.Any[i])
		for j, among := range s.Any[i] {
			c := columns[among.Column]
			s.Any[i][j].Values = make([]string, 0, len(among.Values))
			for _, value := range among.Values {
				if text, ok := avro.Recast(value, c.Source.Type, c.Type(), true); ok {
					s.Any[i][j].Values = append(s.Any[i][j].Values, text)
				}
			}
		}
	}
	return w.Read(ctx, s, func(b *avro.Batch) error {
		for i, c := range columns {
			if c.Type() != c.Source.Type {
				b.Payload[i].Recast(c.Held, c.Source.Type)
			}
		}
		return visit(b)
	})
}
