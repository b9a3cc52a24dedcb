package mysql

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/change"
	"millrace/internal/fuzztest"
)

const everyType = `CREATE TABLE t (id INT PRIMARY KEY, a TINYINT, b MEDIUMINT UNSIGNED, c BIGINT UNSIGNED, d DECIMAL(5,2), e DECIMAL(65,30),
	f FLOAT, g DOUBLE, h BIT(13), i YEAR, j DATE, k TIME(3), l DATETIME(6), m TIMESTAMP(1) NULL, n CHAR(3), o VARCHAR(300), p BINARY(3),
	q BLOB, r ENUM('a', 'b'), s SET('a', 'b'), u JSON, v GEOMETRY, UNIQUE KEY one (a, o(2)))`

// define gives the table that a statement leaves, or nil if that would cost a resync.
func define(t testing.TB, statement string, mode uint64, was *change.Table) *change.Table {
	const collation = "utf8mb4_0900_ai_ci"
	e := effectOf(lex(statement, mode), "app")
	renamedColumns(e.rest)
	d := &draft{parser: &parser{tokens: e.rest, schema: "app"}, name: change.Name{Schema: "app", Table: "t"}, database: collation, dialect: &dialect{
		mariaDB: mode&modeMySQL == 0, mode: mode, client: "utf8mb4", connection: "utf8mb4", engine: "innodb", explicitTimestamps: true,
		repertoire: &repertoire{
			charsetOf: map[string]string{collation: "utf8mb4", "latin1_swedish_ci": "latin1", "binary": "binary"},
			charsets:  map[string]charset{"utf8mb4": {collation, 4}, "latin1": {"latin1_swedish_ci", 1}, "binary": {"binary", 1}},
		},
	}}
	switch e.verb {
	case "CREATE TABLE":
		d.create()
	case "ALTER TABLE", "CREATE INDEX":
		if err := d.load(was); err != nil {
			t.Fatal(err)
		} else if e.verb == "ALTER TABLE" {
			d.alter()
		} else {
			d.add([]index{d.index(e.index, e.unique)}, nil)
		}
	default:
		return nil
	}
	if table := d.table(nil); d.refused == "" {
		return table
	}
	return nil
}

func codecOf(t testing.TB, table *change.Table) *codec {
	def, err := definitionOf(table)
	if err != nil {
		t.Fatal(err)
	}
	c := &codec{schema: table, def: def}
	for i := range def.Columns {
		c.extents = append(c.extents, def.Columns[i].extent())
		c.transcoders = append(c.transcoders, compile(table.Columns[i], &def.Columns[i], fromUTF8, fromLog, i%2 == 0))
	}
	return c
}

// Its seeds are the statements of the cases.
func FuzzDDL(f *testing.F) {
	paths, _ := filepath.Glob("../../testdata/cases/*/*.sql")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for statement := range strings.SplitSeq(string(text), ";\n") {
			if len(statement) < 1000 && (strings.Contains(statement, "TABLE") || strings.Contains(statement, "INDEX")) {
				f.Add(statement, uint64(modeMySQL))
			}
		}
	}
	f.Add("ALTER TABLE t ADD w DATETIME(3) DEFAULT '2001-01-01 01:01:01.5' AFTER a, DROP b, CHANGE d x DECIMAL(9,3) FIRST, MODIFY r ENUM('a', 'b', 'c')", uint64(0))
	f.Add("CREATE TABLE t (a INT, FOREIGN KEY (a) REFERENCES p ON DELETE CASCADE)", uint64(modeMySQL))
	was := define(f, everyType, modeMySQL, nil)
	f.Fuzz(func(t *testing.T, statement string, mode uint64) {
		fuzztest.Bounded(t, len(statement), func() {
			if table := define(t, statement, mode, was); table != nil {
				codecOf(t, table)
				define(t, "ALTER TABLE t ADD z INT", mode, table)
			}
		})
	})
}

func FuzzRows(f *testing.F) {
	c := codecOf(f, define(f, everyType, modeMySQL, nil))
	header, all := []byte{1, 0, 0, 0, 0, 0, 0, 0, 2, 0, byte(len(c.extents))}, []byte{0xff, 0xff, 0xff}
	zeros := make([]byte, len(all))
	for _, e := range c.extents {
		zeros = append(zeros, make([]byte, e.fixed+e.prefix)...)
	}
	f.Add(byte(replication.WRITE_ROWS_EVENTv2), slices.Concat(header, all, zeros))
	f.Add(byte(replication.UPDATE_ROWS_EVENTv2), slices.Concat(header, all, all, zeros, zeros))
	f.Add(byte(replication.PARTIAL_UPDATE_ROWS_EVENT), slices.Concat(header, all, all, zeros, []byte{1, 1}, zeros))
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		fuzztest.Bounded(t, len(body), func() {
			_, _ = parseQuery(replication.EventType(kind), body)
			if _, _, _, ok := rowsKind(replication.EventType(kind)); !ok {
				return
			}
			e, err := parseRows(replication.EventType(kind), slices.Clip(body))
			var before, after image
			var out output
			for images := e.images; err == nil && len(images) > 0 && e.columns == len(c.extents); {
				if e.op == change.UpdateInsert {
					images, err = e.split(images, c, &before, false)
				}
				if err == nil {
					images, err = e.split(images, c, &after, e.op == change.UpdateInsert)
				}
				if err == nil && e.op == change.UpdateInsert {
					after.inherit(&before)
				}
				if err == nil && out.transcode(c.transcoders, after.values) == nil {
					out.Values(c.schema.Columns, nil)
				}
			}
		})
	})
}

func FuzzJSON(f *testing.F) {
	for _, doc := range []string{"0001001400" + "0b0001000b0c00" + "0a" + "000000000000f83f", "0202000a00" + "040100" + "050700", "0ff605" + "05027ffffa", "0f0c08" + "0000000000420eb2"} {
		stored, _ := hex.DecodeString(doc)
		f.Add(stored, []byte("\x00\x04$[0]\x02\x04\x02"))
	}
	f.Fuzz(func(t *testing.T, doc, edits []byte) {
		fuzztest.Bounded(t, len(doc)+len(edits), func() {
			if len(doc) > 0 && doc[0] == jsonPrinted { // which no server sends
				return
			}
			if text, ok := appendJSON(nil, slices.Clip(doc), false); ok && utf8.Valid(text) && !json.Valid(text) {
				t.Errorf("it printed %s", text)
			}
			editJSON(doc, slices.Clip(edits))
		})
	})
}
