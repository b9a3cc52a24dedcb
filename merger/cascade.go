package merger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"millrace/avro"
	"millrace/change"
)

// The source changes the rows that refer to a deleted or updated one, and logs
// nothing. Only the replica knows which rows those were. So before a transaction
// the merger reads just the rows that a batch's cascades can meet, plays the
// batch on them, and stages what the source did as changes like any other.

const (
	// maxCascade bounds the memory of that, and maxProbe the values that one query asks for.
	maxCascade = 128 << 20
	maxProbe   = 3 << 20
	// overhead is about what a row or a value costs besides its bytes.
	rowOverhead, valueOverhead, probeOverhead = 300, 48, 16
	// cascadePiece names the staged rows in a Refusal.
	cascadePiece = "cascade "
)

var (
	errTooMany    = errors.New("a foreign key carried a change to more rows than are worth following one by one")
	errUnreadable = errors.New("a foreign key may have carried a change to it from a file that cannot be read")
)

// cascade gives each of a transaction's tables the changes that came to it through its foreign keys.
func (b *batch) cascade(ctx context.Context, works []*work) error {
	var family []*work
	for _, w := range works {
		switch {
		case b.Redo:
			if err := b.derive(ctx, []*work{w}); err != nil {
				return err
			}
			w.Missed = false
		case !b.reached[w.Source] || w.Cut >= b.Through:
		case w.Mode == Unmerged || w.Mode == Appended:
		case w.Loose:
			w.want("a foreign key carried a change to it, and its rows are transformed", b.sequence)
		case w.Backfill != nil: // some of its rows are yet to come
			w.Missed = true
		case w.Cut > b.next.Cut || slices.ContainsFunc(w.Open(), func(l Letter) bool { return !w.Superseded(l) }):
			w.want("a foreign key carried a change to it while it lacked rows", b.sequence)
		case w.Following && w.Wants == nil:
			family = append(family, w)
		}
	}
	return b.derive(ctx, family)
}

func (b *batch) derive(ctx context.Context, family []*work) error {
	p := newPlay(family)
	for _, t := range p.tables {
		for _, r := range t.References {
			if b.reached[r.Parent] && p.table(r.Parent) == nil {
				t.unsure = "a foreign key carried a change to it through " + r.Parent.String() + ", whose rows this merger did not have at hand"
			}
		}
	}
	err := b.playOut(ctx, p)
	if errors.Is(err, errTooMany) || errors.Is(err, errUnreadable) {
		for _, t := range p.tables {
			t.unsure, t.derived = err.Error(), nil
		}
	} else if err != nil {
		var names []change.Name
		for _, w := range family {
			names = append(names, w.Source)
		}
		return b.blame(fmt.Errorf("follow the foreign keys: %w", err), names...)
	}
	p.spreadDoubt()
	for _, t := range p.tables {
		if t.work.derived = t.derived; t.unsure != "" {
			t.want(t.unsure, b.sequence)
		}
	}
	return nil
}

// playOut plays again and again, each time with the rows that the last showed a need for.
func (b *batch) playOut(ctx context.Context, p *play) error {
	for _, parent := range p.parents() {
		if err := b.readCauses(ctx, p, parent); err != nil {
			return err
		}
	}
	for {
		if again, err := p.run(); !again {
			return err
		}
		for _, t := range p.tables {
			if !t.grew {
				continue
			}
			if err := b.readRows(ctx, p, t); err != nil {
				return err
			}
		}
	}
}

// readCauses reads the logged deletes and updates of a table that others refer to.
func (b *batch) readCauses(ctx context.Context, p *play, parent change.Name) error {
	files, t := b.files[parent], b.target(parent)
	if b.Redo && (t == nil || !t.Following && t.Backfill == nil) { // it is not captured
		var err error
		if files, err = b.keysSince(ctx, parent, p.tables[0].Backfill.Cut); err != nil {
			return err
		}
	}
	for _, f := range files {
		if !f.Cascades {
			continue
		}
		if err := b.readFile(ctx, f, nil, func(rows *avro.Batch, columns []change.Column) error { return p.addCauses(parent, rows, columns) }); err != nil {
			return err
		}
	}
	if !b.Redo {
		return nil
	}
	from := p.tables[0].Backfill.Sequence
	if t != nil && t.Stopped != nil {
		return errUnreadable
	} else if t == nil || t.Staged == nil {
		return nil
	} else if t.Loose || t.Expired >= from && t.Last > from {
		return errUnreadable
	}
	p.until = b.sequence
	return Read(ctx, b.Warehouse, Selection{Target: t, Staged: from, Deletes: true}, func(rows *avro.Batch) error {
		return p.addCauses(parent, rows, t.SourceColumns())
	})
}

// keysSince returns a table's files of Keys, from a cut to the last that is merged.
func (b *batch) keysSince(ctx context.Context, table change.Name, first int64) (files []*change.File, err error) {
	for number := first; number <= b.next.Cut; number++ {
		cut, err := b.readCut(ctx, number)
		if cut == nil {
			return nil, cmp.Or(err, errUnreadable)
		}
		for i, f := range cut.Files {
			if f.Keys && f.Table == table {
				files = append(files, &cut.Files[i])
			}
		}
	}
	return files, nil
}

// readRows reads, as they were and as the batch changes them, the rows of a table that the play needs.
func (b *batch) readRows(ctx context.Context, p *play, t *player) error {
	add := func(rows *avro.Batch) error { return p.addRows(t, rows) }
	// Of a row's identity the replica has nothing more to say.
	if t.moreKeys || b.Redo {
		p.forget(t, 0)
		s, err := t.selection(b.Redo)
		if err == nil {
			err = Read(ctx, b.Warehouse, s, add)
		}
		if t.stored = len(t.history); err != nil {
			return err
		}
	}
	p.forget(t, t.stored)
	for _, f := range b.files[t.Source] {
		if f.Backfill {
			continue
		}
		err := b.readFile(ctx, f, t.columns, func(rows *avro.Batch, columns []change.Column) error {
			if !slices.Equal(columns, t.columns) {
				return errUnreadable
			}
			return add(rows)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// selection is of the replica's rows that the play needs, or else those staged since the backfill began.
func (t *player) selection(staged bool) (Selection, error) {
	s := Selection{Target: t.Target, Any: []Filter{}}
	size := 0
	for i, r := range t.References {
		if len(t.keys[i]) == 0 {
			continue
		}
		filter := make(Filter, len(r.Columns))
		for c, column := range r.Columns {
			values := map[string]bool{}
			for _, parts := range t.keys[i] {
				values[parts[c]], size = true, size+len(parts[c])+probeOverhead
			}
			filter[c] = Among{Column: column.Column, Values: slices.Sorted(maps.Keys(values)), Match: column.Match}
		}
		s.Any = append(s.Any, filter)
	}
	if staged {
		if s.Staged = t.Backfill.Sequence; len(t.Key) > 0 && len(t.identities) > 0 {
			s.Any = append(s.Any, KeyFilter(t.Target, slices.Collect(maps.Values(t.identities))))
			for identity := range t.identities {
				size += len(identity) + probeOverhead*len(t.Key)
			}
		}
	}
	if size > maxProbe {
		return s, errTooMany
	}
	return s, nil
}

func (m *Merger) readFile(ctx context.Context, f *change.File, expected []change.Column, visit func(*avro.Batch, []change.Column) error) error {
	err := m.download(ctx, f, func(in io.Reader) error {
		r, err := avro.Open(in, f, expected)
		for rows := new(avro.Batch); err == nil; {
			if err = cmp.Or(ctx.Err(), r.Read(rows)); err == nil {
				err = visit(rows, r.Columns)
			} else if errors.Is(err, io.EOF) {
				return nil
			}
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, avro.ErrDamaged) || errors.Is(err, avro.ErrOtherColumns) {
		return errUnreadable
	}
	return err
}

// stageDerived stages what came to the table through its foreign keys.
func (w *work) stageDerived() error {
	rows, piece := w.derived, cascadePiece+w.Source.String()
	if len(rows) == 0 {
		return nil
	} else if _, refused := w.refused[piece]; refused {
		w.want("the warehouse refuses the rows that a foreign key changed", w.batch.sequence)
		return nil
	}
	if first := rows[0].cause.sequence; w.Following && (w.mergeFrom == 0 || first < w.mergeFrom) {
		w.mergeFrom = first
	}
	columns, count := w.SourceColumns(), 0
	return w.stage(&change.File{Last: rows[len(rows)-1].cause.sequence}, piece, func(b *avro.Batch) error {
		for b.Reset(len(columns)); len(rows) > 0 && !b.Full(); rows, count = rows[1:], count+1 {
			rows[0].addTo(b, columns, fmt.Sprint(w.Source, " ", count))
		}
		if b.Rows == 0 {
			return io.EOF
		}
		return nil
	})
}

// redo ends the backfills that have missed cascades. Their rows may be from
// before a delete that the log has since shown, so all those are done again.
func (m *Merger) redo(ctx context.Context) error {
	waiting := func() (targets []*Target) {
		for _, t := range m.Ledger().Tables {
			if t.Missed && t.Withheld && t.Backfill != nil && t.Stopped == nil && m.Shard.Has(t.Source) {
				targets = append(targets, t)
			}
		}
		return targets
	}
	if m.Ledger().Plan != nil || waiting() == nil {
		return nil
	}
	if m.Shard.Count > 1 { // the deletes may be in another shard's staging
		if err := m.Load(ctx); err != nil {
			return err
		}
		if l := m.Ledger(); l.floor().Cut < l.Cut {
			return fmt.Errorf("a backfill cannot end until every shard has merged cut %d", l.Cut)
		}
	}
	return m.newBatch(&Plan{Redo: true, Groups: m.groupsOf(waiting())}).run(ctx)
}
