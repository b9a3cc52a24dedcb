package mysql

import (
	"regexp"
	"slices"
	"strings"

	"millrace/change"
)

// usage is what some SQL does with tables, views and routines. It may have names that are none of those. All are in lower case.
type usage struct {
	// written is true for those whose rows it may update or delete, and false for those that it only inserts into.
	written map[change.Name]bool
	named   map[change.Name]bool
}

func lowered(name change.Name) change.Name {
	return change.Name{Schema: strings.ToLower(name.Schema), Table: strings.ToLower(name.Table)}
}

// usageOf reads a statement, or the body of a trigger, view or routine.
func usageOf(tokens []token, schema string) usage {
	u := usage{written: map[change.Name]bool{}, named: map[change.Name]bool{}}
	for i, t := range tokens {
		p := &parser{tokens: tokens[i+1:], schema: schema}
		for _, name := range namesAt(tokens[i:], schema) {
			u.named[name] = true
		}
		if i > 0 && (tokens[i-1].is(".") || t.is("UPDATE") && tokens[i-1].is("KEY")) {
			continue
		}
		switch {
		case (t.is("INSERT") || t.is("REPLACE")) && !p.at("("):
			for p.either("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO", "TABLE") {
			}
			name := lowered(p.name())
			u.written[name] = u.written[name] || t.is("REPLACE") || slices.ContainsFunc(p.tokens, func(t token) bool { return t.is("DUPLICATE") })
		case t.is("LOAD") && p.skipPast("TABLE"):
			u.written[lowered(p.name())] = true
		case t.is("UPDATE"):
			tables := p.until("SET")
			p.next()
			u.write(tables, schema, assignedTables(p.until("WHERE", "ORDER", "LIMIT")))
		case t.is("DELETE"):
			u.delete(p)
		}
	}
	return u
}

var numberWord = regexp.MustCompile(`^([0-9]+|0x[0-9a-fA-F]+|0b[01]+)$`)

// namesAt returns what the first tokens may name.
func namesAt(tokens []token, schema string) []change.Name {
	if t := tokens[0]; t.kind != tokenName && (t.kind != tokenWord || !wordByte(t.text[0]) || numberWord.MatchString(t.text)) {
		return nil
	}
	names := []change.Name{lowered(change.Name{Schema: schema, Table: tokens[0].text})}
	if len(tokens) > 2 && tokens[1].is(".") {
		names = append(names, lowered(change.Name{Schema: tokens[0].text, Table: tokens[2].text}))
	}
	return names
}

// until returns the tokens before the end of the statement, or before one of some keywords outside brackets.
func (p *parser) until(words ...string) []token {
	all := p.tokens
	for len(p.tokens) > 0 && !p.at(";") && !p.at(words...) {
		if !p.skipGroup() && p.next().is(".") {
			p.next()
		}
	}
	return all[:len(all)-len(p.tokens)]
}

// assignedTables returns the tables or aliases that the columns of a SET list are of. It is nil unless each says.
func assignedTables(list []token) (tables []string) {
	for p := (&parser{tokens: list}); len(p.tokens) > 0; p.next() {
		column := p.until("=", ":")
		if len(column) < 3 {
			return nil
		}
		tables = append(tables, column[len(column)-3].text)
		p.until(",")
	}
	return tables
}

// delete reads what follows that word.
func (u usage) delete(p *parser) {
	for p.either("LOW_PRIORITY", "QUICK", "IGNORE") {
	}
	// The targets come before this word if it joins several tables.
	joins := "FROM"
	if p.accept("FROM") {
		joins = "USING"
	}
	first := p.until(joins, "WHERE", "ORDER", "LIMIT", "RETURNING")
	if !p.accept(joins) {
		u.write(first, p.schema, nil)
		return
	}
	var chosen []string
	for _, t := range first {
		chosen = append(chosen, t.text)
	}
	u.write(p.until("WHERE"), p.schema, chosen)
}

// write notes the tables of a FROM list that have one of some names or aliases, or all if those are nil.
func (u usage) write(list []token, schema string, chosen []string) {
	for i := range list {
		if i > 0 && (list[i-1].is(".") || list[i-1].is("AS")) {
			continue
		}
		names := namesAt(list[i:], schema)
		if names == nil {
			continue
		}
		name, p := names[len(names)-1], parser{tokens: list[i+2*len(names)-1:]}
		if p.accept("PARTITION") {
			p.skipGroup()
		}
		p.accept("AS")
		// A name in brackets may be of a derived table, whose alias comes later.
		nested := slices.ContainsFunc(list[:i], func(t token) bool { return t.is("SELECT") })
		if chosen == nil || nested || hasName(chosen, name.Table) || hasName(chosen, p.peek().text) {
			u.written[name] = true
		}
	}
}
