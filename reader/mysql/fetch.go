package mysql

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/avro"
	"millrace/change"
	"millrace/reader"
)

// maxFilter keeps a statement well under the smallest max_allowed_packet that servers come with.
const maxFilter = 1 << 20

// Fetch implements reader.Scanner.
func (s *Source) Fetch(ctx context.Context, t *change.Table, keys []avro.Values, wanted []int, emit func(*avro.Row) error) error {
	def, err := definitionOf(t)
	if err != nil {
		return err
	}
	for len(keys) > 0 {
		var filter strings.Builder
		for separator := " WHERE "; len(keys) > 0 && filter.Len() < maxFilter; keys, separator = keys[1:], " OR " {
			conditions := make([]string, len(t.Key))
			for i, at := range t.Key {
				if conditions[i], err = equals(t.Columns[at], &def.Columns[at], keys[0][i]); err != nil {
					return err
				}
			}
			filter.WriteString(separator + strings.Join(conditions, " AND "))
		}
		if err := s.scan(ctx, t, wanted, filter.String(), emit); err != nil {
			return err
		}
	}
	return nil
}

// equals is a condition that holds for a value, and that an index can serve.
func equals(public change.Column, c *column, v avro.Value) (string, error) {
	name, original := quoteName(public.Name), string(v.Original)
	switch {
	case v.IsNull() && original == "":
		return name + " IS NULL", nil
	case v.IsNull() && strings.Trim(original, "0-:. ") == "":
		return name + " = 0", nil
	case v.IsNull(): // which the server would not take for a date
		return "CAST(" + name + " AS CHAR) = " + quoteText(original), nil
	}
	text := v.Text(public.Type)
	switch kind := public.Kind; {
	case c.Labels != nil:
		return name + " IN (" + labelNumbers(c, text) + ")", nil
	case c.Plugin != "":
		text = quoteText(text)
	case kind == change.Text && original != "":
		if _, err := hex.DecodeString(strings.TrimPrefix(original, "0x")); err != nil {
			return "", reader.ErrChanged
		}
		return "HEX(" + name + ") = '" + strings.ToUpper(strings.TrimPrefix(original, "0x")) + "'", nil
	case kind == change.Text:
		text = fmt.Sprintf("CONVERT(_utf8mb4 X'%X' USING %s) COLLATE %s", text, quoteName(c.Charset), quoteName(c.Collation))
	case kind == change.Bytes:
		data, _ := base64.StdEncoding.DecodeString(text) // it was just encoded
		text = fmt.Sprintf("X'%X'", data)
	case kind.Dated():
		text = quoteText(strings.TrimSuffix(strings.Replace(text, "T", " ", 1), "Z"))
	case kind == change.Duration:
		d := time.Duration(number(text)) * time.Microsecond
		clock := civil{hour: int(d.Abs() / time.Hour), minute: int(d.Abs()/time.Minute) % 60, second: int(d.Abs()/time.Second) % 60, micro: int(d.Abs()/time.Microsecond) % 1e6}
		text = "CAST('" + text[:strings.IndexByte(text, '-')+1] + string(clock.appendClock(nil, 6)) + "' AS TIME(6))"
	case kind == change.Float || kind == change.Double:
		if !strings.Contains(text, "e") {
			text += "e0"
		}
		if c.rounds(public) { // whose own comparison rounds
			name += " + 0e0"
		}
	}
	return name + " = " + text, nil
}

// labelNumbers are those of an ENUM or SET that give some text. An empty label can be in a value without showing.
func labelNumbers(c *column, text string) string {
	var bits, empty uint64
	numbers, members := []string{"0"}, strings.Split(text, ",")
	for i, label := range c.Labels {
		switch {
		case label == nil:
		case c.Type == proto.MYSQL_TYPE_ENUM && *label == text:
			numbers = append(numbers, strconv.Itoa(i+1))
		case c.Type == proto.MYSQL_TYPE_ENUM:
		case *label == "":
			empty |= 1 << i
		case slices.Contains(members, *label):
			bits |= 1 << i
		}
	}
	if c.Type == proto.MYSQL_TYPE_SET {
		// Some servers compare a SET as a signed number, and some as an unsigned one.
		return fmt.Sprintf("%d, %d, %d, %d", bits, bits|empty, int64(bits), int64(bits|empty))
	} else if text != "" && len(numbers) > 1 {
		numbers = numbers[1:]
	}
	return strings.Join(numbers, ", ")
}
