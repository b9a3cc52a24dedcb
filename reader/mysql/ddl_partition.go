package mysql

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// partitions divide a table by RANGE or LIST, on one column or on a function of it.
type partitions struct {
	List   bool   `json:"list,omitempty"`
	Column string `json:"column"`
	// Function is in upper case, or empty.
	Function string      `json:"function,omitempty"`
	Parts    []partition `json:"parts"`
}

type partition struct {
	Name string `json:"name"`
	// Values are a list's, with nil for NULL. A range has one, its upper bound, with nil for MAXVALUE. There are none if they are not all known.
	Values []*string `json:"values"`
}

var partitionFunctions = []string{"YEAR", "MONTH", "DAY", "TO_DAYS", "TO_SECONDS", "UNIX_TIMESTAMP"}

// shownPartitions reads them from what SHOW CREATE TABLE gives, where all values are plain.
func shownPartitions(statement []token) *partitions {
	for p := (parser{tokens: statement}); p.skipPast("PARTITION"); {
		if p.accept("BY") {
			return readPartitions(p.tokens, nil)
		}
	}
	return nil
}

// readPartitions reads what follows PARTITION BY. It returns nil for any other kind.
func readPartitions(tokens []token, unixTime func(string) string) *partitions {
	p := &parser{tokens: tokens}
	all := &partitions{List: p.at("LIST")}
	if !p.either("RANGE", "LIST") {
		return nil
	}
	p.accept("COLUMNS")
	p.expect("(")
	depth := 1
	if p.accept("FLOOR", "(") {
		depth++
	}
	if len(p.tokens) > 1 && p.tokens[1].is("(") {
		all.Function, depth = strings.Replace(strings.ToUpper(p.next().text), "DAYOFMONTH", "DAY", 1), depth+1
		p.next()
	}
	all.Column = strings.ToLower(p.identifier())
	for range depth {
		p.expect(")")
	}
	for len(p.tokens) > 1 && (!p.at("(") || !p.tokens[1].is("PARTITION")) { // past the subpartitions
		p.next()
	}
	if all.Parts = p.partitionList(unixTime); p.refused != "" || all.Function != "" && !slices.Contains(partitionFunctions, all.Function) {
		return nil
	}
	return all
}

// partitionList reads definitions in brackets.
func (p *parser) partitionList(unixTime func(string) string) (parts []partition) {
	for p.expect("("); len(p.tokens) > 0; {
		p.expect("PARTITION")
		part := partition{Name: strings.ToLower(p.identifier())}
		if p.accept("VALUES", "LESS", "THAN", "MAXVALUE") {
			part.Values = []*string{nil}
		} else if p.accept("VALUES", "LESS", "THAN") || p.accept("VALUES", "IN") {
			part.Values = p.partitionValues(unixTime)
		}
		p.skipItem()
		if parts = append(parts, part); !p.accept(",") {
			break
		}
	}
	p.expect(")")
	return parts
}

func (p *parser) partitionValues(unixTime func(string) string) (values []*string) {
	known := true
	for p.expect("("); len(p.tokens) > 0; {
		if p.either("MAXVALUE", "NULL") {
			values = append(values, nil)
		} else {
			value, ok := p.partitionValue(unixTime)
			values, known = append(values, &value), known && ok && p.ended()
		}
		if p.skipItem(); !p.accept(",") {
			break
		}
	}
	if p.expect(")"); !known {
		return nil
	}
	return values
}

// epochDay is what TO_DAYS gives for the first day of 1970.
const epochDay, secondsPerDay = 719528, 86400

// partitionValue reads a constant, or one of the functions of a date.
func (p *parser) partitionValue(unixTime func(string) string) (value string, ok bool) {
	if !p.at(partitionFunctions...) || len(p.tokens) < 4 || p.tokens[2].kind != tokenString || !p.tokens[3].is(")") {
		if p.at("_UTF8MB4", "_LATIN1", "_UTF8MB3", "_UTF8") && len(p.tokens) > 1 && ascii(p.tokens[1].text) {
			p.next()
		}
		c := p.constant()
		return c.text, c.kind == textConstant || c.kind == numberConstant && plainNumber.MatchString(c.text)
	}
	function, text := strings.ToUpper(p.tokens[0].text), p.tokens[2].text
	p.tokens = p.tokens[4:]
	at, err := time.Parse(time.DateTime[:min(len(text), len(time.DateTime))], text)
	switch {
	case err != nil || len(text) < len(time.DateOnly):
		return "", false
	case function == "UNIX_TIMESTAMP" && unixTime != nil:
		value = unixTime(text)
		return value, value != ""
	}
	seconds := at.Unix() + epochDay*secondsPerDay
	n, ok := map[string]int64{"YEAR": int64(at.Year()), "TO_DAYS": seconds / secondsPerDay, "TO_SECONDS": seconds}[function]
	return strconv.FormatInt(n, 10), ok
}

// loss is the rows that a statement takes out of a table with some partitions.
type loss struct {
	// all is true for every row. Otherwise they are those of some of these partitions, or are not known if that is nil.
	all   bool
	from  *partitions
	names []string
}

// partitionClause reads one that begins with a verb and PARTITION. Each is the last of its statement.
func (d *draft) partitionClause() {
	verb, was := strings.ToUpper(d.next().text), d.def.Partitions
	d.next()
	optional := d.accept("IF", "EXISTS") || d.accept("IF", "NOT", "EXISTS")
	d.either("NO_WRITE_TO_BINLOG", "LOCAL")
	p := &parser{tokens: d.tokens}
	d.tokens = nil
	var names []string
	for more := verb != "ADD"; more; more = p.accept(",") {
		names = append(names, strings.ToLower(p.next().text))
	}
	var parts []partition
	if was != nil {
		parts = slices.Clone(was.Parts)
	}
	named := func(part partition) bool { return slices.Contains(names, part.Name) }
	if optional && was != nil {
		names = slices.DeleteFunc(names, func(name string) bool { return was.index(name) < 0 })
	}
	switch verb {
	case "COALESCE", "REBUILD", "ANALYZE", "OPTIMIZE", "CHECK":
	case "ADD":
		added := p.partitionList(d.unixTime)
		if was != nil && !slices.ContainsFunc(added, func(part partition) bool { return was.index(part.Name) >= 0 }) {
			parts = append(parts, added...)
		} else if len(added) > 1 {
			p.refuse(unknownSyntax)
		}
	case "EXCHANGE":
		d.exchanges = true
	case "TRUNCATE":
		d.loss = &loss{all: slices.Equal(names, []string{"all"}) && (was == nil || was.index("all") < 0), from: was, names: names}
	case "DROP":
		d.loss, parts = &loss{from: was, names: names}, slices.DeleteFunc(parts, named)
	case "REORGANIZE":
		list := slices.ContainsFunc(p.tokens, func(t token) bool { return t.is("IN") || t.is("DEFAULT") })
		p.expect("INTO")
		added := p.partitionList(d.unixTime)
		if list { // ranges must cover what they did, or more
			d.loss = unlisted(slices.DeleteFunc(slices.Clone(parts), func(part partition) bool { return !named(part) }), added, was)
		}
		at := max(0, slices.IndexFunc(parts, named))
		parts = slices.Insert(slices.DeleteFunc(parts, named), at, added...)
	default:
		d.refuse("a change to its partitions")
	}
	if d.def.Partitions = nil; was != nil && p.refused == "" {
		d.def.Partitions = &partitions{List: was.List, Column: was.Column, Function: was.Function, Parts: parts}
	}
}

func (p *partitions) index(name string) int {
	return slices.IndexFunc(p.Parts, func(part partition) bool { return part.Name == name })
}

// unlisted is the loss of the rows whose values were in some lists, and are in none of those that replace them.
func unlisted(old, added []partition, of *partitions) *loss {
	if of == nil || len(added) == 0 || slices.ContainsFunc(slices.Concat(old, added), func(part partition) bool { return part.Values == nil }) {
		return new(loss)
	}
	gone := partition{}
	for _, part := range old {
		gone.Values = append(gone.Values, part.Values...)
	}
	texts := slices.ContainsFunc(gone.Values, func(v *string) bool { return v != nil && !plainNumber.MatchString(*v) })
	for _, part := range added {
		for _, kept := range part.Values {
			gone.Values = slices.DeleteFunc(gone.Values, func(v *string) bool { return v == kept || v != nil && kept != nil && *v == *kept })
		}
	}
	switch {
	case len(gone.Values) == 0:
		return nil
	case texts: // which may have come back in another spelling
		return new(loss)
	}
	return &loss{from: &partitions{List: true, Column: of.Column, Function: of.Function, Parts: []partition{gone}}, names: []string{""}}
}
