package merger

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"slices"

	"millrace/merger/dataflow"
	"millrace/merger/deadletter"
	"millrace/merger/plan"
	"millrace/merger/state"
)

// CheckRecord says what is wrong with an edited record of a letter, if anything is.
func CheckRecord(data []byte, t *state.Table, l deadletter.Letter) error {
	record, err := deadletter.Decode(data, t.Source, l)
	switch {
	case err != nil || l.Row == 0:
	case l.Flat:
		err = dataflow.CheckRecord(record, l)
	default:
		_, err = record.Row(t.For(&l.File), l)
	}
	return err
}

// takeLetters reads those that the job replays.
func (in *input) takeLetters(ctx context.Context) error {
	if len(in.b.job.Replay) == 0 {
		return nil
	}
	for _, t := range in.b.next.Own() {
		for _, l := range t.Letters {
			if !slices.Contains(in.b.job.Replay, l.ID) {
				continue
			}
			cause, err := in.takeLetter(ctx, t, l)
			if err != nil {
				return err
			}
			table := in.of(t.Source)
			if table.Replayed == nil {
				table.Replayed = map[string]string{}
			}
			table.Replayed[l.ID] = cause
		}
	}
	return nil
}

// takeLetter adds a letter's rows to the batch, or says why it cannot.
func (in *input) takeLetter(ctx context.Context, t *state.Table, l deadletter.Letter) (cause string, _ error) {
	m := in.b.m
	if cause := in.cannotReplay(t, l); cause != "" {
		return cause, nil
	}
	data, err := m.Queue.Read(ctx, l.ID)
	if errors.Is(err, fs.ErrNotExist) {
		return deadletter.CauseNoRecord, nil
	} else if err != nil {
		return "", err
	}
	m.tried[l.ID] = sha256.Sum256(data)
	record, err := deadletter.Decode(data, t.Source, l)
	if err != nil {
		return err.Error(), nil
	}
	part := &plan.Part{Name: l.ID, File: l.File, Letter: &l, Replays: true}
	switch {
	case t.Inferred && t.Superseded(l) && t.Mode != state.AppendOnly: // a backfill or a truncation has outdated it
		return "", nil
	case l.Flat || t.Inferred && l.Row == 0:
		return in.router.Replay(ctx, t, l, record)
	case l.Row == 0:
		l.File.Name = record.File
		in.add(t.Source, part, m.fileSource(&l, nil))
		return "", nil
	}
	rows, err := record.Row(t.For(&l.File), l)
	if err != nil {
		return err.Error(), nil
	}
	if refuses := t.Check(m.capabilities.CheckRows, rows); refuses != nil && refuses(0) != "" {
		return refuses(0), nil
	}
	in.add(t.Source, part, rowSource(rows, t.For(&l.File).SourceColumns()))
	return "", nil
}

func (in *input) cannotReplay(t *state.Table, l deadletter.Letter) string {
	switch {
	case l.Flat && !t.Inferred, l.File.Partial && t.Inferred:
		return "its table no longer takes rows of that kind; discard it"
	case t.Inferred && l.Row != 0 && !l.Flat && t.Mode != state.AppendOnly:
		return "its table is transformed now; backfill that, and discard this letter"
	case l.Cut == 0 && in.b.before.Cut > 0:
		return "capture has taken over from Datastream; backfill the table or run millrace verify --repair, and discard this letter"
	}
	return plan.CannotReplay(t, l)
}
