package mysql

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
)

// draft is a table while a statement defines it. Nothing here asks the server:
// the log may be read long after, so a schema and a statement must give the next schema.
// Whatever could have another effect than the one worked out is refused, and costs a resync.
type draft struct {
	*parser
	*dialect
	name change.Name
	// def has no columns until the end.
	def    definition
	fields []field
	// origins has an entry for each field.
	origins []change.Origin
	// database is the default collation of the table's schema.
	database string

	// empty is true if the table has no rows, and rewritten if it would have changed them in a way that is not known.
	empty, rewritten bool

	// recomputes is true if it may give stored columns other values, and exchanges if it trades rows with another table.
	recomputes, exchanges bool
	// loss says which rows go with some partitions.
	loss *loss

	charset, collation string // as its options give them
	namesEngine        bool
	lastKey            int // the highest number in the name of a foreign key
}

// rewrites refuses the statement, unless there is no row for it to change.
func (d *draft) rewrites(what string) {
	if d.rewritten = true; !d.empty {
		d.refuse(what)
	}
}

// engines are those that hold what they are given.
var engines = []string{"innodb", "myisam", "aria", "memory"}

// option reads one option of a table, if one comes next.
func (d *draft) option() bool {
	rest := d.tokens
	d.accept("DEFAULT")
	switch {
	case d.accept("CHARACTER", "SET") || d.accept("CHAR", "SET") || d.accept("CHARSET"):
		d.charset = d.setting()
	case d.accept("COLLATE"):
		d.collation = d.setting()
	case d.accept("ENGINE"):
		// The server may put its default in the place of one that it lacks.
		engine := d.setting()
		made := d.fields == nil && d.mode&modeExactEngine != 0 && (engine == "archive" || engine == "csv")
		if !made && !slices.Contains(engines, engine) || engine == "aria" && !d.mariaDB || d.def.Keys != nil && engine != "innodb" {
			d.refuse("another engine")
		}
		d.def.Engine, d.namesEngine = engine, true
	case d.either("AUTO_INCREMENT", "AUTOEXTEND_SIZE", "AVG_ROW_LENGTH", "CHECKSUM", "COMMENT", "COMPRESSION", "DELAY_KEY_WRITE", "ENCRYPTED", "ENCRYPTION",
		"ENGINE_ATTRIBUTE", "KEY_BLOCK_SIZE", "MAX_ROWS", "MIN_ROWS", "PACK_KEYS", "PAGE_CHECKSUM", "PAGE_COMPRESSED", "ROW_FORMAT", "SECONDARY_ENGINE",
		"STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES", "STORAGE", "TABLESPACE", "TRANSACTIONAL", "CONNECTION", "ENCRYPTION_KEY_ID",
		"INSERT_METHOD", "PAGE_COMPRESSION_LEVEL", "PASSWORD", "SECONDARY_ENGINE_ATTRIBUTE", "TABLE_CHECKSUM") || d.accept("DATA", "DIRECTORY") || d.accept("INDEX", "DIRECTORY"):
		d.setting()
	case d.mariaDB && d.peek().kind == tokenName && len(d.tokens) > 1 && d.tokens[1].is("="): // one of the engine's own, as a dump has it
		d.next()
		d.setting()
	default:
		d.tokens = rest
		return false
	}
	return true
}

// settleOptions gives the table the collation that its options ask for.
func (d *draft) settleOptions() {
	if d.def.Collation = d.collationOf(d.charset, d.collation, d.def.Collation); d.charsetOf[d.def.Collation] == "" {
		d.refuse("an unknown collation")
	}
}

var constraintWords = []string{"CONSTRAINT", "PRIMARY", "UNIQUE", "KEY", "INDEX", "FULLTEXT", "SPATIAL", "FOREIGN", "CHECK"}

// constraint reads an index, a foreign key or a check.
func (d *draft) constraint() (added []index, keys []foreignKey) {
	var symbol, name string
	if d.accept("CONSTRAINT") && !d.at("PRIMARY", "UNIQUE", "FOREIGN", "CHECK") {
		symbol = d.identifier()
	}
	if d.accept("CHECK") {
		d.skipItem()
		return nil, nil
	}
	kind := d.peek()
	d.either("PRIMARY", "UNIQUE", "FULLTEXT", "SPATIAL", "FOREIGN")
	d.either("KEY", "INDEX")
	optional := d.accept("IF", "NOT", "EXISTS")
	if !d.at("(", "USING") {
		name = d.identifier()
	}
	if optional && (kind.is("FOREIGN") || !d.isNew(name, kind.is("UNIQUE") || kind.is("PRIMARY"))) {
		if d.skipItem(); kind.is("FOREIGN") && d.keyAt(cmp.Or(symbol, name)) < 0 {
			d.refuse("a foreign key that may be there")
		}
		return nil, nil
	}
	if !kind.is("FOREIGN") {
		i := d.index(cmp.Or(name, symbol), kind.is("UNIQUE") || kind.is("PRIMARY"))
		if kind.is("PRIMARY") {
			i.Name = primary
		}
		return []index{i}, nil
	}
	if d.mariaDB {
		symbol = cmp.Or(symbol, name)
	}
	// A parent is in the table's schema, unless the statement says.
	session := d.schema
	d.schema = d.name.Schema
	key := d.foreignKey(symbol)
	d.schema = session
	return nil, []foreignKey{key}
}

// isNew reports whether an index is added that is to be only if its name is free. One that the server made by itself may have that name.
func (d *draft) isNew(name string, unique bool) bool {
	if d.indexAt(name) < 0 && unique && (name == "" || d.def.Keys != nil) {
		d.refuse("an index that may be there")
	}
	return d.indexAt(name) < 0
}

// index reads from after an index's name to its end.
func (d *draft) index(name string, unique bool) index {
	i := index{Name: name, Unique: unique}
	using := func() {
		if d.accept("USING") {
			i.Hash = d.next().is("HASH") && d.mariaDB && unique
		}
	}
	using()
	for d.expect("("); len(d.tokens) > 0; {
		var part indexPart
		if !d.skipGroup() {
			part.Column = d.identifier()
			part.Prefix = d.skipGroup()
		}
		part.Descending = d.at("DESC")
		d.either("ASC", "DESC")
		if i.Parts = append(i.Parts, part); !d.accept(",") {
			break
		}
	}
	for d.expect(")"); !d.ended() && !d.at("PARTITION", "REMOVE"); {
		if d.at("USING") {
			using()
		} else {
			d.next()
		}
	}
	return i
}

func (s spec) indexes() (own []index) {
	parts := []indexPart{{Column: s.name}}
	if s.primary {
		own = append(own, index{Name: primary, Unique: true, Parts: parts})
	}
	if s.unique {
		own = append(own, index{Unique: true, Parts: parts})
	}
	return own
}

// keysOf returns the foreign key that a column's definition makes, if it does.
func (d *draft) keysOf(s spec) []foreignKey {
	if s.key == nil || !d.inlineKeys {
		return nil
	} else if d.schema != d.name.Schema && s.key.Parent.Schema == d.schema { // the statement may or may not have named that schema
		d.refuse("a foreign key")
	}
	return []foreignKey{*s.key}
}

func (d *draft) indexAt(name string) int {
	return slices.IndexFunc(d.def.Indexes, func(i index) bool { return strings.EqualFold(i.Name, name) })
}

func (d *draft) fieldAt(name string) int {
	return slices.IndexFunc(d.fields, func(f field) bool { return strings.EqualFold(f.public.Name, name) })
}

// maxKey is the longest that MariaDB keeps in order.
const maxKey = 3072

// add names indexes and foreign keys as the server does, and adds them.
func (d *draft) add(indexes []index, keys []foreignKey) {
	for _, i := range indexes {
		length := 0
		for p := range i.Parts {
			part := &i.Parts[p]
			if at := d.fieldAt(part.Column); at >= 0 {
				c := &d.fields[at].stored
				if part.Column = d.fields[at].public.Name; !part.Prefix && c.Type == proto.MYSQL_TYPE_BLOB {
					length += maxKey + 1
				} else if !part.Prefix && c.Type == proto.MYSQL_TYPE_VARCHAR {
					length += c.Meta
				}
			}
		}
		i.Hash = (i.Hash || d.mariaDB && i.Unique && length > maxKey) && i.Name != primary || d.def.Engine == "memory"
		if i.Name == "" && i.Parts != nil {
			base := cmp.Or(i.Parts[0].Column, "functional_index")
			i.Name = base
			for n := 2; d.indexAt(i.Name) >= 0 || strings.EqualFold(i.Name, primary); n++ {
				i.Name = base + "_" + strconv.Itoa(n)
			}
		}
		d.def.Indexes = append(d.def.Indexes, i)
	}
	for _, key := range keys {
		if key.Name == "" {
			d.lastKey++
			key.Name = d.name.Table + keyInfix + strconv.Itoa(d.lastKey)
		}
		if d.def.Engine == "innodb" { // no other has them
			d.def.Keys = append(d.def.Keys, key)
		}
	}
	if at := d.indexAt(primary); at >= 0 {
		for _, part := range d.def.Indexes[at].Parts {
			if i := d.fieldAt(part.Column); i >= 0 {
				d.fields[i].stored.Nullable = false
			}
		}
	}
}

// keyInfix is in the names that the server gives foreign keys.
const keyInfix = "_ibfk_"

func (d *draft) field(s spec) field {
	declared, ok := d.declare(s, d.def.Collation)
	public, stored, err := declared.resolve()
	if !ok || err != nil {
		d.refuse("a column's type")
	}
	return field{public, stored}
}

// create reads from the bracket after the table's name.
func (d *draft) create() {
	var specs []spec
	var indexes []index
	var keys []foreignKey
	for d.expect("("); len(d.tokens) > 0; {
		if d.at(constraintWords...) {
			moreIndexes, moreKeys := d.constraint()
			indexes, keys = append(indexes, moreIndexes...), append(keys, moreKeys...)
		} else {
			s := d.column()
			specs, indexes, keys = append(specs, s), append(indexes, s.indexes()...), append(keys, d.keysOf(s)...)
		}
		if !d.accept(",") {
			break
		}
	}
	d.expect(")")
	d.def.Engine, d.def.Collation = d.engine, d.database
	for d.option() {
		d.accept(",")
	}
	d.partitioning()
	d.accept("START", "TRANSACTION")
	d.end()
	d.settleOptions()
	for _, s := range specs {
		d.fields = append(d.fields, d.field(s))
	}
	d.add(indexes, keys)
}

// partitioning reads a PARTITION BY, which moves no row out of the table.
func (d *draft) partitioning() {
	if !d.accept("PARTITION", "BY") {
		return
	}
	if slices.ContainsFunc(d.tokens, func(t token) bool { return t.is("SELECT") || t.is("SYSTEM_TIME") || t.is("TABLE") }) {
		d.refuse(unknownSyntax)
	}
	d.def.Partitions, d.tokens = readPartitions(d.tokens, d.unixTime), nil
}

func (d *draft) end() {
	if d.accept(";"); len(d.tokens) > 0 {
		d.refuse(unknownSyntax)
	}
}

// load begins with a table that is there.
func (d *draft) load(t *change.Table) error {
	def, err := definitionOf(t)
	if err != nil {
		return err
	}
	if def.Places != nil {
		d.refuse("columns that the account may not read")
	}
	d.def, d.origins = *def, change.Unmoved(len(t.Columns))
	for i := range t.Columns {
		d.fields = append(d.fields, field{t.Columns[i], def.Columns[i]})
	}
	for _, key := range def.Keys {
		if suffix, ok := strings.CutPrefix(key.Name, t.Name.Table+keyInfix); ok {
			d.lastKey = max(d.lastKey, int(number(suffix)))
		}
	}
	return nil
}

// rename gives the table another name, as the foreign keys that were named after it get one.
func (d *draft) rename(to change.Name) {
	for i, key := range d.def.Keys {
		if suffix, ok := strings.CutPrefix(key.Name, d.name.Table+keyInfix); ok {
			d.def.Keys[i].Name = to.Table + keyInfix + suffix
		}
	}
	d.name = to
}

// table is the finished schema.
func (d *draft) table(logical []string) *change.Table {
	t, def := &change.Table{Name: d.name}, d.def
	def.Columns = nil
	for _, f := range d.fields {
		t.Columns, def.Columns = append(t.Columns, f.public), append(def.Columns, f.stored)
	}
	if chooseKey(t, &def, logical) != nil {
		d.refuse("its logical key")
	}
	refer(t, &def)
	t.Source, _ = json.Marshal(&def) // it always marshals
	return t
}
