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
	rows, err := c.query("SELECT index_name, non_unique, index_type, column_name, collation, sub_part FROM information_schema.statistics" +
		where(name) + " ORDER BY index_name, seq_in_index")
	if err != nil {
		return nil, fmt.Errorf("read the indexes: %w", err)
	}
	for _, r := range rows {
		if len(all) == 0 || all[len(all)-1].Name != r[0] {
			all = append(all, index{Name: r[0], Unique: r[1] == "0", Hash: r[2] == "HASH"})
		}
		last := &all[len(all)-1]
		last.Parts = append(last.Parts, indexPart{Column: r[3], Descending: r[4] == "D", Prefix: r[5] != ""})
	}
	return all, nil
}

func columnIndex(columns []change.Column, name string) int {
	return slices.IndexFunc(columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
}

// chooseKey takes the primary key, or else the first unique index whose columns
// cannot be NULL, or else the columns that the user has named.
func chooseKey(t *change.Table, def *definition, logical []string) error {
	slices.SortStableFunc(def.Indexes, func(a, b index) int {
		rank := func(i index) string { return strings.ToLower(strings.TrimPrefix(i.Name+"\x00", primary+"\x00")) }
		return cmp.Compare(rank(a), rank(b))
	})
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
			return &change.Problem{Cause: "its logical key names " + name + ", which is not a column of it that can be a key", Fix: "mend the setting logical_key"}
		}
		t.Key, t.Logical = append(t.Key, i), true
	}
	return nil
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
