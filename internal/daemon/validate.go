package daemon

import (
	"context"
	"slices"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/stream"
)

// Validate runs all of a draft's checks.
func (d *Daemon) Validate(ctx context.Context, draft *Draft, report func(check string, err error)) {
	if draft.Started() && draft.Reconfigures() && draft.old() != nil {
		d.validateChange(ctx, draft.Unit, draft.Config, report)
		return
	}
	stream.Validate(ctx, draft.Config, d.Now, report)
	if cut, _ := stream.LastCut(ctx, draft.Config); cut > 0 && draft.Unit == nil { // the bucket has had its check
		report("path "+draft.Config.Prefix.Root(), &change.Problem{
			Cause: "another stream has left its files there", Fix: "choose another id and path, or create the stream with force to continue from the existing files",
		})
	}
}

// outcome is that of one check.
type outcome struct {
	check string
	err   error
}

func (o outcome) fails() bool { return stream.Fails(o.err) }

func (d *Daemon) outcomes(ctx context.Context, cfg *config.Config) (all []outcome) {
	stream.Validate(ctx, cfg, d.Now, func(check string, err error) { all = append(all, outcome{check, err}) })
	return all
}

// validateChange checks new settings for a stream that has run. A check that its present settings fail in the same way is only a warning,
// so that one fault does not keep the operator from mending another.
func (d *Daemon) validateChange(ctx context.Context, u *Unit, cfg *config.Config, report func(check string, err error)) {
	var past []change.ColumnName
	_ = u.Use(ctx, func(_ context.Context, s *stream.Stream) error { // or it is closed, and finds out when it opens
		past = s.PastColumns()
		report("table modes", s.CheckModes(cfg))
		return nil
	})
	after := slices.DeleteFunc(d.outcomes(ctx, cfg), func(o outcome) bool { return stream.NamesOneOf(o.err, past) })
	var before []outcome
	if slices.ContainsFunc(after, outcome.fails) {
		before = d.outcomes(ctx, u.Config())
	}
	for _, o := range after {
		known := func(old outcome) bool { return old.fails() && old.check == o.check && old.err.Error() == o.err.Error() }
		if o.fails() && slices.ContainsFunc(before, known) {
			o.err = stream.Warning(o.err.Error())
		}
		report(o.check, o.err)
	}
}
