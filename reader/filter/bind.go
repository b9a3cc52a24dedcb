package filter

import (
	"fmt"
	"slices"
	"strings"

	"millrace/change"
)

// Comparison is how a source compares the values of a column.
type Comparison struct {
	// Rule is for text. Any other kind compares as its values do.
	Rule Rule
	// Collation is MySQL's, for Collated.
	Collation string
	// Unlogged is true if the log does not have the value that a query gives.
	Unlogged bool
	// Year is true for MySQL's type of that name. ZeroIsNull is true for its dates that cannot be NULL, whose zero value it takes for NULL in some conditions.
	Year, ZeroIsNull bool
}

// Rule is a way to compare text.
type Rule uint8

const (
	// Opaque text can only be told from NULL.
	Opaque Rule = iota
	// Bytewise text is equal if its bytes are, and only the source knows its order.
	Bytewise
	// Padded is Bytewise, apart from spaces at the end.
	Padded
	// UUID is Bytewise, apart from the case of its letters and its dashes.
	UUID
	// Numeric text is a number of any length.
	Numeric
	// Collated text goes by its collation.
	Collated
)

// Filter is a condition on one schema of a table. It may be shared.
type Filter struct {
	Condition *Condition
	// Columns are the places of those that it reads.
	Columns []int

	table       *change.Table
	comparisons []Comparison
	test        test
}

// truth is ordered so that AND gives the least of its operands, and OR the greatest.
type truth int8

const (
	no truth = iota
	unknown
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

// test judges the row that a matcher has.
type test func(*Matcher) truth

// binder turns a condition into tests, and keeps the first refusal.
type binder struct {
	*Filter
	all []Comparison
	err error
}

// Bind takes a comparison for each of a table's columns. Its errors are Problems that name a column.
func (c *Condition) Bind(t *change.Table, comparisons []Comparison) (*Filter, error) {
	b := &binder{Filter: &Filter{Condition: c, table: t}, all: comparisons}
	if b.test = b.condition(c); b.err != nil {
		return nil, b.err
	}
	return b.Filter, nil
}

// Agrees reports whether another filter judges every row as this one does, if their columns have the same values. Either may be nil.
func (f *Filter) Agrees(other *Filter) bool {
	if f == nil || other == nil {
		return f == other
	}
	return f.Condition.Digest() == other.Condition.Digest() && slices.Equal(f.comparisons, other.comparisons)
}

func (b *binder) refuse(cause, fix string) {
	if b.err == nil {
		b.err = &change.Problem{Cause: "its row_filter " + cause, Fix: fix}
	}
}

func (b *binder) condition(c *Condition) test {
	var alternatives []test
	for _, and := range c.Any {
		var parts []test
		for _, f := range and.All {
			parts = append(parts, b.factor(f))
		}
		alternatives = append(alternatives, allOf(parts...))
	}
	return anyOf(alternatives...)
}

func (b *binder) factor(f *factor) test {
	switch {
	case f.Not != nil:
		return notIf(true, b.factor(f.Not))
	case f.Group != nil:
		return b.condition(f.Group)
	}
	return b.predicate(f.Predicate)
}

func allOf(tests ...test) test {
	if len(tests) == 1 {
		return tests[0]
	}
	return func(m *Matcher) truth {
		result := yes
		for i := 0; i < len(tests) && result != no; i++ {
			result = min(result, tests[i](m))
		}
		return result
	}
}

func anyOf(tests ...test) test {
	if len(tests) == 1 {
		return tests[0]
	}
	return func(m *Matcher) truth {
		result := no
		for i := 0; i < len(tests) && result != yes; i++ {
			result = max(result, tests[i](m))
		}
		return result
	}
}

func notIf(negated bool, t test) test {
	if !negated {
		return t
	}
	return func(m *Matcher) truth { return yes - t(m) }
}

func (b *binder) predicate(p *predicate) test {
	switch {
	case p.Right != nil:
		return b.comparison(p.Left, p.Operator, *p.Right)
	case p.In != nil:
		return notIf(p.Not, b.among(p.Left, p.In))
	case p.Between != nil:
		return notIf(p.Not, allOf(b.comparison(p.Left, ">=", p.Between[0]), b.comparison(p.Left, "<=", p.Between[1])))
	case strings.EqualFold(p.Is, "NULL"):
		slot := b.slot(p.Left)
		if b.err == nil && b.comparisons[slot].ZeroIsNull && !p.IsNot {
			b.refuse(fmt.Sprintf("asks whether %s IS NULL, which for a date that is NOT NULL means a zero date to MySQL", p.Left.name()), "compare it with a date, as in < '0001-01-01'")
		}
		return notIf(p.IsNot, func(m *Matcher) truth { return truthOf(m.cells[slot].null()) })
	}
	holds := b.comparison(p.Left, "<>", operand{Word: "FALSE"})
	if p.Is == "" {
		return holds
	}
	want := truthOf(strings.EqualFold(p.Is, "TRUE"))
	return notIf(p.IsNot, func(m *Matcher) truth { return truthOf(holds(m) == want) })
}

// slot returns a column's place among those that the filter reads.
func (b *binder) slot(o operand) int {
	if o.Column == "" {
		b.refuse(fmt.Sprintf("tests the value %s, and no column", o.token()), "put a column on one side of each comparison, and its name in no single quotes")
		return 0
	}
	name, postgres := o.name(), b.table.Dialect == change.PostgreSQL
	place := slices.IndexFunc(b.table.Columns, func(c change.Column) bool { return c.Name == name })
	if folded := slices.IndexFunc(b.table.Columns, func(c change.Column) bool { return c.Name == strings.ToLower(name) }); postgres && !o.quoted() && folded >= 0 {
		place = folded
	} else if place < 0 {
		place = slices.IndexFunc(b.table.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
	}
	switch {
	case place < 0:
		b.refuse(fmt.Sprintf("names the column %s, which it does not have", name), "name a column that it has, and put text in 'single quotes'")
		return 0
	case b.all[place].Unlogged:
		b.refuse(fmt.Sprintf("names the generated column %s, whose values the log cannot give", name), "filter by the columns that it is made from")
	case !slices.Contains(b.Columns, place):
		b.Columns, b.comparisons = append(b.Columns, place), append(b.comparisons, b.all[place])
	}
	return max(0, slices.Index(b.Columns, place))
}

func (o operand) token() string { return o.Word + o.Number + o.Text + o.Hex + o.Column }

// outcomes has what an operator gives when the left is less, equal and greater.
var outcomes = map[string][3]truth{
	"=": {no, yes, no}, "<>": {yes, no, yes}, "!=": {yes, no, yes}, "<": {yes, no, no}, "<=": {yes, yes, no}, ">": {no, no, yes}, ">=": {no, yes, yes},
}

func (b *binder) comparison(left operand, operator string, right operand) test {
	outcome := outcomes[operator]
	if left.Column == "" && right.Column != "" {
		left, right, outcome[0], outcome[2] = right, left, outcome[2], outcome[0]
	}
	slot := b.slot(left)
	o := b.orderOf(slot, outcome[0] != outcome[2])
	if o == nil {
		return nil
	}
	var constant *cell
	var second int
	if right.Column == "" {
		constant = b.constant(o, right)
	} else if second = b.slot(right); b.err == nil {
		if c := b.table.Columns[b.Columns[second]]; !alike(c.Type, o.column.Type) || b.comparisons[second].Rule != o.rule || b.comparisons[second].Collation != b.comparisons[slot].Collation {
			b.refuse(fmt.Sprintf("compares %s with %s, which has another type or collation", o.column.Name, c.Name), "compare each with a value")
		}
	}
	return func(m *Matcher) truth {
		x, y := &m.cells[slot], constant
		if y == nil {
			y = &m.cells[second]
		}
		if x.null() || y.null() {
			return unknown
		}
		return outcome[1+o.compare(x, y)]
	}
}

func alike(a, b change.Type) bool {
	return a.Kind == b.Kind && a.Scale == b.Scale || isWhole(a) && isWhole(b)
}

// among is IN. It searches a sorted list, since one may have thousands of values.
func (b *binder) among(left operand, list []operand) test {
	slot := b.slot(left)
	o := b.orderOf(slot, false)
	if o == nil {
		return nil
	}
	o.inList = true
	var values []*cell
	var others []test
	for _, item := range list {
		if item.Column != "" || strings.EqualFold(item.Word, "NULL") {
			others = append(others, b.comparison(left, "=", item))
		} else {
			values = append(values, b.constant(o, item))
		}
	}
	if b.err != nil {
		return nil
	}
	slices.SortFunc(values, o.compare)
	return anyOf(append(others, func(m *Matcher) truth {
		if m.cells[slot].null() {
			return unknown
		}
		_, found := slices.BinarySearchFunc(values, &m.cells[slot], o.compare)
		return truthOf(found)
	})...)
}
