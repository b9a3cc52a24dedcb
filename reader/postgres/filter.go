package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"millrace/change"
	"millrace/reader/filter"
)

var errUnjudged = errors.New("the log has too little of a row to apply the row_filter")

var textRules = map[uint32]filter.Rule{
	pgtype.TextOID: filter.Bytewise, pgtype.VarcharOID: filter.Bytewise, pgtype.NameOID: filter.Bytewise,
	pgtype.BPCharOID: filter.Padded, pgtype.UUIDOID: filter.UUID, pgtype.NumericOID: filter.Numeric,
}

// Comparisons implements reader.Comparer.
func (s *Source) Comparisons(t *change.Table) ([]filter.Comparison, error) {
	def, err := definitionOf(t)
	if err != nil {
		return nil, err
	}
	comparisons := make([]filter.Comparison, len(t.Columns))
	for i, c := range def.Columns {
		if comparisons[i] = (filter.Comparison{Rule: textRules[c.Base], Unlogged: c.Generated || c.Unread}); c.Enum {
			comparisons[i].Rule = filter.Bytewise
		}
	}
	return comparisons, nil
}

// unfiltered says why some columns cannot be in a filter. An update or a delete has only the values of the replica identity from before it.
func unfiltered(e *entry, t *change.Table) map[int]error {
	narrow := ""
	if e.Identity != "f" && len(t.Key) > 0 && !t.Logical {
		narrow = quoteTable(e.Name)
	} else if i := slices.IndexFunc(e.Leaves, func(l leaf) bool { return l.Identity != "f" }); e.Identity == "f" && i >= 0 {
		narrow = e.Leaves[i].Name
	}
	reasons := map[int]error{}
	for i, a := range e.live() {
		if a.Loose {
			reasons[i] = &change.Problem{Cause: "its row_filter names " + a.Name + ", whose collation Millrace cannot reproduce", Fix: "filter by another column"}
		} else if narrow != "" && !slices.Contains(t.Key, i) {
			fix := fmt.Sprintf("run ALTER TABLE %s REPLICA IDENTITY FULL;", narrow)
			if e.Partitioned {
				fix += " and the same for each of its partitions"
			}
			reasons[i] = &change.Problem{Cause: "its row_filter names " + a.Name + ", whose old value the log leaves out of updates and deletes", Fix: fix}
		}
	}
	return reasons
}

// judges reports whether the old rows of a relation, or of one of its partitions, have the columns of its filter.
func (r *relation) judges(identity uint8) bool {
	f := r.table.Filter()
	return f == nil || identity == 'f' || r.inserts || !slices.ContainsFunc(f.Columns, func(i int) bool { return !slices.Contains(r.schema.Key, i) })
}

// passes applies the table's filter to a row.
func (f *follower) passes(r *relation, cells []cell) (bool, error) {
	m := r.table.Filter()
	if m == nil {
		return true, nil
	}
	for slot, i := range m.Columns {
		if f.out.Reset(); cells[i].kind == absent {
			return false, errUnjudged
		} else if cells[i].kind == null {
			f.out.Null()
		} else if err := r.transcoders[i](&f.out, cells[i].text); err != nil {
			return false, err
		}
		m.Set(slot, &f.out.Row)
	}
	return m.Holds(), nil
}

// filteredUpdate reports whether it has dealt with an update, which it has unless the row passes both before and after.
func (f *follower) filteredUpdate(r *relation, old, now []cell) (done bool, _ error) {
	passes, err := f.passes(r, now)
	if err != nil || old == nil { // whose key is the same, and is all that the filter reads
		return !passes, err
	}
	passed, err := f.passes(r, old)
	switch {
	case err != nil || passed == passes:
		return !passed, err
	case passes:
		return true, f.put(r, change.Insert, now)
	}
	if _, err := r.transcode(&f.out, old); err != nil {
		return true, err
	}
	return true, r.rows.Leave(f.stamp, &f.out.Row)
}
