package mysql

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/change"
)

const primary = "PRIMARY"

// index is one that the table was given by name or by definition. One that the
// server made by itself, for a foreign key, may be missing.
type index struct {
	Name   string `json:"name"`
	Unique bool   `json:"unique,omitempty"`
	// Hash is true if it keeps no order.
	Hash  bool        `json:"hash,omitempty"`
	Parts []indexPart `json:"parts"`
}

type indexPart struct {
	// Column is empty for an expression.
	Column     string `json:"column"`
	Descending bool   `json:"descending,omitempty"`
	Prefix     bool   `json:"prefix,omitempty"`
}

func indexes(c *conn, name change.Name) (all []index, err error) {
	const notUnique, indexName, column, order, prefix, kind = 1, 2, 4, 5, 7, 10
	rows, err := c.query("SHOW INDEX FROM " + quoteTable(name))
	if err != nil {
		return nil, fmt.Errorf("read the indexes: %w", err)
	}
	for _, r := range rows {
		if len(all) == 0 || all[len(all)-1].Name != r[indexName] {
			all = append(all, index{Name: r[indexName], Unique: r[notUnique] == "0", Hash: r[kind] == "HASH"})
		}
		last := &all[len(all)-1]
		last.Parts = append(last.Parts, indexPart{Column: r[column], Descending: r[order] == "D", Prefix: r[prefix] != ""})
	}
	return all, nil
}

func columnIndex(columns []change.Column, name string) int {
	return slices.IndexFunc(columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
}

// chooseKey takes the primary key, or else the first unique index whose columns
// cannot be NULL, or else the columns that the user has named.
func chooseKey(t *change.Table, def *definition, logical []string) error {
	// This is the server's own order. A MINIMAL image has the columns of its first.
	rank := func(i index) int {
		nullable := slices.ContainsFunc(i.Parts, func(p indexPart) bool {
			at := columnIndex(t.Columns, p.Column)
			return at < 0 || def.Columns[at].Nullable
		})
		prefixed, hashed := slices.ContainsFunc(i.Parts, func(p indexPart) bool { return p.Prefix }), i.Hash && def.Engine != "memory"
		return -slices.Index([]bool{!i.Unique, hashed, nullable && prefixed, nullable, i.Name != primary && prefixed, i.Name != primary, true}, true)
	}
	slices.SortStableFunc(def.Indexes, func(a, b index) int { return cmp.Compare(rank(a), rank(b)) })
	t.Key, t.Logical, def.Paging = nil, false, nil
	for _, candidate := range def.Indexes {
		var key []int
		var paging []keyPart
		ordered := !candidate.Hash
		for _, part := range candidate.Parts {
			i := columnIndex(t.Columns, part.Column)
			if i < 0 || def.Columns[i].Nullable {
				break
			}
			key = append(key, i)
			if ordered = ordered && !part.Prefix && def.Columns[i].pageable(); ordered {
				paging = append(paging, keyPart{Column: i, Descending: part.Descending})
			}
		}
		if candidate.Unique && len(key) == len(candidate.Parts) {
			t.Key, def.Paging = key, paging
			return nil
		}
	}
	for _, name := range logical {
		i := columnIndex(t.Columns, name)
		if i < 0 || t.Columns[i].Kind == change.JSON {
			return &change.Problem{Cause: "its logical key names " + name + ", which is not one of its columns, or has a type that cannot be a key", Fix: "correct the setting logical_key"}
		}
		t.Key, t.Logical = append(t.Key, i), true
	}
	return nil
}

// uses returns the names in a generated column's expression, as the catalog has it.
func uses(expression string) []string {
	return namesIn(lex(strings.NewReplacer(`\'`, "'", `\\`, `\`).Replace(expression), 0))
}

// namesIn returns the words and names among some tokens, in lower case.
func namesIn(tokens []token) (names []string) {
	for _, t := range tokens {
		if t.kind == tokenName || t.kind == tokenWord && wordByte(t.text[0]) {
			names = append(names, strings.ToLower(t.text))
		}
	}
	return names
}

// feeds reports whether a generated column may rest on one.
func feeds(name string, columns []column) bool {
	return slices.ContainsFunc(columns, func(c column) bool { return slices.Contains(c.Uses, strings.ToLower(name)) })
}

// checkUnique refuses a logical key that two rows share.
func checkUnique(c *conn, t *change.Table) error {
	var parts []string
	for _, i := range t.Key {
		if name := quoteName(t.Columns[i].Name); t.Columns[i].Kind == change.Text {
			parts = append(parts, "CAST("+name+" AS BINARY)")
		} else {
			parts = append(parts, name)
		}
	}
	rows, err := c.query("SELECT 1 FROM " + quoteTable(t.Name) + " GROUP BY " + strings.Join(parts, ", ") + " HAVING COUNT(*) > 1 LIMIT 1")
	if len(rows) > 0 {
		return &change.Problem{Cause: "two of its rows have the same logical key", Fix: "give logical_key more columns, or leave the table without one"}
	}
	return err
}

// hiddenColumns is how many columns MariaDB adds to the table's rows, for its unique hashes.
func (d *definition) hiddenColumns() (count int) {
	for _, i := range d.Indexes {
		if i.Unique && i.Hash && d.Engine != "memory" {
			count++
		}
	}
	return count
}

// indexed reports whether a column is in an index. Each foreign key has one, even if it is not listed.
func (d *definition) indexed(column string) bool {
	same := func(name string) bool { return strings.EqualFold(name, column) }
	listed := slices.ContainsFunc(d.Indexes, func(x index) bool {
		return slices.ContainsFunc(x.Parts, func(p indexPart) bool { return same(p.Column) })
	})
	return listed || slices.ContainsFunc(d.Keys, func(k foreignKey) bool { return slices.ContainsFunc(k.Columns, same) })
}
