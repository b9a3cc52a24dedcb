package mysql

import (
	"encoding/hex"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
)

// parseLabels reads the labels out of a column type such as enum('a','b').
func parseLabels(columnType string) (labels []string) {
	tokens := lex(columnType, 0)
	for i, t := range tokens {
		if t.kind != tokenString {
			continue
		}
		label := t.text
		if raw, err := hex.DecodeString(label); err == nil && tokens[i-1].is("X") {
			label = string(raw)
		}
		labels = append(labels, label)
	}
	return labels
}

func (c *column) setLabel(i int, label string) {
	if c.Labels[i] = new(string(validText(nil, []byte(label)))); *c.Labels[i] == label {
		return
	} else if c.Bytes == nil {
		c.Bytes = map[int][]byte{}
	}
	c.Bytes[i] = []byte(label)
}

// appendLabel appends the bytes of one, counting from 0. It reports whether that is known.
func (c *column) appendLabel(to []byte, i uint64) ([]byte, bool) {
	switch {
	case i >= uint64(len(c.Labels)) || c.Labels[i] == nil:
		return to, false
	case c.Bytes[int(i)] != nil:
		return append(to, c.Bytes[int(i)]...), true
	}
	return append(to, *c.Labels[i]...), true
}

// labelBytes is the size of a value of an ENUM or SET with that many labels.
func labelBytes(code byte, labels int) int {
	switch {
	case code == proto.MYSQL_TYPE_ENUM && labels > 255:
		return 2
	case code == proto.MYSQL_TYPE_ENUM:
		return 1
	case labels > 32:
		return 8
	}
	return (labels + 7) / 8
}

// learnLabels mends the labels that the catalog may have garbled: MySQL shows
// every character beyond U+FFFF there as a question mark, and MariaDB some bytes of a binary label. Only a row that holds
// such a label tells what it is. One that no row holds stays unknown, and its
// first use leads to a resync.
func learnLabels(c *conn, table change.Name, name string, col *column) error {
	if !slices.Contains([]string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030", "binary"}, col.Charset) { // MySQL spells binary labels out, and gives them no character set
		return nil
	}
	text := "CONVERT(" + quoteName(name) + " USING utf8mb4)"
	if col.Charset == "binary" {
		text = quoteName(name)
	}
	value := "CAST(" + quoteName(name) + " AS UNSIGNED)"
	for i, label := range col.Labels {
		if !strings.Contains(*label, "?") && (!strings.ContainsRune(*label, utf8.RuneError) || col.Bytes[i] != nil || col.Charset != "binary") {
			continue
		}
		holds := fmt.Sprintf("%s = %d", value, i+1)
		if col.Type == proto.MYSQL_TYPE_SET {
			holds = fmt.Sprintf("%s & %d", value, uint64(1)<<i)
		}
		rows, err := c.query(fmt.Sprintf("SELECT %s, %s FROM %s WHERE %s LIMIT 1", text, value, quoteTable(table), holds))
		if err != nil {
			return err
		}
		if col.Labels[i] = nil; len(rows) == 0 {
			continue
		}
		text := rows[0][0]
		if col.Type == proto.MYSQL_TYPE_SET {
			members, _ := strconv.ParseUint(rows[0][1], 10, 64)
			parts := strings.Split(text, ",")
			// Counted from the end, since an empty label in front leaves no comma.
			text = parts[max(0, len(parts)-bits.OnesCount64(members>>i))]
		}
		col.setLabel(i, text)
	}
	return nil
}
