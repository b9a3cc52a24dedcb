package mysql

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
)

// alteration is the clauses of an ALTER TABLE. They name columns and indexes as
// they were before it, except in positions and in what they add.
type alteration struct {
	dropped     []string
	columns     []redefinition
	renamed     map[string]string // columns, by their name in lower case
	dropIndexes []string
	newNames    map[string]string // of indexes, likewise
	dropKeys    []string
	indexes     []index
	keys        []foreignKey
	to          *change.Name
	converts    bool
	// algorithm is in lower case. copies is true if some clause needs the table copied.
	algorithm string
	copies    bool
	// defaults are the columns that an ALTER clause names.
	defaults []string
}

// redefinition adds a column, or changes the one that old names.
type redefinition struct {
	spec
	old   string
	first bool
	after string
}

// alter reads from after the table's name, and applies what it reads.
func (d *draft) alter() {
	a := alteration{renamed: map[string]string{}, newNames: map[string]string{}}
	if d.accept("WAIT") {
		d.next()
	}
	for d.accept("NOWAIT"); len(d.tokens) > 0 && !d.at(";"); d.accept(",") {
		d.clause(&a)
	}
	d.end()
	d.apply(&a)
}

func (d *draft) clause(a *alteration) {
	switch {
	case d.option():
	case d.at("PARTITION"):
		d.partitioning()
		if a.copies = true; len(d.tokens) > 0 {
			d.refuse(unknownSyntax)
		}
	case d.accept("REMOVE", "PARTITIONING"):
		d.def.Partitions, d.tokens, a.copies = nil, nil, true
	case len(d.tokens) > 1 && d.tokens[1].is("PARTITION") && !d.at("FORCE"):
		d.partitionClause()
	case d.accept("ADD"):
		d.addClause(a)
	case d.accept("DROP"):
		d.dropClause(a)
	case d.at("CHANGE", "MODIFY"):
		named := d.next().is("CHANGE")
		d.accept("COLUMN")
		if d.accept("IF", "EXISTS") && d.fieldAt(d.peek().text) < 0 && len(a.columns) == 0 {
			d.skipItem()
			return
		}
		old := d.peek().text
		if named {
			d.identifier()
		}
		d.redefine(a, old)
	case d.accept("RENAME", "COLUMN"):
		d.renameClause(a.renamed)
	case d.accept("RENAME", "INDEX") || d.accept("RENAME", "KEY"):
		d.renameClause(a.newNames)
	case d.accept("RENAME"):
		d.either("TO", "AS", "=")
		a.to = new(d.parser.name())
	case d.accept("ALGORITHM"):
		a.algorithm = d.setting()
	case d.accept("LOCK"):
		d.setting()
	case d.accept("ALTER"): // a default, or whether something is visible or enforced
		d.accept("COLUMN")
		d.accept("IF", "EXISTS")
		a.defaults = append(a.defaults, d.peek().text)
		d.skipItem()
	case d.accept("FORCE") || d.accept("ENABLE", "KEYS") || d.accept("DISABLE", "KEYS") || d.accept("WITH", "VALIDATION") || d.accept("WITHOUT", "VALIDATION"):
	case d.accept("CONVERT", "TO"):
		a.converts = true // its character set is read as an option
	default:
		d.refuse(unknownSyntax)
	}
}

func (d *draft) renameClause(names map[string]string) {
	from := d.identifier()
	d.expect("TO")
	names[strings.ToLower(from)] = d.identifier()
}

func (d *draft) addClause(a *alteration) {
	column := d.accept("COLUMN")
	switch {
	case !column && d.at(constraintWords...):
		indexes, keys := d.constraint()
		a.copies = a.copies || indexes == nil
		a.indexes, a.keys = append(a.indexes, indexes...), append(a.keys, keys...)
	case d.accept("IF", "NOT", "EXISTS"):
		if name := d.peek().text; d.fieldAt(name) < 0 && !slices.ContainsFunc(a.columns, func(r redefinition) bool { return strings.EqualFold(r.name, name) }) {
			d.redefine(a, "")
		} else if d.skipItem(); len(a.dropped)+len(a.renamed)+len(a.columns) > 0 {
			d.refuse("a column that may be there")
		}
	case d.accept("("):
		for d.addClause(a); d.accept(","); {
			d.addClause(a)
		}
		d.expect(")")
	default:
		d.redefine(a, "")
	}
}

func (d *draft) redefine(a *alteration, old string) {
	r := redefinition{spec: d.column(), old: old, first: d.accept("FIRST")}
	if d.accept("AFTER") {
		r.after = d.identifier()
	}
	a.columns, a.indexes, a.keys = append(a.columns, r), append(a.indexes, r.indexes()...), append(a.keys, d.keysOf(r.spec)...)
}

func (d *draft) dropClause(a *alteration) {
	named := func() string {
		d.accept("IF", "EXISTS")
		return d.identifier()
	}
	switch {
	case d.accept("PRIMARY", "KEY"):
		a.dropIndexes, a.copies = append(a.dropIndexes, primary), true
	case d.either("INDEX", "KEY"):
		a.dropIndexes = append(a.dropIndexes, named())
	case d.accept("FOREIGN", "KEY"):
		optional, name := d.at("IF"), named()
		if a.dropKeys = append(a.dropKeys, name); d.keyAt(name) < 0 && (!optional || strings.Contains(name, keyInfix)) {
			d.refuse("a foreign key that is not known")
		}
	case d.accept("CHECK"):
		named()
	case d.accept("CONSTRAINT"): // a foreign key, a unique index or a check
		if name := named(); d.keyAt(name) >= 0 {
			a.dropKeys = append(a.dropKeys, name)
		} else {
			a.dropIndexes = append(a.dropIndexes, name)
		}
	default:
		d.accept("COLUMN")
		if optional, name := d.at("IF"), named(); !optional || d.fieldAt(name) >= 0 {
			a.dropped = append(a.dropped, name)
		}
		d.either("RESTRICT", "CASCADE")
	}
}

func (d *draft) keyAt(name string) int {
	return slices.IndexFunc(d.def.Keys, func(k foreignKey) bool { return strings.EqualFold(k.Name, name) })
}

func (d *draft) apply(a *alteration) {
	if d.settleOptions(); d.refused != "" {
		return
	}
	before := slices.Clone(d.fields)
	if a.converts {
		d.convert(a)
	}
	added := d.arrange(a)
	if d.refused != "" {
		return
	}
	d.def.Keys = slices.DeleteFunc(d.def.Keys, func(k foreignKey) bool { return hasName(a.dropKeys, k.Name) })
	d.carryIndexes(a, before)
	d.add(a.indexes, a.keys)

	var stored []column
	for _, f := range d.fields {
		stored = append(stored, f.stored)
	}
	for i := range d.fields {
		var ok bool
		f, origin := &d.fields[i], &d.origins[i]
		if origin.Column == change.Added {
			if *origin, ok = d.fill(added[f.public.Name], f.public, &f.stored); !ok || hasName(a.defaults, f.public.Name) {
				d.rewrites("a new column whose values the source computes")
			}
			continue
		}
		was := before[origin.Column]
		same := was.public.SourceType == f.public.SourceType && was.stored.Collation == f.stored.Collation
		a.copies = a.copies || !same || was.stored.Nullable != f.stored.Nullable
		if _, redefined := added[f.public.Name]; redefined {
			if origin.Original, ok = keeps(was, *f); !ok || f.stored.Generated {
				d.rewrites("a type that may change its values")
			}
		}
		// In strict mode a NULL fails the statement. Otherwise, and in a TIMESTAMP, it is replaced.
		if was.stored.Nullable && !f.stored.Nullable && (d.mode&modeStrict == 0 || d.def.Engine != "innodb" || f.public.Kind == change.Timestamp) {
			d.rewrites("a column that can no longer be NULL")
		}
		if !same && feeds(f.public.Name, stored) {
			d.rewrites("a type that a generated column rests on")
		}
		// Without strict mode, a date that the session would not take becomes a zero one as it is copied.
		if f.public.Kind.Dated() && d.mode&modeStrict == 0 && (d.mode&modeNoZeroDates != 0 || !same && d.mode&modeInvalidDates == 0) {
			d.rewrites("an sql_mode that may change its dates")
		}
	}
	inPlace := a.algorithm == "instant" || a.algorithm == "inplace" || a.algorithm == "nocopy"
	if !inPlace && (a.copies || a.algorithm == "copy" || d.namesEngine || d.def.Engine != "innodb") {
		d.recomputes = slices.ContainsFunc(d.fields, d.restsOnSession)
	}
	if a.to != nil {
		d.rename(*a.to)
	}
}

// sessionFunctions give values that depend on a setting.
var sessionFunctions = []string{
	"from_unixtime", "unix_timestamp", "convert_tz", "dayname", "monthname", "date_format", "format", "week", "yearweek", "aes_encrypt", "aes_decrypt",
}

// restsOnSession reports whether a stored column may get other values when it is computed again, as each copy of its table does.
func (d *draft) restsOnSession(f field) bool {
	if !f.stored.Generated || f.public.Virtual {
		return false
	}
	return f.public.Kind == change.Timestamp || d.usesSession(f.stored.Uses, len(d.fields))
}

// usesSession follows the names in an expression through so many generated columns.
func (d *draft) usesSession(names []string, depth int) bool {
	return depth > 0 && slices.ContainsFunc(names, func(name string) bool {
		at := d.fieldAt(name)
		return slices.Contains(sessionFunctions, name) ||
			at >= 0 && (d.fields[at].public.Kind == change.Timestamp || d.usesSession(d.fields[at].stored.Uses, depth-1))
	})
}

// convert redefines each column of text in the table's collation, and as long in characters as it was.
func (d *draft) convert(a *alteration) {
	if len(a.dropped)+len(a.renamed)+len(a.columns) > 0 || d.mariaDB && slices.ContainsFunc(d.def.Indexes, func(i index) bool { return i.Unique && i.Name != primary }) {
		d.refuse("a conversion of its text, beside other changes")
	}
	for _, f := range d.fields {
		c, unit := f.stored, d.charsets[f.stored.Charset].unit
		if unit == 0 {
			continue
		} else if to := d.charsetOf[d.def.Collation]; c.Labels != nil && !strings.HasPrefix(to, "utf8") && to != "latin1" {
			d.refuse("a conversion of its labels")
		}
		s := spec{name: f.public.Name, notNull: !c.Nullable, generated: c.Generated, virtual: f.public.Virtual, uses: c.Uses}
		if s.dataType, _, _ = strings.Cut(f.public.SourceType, "("); c.Type == proto.MYSQL_TYPE_BLOB {
			s.dataType, s.sizes = "text", []int{(1<<(8*c.Meta) - 1) / unit}
		} else if c.Labels == nil {
			s.sizes = []int{c.Meta / unit}
		}
		for _, label := range c.Labels {
			// MySQL leaves a label's bytes as they are.
			if s.labels = append(s.labels, *cmp.Or(label, new(""))); label == nil || !ascii(*label) && !strings.HasPrefix(c.Charset, "utf8") {
				d.refuse("a label that is not known")
			}
		}
		a.columns = append(a.columns, redefinition{spec: s, old: s.name})
	}
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// arrange gives the fields their new definitions, names and order, and returns the definitions by name.
func (d *draft) arrange(a *alteration) map[string]spec {
	var fields []field
	var origins []change.Origin
	specs, unmatched := map[string]spec{}, len(a.dropped)+len(a.renamed)+len(a.columns)
	for i, f := range d.fields {
		name := f.public.Name
		if hasName(a.dropped, name) {
			unmatched--
			continue
		}
		if at := slices.IndexFunc(a.columns, func(r redefinition) bool { return strings.EqualFold(r.old, name) }); at >= 0 {
			f, unmatched = d.field(a.columns[at].spec), unmatched-1
		} else if to, ok := a.renamed[strings.ToLower(name)]; ok {
			f.public.Name, unmatched = to, unmatched-1
		}
		fields, origins = append(fields, f), append(origins, change.Origin{Column: i})
	}
	d.fields, d.origins = fields, origins

	for _, r := range a.columns {
		specs[r.name] = r.spec
		f, origin, to := d.field(r.spec), change.Origin{Column: change.Added}, len(d.fields)
		if at := d.fieldAt(r.name); r.old == "" && at < 0 {
			unmatched--
		} else if at >= 0 {
			origin, to = d.origins[at], at
			d.fields, d.origins = slices.Delete(d.fields, at, at+1), slices.Delete(d.origins, at, at+1)
		}
		if r.first {
			to = 0
		} else if r.after != "" {
			if to = d.fieldAt(r.after) + 1; to == 0 {
				unmatched = -1
			}
		}
		d.fields, d.origins = slices.Insert(d.fields, to, f), slices.Insert(d.origins, to, origin)
	}
	if unmatched != 0 {
		d.refuse("a column that is not known")
	}
	return specs
}

var numbered = regexp.MustCompile(`_\d+$`)

// carryIndexes drops and renames the table's indexes, and has them and its foreign keys follow their columns.
func (d *draft) carryIndexes(a *alteration, before []field) {
	now := map[string]string{}
	for i, origin := range d.origins {
		if origin.Column != change.Added {
			now[strings.ToLower(before[origin.Column].public.Name)] = d.fields[i].public.Name
		}
	}
	// An index that the server made for a foreign key can have taken a name that was
	// worked out for a unique one here, which then has a number at its end.
	for _, name := range append(slices.Collect(maps.Keys(a.newNames)), a.dropIndexes...) {
		if base := numbered.ReplaceAllString(name, ""); d.indexAt(name) < 0 && base != name &&
			slices.ContainsFunc(d.def.Indexes, func(i index) bool { return i.Unique && strings.EqualFold(numbered.ReplaceAllString(i.Name, ""), base) }) {
			d.refuse("an index that is not known")
		}
	}
	var kept []index
	for _, i := range d.def.Indexes {
		var parts []indexPart
		for _, part := range i.Parts {
			name, stays := now[strings.ToLower(part.Column)]
			if !stays && d.fieldAt(part.Column) >= 0 && !hasName(a.dropIndexes, i.Name) {
				d.refuse("an indexed column that is dropped and added again")
			}
			if stays || part.Column == "" {
				part.Column = name
				parts = append(parts, part)
			}
		}
		if parts != nil && !hasName(a.dropIndexes, i.Name) {
			i.Name, i.Parts = cmp.Or(a.newNames[strings.ToLower(i.Name)], i.Name), parts
			kept = append(kept, i)
		}
	}
	d.def.Indexes = kept
	for i := range d.fields { // MariaDB rewrites the expressions
		c := &d.fields[i].stored
		for _, name := range c.Uses {
			if to := strings.ToLower(now[name]); to != "" && to != name {
				c.Uses = append(c.Uses, to)
			}
		}
	}
	for _, key := range d.def.Keys {
		for i, name := range key.Columns {
			if key.Columns[i] = now[strings.ToLower(name)]; key.Columns[i] == "" {
				d.refuse("a column of a foreign key that is dropped")
			}
		}
	}
}
