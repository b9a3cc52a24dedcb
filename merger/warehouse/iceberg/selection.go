package iceberg

import (
	"cmp"
	"math"
	"slices"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/iceberg/lake"
)

// selection is the staged rows that a merge covers.
type selection struct {
	warehouse.Rows
	// projection has the replica's columns, and then those of the merge's that staging alone has.
	projection *projection
	// These are places among those. One that is not needed is -1.
	sequence, method, changeType, deleted, round, missing int
	origins                                               originTest
	// wholeOrNot is true if it covers partial rows along with the others.
	wholeOrNot bool
}

func (e *editor) selection(m warehouse.Merge) *selection {
	t := &e.change.Replica
	columns := t.All()
	s := &selection{
		Rows: m.Rows, sequence: t.Index(warehouse.SequenceColumn), method: t.Index(warehouse.ReadMethodColumn),
		deleted: t.Index(warehouse.DeletedColumn), changeType: -1, round: -1, missing: -1, origins: newOriginTest(m.Rows.Origins, columns),
	}
	add := func(name string, kind change.Kind) int {
		columns = append(columns, warehouse.Column{Name: name, Type: change.Type{Kind: kind}})
		return len(columns) - 1
	}
	if s.Round > 0 {
		s.round, s.sequence, s.method = add(warehouse.RoundColumn, change.Int64), -1, -1
	} else if s.Missing != "" {
		s.missing, s.changeType = add(s.Missing, change.Text), t.Index(warehouse.ChangeTypeColumn)
	}
	s.projection = project(cmp.Or(e.temporary, e.staging), columns, m.Values...)
	return s
}

func (s *selection) places() []int {
	return append(s.origins.places(), s.sequence, s.method, s.changeType, s.deleted, s.round, s.missing)
}

// span gives the column that encloses the rows, and its least and greatest value among them.
func (s *selection) span() (column string, least, most int64) {
	if s.Round > 0 {
		return warehouse.RoundColumn, cmp.Or(s.FirstRound, s.Round), s.Round
	}
	return warehouse.SequenceColumn, s.From, cmp.Or(s.Through, math.MaxInt64)
}

// files are those that may have some of the rows, or that pass another test.
func (s *selection) files(also func(*lake.File) bool) []*lake.File {
	staging := s.projection.from
	column, least, most := s.span()
	return slices.DeleteFunc(staging.Files(), func(f *lake.File) bool { return !staging.MayHold(f, column, least, most) && (also == nil || !also(f)) })
}

// covers is false for marks, which have no read method.
func (s *selection) covers(columns []row.Vector, at int) bool {
	_, least, most := s.span()
	switch {
	case s.Round > 0:
		return between(&columns[s.round], at, least, most)
	case !between(&columns[s.sequence], at, least, most) || s.SkipsDeletes && columns[s.deleted].Ints[at] != 0:
		return false
	case s.missing >= 0 && !s.wholeOrNot && s.inPlace(columns, at) != s.Updates, !s.origins.holds(columns, at):
		return false
	}
	method := &columns[s.method]
	return slices.Contains(s.Backfills, columns[s.sequence].Ints[at]) || !method.Null[at] && !isBackfilled(method, at)
}

// inPlace reports whether a row is a partial one that changes a row in place.
func (s *selection) inPlace(columns []row.Vector, at int) bool {
	changeType := columns[s.changeType].Bytes(at)
	return !columns[s.missing].Null[at] && (string(changeType) == change.Update.String() || string(changeType) == change.Fetch.String())
}

// originTest finds the rows of some origins.
type originTest struct {
	// names has each schema's tables. It is nil for all.
	names         map[string][]string
	schema, table int
}

func newOriginTest(origins warehouse.Origins, columns []warehouse.Column) (t originTest) {
	if origins == nil {
		return t
	}
	t = originTest{map[string][]string{}, place(columns, warehouse.SchemaColumn), place(columns, warehouse.TableColumn)}
	for _, name := range origins {
		t.names[name.Schema] = append(t.names[name.Schema], name.Table)
	}
	return t
}

// places are those of the columns that it reads.
func (t originTest) places() []int {
	if t.names == nil {
		return nil
	}
	return []int{t.schema, t.table}
}

func (t originTest) holds(columns []row.Vector, at int) bool {
	return t.names == nil || slices.ContainsFunc(t.names[string(columns[t.schema].Bytes(at))], func(table string) bool {
		return table == string(columns[t.table].Bytes(at))
	})
}
