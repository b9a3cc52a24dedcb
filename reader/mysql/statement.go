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
	// replaces, ignores and renames are true for OR REPLACE, for ALTER IGNORE, and for an ALTER that renames its table.
	replaces, ignores, renames bool
	// index is the one that a statement on an index names.
	index  string
	unique bool
	// rest is what follows the first table's name, or the word DATABASE.
	rest []token
	// object is the kind of thing that it is about, if that holds no rows. objectRest begins with the name of that.
	object     string
	objectRest []token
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
			e.object = strings.ToUpper(t.text)
			p.accept("BODY")
			e.ifAbsent = p.accept("IF", "NOT", "EXISTS")
			p.accept("IF", "EXISTS")
			e.objectRest = p.tokens
		case t.is("DATABASE") || t.is("SCHEMA"):
			e.verb, e.rest = e.verb+" DATABASE", p.tokens
		case t.is("INDEX"):
			e.ifAbsent = p.accept("IF", "NOT", "EXISTS")
			p.accept("IF", "EXISTS")
			e.index = p.next().text
			p.skipPast("ON")
			e.verb, e.tables = e.verb+" INDEX", []change.Name{p.name()}
			e.rest = p.tokens
		case t.is("TABLE") || t.is("TABLES"):
			p.tableNames(e)
			e.verb += " TABLE"
		default:
			e.replaces, e.ignores, e.unique = e.replaces || t.is("REPLACE"), e.ignores || t.is("IGNORE"), e.unique || t.is("UNIQUE")
			continue
		}
		return
	}
}

func (p *parser) tableNames(e *effect) {
	e.ifAbsent = p.accept("IF", "NOT", "EXISTS")
	p.accept("IF", "EXISTS")
	e.tables = []change.Name{p.name()}
	for e.rest = p.tokens; e.verb != "CREATE" && len(p.tokens) > 0; {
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
			p.either("TO", "AS", "=")
			e.tables, e.renames = append(e.tables, p.name()), true
		}
	}
}
