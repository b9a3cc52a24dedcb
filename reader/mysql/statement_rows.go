package mysql

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"millrace/change"
	"millrace/reader"
)

// A client may log its changes as a statement. The tables that this can have written are resynced: those that
// it names as targets, and those that triggers, views and routines lead to.
//
// The catalog has those programs as they are now, which may be long after. So the log must show, up to the time of that
// look, that none of them was dropped or replaced. If one was, the tables that have been spared are resynced after all.

// spared is what rests on a look at the catalog that the log has yet to reach.
type spared struct {
	// Schemas are those that the statements have used. All is true if the log does not say.
	Schemas []string `json:"schemas,omitempty"`
	All     bool     `json:"all,omitempty"`
	// Written are the statements' targets, and those of the programs that they ran.
	Written []change.Name `json:"written,omitempty"`
	// Words has a short hash of each name in those, since some may be values.
	Words []uint16 `json:"words,omitempty"`
}

// statements is what a follower keeps for them.
type statements struct {
	programs *programs
	// looked is the end of the log after the latest look at the catalog.
	looked reader.Point
	// logged are the triggers that the log has created, by name, with their tables.
	logged map[change.Name]*loggedTrigger
}

type loggedTrigger struct {
	program
	tables []change.Name
}

func wordOf(name change.Name) uint16 { return uint16(crc32.ChecksumIEEE([]byte(name.String()))) }

// statementRows takes the schemas that the statement has used, or nil, and whether its tokens are all there.
func (s *ddl) statementRows(touched []string, whole bool) error {
	suspects := s.suspects(touched)
	u := usageOf(s.tokens, s.schema)
	if len(suspects) == 0 || whole && isHousekeeping(s.tokens, s.schema, u) {
		return nil
	}
	reason := "a client logged its changes as a statement"
	known, err := s.widen(u, whole)
	if err != nil {
		return err
	} else if !s.statements.programs.complete {
		reason += ", and without the grants " + strings.Join(programGrants, ", ") + " on *.* Millrace cannot tell which tables that wrote"
	}
	for _, name := range suspects {
		switch changes, written := u.written[lowered(name)]; {
		case known && !written:
		case s.trx.xa:
			s.trx.note(name)
		case known && !changes:
			s.capture.Resync(name, s.because(reason))
		default:
			s.lose(name, reason)
		}
	}
	if known && s.at.Before(s.statements.looked) {
		s.position.Spared = s.position.Spared.with(touched, u)
	}
	return nil
}

// suspects are the tables of some schemas, or of all, that bear on the stream.
func (f *follower) suspects(schemas []string) []change.Name {
	names := slices.AppendSeq(f.capture.Names(), maps.Keys(f.decoder.edges))
	return slices.DeleteFunc(names, func(name change.Name) bool { return schemas != nil && !hasName(schemas, name.Schema) })
}

// isHousekeeping reports whether a statement is the server's own, like Amazon RDS's heartbeat. A system table can have no trigger.
func isHousekeeping(tokens []token, schema string, u usage) bool {
	// In a user's schema, a bare name may be one of its views or functions.
	bare := schema != "" && !SystemSchema(schema)
	for i := 1; i < len(tokens); i++ {
		t, before := tokens[i], tokens[i-1]
		named := namesAt(tokens[i-1:], schema) != nil
		calls := t.is("(") && named && !before.is("VALUES") && (i == 1 || !tokens[i-2].is("."))
		if t.is(".") && named && !SystemSchema(strings.ToLower(before.text)) || bare && (calls || t.is("SELECT") || t.is("TABLE") || t.is("JOIN")) {
			return false
		}
	}
	for name := range u.written {
		if bare && !SystemSchema(name.Schema) {
			return false
		}
	}
	return len(u.written) > 0
}

// unlexable are the character sets in which a byte of a character can be a quote or a backslash, and binary values throw a conversion off.
var unlexable = []string{"big5", "cp932", "gb18030", "gbk", "sjis"}

// widen adds to a statement's usage that of the programs that it may have run. It reports whether those are all known.
func (s *ddl) widen(u usage, whole bool) (known bool, err error) {
	st := &s.statements
	looks := st.programs == nil
	defer func() {
		if looks && err == nil {
			var head reader.Head
			head, err = s.Head(s.ctx)
			st.looked = head.Point
		}
	}()
	if looks {
		if st.programs, err = s.loadPrograms(s.ctx); err != nil {
			return false, err
		}
	}
	// Of a statement that is cut short, only an insert has surely named its target. It may update that after all.
	inserts, calls := s.verb == "INSERT" || s.verb == "REPLACE", s.verb == "SELECT" || s.verb == "DO"
	if !st.programs.complete || !whole && (st.programs.routines || !inserts) || len(u.written) == 0 && !calls || slices.Contains(unlexable, s.dialect.client) {
		return false, nil
	}
	for name := range u.written {
		u.written[name] = u.written[name] || !whole
	}
	for size := -1; size < u.size(); {
		size = u.size()
		for _, p := range st.reachedBy(u) {
			if p.usage == nil {
				looks = true
				if err := s.read(s.ctx, p); err != nil || p.usage == nil {
					return false, err
				}
			}
			u.add(p)
		}
	}
	return true, nil
}

func (st *statements) reachedBy(u usage) (found []*program) {
	for name := range u.named {
		found = append(found, st.programs.others[name]...)
	}
	for name := range u.written {
		found = append(found, st.programs.triggers[name]...)
		for _, t := range st.logged {
			if slices.Contains(t.tables, name) {
				found = append(found, &t.program)
			}
		}
	}
	return found
}

// size grows with all that it says.
func (u usage) size() int {
	size := len(u.named) + len(u.written)
	for _, changes := range u.written {
		if changes {
			size++
		}
	}
	return size
}

// add takes in what a program does. To write to a view is to write to any table of it.
func (u usage) add(p *program) {
	maps.Copy(u.named, p.usage.named)
	for name, changes := range p.usage.written {
		u.written[name] = u.written[name] || changes
	}
	if _, written := u.written[lowered(p.name)]; written && p.kind == "VIEW" {
		for name := range p.usage.named {
			u.written[name] = true
		}
	}
}

func (s *spared) with(schemas []string, u usage) *spared {
	next := *cmp.Or(s, new(spared))
	next.All = next.All || schemas == nil
	next.Schemas = slices.Compact(slices.Sorted(slices.Values(slices.Concat(next.Schemas, schemas))))
	next.Written = slices.Compact(slices.SortedFunc(slices.Values(slices.AppendSeq(slices.Clone(next.Written), maps.Keys(u.written))), change.Name.Compare))
	next.Words = slices.Clone(next.Words)
	for name := range u.named {
		next.Words = append(next.Words, wordOf(name))
	}
	slices.Sort(next.Words)
	next.Words = slices.Compact(next.Words)
	return &next
}

// followPrograms is for any statement that is not about rows.
func (s *ddl) followPrograms() {
	st := &s.statements
	p := parser{tokens: s.objectRest, schema: s.schema}
	name := lowered(p.name())
	known := st.logged[name] != nil
	var gone bool // whether something that the spared tables rest on may be
	sp := cmp.Or(s.position.Spared, new(spared))
	inSchema := func(schema string) bool {
		return slices.ContainsFunc(sp.Written, func(n change.Name) bool { return n.Schema == schema })
	}
	switch replaced := s.verb != "CREATE" || s.replaces; {
	case s.object == "TRIGGER" && s.ifAbsent: // which may have done nothing
	case s.object == "TRIGGER":
		gone = replaced && !known && inSchema(name.Schema)
		if delete(st.logged, name); s.verb == "CREATE" && p.skipPast("ON") {
			t := &loggedTrigger{program: program{kind: s.object, name: name}, tables: []change.Name{lowered(p.name())}}
			t.define(p.tokens)
			if st.logged == nil {
				st.logged = map[change.Name]*loggedTrigger{}
			}
			st.logged[name] = t
		}
	case slices.Contains([]string{"VIEW", "FUNCTION", "PROCEDURE", "PACKAGE"}, s.object):
		gone = replaced && (slices.Contains(sp.Words, wordOf(name)) || p.at(","))
	case s.verb == "DROP DATABASE":
		gone = sp.Written != nil
	case s.verb == "DROP TABLE" || s.verb == "RENAME TABLE" || s.renames || s.replaces && s.tables != nil:
		for i, table := range s.tables {
			mayBeView := s.verb == "RENAME TABLE" && i%2 == 0 && s.capture.Known(s.server.fold(table)) == nil
			gone = gone || slices.Contains(sp.Written, lowered(table)) || mayBeView && slices.Contains(sp.Words, wordOf(lowered(table)))
		}
		st.followTables(s.tables)
	case s.verb != "GRANT" && s.verb != "REVOKE":
		return
	}
	if st.programs = nil; gone && s.position.Spared != nil {
		s.unspare()
	}
}

// followTables has each logged trigger of some tables count for them all, since they may have taken each other's names.
func (st *statements) followTables(tables []change.Name) {
	for _, t := range st.logged {
		if slices.ContainsFunc(tables, func(name change.Name) bool { return slices.Contains(t.tables, lowered(name)) }) {
			for _, name := range tables {
				t.tables = append(t.tables, lowered(name))
			}
		}
	}
}

func (f *follower) unspare() {
	schemas := f.position.Spared.Schemas
	if f.position.Spared.All {
		schemas = nil
	}
	for _, name := range f.suspects(schemas) {
		f.lose(name, "a client had logged its changes as a statement, and a trigger, view or routine that it may have used is gone")
	}
	f.position.Spared = nil
}
