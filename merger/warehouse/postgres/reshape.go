package postgres

import (
	"fmt"
	"slices"

	"millrace/change"
	"millrace/merger/warehouse"
)

// copyRows keeps aside the rows that a reshape takes from another table, since tables can trade places. It does not for one that is only renamed.
func (tx *tx) copyRows(c *warehouse.Change, all []*warehouse.Change) error {
	if c.Reshape == nil {
		return nil
	}
	from := c.Reshape.From.Name
	dropped := slices.ContainsFunc(all, func(other *warehouse.Change) bool { return other.Drop && other.Replica.Name == from })
	switch {
	case tx.relations[from] == nil:
		return errGone(from)
	case from == c.Replica.Name, dropped && tx.relations[c.Replica.Name] == nil:
		return nil
	}
	tx.copies[c] = change.Name{Schema: "pg_temp", Table: fmt.Sprint("reshaped_", len(tx.copies))}
	return tx.exec(byHashing("CREATE TEMP TABLE " + quoteTable(tx.copies[c]) + " ON COMMIT DROP AS " + renderer(c).Reshaped(c.Reshape))...)
}

func (tx *tx) reshape(c *warehouse.Change) error {
	r, name := renderer(c), c.Replica.Name
	if copied, ok := tx.copies[c]; ok {
		found, err := tx.anyIrregular(&c.Replica, unqualified(&c.Replica), quoteTable(copied))
		if err == nil {
			err = tx.empty(c, found)
		}
		if err != nil {
			return err
		}
		return tx.exec(r.Insert() + "TABLE " + quoteTable(copied))
	}
	if from := c.Reshape.From.Name; from != name {
		if err := tx.rename(from, c); err != nil {
			return err
		}
	}
	keeps := tx.relations[name].key.primary // the index of irregular rows has their names in it
	if c.Replica.Retention == warehouse.EveryVersion {
		keeps = tx.keySuits(&c.Replica, false)
	}
	if deduplicates(c) || !keeps {
		if err := tx.dropKey(name); err != nil {
			return err
		}
	}
	if condition := r.Convertible("r", c.Reshape.Values); condition != "" {
		if err := tx.exec("DELETE FROM " + quoteTable(name) + " r WHERE NOT (" + condition + ")"); err != nil {
			return err
		}
	}
	if err := tx.alter(name, alterColumns(c)...); err != nil {
		return err
	} else if update := r.Update(&c.Reshape.Projection, false); update != "" {
		return tx.exec(update)
	}
	return nil
}

// rename lets a table's views, grants and indexes follow it.
func (tx *tx) rename(from change.Name, c *warehouse.Change) error {
	to := c.Replica.Name
	passing := change.Name{Schema: from.Schema, Table: keyPrefix + digest(to.String())}
	if err := tx.ensureSchema(to.Schema); err != nil {
		return err
	}
	err := tx.alter(from, "ALTER TABLE "+quoteTable(from)+" RENAME TO "+quoteName(passing.Table), "ALTER TABLE "+quoteTable(passing)+" SET SCHEMA "+quoteName(to.Schema),
		"ALTER TABLE "+quoteName(to.Schema)+"."+quoteName(passing.Table)+" RENAME TO "+quoteName(to.Table), tx.mark(to, c.Source))
	if err != nil {
		return err
	}
	return tx.lookUp(to)
}

// alterColumns makes a reshape in place. It leaves alone the columns that do not change, so that their views are not in the way.
func alterColumns(c *warehouse.Change) []string {
	r, alter := renderer(c), "ALTER TABLE "+quoteTable(c.Replica.Name)
	var copies, drops, retypes, asides, renames, adds []string
	moved := map[string]bool{}
	for i, v := range c.Reshape.Values {
		is, aside := c.Replica.Columns[i], fmt.Sprint("_millrace_", i)
		value := r.Value(quoteName(c.Replica.Name.Table), v, is)
		if c.Reshape.Copies(i) {
			copies = append(copies, alter+" ADD COLUMN "+aside+" "+r.Type(is), "UPDATE "+quoteTable(c.Replica.Name)+" SET "+aside+" = "+value)
			renames = append(renames, alter+" RENAME COLUMN "+aside+" TO "+quoteName(is.Name))
			continue
		}
		if v.From == nil {
			adds = append(adds, alter+" ADD COLUMN "+declare(i, is)+" DEFAULT ("+value+")", alter+" ALTER COLUMN "+quoteName(is.Name)+" DROP DEFAULT")
			continue
		}
		was := v.From[0]
		moved[was.Name] = true
		if r.Type(was) != r.Type(is) || v.Via != nil {
			retypes = append(retypes, alter+" ALTER COLUMN "+quoteName(was.Name)+" TYPE "+r.Type(is)+" USING "+value)
		}
		if was.Name != is.Name { // by way of a third name, since two columns can trade theirs
			asides = append(asides, alter+" RENAME COLUMN "+quoteName(was.Name)+" TO "+aside)
			renames = append(renames, alter+" RENAME COLUMN "+aside+" TO "+quoteName(is.Name))
		}
	}
	for _, was := range c.Reshape.From.Columns {
		if !moved[was.Name] {
			drops = append(drops, alter+" DROP COLUMN "+quoteName(was.Name))
		}
	}
	return slices.Concat(copies, drops, retypes, asides, renames, adds)
}
