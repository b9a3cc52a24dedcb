package merger

import (
	"context"
	"fmt"

	"millrace/merger/audit"
	"millrace/merger/cuts"
	"millrace/merger/state"
)

// repair is a request to Restage.
type repair struct {
	span state.Span
	done chan<- error
}

// Auditor compares staging, as far as it is merged now, with the bucket.
func (m *Merger) Auditor(hash audit.Hash) *audit.Auditor {
	return &audit.Auditor{Cuts: m.cuts, Warehouse: m.Warehouse, Ledger: m.Ledger(), Hash: hash}
}

// Restage replaces a span of staging with the rows of its files. It waits for Run to do that.
// If the span has expired or the table has been altered since its audit, or a file cannot be loaded, nothing changes.
func (m *Merger) Restage(ctx context.Context, p state.Span) error {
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
		b := m.newBatch(&state.Job{Reload: &r.span, Groups: m.groupsOf([]*state.Table{m.Ledger().Tables[r.span.Table]})})
		err := b.run(ctx)
		if err != nil {
			err = fmt.Errorf("repair the staging of %s: %w", r.span.Table, err)
		}
		r.done <- err
		return err
	default:
		return nil
	}
}

// takeReload takes the files of the span that the job reloads. If one of its cuts is gone, the job does nothing.
func (in *input) takeReload(ctx context.Context) error {
	job := in.b.job
	for span, number := job.Reload, int64(0); span != nil && span.FirstCut > 0 && span.FirstCut+number <= span.LastCut; number++ {
		cut, err := in.b.m.cuts.Read(ctx, span.FirstCut+number)
		if cut == nil {
			job.Reload = nil
			clear(in.tables)
			return err
		}
		for name, item := range cuts.Items(cut) {
			if f := item.File; name == span.Table && f != nil && audit.Covers(f) && span.From <= f.First && f.Last <= span.Through {
				in.takeFile(in.b.next.Tables[name], item, nil)
			}
		}
	}
	return nil
}
