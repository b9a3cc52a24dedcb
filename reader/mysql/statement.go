package mysql

import (
	"slices"
	"strings"

	"millrace/change"
)

// effect is what a logged statement may have done to tables.
type effect struct {
	// verb is the statement's kind. It holds none of its names or values.
	verb string
	// tables may have another definition or other rows, be new, or be gone.
	tables []change.Name
	// ifAbsent means that a table that was there already is untouched.
	ifAbsent bool
	// schema, if set, has lost all its tables.
	schema string
	// rows means that it changed rows of tables that it need not even name.
	rows bool
	// unknown means that it could have done anything.
	unknown bool
}

// effectOf classifies a statement that ran in a default schema. It needs to know
// only where each kind of statement names its tables, so syntax that it has
// never seen does not stop it.
func effectOf(tokens []token, schema string) effect {
	p := parser{tokens: tokens, schema: schema}
	if p.accept("SET", "STATEMENT") {
		p.skipPast("FOR")
	}
	e := effect{verb: strings.ToUpper(p.next().text)}
	switch e.verb {
	case "", "GRANT", "REVOKE", "SET", "FLUSH", "ANALYZE", "OPTIMIZE", "INSTALL", "UNINSTALL", "RELEASE":
	case "INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "SELECT", "DO", "CALL", "WITH", "(":
		e.rows = true
	case "TRUNCATE":
		p.accept("TABLE")
		e.tables = []change.Name{p.name()}
	case "CREATE", "ALTER", "DROP", "RENAME", "REPAIR":
		p.definition(&e)
	default:
		e.verb, e.unknown = "an unknown statement", true
	}
	return e
}

// otherObjects hold no rows.
var otherObjects = []string{
	"VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE", "LIBRARY", "USER", "ROLE", "SERVER",
	"TABLESPACE", "LOGFILE", "INSTANCE", "RESOURCE", "REFERENCE", "SEQUENCE", "POLICY",
}

func (p *parser) definition(e *effect) {
	for {
		switch t := p.next(); {
		case t.kind == tokenEnd:
			e.unknown = true
		case t.is("TEMPORARY") || slices.ContainsFunc(otherObjects, t.is):
		case t.is("DATABASE") || t.is("SCHEMA"):
			if e.verb == "DROP" || p.replaces {
				p.accept("IF", "EXISTS")
				e.schema = p.next().text
			}
			e.verb += " DATABASE"
		case t.is("INDEX"):
			p.skipPast("ON")
			e.verb, e.tables = e.verb+" INDEX", []change.Name{p.name()}
		case t.is("TABLE") || t.is("TABLES"):
			p.tableNames(e)
			e.verb += " TABLE"
		default:
			p.replaces = p.replaces || t.is("REPLACE")
			continue
		}
		return
	}
}

func (p *parser) tableNames(e *effect) {
	e.ifAbsent = p.accept("IF", "NOT", "EXISTS")
	p.accept("IF", "EXISTS")
	e.tables = []change.Name{p.name()}
	for e.verb != "CREATE" && len(p.tokens) > 0 {
		t := p.next()
		switch {
		case t.is("."): // what follows is a name, even if it spells a keyword
			p.next()
		case e.verb != "ALTER":
			if t.is(",") || t.is("TO") {
				e.tables = append(e.tables, p.name())
			}
		case t.is("TABLE"): // of a partition that is exchanged or converted
			e.tables = append(e.tables, p.name())
		case t.is("RENAME") && !p.accept("COLUMN") && !p.accept("INDEX") && !p.accept("KEY"):
			_ = p.accept("TO") || p.accept("AS") || p.accept("=")
			e.tables = append(e.tables, p.name())
		}
	}
}

// parser walks the tokens of one statement.
type parser struct {
	tokens   []token
	schema   string
	replaces bool // CREATE OR REPLACE
}

func (p *parser) next() (t token) {
	if len(p.tokens) > 0 {
		t, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return t
}

// accept moves past the given words if they come next.
func (p *parser) accept(words ...string) bool {
	if len(p.tokens) < len(words) || !slices.EqualFunc(p.tokens[:len(words)], words, token.is) {
		return false
	}
	p.tokens = p.tokens[len(words):]
	return true
}

func (p *parser) skipPast(word string) bool {
	for len(p.tokens) > 0 {
		if p.next().is(word) {
			return true
		}
	}
	return false
}

func (p *parser) name() change.Name {
	p.accept(".")
	first := p.next().text
	if p.accept(".") {
		return change.Name{Schema: first, Table: p.next().text}
	}
	return change.Name{Schema: p.schema, Table: first}
}
