package mysql_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
)

// form is how a column's values are compared.
type form int

const (
	asInteger form = iota
	asFloat
	asDecimal
	asText
	asBytes
	asDate
	asDateTime
	asTime
)

// randomColumn is a column type, and a source of SQL values for it.
type randomColumn struct {
	// name is set by the table that has it.
	name    string
	sqlType string
	form    form
	digits  int // after the point
	keyable bool
	value   func() string
}

type generator struct {
	*rand.Rand
	charsets []string
	mariaDB  bool
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) digitString(n int) string {
	var b strings.Builder
	for edge := pick(g, "", "", "0", "9"); b.Len() < n; {
		if b.WriteString(edge); edge == "" || g.IntN(9) == 0 {
			b.WriteString(strconv.Itoa(g.IntN(10)))
		}
	}
	return b.String()[:n]
}

func (g generator) bytes(most int) string {
	b := make([]byte, g.IntN(most+1))
	for i := range b {
		b[i] = pick(g, 0, ' ', 0xff, byte(g.Uint32()))
	}
	return fmt.Sprintf("X'%X'", b)
}

func (g generator) runes(most int) string {
	runes := make([]rune, g.IntN(most+1))
	for i := range runes {
		runes[i] = pick(g, ' ', 'a', 'A', g.Int32N(0x80), g.Int32N(0x500), 0x3041+g.Int32N(80), 0x4e00+g.Int32N(0x5000), 0x1f600+g.Int32N(50))
	}
	return string(runes)
}

func (g generator) text(most int) string { return fmt.Sprintf("_utf8mb4 X'%X'", g.runes(most)) }

func (g generator) double() string {
	v := pick(g, math.Float64frombits(g.Uint64()), g.NormFloat64()*math.Pow10(g.IntN(40)-20), float64(g.IntN(100)))
	if math.IsNaN(v) || math.IsInf(v, 0) {
		v = 0
	}
	return strconv.FormatFloat(v, 'e', -1, 64)
}

func (g generator) date() string {
	return fmt.Sprintf("%04d-%02d-%02d", pick(g, 0, 1, 1582, 1969, 2000, 9999, g.IntN(10000)), pick(g, 2, g.IntN(13)), pick(g, 29, g.IntN(32)))
}

func (g generator) clock(hours, digits int) string {
	return strings.TrimSuffix(fmt.Sprintf("%02d:%02d:%02d.%s", pick(g, 0, g.IntN(hours)), pick(g, 0, g.IntN(60)), pick(g, 0, g.IntN(60)), g.digitString(digits)), ".")
}

func (g generator) document(depth int) string {
	var parts []string
	switch kind := g.IntN(10); {
	case depth == 0 || kind < 2 && depth < 4:
		function := pick(g, "JSON_ARRAY", "JSON_OBJECT")
		for range g.IntN(7) {
			if function == "JSON_OBJECT" {
				parts = append(parts, g.text(4))
			}
			parts = append(parts, g.document(depth+1))
		}
		return function + "(" + strings.Join(parts, ", ") + ")"
	case kind < 5:
		return g.double()
	case kind < 7:
		return strconv.FormatInt(g.Int64()>>g.IntN(64)*pick[int64](g, 1, -1), 10)
	}
	return pick(g, g.text(20), "NULL", "TRUE", pick(g, "", "-")+g.digitString(1+g.IntN(20))+"."+g.digitString(1+g.IntN(20)),
		"TIME '"+g.clock(24, 6)+"'", "REPEAT('x', "+pick(g, "200", "66000")+")")
}

func (g generator) labels(most int) (list string, count int) {
	labels := make([]string, pick(g, 1, 8, 9, 33, most))
	for i := range labels {
		labels[i] = fmt.Sprintf("'%s%d'", pick(g, "", "é", "it''s", `\\`, "(", " "), i)
	}
	return "(" + strings.Join(labels, ",") + ")", len(labels)
}

func (g generator) column() randomColumn {
	digits, charset := g.IntN(7), " CHARACTER SET "+pick(g, g.charsets...)
	switch g.IntN(16) {
	case 0, 1:
		i, unsigned := g.IntN(5), g.IntN(2) == 0
		name, bits := []string{"TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"}[i], []int{8, 16, 24, 32, 64}[i]
		if unsigned {
			name += pick(g, " UNSIGNED", " ZEROFILL")
		}
		return randomColumn{"", name, asInteger, 0, true, func() string {
			v := pick(g, 0, math.MaxUint64, 1<<63, 1<<63-1, g.Uint64(), g.Uint64())
			if unsigned {
				return strconv.FormatUint(v>>(64-bits), 10)
			}
			return strconv.FormatInt(int64(v)>>(64-bits), 10)
		}}
	case 2:
		bits := pick(g, 1, 8, 63, 64, 1+g.IntN(64))
		return randomColumn{"", fmt.Sprintf("BIT(%d)", bits), asInteger, 0, true, func() string { return strconv.FormatUint(g.Uint64()>>(64-bits), 10) }}
	case 3:
		return randomColumn{"", "YEAR", asInteger, 0, true, func() string { return strconv.Itoa(pick(g, 0, 1901, 2155, 1901+g.IntN(255))) }}
	case 4:
		return randomColumn{"", pick(g, "FLOAT", "DOUBLE", "FLOAT(7,3)", "DOUBLE UNSIGNED"), asFloat, 0, true, g.double}
	case 5, 6:
		precision := pick(g, 4, 9, 18, 38, 1+g.IntN(65), 1+g.IntN(65))
		scale := g.IntN(min(precision, 30) + 1)
		return randomColumn{"", fmt.Sprintf("DECIMAL(%d,%d)%s", precision, scale, pick(g, "", "", " ZEROFILL")), asDecimal, scale, true, func() string {
			return "'" + pick(g, "", "-") + "0" + g.digitString(pick(g, precision-scale, g.IntN(precision-scale+1))) + "." + g.digitString(scale) + "'"
		}}
	case 7:
		return randomColumn{"", "DATE", asDate, 0, true, func() string { return "'" + g.date() + "'" }}
	case 8:
		return randomColumn{"", fmt.Sprintf("DATETIME(%d)", digits), asDateTime, digits, true, func() string { return "'" + g.date() + " " + g.clock(24, digits) + "'" }}
	case 9:
		return randomColumn{"", fmt.Sprintf("TIMESTAMP(%d)", digits), asDateTime, digits, true, func() string {
			return pick(g, "0", fmt.Sprintf("'%d-0%d-1%d %s'", 1970+g.IntN(68), 1+g.IntN(9), g.IntN(10), g.clock(24, digits)), "'2038-01-19 03:14:07'")
		}}
	case 10:
		return randomColumn{"", fmt.Sprintf("TIME(%d)", digits), asTime, digits, true, func() string { return "'" + pick(g, "", "-") + g.clock(838, digits) + "'" }}
	case 11, 12:
		length := pick(g, 1, 20, 64, 86, 255)
		name := pick(g, fmt.Sprintf("CHAR(%d)", length), fmt.Sprintf("VARCHAR(%d)", length), pick(g, "TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT"))
		return randomColumn{"", name + charset + pick(g, "", " BINARY"), asText, 0, length < 100 && strings.Contains(name, "CHAR"), func() string { return g.text(min(length, 60)) }}
	case 13:
		length := pick(g, 1, 16, 255)
		name := pick(g, fmt.Sprintf("BINARY(%d)", length), fmt.Sprintf("VARBINARY(%d)", length+1), pick(g, "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB"))
		return randomColumn{"", name, asBytes, 0, strings.Contains(name, "BINARY"), func() string { return g.bytes(length) }}
	case 14:
		if g.IntN(2) == 0 {
			list, count := g.labels(300)
			return randomColumn{"", "ENUM" + list + pick(g, "", " CHARACTER SET latin1"), asText, 0, true, func() string { return strconv.Itoa(g.IntN(count + 1)) }}
		}
		list, count := g.labels(64)
		return randomColumn{"", "SET" + list, asText, 0, true, func() string { return strconv.FormatUint(g.Uint64()>>(64-count), 10) }}
	}
	if g.mariaDB && g.IntN(2) == 0 {
		name, size := pick(g, "UUID", "INET6", "INET4"), 16
		if name == "INET4" {
			size = 4
		}
		return randomColumn{"", name, asText, 0, true, func() string {
			b := make([]byte, size)
			for i := 0; i < size; i += 2 {
				copy(b[i:], pick(g, "\x00\x00", "\x00\x00", "\xff\xff", "\x10\x00", string([]byte{byte(g.Uint32()), byte(g.Uint32())})))
			}
			if name == "UUID" { // or the server would refuse most
				b[6], b[8] = b[6]&0x7f, b[8]|0x80
			}
			return fmt.Sprintf("X'%X'", b)
		}}
	}
	if g.IntN(4) == 0 {
		return randomColumn{"", "GEOMETRY", asBytes, 0, false, func() string { return fmt.Sprintf("LINESTRING(POINT(%s, 1), POINT(2, 3))", g.double()) }}
	}
	if g.mariaDB { // where JSON is text
		return randomColumn{"", "JSON", asText, 0, false, func() string { return "JSON_ARRAY(" + g.text(9) + ")" }}
	}
	return randomColumn{"", "JSON", asText, 0, false, func() string { return g.document(0) }}
}

// randomTable has columns c0, c1... of which the first few are its key.
type randomTable struct {
	name    string
	columns []randomColumn
	key     int
}

func (g generator) table(name string) randomTable {
	t := randomTable{name: name, key: g.IntN(4)}
	for width := t.key + 1 + g.IntN(16); len(t.columns) < width; {
		if c := g.column(); c.keyable || len(t.columns) >= t.key {
			c.name = fmt.Sprint("c", len(t.columns))
			t.columns = append(t.columns, c)
		}
	}
	return t
}

func (g generator) create(t randomTable) string {
	var parts, key []string
	for i, c := range t.columns {
		null := " NULL"
		if i < t.key {
			null, key = " NOT NULL", append(key, fmt.Sprintf("c%d%s", i, pick(g, "", " DESC")))
		}
		parts = append(parts, fmt.Sprintf("c%d %s%s", i, c.sqlType, null))
	}
	if t.key > 0 {
		parts = append(parts, pick(g, "PRIMARY KEY (", "UNIQUE (")+strings.Join(key, ", ")+")")
	}
	return "CREATE TABLE " + t.name + " (" + strings.Join(parts, ", ") + ")"
}

// change is a statement that inserts, updates or deletes a few rows.
func (g generator) change(t randomTable) string {
	some := fmt.Sprintf(" WHERE RAND(%d) < 0.3 LIMIT 3", g.Uint32())
	switch g.IntN(5) {
	case 0:
		return "DELETE FROM " + t.name + some
	case 1, 2:
		i := g.IntN(len(t.columns))
		return fmt.Sprintf("UPDATE IGNORE %s SET c%d = %s%s", t.name, i, t.columns[i].value(), some)
	}
	rows := make([]string, 1+g.IntN(8))
	for r := range rows {
		values := make([]string, len(t.columns))
		for i, c := range t.columns {
			if values[i] = c.value(); i >= t.key && g.IntN(8) == 0 {
				values[i] = "NULL"
			}
		}
		rows[r] = "(" + strings.Join(values, ", ") + ")"
	}
	return "INSERT IGNORE INTO " + t.name + " VALUES " + strings.Join(rows, ", ")
}
