package postgres

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"millrace/change"
)

// The log is silent on a partition that is dropped, detached, attached or truncated, and the catalog does not say in which order those came.
// So what is read again is all but the rows of the partitions that have surely stayed as they were.

// Unsure implements reader.Patcher.
func (s *Source) Unsure(before, after *change.Table) *change.Subset {
	was, errWas := definitionOf(before)
	now, errNow := definitionOf(after)
	if errWas != nil || errNow != nil || was.OID != now.OID || !now.logs(after) || now.breaksWith(was, after) != "" {
		return nil
	}
	// With no key, a delete that follows the backfill's rank could not be done again to its rows.
	at := slices.IndexFunc(now.Columns, func(c column) bool { return c.Number == now.DividedBy })
	same := func(c, old column) bool { return c.Number == old.Number && c.spells(old) }
	if at < 0 || len(after.Key) == 0 && !now.Inserts || was.Numbered != now.Numbered || now.Counted != was.Counted || !slices.EqualFunc(now.Columns, was.Columns, same) {
		return nil
	}
	rest, known := &change.Subset{Column: at, Except: true}, map[uint32]store{}
	for _, old := range was.Stores {
		known[old.OID] = old
	}
	for _, part := range now.Stores {
		// Joined has a word for each level below the root.
		switch old := known[part.OID]; {
		case old.Stamp == "" || old.Joined != part.Joined || old.Node != part.Node || len(strings.Fields(part.Joined)) != 1:
		case old.Changes != part.Changes:
			return nil
		default:
			addBound(rest, part.Bound, after.Columns[at], now.Columns[at])
		}
	}
	if len(rest.Values)+len(rest.Spans) == 0 && !rest.Null {
		return nil
	}
	rest.Spans = joinSpans(rest.Spans)
	return rest
}

var boundValue = regexp.MustCompile(`'(?:[^']|'')*'|-?\d+|NULL|MINVALUE|MAXVALUE`)

// addBound adds a partition's rows to a subset, unless the warehouses would not compare its values as the source does.
func addBound(to *change.Subset, bound string, public change.Column, c column) {
	ordered := public.Kind == change.Int32 || public.Kind == change.Int64 || public.Kind.Dated()
	list := strings.HasPrefix(bound, "FOR VALUES IN ")
	text := c.Enum || c.Base == pgtype.TextOID || c.Base == pgtype.VarcharOID
	if known := list && (ordered || text) || ordered && strings.HasPrefix(bound, "FOR VALUES FROM "); !known {
		return
	}
	var values []*string
	for _, text := range boundValue.FindAllString(bound, -1) {
		if text == "NULL" || text == "MINVALUE" || text == "MAXVALUE" {
			values = append(values, nil)
			continue
		} else if text[0] == '\'' {
			text = strings.ReplaceAll(text[1:len(text)-1], "''", "'")
		}
		var o output
		if fromText(public, c.Base)(&o, []byte(text)) != nil {
			return
		}
		value := o.Values([]change.Column{public}, nil)[0]
		if value.IsNull() || len(value.Original) > 0 {
			return
		}
		values = append(values, new(value.Text(public.Type)))
	}
	if !list {
		to.Spans = append(to.Spans, change.Span{From: values[0], Below: values[1]})
		return
	}
	for _, value := range values {
		if to.Null = to.Null || value == nil; value != nil {
			to.Values = append(to.Values, *value)
		}
	}
}

// joinSpans makes one of those that meet.
func joinSpans(spans []change.Span) (joined []change.Span) {
	next, ends := map[string]change.Span{}, map[string]bool{}
	for _, s := range spans {
		if s.From != nil {
			next[*s.From] = s
		}
		if s.Below != nil {
			ends[*s.Below] = true
		}
	}
	for _, s := range spans {
		if s.From != nil && ends[*s.From] {
			continue
		}
		for s.Below != nil && next[*s.Below].From != nil {
			s.Below = next[*s.Below].Below
		}
		joined = append(joined, s)
	}
	return joined
}

// unsureFilter is the condition for a subset that Unsure has given, in a form that lets the server pass over the other partitions.
func unsureFilter(t *change.Table, rest *change.Subset) string {
	if rest == nil {
		return "true"
	}
	name, sure := quoteName(t.Columns[rest.Column].Name), "false"
	for _, span := range rest.Spans {
		sure += " OR true"
		if span.From != nil {
			sure += " AND " + name + " >= " + quoteText(*span.From)
		}
		if span.Below != nil {
			sure += " AND " + name + " < " + quoteText(*span.Below)
		}
	}
	if rest.Values != nil {
		quoted := make([]string, len(rest.Values))
		for i, value := range rest.Values {
			quoted[i] = quoteText(value)
		}
		sure += " OR " + name + " IN (" + strings.Join(quoted, ", ") + ")"
	}
	filter := "NOT (" + sure + ")"
	if t.Columns[rest.Column].Kind.Dated() { // the replica has only the originals of those
		filter += " OR " + name + " NOT BETWEEN '0001-01-01 00:00:00+00' AND '9999-12-31 23:59:59.999999+00'"
	}
	if rest.Null {
		return name + " IS NOT NULL AND (" + filter + ")"
	}
	return "(" + filter + " OR " + name + " IS NULL)"
}
