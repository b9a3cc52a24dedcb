package mysql

import (
	"regexp"
	"slices"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
)

// foreignKey is one of a table's, whether or not it acts on its rows.
type foreignKey struct {
	Name          string        `json:"name"`
	Columns       []string      `json:"columns"`
	Parent        change.Name   `json:"parent"`
	ParentColumns []string      `json:"parent_columns"`
	OnDelete      change.Action `json:"on_delete,omitempty"`
	OnUpdate      change.Action `json:"on_update,omitempty"`
}

func (k *foreignKey) acts() bool { return k.OnDelete != "" || k.OnUpdate != "" }

// link is a foreign key that acts, as far as is needed to follow it through a table that is not captured.
type link struct {
	Child    change.Name   `json:"child"`
	Parent   change.Name   `json:"parent"`
	OnDelete change.Action `json:"on_delete,omitempty"`
	OnUpdate change.Action `json:"on_update,omitempty"`
}

func linksOf(child change.Name, keys []foreignKey) (links []link) {
	for _, k := range keys {
		if k.acts() {
			links = append(links, link{child, k.Parent, k.OnDelete, k.OnUpdate})
		}
	}
	return links
}

// ancestry returns the links above a table's own, given a way to learn those of any table.
func ancestry(table change.Name, own []foreignKey, linksAt func(change.Name) ([]link, error)) ([]link, error) {
	links, seen := linksOf(table, own), []change.Name{table}
	first := len(links)
	for i := 0; i < len(links); i++ {
		if parent := links[i].Parent; !slices.Contains(seen, parent) {
			more, err := linksAt(parent)
			if err != nil {
				return nil, err
			}
			links, seen = append(links, more...), append(seen, parent)
		}
	}
	return append([]link(nil), links[first:]...), nil
}

// showCreate returns the statement that would make a table. It is empty if the table is not there.
func showCreate(c *conn, name change.Name) ([]token, error) {
	rows, err := c.query("SHOW CREATE TABLE " + quoteTable(name))
	if code(err) == proto.ER_NO_SUCH_TABLE || code(err) == proto.ER_BAD_DB_ERROR {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return lex(rows[0][1], 0), nil
}

// foreignKeys reads them from that statement, since MariaDB hides the rules in information_schema from an account that can only SELECT.
func (s *Source) foreignKeys(statement []token, name change.Name) (keys []foreignKey) {
	for p := (parser{tokens: statement, schema: name.Schema}); p.skipPast("CONSTRAINT"); {
		if constraint := p.next().text; p.accept("FOREIGN", "KEY") {
			key := p.foreignKey(constraint)
			key.Parent = s.server.name(key.Parent.Schema, key.Parent.Table)
			keys = append(keys, key)
		}
	}
	return keys
}

// foreignKey reads from the list of columns on.
func (p *parser) foreignKey(name string) foreignKey {
	columns := p.names()
	p.expect("REFERENCES")
	return p.references(name, columns)
}

// references reads from the parent's name on.
func (p *parser) references(name string, columns []string) foreignKey {
	key := foreignKey{Name: name, Columns: columns}
	key.Parent = p.name()
	if key.ParentColumns = p.names(); len(key.ParentColumns) != len(key.Columns) {
		p.refuse("a foreign key") // MySQL 9 lets the parent's columns be left out
		key.Columns, key.ParentColumns = nil, nil
	}
	for p.accept("ON") {
		rule := &key.OnUpdate
		if p.next().is("DELETE") {
			rule = &key.OnDelete
		}
		switch {
		case p.accept("CASCADE"):
			*rule = change.Cascade
		case p.accept("SET", "NULL"):
			*rule = change.SetNull
		case p.accept("RESTRICT") || p.accept("NO", "ACTION") || p.accept("SET", "DEFAULT"): // InnoDB restricts for each
		default:
			p.refuse("a foreign key")
		}
	}
	return key
}

// refer gives a table its References, and sorts its foreign keys.
func refer(t *change.Table, def *definition) {
	slices.SortFunc(def.Keys, func(a, b foreignKey) int { return strings.Compare(a.Name, b.Name) })
	t.References = nil
	for _, key := range def.Keys {
		r := change.Reference{Parent: key.Parent, OnDelete: key.OnDelete, OnUpdate: key.OnUpdate}
		for i, name := range key.Columns {
			if at := columnIndex(t.Columns, name); at >= 0 {
				c := &def.Columns[at]
				referring := change.Referring{Column: at, Parent: strings.ToLower(key.ParentColumns[i]), Match: c.match()}
				if c.Labels == nil && (referring.Match == change.Caseless || referring.Match == change.Opaque) {
					referring.Collation = c.Collation
				}
				r.Columns = append(r.Columns, referring)
				r.Feeds = r.Feeds || feeds(name, def.Columns)
			}
		}
		if key.acts() {
			t.References = append(t.References, r)
		}
	}
}

// caseless are the collations that tell all printable ASCII characters apart, but for their case.
var caseless = regexp.MustCompile(`^((utf8|utf8mb3|utf8mb4|latin1|ascii)_(general|unicode|unicode_520|0900_ai|0900_as|uca1400_ai)|latin1_swedish)_ci$`)

func (c *column) match() change.Match {
	switch {
	case c.Labels != nil || c.Type == proto.MYSQL_TYPE_FLOAT || c.Type == proto.MYSQL_TYPE_DOUBLE || c.Type == proto.MYSQL_TYPE_TIME2:
		return change.Opaque
	case c.Collation == "" || strings.HasSuffix(c.Collation, "_0900_bin") || strings.HasSuffix(c.Collation, "_nopad_bin"):
		return change.Exact
	case strings.HasSuffix(c.Collation, "_bin"):
		return change.Padded
	case caseless.MatchString(c.Collation):
		return change.Caseless
	}
	return change.Opaque
}
