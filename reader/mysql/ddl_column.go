package mysql

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"millrace/change"
)

// spec is a column as DDL defines it.
type spec struct {
	name, dataType     string
	sizes              []int
	labels             []string
	spelt              bool // some label is given as bytes
	unsigned, zerofill bool
	charset, collation string
	binary             bool // it has the binary collation of its character set
	null, notNull      bool
	generated, virtual bool
	auto               bool
	uses               []string
	initial            constant
	// primary and unique give it an index of its own.
	primary, unique bool
	// key is the foreign key of a REFERENCES clause.
	key *foreignKey
}

// synonyms are the other names of types, longest first where one begins another.
var synonyms = [][2]string{
	{"INTEGER", "int"}, {"INT1", "tinyint"}, {"INT2", "smallint"}, {"INT3", "mediumint"}, {"MIDDLEINT", "mediumint"}, {"INT4", "int"}, {"INT8", "bigint"},
	{"DEC", "decimal"}, {"NUMERIC", "decimal"}, {"FIXED", "decimal"}, {"DOUBLE PRECISION", "double"}, {"FLOAT4", "float"}, {"FLOAT8", "double"},
	{"CHARACTER VARYING", "varchar"}, {"CHAR VARYING", "varchar"}, {"CHARACTER", "char"},
	{"LONG VARBINARY", "mediumblob"}, {"LONG VARCHAR", "mediumtext"}, {"LONG", "mediumtext"},
}

func (p *parser) dataType(s *spec) {
	switch {
	case p.accept("SERIAL"):
		s.dataType, s.unsigned, s.notNull, s.auto, s.unique = "bigint", true, true, true, true
		return
	case p.either("BOOL", "BOOLEAN"):
		s.dataType, s.sizes = "tinyint", []int{1}
		return
	case p.accept("NATIONAL"):
		s.charset = "utf8mb3"
	case p.accept("NVARCHAR") || p.accept("NCHAR", "VARCHAR") || p.accept("NCHAR", "VARYING"):
		s.dataType, s.charset = "varchar", "utf8mb3"
	case p.accept("NCHAR"):
		s.dataType, s.charset = "char", "utf8mb3"
	}
	for _, pair := range synonyms {
		if s.dataType == "" && p.accept(strings.Fields(pair[0])...) {
			s.dataType = pair[1]
		}
	}
	if s.dataType == "" {
		s.dataType = strings.ToLower(p.identifier())
	}
	if s.dataType != "enum" && s.dataType != "set" {
		s.sizes = p.sizes()
		return
	}
	for p.expect("("); len(p.tokens) > 0; {
		label := p.constant()
		if s.labels = append(s.labels, label.text); label.kind != textConstant && label.kind != bytesConstant {
			p.refuse("a label that is not plain text")
		}
		s.spelt = s.spelt || label.kind == bytesConstant
		if !p.accept(",") {
			break
		}
	}
	p.expect(")")
}

// column reads a column's name and definition, up to its position if it is given one.
func (p *parser) column() (s spec) {
	s.name = p.identifier()
	for p.dataType(&s); !p.ended() && !p.at("FIRST", "AFTER", "PARTITION", "REMOVE"); {
		switch {
		case p.accept("UNSIGNED"):
			s.unsigned = true
		case p.accept("ZEROFILL"):
			s.unsigned, s.zerofill = true, true
		case p.accept("CHARACTER", "SET") || p.accept("CHAR", "SET") || p.accept("CHARSET"):
			s.charset = p.setting()
		case p.accept("COLLATE"):
			s.collation = p.setting()
		case p.accept("BYTE"):
			s.charset = "binary"
		case p.accept("ASCII"):
			s.charset = "latin1"
		case p.accept("UNICODE"):
			s.charset = "ucs2"
		case p.accept("SERIAL", "DEFAULT", "VALUE"):
			s.notNull, s.auto, s.unique = true, true, true
		case p.accept("REFERENCES"):
			s.key = new(p.references("", []string{s.name}))
		case p.accept("BINARY"):
			s.binary = true
		case p.accept("NOT", "NULL"):
			s.null, s.notNull = false, true
		case p.accept("NULL"):
			s.null, s.notNull = true, false
		case p.accept("AUTO_INCREMENT"):
			s.auto, s.notNull = true, true
		case p.accept("PRIMARY", "KEY") || p.accept("KEY"):
			s.primary = true
		case p.accept("UNIQUE", "KEY") || p.accept("UNIQUE"):
			s.unique = true
		case p.accept("DEFAULT"):
			s.initial = p.constant()
		case p.accept("ON", "UPDATE"):
			p.next()
			p.skipGroup()
		case p.accept("GENERATED", "ALWAYS", "AS") || p.accept("AS"):
			expression := p.tokens
			if s.generated, s.virtual = true, true; !p.skipGroup() {
				p.refuse(unknownSyntax)
			}
			s.uses = namesIn(expression[:len(expression)-len(p.tokens)])
		case p.either("STORED", "PERSISTENT"):
			s.virtual = false
		case p.accept("CONSTRAINT"):
			if !p.at("CHECK") && p.next().kind != tokenEnd && p.at("REFERENCES") {
				p.refuse("a foreign key")
			}
		case p.accept("CHECK"):
			p.skipGroup()
		case p.either("COMMENT", "SRID", "COLUMN_FORMAT", "STORAGE", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE", "REF_SYSTEM_ID"):
			p.setting()
		case p.either("SIGNED", "VIRTUAL", "VISIBLE", "INVISIBLE", "ENFORCED") || p.accept("NOT", "ENFORCED") || p.accept("NOT", "SECONDARY"):
		default:
			p.refuse("a column attribute that is not understood")
		}
	}
	return s
}

// widths are the display widths of integers, signed and unsigned, where a server shows one.
var widths = map[string][2]int{"tinyint": {4, 3}, "smallint": {6, 5}, "mediumint": {9, 8}, "int": {11, 10}, "bigint": {20, 20}}

var blobSizes = []string{"tiny", "", "medium", "long"}

// declare gives what information_schema would say of a column, in a table of some collation.
func (d *dialect) declare(s spec, tableCollation string) (_ declaration, ok bool) {
	c := declaration{name: s.name, dataType: s.dataType, nullable: !s.notNull, virtual: s.virtual, generated: s.generated, auto: s.auto, uses: s.uses}
	size := func(i, otherwise int) int {
		if i < len(s.sizes) {
			return s.sizes[i]
		}
		return otherwise
	}
	var shown []int
	unit := 1 // the most bytes of a character
	switch {
	case s.dataType == "real" && d.mode&modeRealAsFloat != 0:
		c.dataType = "float"
	case s.dataType == "real":
		c.dataType = "double"
	case s.dataType == "json" && d.mariaDB:
		c.dataType, s.charset, s.collation = "longtext", "", "utf8mb4_bin"
	}
	if plainTypes[c.dataType].kind == change.Text && !plugged(c.dataType) {
		c.collation = d.collationOf(s.charset, s.collation, tableCollation)
		if c.charset = d.charsetOf[c.collation]; s.binary && c.charset != "binary" {
			c.collation = c.charset + "_bin"
		}
		if unit = d.charsets[c.charset].unit; unit == 0 {
			return c, false
		} else if c.charset == "binary" && (s.labels == nil || !d.mariaDB && !d.old) {
			c.dataType, c.charset, c.collation = strings.NewReplacer("char", "binary", "text", "blob").Replace(c.dataType), "", ""
		}
	}
	labels, sure := d.labelsOf(s, c.charset)
	s.labels = labels
	switch name := c.dataType; name {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		if width := widths[name]; s.zerofill || d.mariaDB || name == "tinyint" && size(0, 0) == 1 && !s.unsigned {
			if shown = []int{cmp.Or(size(0, 0), width[0])}; s.unsigned {
				shown[0] = cmp.Or(size(0, 0), width[1])
			}
		}
	case "float", "double":
		if len(s.sizes) == 2 {
			shown = s.sizes
		} else if size(0, 0) > 24 {
			c.dataType = "double"
		}
	case "decimal":
		c.precision, c.scale = cmp.Or(size(0, 0), 10), size(1, 0)
		shown = []int{c.precision, c.scale}
	case "bit":
		c.precision = size(0, 1)
		shown = []int{c.precision}
	case "year":
		if s.unsigned = false; d.mariaDB {
			shown = []int{4}
		}
		if size(0, 4) != 4 {
			return c, false
		}
	case "datetime", "timestamp", "time":
		if c.fraction = size(0, 0); c.fraction > 0 {
			shown = s.sizes
		}
		if name == "timestamp" && !d.explicitTimestamps && !s.null && !s.generated {
			c.nullable = false
		}
	case "char", "varchar", "binary", "varbinary":
		c.octets, shown = size(0, 1)*unit, []int{size(0, 1)}
	case "text", "blob":
		if octets := size(0, 0) * unit; octets > 0 {
			c.dataType = blobSizes[min(3, slices.IndexFunc([]int{1 << 8, 1 << 16, 1 << 24, 1 << 62}, func(most int) bool { return octets < most }))] + name
		}
	case "vector":
		shown = []int{size(0, 2048)}
	case "geometrycollection":
		if !d.mariaDB {
			c.dataType = "geomcollection"
		}
	}
	c.columnType = c.dataType + spell(shown, s)
	// Without strict mode, a VARCHAR that is too long becomes a TEXT.
	return c, c.octets < 1<<16 && sure
}

// labelsOf returns a column's as it keeps them, and whether that is sure.
func (d *dialect) labelsOf(s spec, charset string) (labels []string, sure bool) {
	sure = true
	for _, label := range s.labels {
		if charset == "binary" || charset == "" {
			labels, sure = append(labels, label), sure && (ascii(label) || s.spelt && !utf8.ValidString(label) && !d.mariaDB)
			continue
		}
		plain := ascii(label) && (strings.HasPrefix(charset, "utf8") || charset == "latin1" || charset == "ascii")
		labels, sure = append(labels, strings.TrimRight(label, " ")), sure && d.holds(charset, label) && (plain || !s.spelt)
	}
	return labels, sure
}

// spell is what follows a type's name in the catalog.
func spell(sizes []int, s spec) (text string) {
	var items []string
	for _, n := range sizes {
		items = append(items, fmt.Sprint(n))
	}
	for _, label := range s.labels {
		if !utf8.ValidString(label) {
			items = append(items, fmt.Sprintf("x'%x'", label))
			continue
		}
		items = append(items, "'"+strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`, "\r", `\r`, "\x00", `\0`).Replace(label)+"'")
	}
	if items != nil {
		text = "(" + strings.Join(items, ",") + ")"
	}
	if s.unsigned {
		text += " unsigned"
	}
	if s.zerofill {
		text += " zerofill"
	}
	return text
}
