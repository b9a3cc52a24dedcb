package mysql

import (
	"strconv"
	"strings"

	"millrace/change"
)

// parser walks the tokens of one statement.
type parser struct {
	tokens []token
	schema string

	// refused is the first thing whose effect could not be told for sure. It holds none of the statement's values.
	refused string
}

// refuse gives the statement up. Every loop ends, since no token is left.
func (p *parser) refuse(what string) {
	if p.tokens = nil; p.refused == "" {
		p.refused = what
	}
}

func (p *parser) peek() (t token) {
	if len(p.tokens) > 0 {
		t = p.tokens[0]
	}
	return t
}

func (p *parser) next() token {
	t := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return t
}

// accept moves past the given words if they come next.
func (p *parser) accept(words ...string) bool {
	for i, word := range words {
		if i >= len(p.tokens) || !p.tokens[i].is(word) {
			return false
		}
	}
	p.tokens = p.tokens[len(words):]
	return true
}

// at reports whether one of some words comes next.
func (p *parser) at(words ...string) bool {
	for _, word := range words {
		if p.peek().is(word) {
			return true
		}
	}
	return false
}

// either moves past one of some words, if one comes next.
func (p *parser) either(words ...string) bool { return p.at(words...) && p.next().kind == tokenWord }

const unknownSyntax = "syntax that is not understood"

func (p *parser) expect(words ...string) {
	if !p.accept(words...) {
		p.refuse(unknownSyntax)
	}
}

func (p *parser) skipPast(word string) bool {
	for len(p.tokens) > 0 {
		if p.next().is(word) {
			return true
		}
	}
	return false
}

// skipGroup moves past a pair of brackets and all between, if one comes next.
func (p *parser) skipGroup() bool {
	if !p.accept("(") {
		return false
	}
	for depth := 1; depth > 0 && len(p.tokens) > 0; {
		if t := p.next(); t.is("(") {
			depth++
		} else if t.is(")") {
			depth--
		}
	}
	return true
}

// ended reports whether an item of a list is at its end.
func (p *parser) ended() bool { return len(p.tokens) == 0 || p.at(",", ")", ";") }

// skipItem moves to the end of an item of a list.
func (p *parser) skipItem() {
	for !p.ended() {
		if !p.skipGroup() {
			p.next()
		}
	}
}

func (p *parser) name() change.Name {
	p.accept(".")
	first := p.next().text
	if p.accept(".") {
		return change.Name{Schema: first, Table: p.next().text}
	}
	return change.Name{Schema: p.schema, Table: first}
}

func (p *parser) identifier() string {
	t := p.next()
	if t.kind != tokenName && (t.kind != tokenWord || !wordByte(t.text[0])) {
		p.refuse(unknownSyntax)
	}
	return t.text
}

// names reads a list of them in brackets.
func (p *parser) names() (names []string) {
	for p.expect("("); len(p.tokens) > 0; {
		if names = append(names, p.identifier()); !p.accept(",") {
			break
		}
	}
	p.expect(")")
	return names
}

// setting reads the value of an option, in lower case.
func (p *parser) setting() string {
	p.accept("=")
	return strings.ToLower(p.next().text)
}

// sizes reads the numbers in brackets after a type, if it has any.
func (p *parser) sizes() (sizes []int) {
	if !p.at("(") {
		return nil
	}
	for _, text := range p.names() {
		n, err := strconv.ParseUint(text, 10, 32)
		if sizes = append(sizes, int(n)); err != nil {
			p.refuse(unknownSyntax)
		}
	}
	return sizes
}
