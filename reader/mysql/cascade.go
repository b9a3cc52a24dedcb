package mysql

import (
	"slices"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
)

// cascade is a foreign key through which a change to another table can change
// rows that the log says nothing of.
type cascade struct {
	Parent change.Name `json:"parent"`
	// Columns are the parent's that are referred to.
	Columns  []string `json:"columns"`
	OnDelete bool     `json:"on_delete,omitempty"`
	OnUpdate bool     `json:"on_update,omitempty"`
}

// cascades returns the keys that act on a table, directly or through others.
// It reads SHOW CREATE TABLE, since MariaDB hides the rules in
// information_schema from an account that can only SELECT.
func (s *Source) cascades(c *conn, name change.Name) ([]cascade, error) {
	var all []cascade
	for tables, i := []change.Name{name}, 0; i < len(tables); i++ {
		rows, err := c.query("SHOW CREATE TABLE " + quoteTable(tables[i]))
		if i > 0 && (code(err) == proto.ER_NO_SUCH_TABLE || code(err) == proto.ER_BAD_DB_ERROR) {
			continue
		}
		if err != nil {
			return nil, s.denied(err, "SELECT")
		}
		for _, key := range parseCascades(rows[0][1], tables[i].Schema) {
			key.Parent = s.server.name(key.Parent.Schema, key.Parent.Table)
			if all = append(all, key); !slices.Contains(tables, key.Parent) {
				tables = append(tables, key.Parent)
			}
		}
	}
	return all, nil
}

func parseCascades(create, schema string) []cascade {
	var keys []cascade
	for p := (parser{tokens: lex(create, 0), schema: schema}); p.skipPast("REFERENCES"); {
		key := cascade{Parent: p.name()}
		for p.accept("(") || p.accept(",") {
			key.Columns = append(key.Columns, p.next().text)
		}
		p.accept(")")
		for p.accept("ON") {
			rule := &key.OnUpdate
			if p.next().is("DELETE") {
				rule = &key.OnDelete
			}
			action := p.next()
			if action.is("SET") || action.is("NO") {
				p.next()
			}
			*rule = action.is("CASCADE") || action.is("SET")
		}
		if key.OnDelete || key.OnUpdate {
			keys = append(keys, key)
		}
	}
	return keys
}

// dependent is a captured table that a cascade can reach.
type dependent struct {
	table change.Name
	cascade
}

// dependents indexes the cascades of some tables by the table they start from.
func dependents(tables []*change.Table, definitionOf func(*change.Table) (*definition, error)) (map[change.Name][]dependent, error) {
	index := map[change.Name][]dependent{}
	for _, t := range tables {
		def, err := definitionOf(t)
		if err != nil {
			return nil, err
		}
		for _, key := range def.Cascades {
			index[key.Parent] = append(index[key.Parent], dependent{t.Name, key})
		}
	}
	return index, nil
}
