package merger

import (
	"context"
	"fmt"
	"slices"
)

// repair is a request to Restage.
type repair struct {
	part Part
	done chan<- error
}

// Restage replaces a part of staging with the rows of its files. It waits for Run to do that.
// If the part has expired or the table has been altered since its audit, or a file cannot be loaded, nothing changes.
func (m *Merger) Restage(ctx context.Context, p Part) error {
	done := make(chan error, 1)
	select {
	case m.repairs <- repair{p, done}:
	case <-ctx.Done():
		return ctx.Err()
	}
	m.Hurry()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *Merger) repair(ctx context.Context) error {
	select {
	case r := <-m.repairs:
		b := m.newBatch(&Plan{Reload: &r.part, Groups: m.groupsOf([]*Target{m.Ledger().Tables[r.part.Table]})})
		err := b.run(ctx)
		if err != nil {
			err = fmt.Errorf("repair the staging of %s: %w", r.part.Table, err)
		}
		r.done <- err
		return err
	default:
		return nil
	}
}

func (w *work) restage(p *Part) error {
	if len(w.refused) > 0 || p.From <= w.Expired || !slices.Equal(p.Staged, w.Staged) {
		return nil
	}
	var steps []step
	for number := p.FirstCut; number > 0 && number <= p.LastCut; number++ {
		cut, err := w.batch.readCut(w.ctx, number)
		if cut == nil {
			return err
		}
		for name, s := range stepsIn(cut) {
			if name == w.Source && s.file != nil && p.From <= s.file.First && s.file.Last <= p.Through {
				steps = append(steps, s)
			}
		}
	}
	// The work on a view leaves the table's own counts as they are.
	loader := *w
	loader.Target = w.view(p.Columns, nil)
	if err := w.tx.Unstage(loader.Target, *p); err != nil {
		return err
	}
	for _, s := range steps {
		if err := loader.stageFile(s.cut, s.file, s.file.Name); err != nil {
			return err
		}
	}
	return nil
}
