package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
	"millrace/reader"
)

// chunkBytes keeps a chunk of large rows short enough to be worth resuming after.
const chunkBytes = 64 << 20

// Split implements reader.Scanner. Only the server knows how a key sorts, so it
// finds the bound, and bounds are never compared here.
func (s *Source) Split(ctx context.Context, t *change.Table, after change.Bound, rows int64) (through change.Bound, err error) {
	def, err := definitionOf(t)
	if err != nil || len(def.Paging) == 0 {
		return nil, err
	}
	filter, err := rangeFilter(t, def, change.Range{After: after})
	if err != nil {
		return nil, err
	}
	var values, order []string
	for _, part := range def.Paging {
		name := quoteName(t.Columns[part.Column].Name)
		values = append(values, selected(t, def, part.Column))
		if part.Descending {
			name += " DESC"
		}
		order = append(order, name)
	}
	err = s.holding(ctx, probeRead(t.Name, def), func(c *conn) error {
		sizes, err := c.query("SELECT avg_row_length, table_rows FROM information_schema.tables" + where(t.Name))
		if err != nil {
			return err
		}
		if len(sizes) > 0 {
			rows = min(rows, 1+chunkBytes/max(1, number(sizes[0][0])))
			var dense bool
			if through, dense, err = splitDense(c, t, def, after, rows, number(sizes[0][1])); dense || err != nil {
				return s.readError(err, t.Name)
			}
		}
		found, err := c.query(fmt.Sprintf("SELECT %s FROM %s%s ORDER BY %s LIMIT 1 OFFSET %d",
			strings.Join(values, ", "), quoteTable(t.Name), filter, strings.Join(order, ", "), rows-1))
		for _, row := range found {
			for _, value := range row {
				through = append(through, []byte(value))
			}
		}
		return s.readError(err, t.Name)
	})
	return through, err
}

// splitDense counts on from the last bound, if the key is one integer that uses at least half
// of its span. That spares the server a second pass over the table, and makes no chunk larger.
func splitDense(c *conn, t *change.Table, def *definition, after change.Bound, rows, estimate int64) (through change.Bound, dense bool, err error) {
	part := def.Paging[0]
	key := t.Columns[part.Column]
	if len(def.Paging) > 1 || len(after) > 1 || part.Descending || estimate <= rows ||
		def.Columns[part.Column].Type == proto.MYSQL_TYPE_BIT || key.Kind != change.Int32 && key.Kind != change.Int64 && key.Kind != change.Uint64 {
		return nil, false, nil
	}
	ends, err := c.query(fmt.Sprintf("SELECT MIN(%[1]s), MAX(%[1]s) FROM %[2]s", quoteName(key.Name), quoteTable(t.Name)))
	if err != nil {
		return nil, false, err
	}
	first, firstErr := strconv.ParseInt(ends[0][0], 10, 62)
	last, lastErr := strconv.ParseInt(ends[0][1], 10, 62)
	if firstErr != nil || lastErr != nil || (last-first)/2 > estimate {
		return nil, false, nil
	}
	if len(after) > 0 {
		bound, err := strconv.ParseInt(string(after[0]), 10, 62)
		if err != nil {
			return nil, false, nil
		}
		first = max(first, bound+1)
	}
	if last-first >= rows {
		through = change.Bound{strconv.AppendInt(nil, first+rows-1, 10)}
	}
	return through, true, nil
}

// readError explains why a table could not be read.
func (s *Source) readError(err error, table change.Name) error {
	switch code(err) {
	case proto.ER_NO_SUCH_TABLE, proto.ER_BAD_DB_ERROR, proto.ER_BAD_FIELD_ERROR, proto.ER_TABLE_DEF_CHANGED:
		return reader.ErrChanged
	}
	return s.deniedOn(err, "SELECT", table)
}

// selected is how a column is read: ENUM and SET as numbers, like the log has them.
func selected(t *change.Table, def *definition, i int) string {
	if def.Columns[i].Labels != nil {
		return "CAST(" + quoteName(t.Columns[i].Name) + " AS UNSIGNED)"
	}
	return quoteName(t.Columns[i].Name)
}

// rangeFilter is the WHERE clause for a range. It spells the comparison out
// column by column: the server does not use an index for (a, b) > (x, y).
func rangeFilter(t *change.Table, def *definition, r change.Range) (string, error) {
	var conditions []string
	for side, bound := range []change.Bound{r.After, r.Through} {
		if len(bound) == 0 {
			continue
		}
		if len(bound) != len(def.Paging) {
			return "", reader.ErrChanged
		}
		var alternatives, equal []string
		for i, part := range def.Paging {
			name, c := quoteName(t.Columns[part.Column].Name), &def.Columns[part.Column]
			value, err := literal(t.Columns[part.Column].Kind, c, bound[i])
			if err != nil {
				return "", err
			}
			beyond := compare(name, c, value, (side == 0) != part.Descending)
			alternatives = append(alternatives, strings.Join(append(equal[:i:i], beyond), " AND "))
			equal = append(equal, name+" = "+value)
		}
		if side == 1 {
			alternatives = append(alternatives, strings.Join(equal, " AND "))
		}
		conditions = append(conditions, "("+strings.Join(alternatives, " OR ")+")")
	}
	if len(conditions) == 0 {
		return "", nil
	}
	return " WHERE " + strings.Join(conditions, " AND "), nil
}

func compare(name string, c *column, value string, greater bool) string {
	if c.Labels == nil && greater {
		return name + " > " + value
	} else if c.Labels == nil {
		return name + " < " + value
	}
	// An index on an ENUM serves equality only.
	var members []string
	for n := range int64(len(c.Labels)) + 1 {
		if n != number(value) && n > number(value) == greater {
			members = append(members, strconv.FormatInt(n, 10))
		}
	}
	if len(members) == 0 {
		return "FALSE"
	}
	return name + " IN (" + strings.Join(members, ", ") + ")"
}

var numeral = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)

// literal writes a key's value, as the server sent it, into a statement.
func literal(kind change.Kind, c *column, value []byte) (string, error) {
	switch {
	case kind == change.Bytes:
		return fmt.Sprintf("X'%X'", value), nil
	case c.Plugin != "":
		return quoteText(string(value)), nil
	case kind == change.Text && c.Labels == nil:
		return fmt.Sprintf("CONVERT(X'%X' USING %s) COLLATE %s", value, quoteName(c.Charset), quoteName(c.Collation)), nil
	case kind.Dated():
		return quoteText(string(value)), nil
	case kind == change.Duration:
		return "CAST(" + quoteText(string(value)) + " AS TIME(6))", nil
	case !numeral.Match(value):
		return "", reader.ErrChanged
	}
	return string(value), nil
}
