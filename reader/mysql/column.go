package mysql

import (
	"encoding/json"
	"fmt"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
)

// definition is what change.Table.Source holds for a MySQL table.
type definition struct {
	Columns []column `json:"columns"`
	// Places is nil unless the table has more columns, which the account may not read. It then has the place of each one here among all.
	Places []int `json:"places,omitempty"`
	// Hidden are those of the other columns that the settings name, in lower case.
	Hidden []string `json:"hidden,omitempty"`
	// Paging is the key, as far as a backfill can divide by it.
	Paging []keyPart `json:"paging,omitempty"`
	// Engine is in lower case.
	Engine    string       `json:"engine"`
	Collation string       `json:"collation"`
	Indexes   []index      `json:"indexes,omitempty"`
	Keys      []foreignKey `json:"foreign_keys,omitempty"`
	// Above are the foreign keys through which a change can come to this table's parents.
	Above []link `json:"above,omitempty"`
	// Partitions is nil unless it is known which rows each partition holds.
	Partitions *partitions `json:"partitions,omitempty"`
}

type keyPart struct {
	Column     int  `json:"column"`
	Descending bool `json:"descending,omitempty"`
}

// column says how a column's values are stored.
type column struct {
	// Type and Meta are what a table map must say of it, except that ENUM and
	// SET stand for themselves and the length of a CHAR is plain.
	Type      byte   `json:"type"`
	Meta      int    `json:"meta,omitempty"`
	Unsigned  bool   `json:"unsigned,omitempty"`
	Charset   string `json:"charset,omitempty"`
	Collation string `json:"collation,omitempty"`
	// Labels are an ENUM's or SET's. One that could not be learned is nil.
	Labels []*string `json:"labels,omitempty"`
	// Bytes has, by their places, the labels that are not UTF-8.
	Bytes map[int][]byte `json:"bytes,omitempty"`
	// Plugin is the name of a plugged type.
	Plugin string `json:"plugin,omitempty"`

	Nullable  bool `json:"nullable,omitempty"`
	Generated bool `json:"generated,omitempty"`
	Auto      bool `json:"auto,omitempty"`
	// Uses are the names in a generated column's expression, in lower case.
	Uses []string `json:"uses,omitempty"`
}

func definitionOf(t *change.Table) (*definition, error) {
	var d definition
	if err := json.Unmarshal(t.Source, &d); err != nil || len(d.Columns) != len(t.Columns) {
		return nil, fmt.Errorf("the stored schema of %s is not a MySQL table's", t.Name)
	}
	return &d, nil
}

// declaration is a column as information_schema.columns gives it.
type declaration struct {
	name, dataType, columnType string
	charset, collation         string
	octets, precision, scale   int
	fraction, place            int
	nullable, virtual          bool
	generated, auto            bool
	uses                       []string
}

// plainTypes are the types whose name says all.
var plainTypes = map[string]struct {
	kind change.Kind
	code byte
	meta int
}{
	"tinyint":    {change.Int32, proto.MYSQL_TYPE_TINY, 0},
	"smallint":   {change.Int32, proto.MYSQL_TYPE_SHORT, 0},
	"mediumint":  {change.Int32, proto.MYSQL_TYPE_INT24, 0},
	"int":        {change.Int32, proto.MYSQL_TYPE_LONG, 0},
	"bigint":     {change.Int64, proto.MYSQL_TYPE_LONGLONG, 0},
	"year":       {change.Int32, proto.MYSQL_TYPE_YEAR, 0},
	"bit":        {change.Int64, proto.MYSQL_TYPE_BIT, 0},
	"float":      {change.Float, proto.MYSQL_TYPE_FLOAT, 4},
	"double":     {change.Double, proto.MYSQL_TYPE_DOUBLE, 8},
	"decimal":    {change.Decimal, proto.MYSQL_TYPE_NEWDECIMAL, 0},
	"date":       {change.Date, proto.MYSQL_TYPE_DATE, 0},
	"datetime":   {change.DateTime, proto.MYSQL_TYPE_DATETIME2, 0},
	"timestamp":  {change.Timestamp, proto.MYSQL_TYPE_TIMESTAMP2, 0},
	"time":       {change.Duration, proto.MYSQL_TYPE_TIME2, 0},
	"char":       {change.Text, proto.MYSQL_TYPE_STRING, 0},
	"varchar":    {change.Text, proto.MYSQL_TYPE_VARCHAR, 0},
	"tinytext":   {change.Text, proto.MYSQL_TYPE_BLOB, 1},
	"text":       {change.Text, proto.MYSQL_TYPE_BLOB, 2},
	"mediumtext": {change.Text, proto.MYSQL_TYPE_BLOB, 3},
	"longtext":   {change.Text, proto.MYSQL_TYPE_BLOB, 4},
	"enum":       {change.Text, proto.MYSQL_TYPE_ENUM, 0},
	"set":        {change.Text, proto.MYSQL_TYPE_SET, 0},
	"uuid":       {change.Text, proto.MYSQL_TYPE_STRING, 16},
	"inet4":      {change.Text, proto.MYSQL_TYPE_STRING, 4},
	"inet6":      {change.Text, proto.MYSQL_TYPE_STRING, 16},
	"json":       {change.JSON, proto.MYSQL_TYPE_JSON, 4},
	"binary":     {change.Bytes, proto.MYSQL_TYPE_STRING, 0},
	"varbinary":  {change.Bytes, proto.MYSQL_TYPE_VARCHAR, 0},
	"tinyblob":   {change.Bytes, proto.MYSQL_TYPE_BLOB, 1},
	"blob":       {change.Bytes, proto.MYSQL_TYPE_BLOB, 2},
	"mediumblob": {change.Bytes, proto.MYSQL_TYPE_BLOB, 3},
	"longblob":   {change.Bytes, proto.MYSQL_TYPE_BLOB, 4},
	"vector":     {change.Bytes, proto.MYSQL_TYPE_VECTOR, 4},
	"geometry":   {change.Bytes, proto.MYSQL_TYPE_GEOMETRY, 4},
}

// resolve gives a declared column's kind and storage.
func (d declaration) resolve() (change.Column, column, error) {
	name := d.dataType
	switch strings.TrimPrefix(name, "multi") {
	case "point", "linestring", "polygon", "geomcollection", "geometrycollection":
		name = "geometry"
	}
	plain, ok := plainTypes[name]
	if !ok {
		return change.Column{}, column{}, &change.Problem{
			Cause: fmt.Sprintf("column %s has the type %s, which Millrace cannot read", d.name, d.columnType),
			Fix:   "exclude the table",
		}
	}
	public := change.Column{Name: d.name, Type: change.Type{Kind: plain.kind}, SourceType: d.columnType, Virtual: d.virtual}
	c := column{Type: plain.code, Meta: plain.meta, Nullable: d.nullable, Generated: d.generated, Auto: d.auto, Uses: d.uses}
	if plugged(name) {
		c.Plugin = name
		return public, c, nil
	}
	switch plain.kind {
	case change.Text:
		c.Charset, c.Collation = modern(d.charset), modern(d.collation)
	case change.Int32, change.Int64, change.Float, change.Double, change.Decimal:
		c.Unsigned = strings.Contains(d.columnType, " unsigned")
	}
	switch c.Type {
	case proto.MYSQL_TYPE_LONG:
		if c.Unsigned {
			public.Kind = change.Int64
		}
	case proto.MYSQL_TYPE_LONGLONG:
		if c.Unsigned {
			public.Kind = change.Uint64
		}
	case proto.MYSQL_TYPE_BIT:
		if c.Meta = d.precision/8<<8 | d.precision%8; d.precision == 64 {
			public.Kind = change.Bits64
		}
	case proto.MYSQL_TYPE_NEWDECIMAL:
		c.Meta, public.Precision, public.Scale = d.precision<<8|d.scale, d.precision, d.scale
	case proto.MYSQL_TYPE_DATETIME2, proto.MYSQL_TYPE_TIMESTAMP2, proto.MYSQL_TYPE_TIME2:
		c.Meta = d.fraction
	case proto.MYSQL_TYPE_STRING, proto.MYSQL_TYPE_VARCHAR:
		c.Meta = d.octets
	case proto.MYSQL_TYPE_ENUM, proto.MYSQL_TYPE_SET:
		for i, label := range parseLabels(d.columnType) {
			c.Labels = append(c.Labels, nil)
			c.setLabel(i, label)
		}
		c.Meta = labelBytes(c.Type, len(c.Labels))
	}
	return public, c, nil
}

// pageable reports whether a literal can stand for a value of the column
// exactly, and compares with the others as the index sorts them.
func (c *column) pageable() bool {
	switch c.Type {
	case proto.MYSQL_TYPE_FLOAT, proto.MYSQL_TYPE_DOUBLE, proto.MYSQL_TYPE_SET, proto.MYSQL_TYPE_BIT,
		proto.MYSQL_TYPE_BLOB, proto.MYSQL_TYPE_GEOMETRY:
		return false
	}
	return true
}
