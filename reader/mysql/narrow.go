package mysql

import (
	"fmt"
	"slices"

	proto "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"millrace/change"
)

// An account may be allowed to read only some columns of a table. The catalog hides the rest, and the log does not.

// findHidden gives a definition its Places and Hidden, if the account may read only some columns. The settings must leave out the others.
func (s *Source) findHidden(c *conn, t *change.Table, def *definition, declared []declaration) error {
	err := c.exec("SELECT * FROM " + quoteTable(t.Name) + " LIMIT 0")
	if !forbidden(err) {
		return err
	}
	hidden := 1
	if logged, ok := s.hiddenInLog.Load(t.Name); ok {
		hidden = logged.(int)
	}
	for i, d := range declared {
		def.Places, hidden = append(def.Places, d.place), max(hidden, d.place-i)
	}
	names, _ := s.cfg.Unseen(t.Name, t.Columns)
	for _, name := range names {
		if has, err := hasColumn(c, t.Name, name); err != nil {
			return err
		} else if has {
			def.Hidden = append(def.Hidden, name)
		}
	}
	if def.Places == nil || !s.leavesOut(t, def, hidden) {
		return &change.Problem{
			Cause: fmt.Sprintf("the account %s may read only some columns, and exclude_columns does not name all the others", s.server.account),
			Fix:   fmt.Sprintf("check their spelling there, or name the columns to keep in include_columns, or run GRANT SELECT ON %s TO %s;", quoteTable(t.Name), s.server.account),
		}
	}
	return nil
}

// hasColumn works also for a column that the account may not read. The server denies a plain SELECT of a misspelt name just as it does
// that of a hidden one. Here a second table has the name, so the statement fails only if the first has it too.
func hasColumn(c *conn, table change.Name, column string) (bool, error) {
	name := quoteName(column)
	err := c.exec("SELECT " + name + " FROM (SELECT 1 AS " + name + ") AS other, " + quoteTable(table) + " AS own LIMIT 0")
	if forbidden(err) || code(err) == proto.ER_NON_UNIQ_ERROR {
		return true, nil
	} else if code(err) == proto.ER_WRONG_COLUMN_NAME || code(err) == proto.ER_TOO_LONG_IDENT {
		return false, nil
	}
	return false, err
}

// leavesOut reports whether the settings leave out as many hidden columns as a table is known to have.
func (s *Source) leavesOut(t *change.Table, def *definition, hidden int) bool {
	names, others := s.cfg.Unseen(t.Name, t.Columns)
	names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(def.Hidden, name) })
	return others || len(names) >= hidden
}

// checkNoForeignKey is for a table whose definition is hidden. Only MySQL 8 and later tell of every foreign key then.
func (s *Source) checkNoForeignKey(c *conn, name change.Name) error {
	if !s.server.mariaDB && s.server.version[0] >= 8 {
		rows, err := c.query("SELECT 1 FROM information_schema.referential_constraints WHERE constraint_schema = " + quoteText(name.Schema) +
			" AND table_name = " + quoteText(name.Table) + " AND (update_rule NOT IN ('RESTRICT', 'NO ACTION') OR delete_rule NOT IN ('RESTRICT', 'NO ACTION'))")
		if len(rows) == 0 {
			return err
		}
	}
	return &change.Problem{
		Cause: fmt.Sprintf("the account %s may not see the table's foreign keys, whose cascades the log leaves out", s.server.account),
		Fix:   fmt.Sprintf("run GRANT SHOW VIEW ON %s TO %s; which gives no access to more rows", quoteTable(name), s.server.account),
	}
}

// place is a column's in the log's rows.
func (d *definition) place(column int) int {
	if d.Places == nil {
		return column
	}
	return d.Places[column]
}

// loggedExtents are those of all the columns of a table map.
func loggedExtents(m *replication.TableMapEvent) (extents []extent, _ error) {
	for i, code := range m.ColumnType {
		var c column
		c.Type, c.Meta = loggedType(code, int(m.ColumnMeta[i]))
		if extents = append(extents, c.extent()); extents[i] == (extent{}) || extents[i].prefix > 4 {
			return nil, fmt.Errorf("its column number %d has a type that Millrace cannot skip", i+1)
		}
	}
	return extents, nil
}

// keep leaves an image with only the columns at some places.
func (m *image) keep(places []int) {
	for i, place := range places {
		if m.values[i] = m.values[place]; len(m.states) > 0 {
			m.states[i] = m.states[place]
		}
	}
	m.values, m.states = m.values[:len(places)], m.states[:min(len(places), len(m.states))]
}
