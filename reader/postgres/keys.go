package postgres

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"millrace/avro"
	"millrace/change"
)

// keyList gives the key's columns as their indexes have them.
func (def *definition) keyList(t *change.Table) (columns []string) {
	for _, at := range t.Key {
		name := quoteName(t.Columns[at].Name)
		if c := def.Columns[at]; c.Base != c.Type {
			name += "::" + c.Cast
		}
		columns = append(columns, name)
	}
	return columns
}

func (def *definition) rangeFilter(t *change.Table, r change.Range) string {
	filter := " WHERE " + unsureFilter(t, r.Within)
	for operator, bound := range map[string]change.Bound{">": r.After, "<=": r.Through} {
		values := make([]string, len(bound))
		for i := range bound {
			values[i] = quoteText(string(bound[i])) + "::" + def.Columns[t.Key[i]].Cast
		}
		if len(bound) > 0 {
			filter += fmt.Sprintf(" AND (%s) %s (%s)", strings.Join(def.keyList(t), ", "), operator, strings.Join(values, ", "))
		}
	}
	return filter
}

// Split implements reader.Scanner. A table that does not stream is one chunk, since no log would make its chunks of one moment.
func (s *Source) Split(ctx context.Context, t *change.Table, after change.Bound, rows int64) (bound change.Bound, _ error) {
	def, err := definitionOf(t)
	if err != nil {
		return nil, err
	}
	columns := def.keyList(t)
	if t.Logical {
		return nil, s.checkUnique(ctx, def.from(t), columns)
	} else if len(t.Key) == 0 || t.Unlogged != "" || slices.ContainsFunc(t.Key, func(at int) bool { return def.Columns[at].Operators != builtIn }) {
		return nil, nil
	}
	found, err := s.queryLocking(ctx, fmt.Sprintf("SELECT %s FROM %s%s ORDER BY %[1]s OFFSET %[4]d LIMIT 1",
		strings.Join(columns, ", "), def.from(t), def.rangeFilter(t, change.Range{After: after}), rows-1))
	for _, value := range slices.Concat(found...) {
		bound = append(bound, []byte(value))
	}
	return bound, readError(err)
}

func (s *Source) checkUnique(ctx context.Context, table string, columns []string) error {
	for i := range columns {
		columns[i] = printed(columns[i]) + ` COLLATE "C"`
	}
	found, err := s.queryLocking(ctx, "SELECT FROM "+table+" GROUP BY "+strings.Join(columns, ", ")+" HAVING count(*) > 1 LIMIT 1")
	if len(found) > 0 {
		return &change.Problem{Cause: "two of its rows have the same logical key", Fix: "give logical_key more columns, or leave the table out of it"}
	}
	return readError(err)
}

// Fetch implements reader.Scanner.
func (s *Source) Fetch(ctx context.Context, t *change.Table, keys []avro.Values, wanted []int, emit func(*avro.Row) error) error {
	def, err := definitionOf(t)
	if err != nil {
		return err
	}
	columns, alternatives := def.keyList(t), []string{"false"}
	for _, key := range keys {
		all := make([]string, len(key))
		for i, at := range t.Key {
			c := def.Columns[at]
			if all[i] = columns[i] + " IS NULL"; !key[i].IsNull() || len(key[i].Original) > 0 {
				all[i] = fmt.Sprintf("%s OPERATOR(%s.=) %s::%s", columns[i], quoteName(c.Operators), quoteText(literal(key[i], t.Columns[at], c.Base)), c.Cast)
			}
		}
		alternatives = append(alternatives, strings.Join(all, " AND "))
	}
	return s.scan(ctx, t, def, wanted, " WHERE "+strings.Join(alternatives, " OR "), once, emit)
}

// literal is a value of a key as the server reads it.
func literal(v avro.Value, c change.Column, base uint32) string {
	switch {
	case v.IsNull():
		return string(v.Original)
	case len(v.Original) > 0:
		text, _ := hex.DecodeString(strings.TrimPrefix(string(v.Original), "0x")) // or it matches nothing
		return string(text)
	case c.Kind == change.Bytes:
		return `\x` + string(v.Bytes())
	case base == moneyOID: // which the session has with two places
		c.Scale = 2
	}
	return v.Text(c.Type)
}
