package sqlplan

import (
	"fmt"
	"strings"

	"millrace/change"
	"millrace/merger/warehouse"
)

// within holds for the replica's rows r that are in a subset.
func (r *Renderer) within(s *change.Subset) string {
	column, stored := r.Replica.Columns[s.Column], r.Stored("r")
	value, compared := stored.Values[s.Column], stored.Values[s.Column]
	first, width := s.Part.Digits()
	constant := func(text string) string { return r.Constant(text, column) }
	if width > 0 {
		compared = fmt.Sprintf("EXTRACT(%s FROM %s)", s.Part, value)
		constant = func(text string) string {
			return r.Constant(text, warehouse.Column{Type: change.Type{Kind: change.Int64}})
		}
	}
	held := inSpans(compared, s.Spans, constant)
	if len(s.Values) > 0 {
		held += " OR " + compared + " IN (" + List(s.Values, func(_ int, text string) string { return constant(text) }) + ")"
	}
	absent := strings.ToUpper(fmt.Sprint(s.Null))
	if column.Kind.Dated() {
		original := r.Member(stored.Values[r.Replica.Index(warehouse.OriginalColumn)], column.SourceName)
		null, text := original+" IS NULL", original
		for _, pattern := range s.AsNull {
			null += " OR " + original + " LIKE " + r.Text(pattern)
		}
		if width > 0 {
			text = fmt.Sprintf("SUBSTR(%s, %d, %d)", original, first, width)
		}
		absent = fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", null, absent, inSpans(text, s.Originals, r.Text))
	}
	condition := fmt.Sprintf("(%[1]s IS NOT NULL AND (%[2]s) OR %[1]s IS NULL AND %[3]s)", value, held, absent)
	if s.Except {
		return "NOT " + condition
	}
	return condition
}

func inSpans(value string, spans []change.Span, constant func(string) string) string {
	condition := "FALSE"
	for _, span := range spans {
		condition += " OR TRUE"
		if span.From != nil {
			condition += " AND " + value + " >= " + constant(*span.From)
		}
		if span.Below != nil {
			condition += " AND " + value + " < " + constant(*span.Below)
		}
	}
	return condition
}
