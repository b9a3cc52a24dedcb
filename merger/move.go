package merger

import (
	"slices"

	"millrace/avro"
	"millrace/change"
)

// Move gives a replica's rows new columns, or puts them in the place of another's.
type Move struct {
	// From is as the ledger has it, and To as the move leaves it. They may be one table.
	From, To Target
	// Target is To as the rest of the transaction goes on to change it.
	Target *Target
	// Origins has an entry for each of To's columns.
	Origins []change.Origin
	Staging Alteration
	// History is true if To's staging is new, and gets the rows of From's. Its first columns are those.
	History bool
}

// Renames reports whether the rows go to another table.
func (m *Move) Renames() bool { return m.From.Source != m.To.Source }

// Rewrites reports whether the replica changes at all.
func (m *Move) Rewrites() bool {
	return m.From.Exists && (m.Renames() || m.Originals() != nil || !slices.Equal(m.Origins, change.Unmoved(len(m.From.Columns))) ||
		!slices.EqualFunc(m.From.Columns, m.To.Columns, func(a, b Column) bool { return a.Name == b.Name && a.Type() == b.Type() }))
}

// Purges reports whether the replica's deleted rows must go, since its new key may not tell them from the others.
func (m *Move) Purges() bool {
	return m.From.Exists && m.From.KeepsDeletes() && !m.From.Loose &&
		!slices.EqualFunc(m.From.Key, m.To.Key, func(was, is int) bool { return m.Origins[is].Column == was })
}

// Original is one member of a row's originals after a move.
type Original struct {
	// Key begins it, up to the quote that opens its text.
	Key string
	// From is the source's name for the column whose original it keeps, or empty for a constant.
	From string
	// Text is that constant, or else follows the one that is kept.
	Text string
}

// Originals says how to write each row's originals anew, as capture would now:
// they are part of its identity. It is nil if they stay as they are, and empty if none is left.
func (m *Move) Originals() []Original {
	was, is := []Original{}, []Original{}
	for _, c := range m.From.Columns {
		if c.Source.HasOriginals() {
			was = append(was, Original{Key: string(avro.OriginalKey(c.Source)) + `"`, From: c.Source.Name})
		}
	}
	for i, origin := range m.Origins {
		o := Original{Key: string(avro.OriginalKey(m.To.Columns[i].Source)) + `"`, Text: origin.Original}
		if origin.Column != change.Added {
			o.From = m.From.Columns[origin.Column].Source.Name
		}
		if m.To.Columns[i].Source.HasOriginals() && o.From+o.Text != "" {
			is = append(is, o)
		}
	}
	if slices.Equal(was, is) {
		return nil
	}
	return is
}

// firstEvent is the table's first step of the batch, if that is an event.
func (b *batch) firstEvent(table change.Name) (e change.Event) {
	if steps := b.steps[table]; len(steps) > 0 && steps[0].event != nil {
		e = *steps[0].event
	}
	return e
}

// move carries out the alterations that a transaction's tables begin with, all
// at once, since tables can trade places. One whose rows are not at hand is left to its event.
func (b *batch) move(tx Tx, works []*work) error {
	var moves []Move
	for _, w := range works {
		e := b.firstEvent(w.Source)
		if m := w.reshape(&e); m != nil {
			moves = append(moves, *m)
		}
		if w.Loose || e.Kind != change.Altered || !slices.ContainsFunc(works, func(o *work) bool { return o.Source == e.From }) {
			continue
		}
		if from := b.target(e.From); from.Following && (from.Exists || from.Mode == Unmerged) && !from.Loose && from.Mode == w.Mode &&
			from.Backfill == nil && from.Cut < b.steps[w.Source][0].cut {
			moves = append(moves, w.take(from, &e))
		}
	}
	if moves == nil {
		return nil
	}
	var names []change.Name
	for _, m := range moves {
		names = append(names, m.To.Source)
	}
	return b.blame(tx.Move(moves), names...)
}

func (w *work) take(from *Target, e *change.Event) Move {
	m := Move{From: *from, Target: w.Target, Origins: e.Origins, History: w.Staged == nil && w.batch.firstEvent(from.Source).Kind == change.Dropped}
	origins := e.Origins
	if m.History {
		w.Kept = from.Kept
		w.Columns, w.Staged, w.Expired, w.Last, w.Changes = from.Columns, from.Staged, from.Expired, from.Last, from.Changes
	} else if from.Source != w.Source { // its staging has the history of its own name
		origins = nil
	}
	m.Staging = w.evolve(e.Schema, origins, w.batch.traits.Naming)
	m.Staging.Create = m.Staging.Create || m.History
	w.Exists, w.Following, w.Backfill, w.Wants, w.moved = from.Exists, true, nil, nil, true
	m.Origins = w.heldOrigins(e.Origins)
	if m.To = *w.Target; !m.Rewrites() && slices.Equal(from.Key, w.Key) {
		w.Wants = from.Wants
		return m
	}
	w.Altered, w.Merged = e.Sequence, w.batch.Now().UTC()
	if !converts(&m) {
		w.want("it was altered, and a column cannot keep the type that it was adopted with", e.Sequence)
	} else if from.Wants != nil || slices.ContainsFunc(from.Open(), func(l Letter) bool { return !from.Superseded(l) }) {
		w.want("it was altered while it lacked rows", e.Sequence)
	} else {
		w.Base = e.Sequence
	}
	return m
}
