package merger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/change"
)

// work is one table's part of a transaction. Its replica is brought up to date
// once, after all that can be staged first.
type work struct {
	*Target // a copy, which the commit makes the table's
	batch   *batch
	ctx     context.Context
	tx      Tx

	// refused are the pieces that earlier attempts could not load, and damaged those that this one found.
	refused, damaged Refusal
	posted           []Letter

	mergeFrom int64 // the first logged change that awaits the merge, or 0
	rebuild   bool
	moved     bool // by its first event
	derived   []derivation
	// inflow is nil unless the table is loose in this batch.
	inflow  *inflow
	rekeyed bool
	retyped []Rename
}

func (b *batch) newWork(ctx context.Context, tx Tx, t *Target, refused Refusal) *work {
	target := *t
	target.First = t.untouched()
	target.Letters = slices.DeleteFunc(slices.Clone(t.Letters), func(l Letter) bool { return b.cleared[l.ID] })
	target.Loose = b.intake.inflows[t.Source] != nil || t.Loose && !b.intake.tightened[t.Source]
	return &work{Target: &target, inflow: b.intake.inflows[t.Source], batch: b, ctx: ctx, tx: tx, refused: refused, damaged: Refusal{}}
}

func (w *work) do() (err error) {
	b := w.batch
	if w.Loose {
		return w.flow()
	} else if b.Reload != nil {
		return w.restage(b.Reload)
	}
	for _, s := range b.steps[w.Source] {
		if s.event != nil {
			err = w.event(s.cut, s.event)
		} else {
			err = w.file(s.cut, s.file)
		}
		if err != nil {
			return err
		}
	}
	w.Cut = max(w.Cut, b.Through)
	if err := w.stageDerived(); err != nil {
		return err
	}
	if err := w.tryLetters(w.replay); err != nil {
		return err
	}
	w.endBackfill()
	if through := w.expirable(b.Expire); through > w.Expired {
		w.Expired = through
		return w.tx.Expire(w.Target)
	}
	return w.settle()
}

// endBackfill makes a backfill that is done the replica's. While one of its files
// is a dead letter, readers are better served by the replica that they have.
func (w *work) endBackfill() {
	if w.Withheld = w.Withheld && w.Backfill != nil; !w.Withheld || w.Missed {
		return
	}
	if !w.Exists || !slices.ContainsFunc(w.Open(), func(l Letter) bool { return l.Row == 0 && l.File.First == w.Backfill.Sequence }) {
		w.Following, w.rebuild, w.Base, w.Backfill, w.Withheld = true, true, w.Backfill.Sequence, nil, false
		w.catchUp()
	}
}

// settle brings the replica up to date with staging.
func (w *work) settle() (err error) {
	switch {
	case len(w.damaged) > 0: // the transaction will not commit
	case w.Mode == Unmerged:
	case w.rebuild:
		err = w.tx.Rebuild(w.Target)
		w.Exists = true
	case w.mergeFrom != 0:
		err = w.tx.Merge(w.Target, w.mergeFrom)
	default:
		return nil
	}
	w.rebuild, w.mergeFrom, w.Merged = false, 0, w.batch.Now().UTC()
	return err
}

// notice ends a want at an event after which the rows so far will not count, and notes if the replica falls behind there.
func (w *work) notice(e *change.Event) {
	if w.Wants != nil && e.Sequence > w.Wants.Sequence && e.Kind != change.Altered && e.Kind != change.BackfillDone {
		w.Wants = nil
	}
	switch e.Kind {
	case change.Dropped, change.Started, change.Truncated:
		w.catchUp()
	case change.Excluded:
		w.Behind = change.Earliest(w.Behind, w.batch.since)
	default:
		w.Behind = change.Earliest(w.Behind, e.Since)
	}
}

// catchUp notes that the replica lacks nothing, unless it is known to need another backfill.
func (w *work) catchUp() {
	if w.Wants == nil {
		w.Behind = time.Time{}
	}
}

func (w *work) event(cut int64, e *change.Event) error {
	w.notice(e)
	if w.inherits(e) {
		return nil
	}
	switch e.Kind {
	case change.Altered:
		if w.moved {
			return nil
		}
		w.want("it was altered, and this merger did not have the rows of "+e.From.String()+" at hand", e.Sequence)
		return w.breakOff(e.Schema)
	case missed:
		w.want(reasonMissed, w.batch.sequence)
		return w.breakOff(e.Schema)
	case change.SchemaChanged:
		return w.breakOff(e.Schema)
	case change.Started, change.Truncated:
		w.Following, w.rebuild, w.Base, w.Backfill = true, true, e.Sequence, nil
	case change.BackfillBegun:
		w.Backfill, w.Withheld, w.Missed = &Mark{Cut: cut, Sequence: e.Sequence}, false, false
	case change.BackfillDone:
		if w.Backfill == nil && w.Wants != nil { // it began in a gap
			return nil
		} else if w.Backfill == nil {
			return fmt.Errorf("cut %d ends a backfill that never began", cut)
		}
		w.Withheld = true
		w.endBackfill()
	case change.Excluded:
		w.Following, w.Backfill = false, nil
	case change.Dropped:
		w.Following, w.Exists, w.Backfill, w.rebuild, w.mergeFrom = false, false, nil, false, 0
		if w.Mode == Unmerged {
			return nil
		}
		return w.tx.Drop(w.Target)
	default:
		return &change.Problem{Cause: fmt.Sprintf("cut %d holds an event of the unknown kind %q", cut, e.Kind), Fix: "upgrade Millrace"}
	}
	return nil
}

// breakOff prepares staging for rows that do not continue the replica's.
func (w *work) breakOff(schema *change.Table) error {
	if err := w.settle(); err != nil {
		return err
	}
	w.Following, w.Backfill = false, nil
	return w.tx.Alter(w.Target, w.evolve(schema, nil, w.batch.traits.Naming))
}

func (w *work) file(cut int64, f *change.File) error {
	if cause, ok := w.refused[f.Name]; ok {
		return w.postFile(cut, f, cause)
	}
	if !f.Backfill && w.Following && w.mergeFrom == 0 {
		w.mergeFrom = f.First
	}
	return w.stageFile(cut, f, f.Name)
}
