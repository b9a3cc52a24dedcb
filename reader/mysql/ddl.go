package mysql

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"millrace/change"
	"millrace/reader"
)

// ddl is a statement that defines tables, on its way to the capture.
type ddl struct {
	*follower
	effect
	dialect *dialect
	tokens  []token
	schema  string
	// doubt, if set, is why the statement may not mean what it says.
	doubt string
	// done is true if the server says that it had an effect.
	done            bool
	serverCollation string

	// What it comes to.
	created *change.Table
	moves   []reader.Move
	dropped []change.Name
	unsure  []change.Name
	// stale are the tables that keep their schemas, and have other rows. emptied has lost all its rows, or those of a subset.
	stale   []change.Name
	emptied *change.Name
	subset  *change.Subset
	// renamed gives tables' new names, and columns those of one table's columns, by their old ones in lower case.
	renamed map[change.Name]change.Name
	columns map[string]string
}

func (s *ddl) draft(name change.Name) *draft {
	p := &parser{tokens: s.rest, schema: s.schema}
	if s.doubt != "" {
		p.refuse(s.doubt)
	}
	return &draft{parser: p, dialect: s.dialect, name: name, database: s.position.collationOf(name.Schema)}
}

// finish returns a draft's table, or nil if it was refused.
func (s *ddl) finish(d *draft) *change.Table {
	d.rename(s.server.fold(d.name))
	for i, key := range d.def.Keys {
		d.def.Keys[i].Parent = s.server.fold(key.Parent)
	}
	t := d.table(s.cfg.LogicalKey(d.name))
	if d.refused != "" {
		s.verb += " with " + d.refused
		return nil
	}
	return t
}

// apply tells the capture what the statement has done.
func (s *ddl) apply() (err error) {
	for i, name := range s.tables {
		if s.tables[i] = s.server.fold(name); s.forgetOutsider(s.tables[i]) {
			s.unsure = append(s.unsure, s.descendants(s.tables[i])...)
		}
	}
	if err := s.capture.Define(); err != nil {
		return err
	}
	switch verb := s.verb; {
	case strings.HasSuffix(verb, " DATABASE"):
		s.database()
	case verb == "DROP TABLE" && s.doubt == "":
		s.dropped = s.tables
	case verb == "TRUNCATE" && s.doubt == "":
		return s.capture.Truncated(s.tables[0], s.because(verb), s.trx.time())
	case verb == "CREATE TABLE":
		err = s.create(s.tables[0])
	case verb == "RENAME TABLE" && s.doubt == "" && len(s.tables)%2 == 0:
		err = s.rename()
	case verb == "ALTER TABLE" || verb == "CREATE INDEX" || verb == "DROP INDEX":
		err = s.alter(s.tables[0])
	default:
		s.giveUp()
	}
	if err == nil {
		err = s.relink()
	}
	if err != nil {
		return err
	}
	return s.report(s.because(s.verb))
}

// giveUp resyncs the tables that the statement names, and those whose foreign keys may no longer be as they are known.
func (s *ddl) giveUp() {
	has := func(word string) bool { return slices.ContainsFunc(s.tokens, func(t token) bool { return t.is(word) }) }
	s.unsure = append(s.unsure, s.tables...)
	for _, name := range s.tables {
		if has("REFERENCES") && (has("CASCADE") || has("SET")) || (has("RENAME") || has("CHANGE")) && s.doubt != "" {
			s.unsure = append(s.unsure, s.descendants(name)...)
		}
	}
}

// renamedColumns finds those of an ALTER TABLE without knowing the table, or the rest of the statement.
func renamedColumns(tokens []token) map[string]string {
	names := map[string]string{}
	for p := (parser{tokens: tokens}); len(p.tokens) > 0; {
		if !p.accept("CHANGE", "COLUMN") && !p.accept("CHANGE") && !p.accept("RENAME", "COLUMN") {
			p.next()
			continue
		}
		p.accept("IF", "EXISTS")
		from := strings.ToLower(p.next().text)
		p.accept("TO")
		names[from] = p.next().text
	}
	return names
}

// arrives deals with a table that is not known, and has taken a name. Foreign keys that
// refer to that name, and do not follow an earlier table away from it, now lead to its own.
func (s *ddl) arrives(name change.Name) {
	if _, left := s.renamed[name]; !left {
		s.unsure = append(s.unsure, s.descendants(name)...)
	}
}

func (s *ddl) create(name change.Name) error {
	if s.ifAbsent && !s.done && s.capture.Known(name) != nil {
		return nil
	}
	d := s.draft(name)
	if s.ifAbsent && !s.done {
		d.refuse("IF NOT EXISTS")
	}
	if bracket := d.accept("(", "LIKE"); bracket || d.accept("LIKE") {
		if like := s.capture.Known(s.server.fold(d.parser.name())); like == nil {
			d.refuse("LIKE a table that is not known")
		} else if err := d.load(like); err != nil {
			return err
		}
		d.def.Keys, d.def.Above = nil, nil
	} else {
		d.create()
		// A session can have a default engine of its own, and only InnoDB has foreign keys.
		if !d.namesEngine && slices.ContainsFunc(s.rest, func(t token) bool { return t.is("REFERENCES") }) && s.capture.Selected(name) {
			if engine, err := s.engineOf(s.ctx, name); err != nil {
				return err
			} else if engine != "" && engine != d.def.Engine {
				d.refuse("a session's own engine")
			}
		}
	}
	s.checkParents(d, nil)
	if s.created = s.finish(d); s.created == nil || !s.capture.Selected(name) {
		s.created = nil
		s.giveUp()
	}
	return nil
}

// checkParents refuses a new foreign key to a table whose own are not known.
func (s *ddl) checkParents(d *draft, before []change.Reference) {
	for _, key := range d.def.Keys {
		parent := s.server.fold(key.Parent)
		if key.acts() && s.capture.Known(parent) == nil && !s.capture.Absent(parent) && parent != d.name &&
			!slices.ContainsFunc(before, func(r change.Reference) bool { return r.Parent == parent }) {
			d.refuse("a foreign key to a table that is not known")
		}
	}
}

func (s *ddl) alter(name change.Name) error {
	was := s.capture.Known(name)
	if s.doubt == "" {
		if s.columns = renamedColumns(s.rest); len(s.tables) == 2 && s.renames {
			s.renamed = map[change.Name]change.Name{name: s.tables[1]}
		}
	}
	if was == nil {
		if s.giveUp(); s.renamed != nil {
			s.arrives(s.tables[1])
		}
		return nil
	}
	d := s.draft(name)
	if err := d.load(was); err != nil {
		return err
	}
	switch d.empty = s.capture.Empty(name); s.verb {
	case "CREATE INDEX":
		if s.replaces {
			d.apply(&alteration{dropIndexes: []string{s.index}})
		}
		if !s.ifAbsent || d.isNew(s.index, s.unique) {
			d.add([]index{d.index(s.index, s.unique)}, nil)
		}
	case "DROP INDEX":
		d.apply(&alteration{dropIndexes: []string{s.index}})
	default:
		if s.ignores {
			d.refuse("IGNORE")
		}
		d.alter()
	}
	s.checkParents(d, was.References)
	if t := s.finish(d); t != nil {
		if !d.rewritten {
			s.move(was, t, d)
			s.noteLoss(t, d)
		} else if s.capture.Selected(t.Name) {
			s.created = t
		}
		if t.Name != name {
			s.dropped = append(s.dropped, name)
		}
	} else {
		s.giveUp()
	}
	return nil
}

// noteLoss finds what an alteration does to the rows that it keeps in place.
func (s *ddl) noteLoss(t *change.Table, d *draft) {
	if d.loss != nil && !d.loss.all {
		s.subset = d.loss.subset(d.fields)
	}
	switch {
	case d.exchanges:
		s.stale = s.tables
	case d.empty:
	case d.loss != nil && (d.loss.all || s.subset != nil):
		s.emptied = &t.Name
	case d.loss != nil || d.recomputes:
		s.stale = []change.Name{t.Name}
	}
}

func (s *ddl) move(was, is *change.Table, d *draft) {
	// An ENUM's invalid value has an original only in a key.
	sameKey := slices.EqualFunc(was.Key, is.Key, func(a, b int) bool { return d.origins[b].Column == a })
	// And only a backfill checks that a logical one is unique.
	if !sameKey && (is.Logical && !d.empty || slices.ContainsFunc(d.fields, func(f field) bool { return f.stored.hasEmptyLabel() })) {
		s.unsure = append(s.unsure, is.Name)
	} else if s.capture.Selected(is.Name) {
		s.moves = append(s.moves, reader.Move{From: was.Name, Schema: is, Origins: d.origins})
	}
}

// rename takes the pairs in order. Only where each table ends up counts.
func (s *ddl) rename() error {
	holds := map[change.Name]change.Name{} // the table that each name has now, by the name that it had
	for pair := range slices.Chunk(s.tables, 2) {
		from := cmp.Or(holds[pair[0]], pair[0])
		delete(holds, pair[0])
		holds[pair[1]] = from
	}
	s.renamed = map[change.Name]change.Name{}
	for to, from := range holds {
		s.renamed[from] = to
	}
	for _, to := range slices.SortedFunc(maps.Keys(holds), change.Name.Compare) {
		from := holds[to]
		if holds[from] == (change.Name{}) {
			s.dropped = append(s.dropped, from)
		}
		was, d := s.capture.Known(from), s.draft(from)
		if was == nil {
			s.unsure = append(s.unsure, to)
			s.arrives(to)
			continue
		}
		if err := d.load(was); err != nil {
			return err
		}
		d.rename(to)
		if t := s.finish(d); t != nil {
			s.move(was, t, d)
		} else {
			s.unsure = append(s.unsure, to)
		}
	}
	return nil
}

// report makes the calls on the capture.
func (s *ddl) report(reason string) error {
	var moved []change.Name
	var quiet []*change.Table
	s.moves = slices.DeleteFunc(s.moves, func(m reader.Move) bool {
		was := s.capture.Known(m.From)
		if was.SameShape(m.Schema) && slices.Equal(m.Origins, change.Unmoved(len(was.Columns))) && samePaging(was, m.Schema) {
			if !bytes.Equal(was.Source, m.Schema.Source) {
				quiet = append(quiet, m.Schema)
			}
			return true
		}
		moved = append(moved, m.From, m.Schema.Name)
		return false
	})
	if s.emptied != nil {
		moved = append(moved, *s.emptied)
	}
	if err := s.capture.Define(moved...); err != nil {
		return err
	}
	for _, t := range quiet {
		s.capture.Redefine(t)
	}
	if err := s.capture.Alter(s.moves, s.renamed, reason); err != nil {
		return err
	}
	for _, name := range s.unsure {
		s.capture.Changed(name, reason)
	}
	for _, name := range s.stale {
		s.capture.Resync(name, reason)
	}
	for _, name := range s.dropped {
		if err := s.capture.Dropped(name, reason); err != nil {
			return err
		}
	}
	switch {
	case s.created != nil:
		return s.capture.Created(s.created, reason, s.trx.time())
	case s.emptied != nil && s.subset != nil:
		return s.capture.Removed(*s.emptied, *s.subset, reason, s.trx.time())
	case s.emptied != nil:
		return s.capture.Truncated(*s.emptied, reason, s.trx.time())
	}
	return nil
}

func samePaging(a, b *change.Table) bool {
	x, errX := definitionOf(a)
	y, errY := definitionOf(b)
	return errX == nil && errY == nil && slices.Equal(x.Paging, y.Paging) &&
		!slices.ContainsFunc(x.Paging, func(p keyPart) bool { return x.Columns[p.Column].Collation != y.Columns[p.Column].Collation })
}
