package stream

import (
	"context"
	"errors"
	"slices"
	"strings"

	"millrace/change"
	"millrace/internal/config"
	"millrace/reader"
)

// matchPrivateColumns finds the rules that match no column of the source. One that ends with * may be for a column to come.
func matchPrivateColumns(ctx context.Context, cfg *config.Config, source reader.Catalog) (unmatched []error, _ error) {
	names, err := source.Tables(ctx)
	for _, rule := range cfg.Private {
		tables := slices.DeleteFunc(slices.Clone(names), func(name change.Name) bool { return !rule.MatchesTable(name) })
		matched := false
		for i := 0; i < len(tables) && !matched && err == nil; i++ {
			d, failure := source.Describe(ctx, tables[i])
			if !change.IsProblem(failure) && !errors.Is(failure, reader.ErrChanged) {
				err = failure
			}
			named := func(column string) bool { return rule.Matches(change.ColumnName{Name: tables[i], Column: column}) }
			matched = d.Table == nil || slices.ContainsFunc(d.Hidden, named) ||
				slices.ContainsFunc(d.Table.Columns, func(c change.Column) bool { return named(c.Name) })
		}
		if !matched && err == nil && !strings.HasSuffix(rule.Text, "*") {
			unmatched = append(unmatched, unknownColumn{&change.Problem{Cause: "the private column " + rule.Text + " is not on the source", Fix: "check its spelling; if the column does not exist yet, or belongs to another stream, end the rule with *"}, rule})
		}
	}
	return unmatched, err
}

// checkPrivateColumns keeps a new stream from beginning with a rule that hides nothing. One that runs may have outlived the column.
func (c *capture) checkPrivateColumns(ctx context.Context, source reader.Catalog, fresh bool) error {
	if c.followed || len(c.Config.Private) == 0 {
		return nil
	}
	unmatched, err := matchPrivateColumns(ctx, c.Config, source)
	if fresh {
		return errors.Join(append(unmatched, err)...)
	}
	for _, problem := range unmatched {
		c.Log.Warn(problem.Error())
	}
	return err
}

// PastColumns are those that the stream's histories keep, and that the source may no longer have. A rule for one erases it.
func (s *Stream) PastColumns() (names []change.ColumnName) {
	if s.merger == nil {
		return nil
	}
	ledger := s.Ledger()
	for _, t := range ledger.Own() {
		for _, c := range t.PastColumns(ledger.Stores(t)) {
			names = append(names, change.ColumnName{Name: t.Source, Column: c.Source.Name})
		}
	}
	return names
}

// unknownColumn is the failure of a rule that matches no column of the source.
type unknownColumn struct {
	error
	rule config.ColumnRule
}

func (u unknownColumn) Unwrap() error { return u.error }

// NamesOneOf reports whether a check has failed only for a rule that matches one of some columns.
func NamesOneOf(err error, columns []change.ColumnName) bool {
	u, ok := errors.AsType[unknownColumn](err)
	return ok && slices.ContainsFunc(columns, u.rule.Matches)
}
