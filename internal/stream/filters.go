package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"millrace/change"
	"millrace/internal/config"
	"millrace/reader"
	"millrace/reader/filter"
)

// filters is nil if the settings have none.
func filters(cfg *config.Config) reader.Filters {
	if len(cfg.Filters) == 0 {
		return nil
	}
	included := selected(cfg)
	return func(name change.Name) *filter.Condition {
		if !included(name) {
			return nil
		}
		return cfg.Filters.Of(name)
	}
}

// checkFilters refuses those that match no table, or that a table cannot keep exact. It passes over the ones
// that a checkpoint has: a table that has changed since then stops by itself, and the others go on.
func checkFilters(ctx context.Context, cfg *config.Config, source reader.Server, last *change.Cut, log *slog.Logger) error {
	of, known := filters(cfg), map[change.Name]change.Filtered{}
	if last != nil {
		known = last.Checkpoint.FiltersByTable()
	}
	isNew := func(name change.Name) bool {
		return of(name) != nil && known[name].Digest != of(name).Digest()
	}
	names, err := source.Tables(ctx)
	if err != nil {
		return err
	}
	named, loosens := slices.Clone(names), false // a table that is left out keeps its filter, in case it is taken again
	names = slices.DeleteFunc(names, func(name change.Name) bool { return !selected(cfg)(name) })
	for _, f := range known {
		named, loosens = append(named, f.Named), loosens || cfg.Filters.Of(f.Named) == nil
	}
	var problems []error
	for _, f := range cfg.Filters {
		for _, p := range f.Tables {
			if p.IsOpen() || slices.ContainsFunc(named, p.Match) {
				continue
			}
			problem := &change.Problem{
				Cause: "the row_filter for " + p.Text + " matches no table of the source", Fix: "check its spelling and letter case; if the table does not exist yet, end the pattern with *",
			}
			if last == nil || loosens {
				problems = append(problems, problem)
			} else { // the stream may have outlived the table
				log.Warn(problem.Error())
			}
		}
	}
	if !slices.ContainsFunc(names, isNew) {
		return errors.Join(problems...)
	}
	for _, name := range names {
		d, err := source.Describe(ctx, name)
		if d.Table == nil && (err == nil || change.IsProblem(err) || errors.Is(err, reader.ErrChanged)) { // which capture reports
			continue
		} else if err != nil {
			return err
		}
		if !isNew(name) && !slices.ContainsFunc(d.Table.References, func(r change.Reference) bool { return isNew(r.Parent) }) {
			continue
		}
		if _, err := of.Bind(source, name, d); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(problems...)
}
