package mysql

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	proto "github.com/go-mysql-org/go-mysql/mysql"

	"millrace/change"
	"millrace/reader"
)

// Tables implements reader.Catalog.
func (s *Source) Tables(ctx context.Context) (names []change.Name, err error) {
	err = s.pool.With(ctx, func(c *conn) error {
		rows, err := c.query(`SELECT table_schema, table_name FROM information_schema.tables
			WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')`)
		for _, row := range rows {
			if !SystemSchema(row[0]) {
				names = append(names, s.server.name(row[0], row[1]))
			}
		}
		return err
	})
	slices.SortFunc(names, change.Name.Compare)
	return names, err
}

// Describe implements reader.Catalog.
func (s *Source) Describe(ctx context.Context, name change.Name) (d reader.Description, err error) {
	err = s.holding(ctx, lookout{statements: []string{probeOpen(name)}}, func(c *conn) error {
		st, err := s.statusOn(c)
		if err != nil {
			return err
		}
		if err := c.exec("START TRANSACTION"); err != nil {
			return err
		}
		if d, err = s.describe(c, name); err != nil {
			return err
		}
		if d.Table != nil {
			if err := st.checkFilters(name.Schema); err != nil {
				return err
			}
		}
		return c.exec("COMMIT")
	})
	return d, err
}

// open keeps a table's definition from changing until the transaction ends. It
// also tells a table that is gone from one that the account may not see, which
// information_schema does not.
func (s *Source) open(c *conn, name change.Name) (exists bool, err error) {
	err = c.exec(probeOpen(name))
	switch code(err) {
	case proto.ER_NO_SUCH_TABLE, proto.ER_BAD_DB_ERROR, proto.ER_VIEW_INVALID:
		return false, nil
	}
	return err == nil, s.deniedOn(err, "SELECT", name)
}

func where(name change.Name) string {
	return " WHERE table_schema = " + quoteText(name.Schema) + " AND table_name = " + quoteText(name.Table)
}

func (s *Source) describe(c *conn, name change.Name) (reader.Description, error) {
	var none reader.Description
	if exists, err := s.open(c, name); !exists {
		return none, err
	}
	rows, err := c.query("SELECT table_type, engine, table_rows, table_collation FROM information_schema.tables" + where(name))
	if err != nil {
		return none, err
	}
	if len(rows) == 0 {
		return none, reader.ErrChanged
	}
	kind, engine, estimate := rows[0][0], rows[0][1], number(rows[0][2])
	switch {
	case kind == "SYSTEM VERSIONED":
		return none, &change.Problem{Cause: "it is system-versioned, and the log mixes its history with its rows", Fix: "exclude the table"}
	case kind != "BASE TABLE":
		return none, nil
	case slices.Contains([]string{"MRG_MYISAM", "MRG_MyISAM", "FEDERATED", "BLACKHOLE", "SPIDER", "CONNECT"}, engine):
		return none, &change.Problem{Cause: "the log does not show what a table of the engine " + engine + " holds", Fix: "exclude the table"}
	}

	declared, err := declarations(c, name)
	if err != nil {
		return none, err
	}
	t, def := &change.Table{Name: name}, &definition{Engine: strings.ToLower(engine), Collation: modern(rows[0][3])}
	if t.Columns, def.Columns, err = resolveAll(declared); err != nil {
		return none, err
	}
	if err = s.findHidden(c, t, def, declared); err != nil {
		return none, err
	}
	for i := range def.Columns {
		if err := learnLabels(c, name, declared[i].name, &def.Columns[i]); err != nil {
			return none, err
		}
	}
	if def.Indexes, err = indexes(c, name); err != nil {
		return none, err
	}
	if err = chooseKey(t, def, s.cfg.LogicalKey(name)); err == nil && t.Logical {
		err = checkUnique(c, t)
	}
	if err != nil {
		return none, err
	}
	statement, err := showCreate(c, name)
	if forbidden(err) {
		err = s.checkNoForeignKey(c, name)
	}
	if err != nil {
		return none, err
	}
	def.Keys, def.Partitions = s.foreignKeys(statement, name), shownPartitions(statement)
	refer(t, def)
	d := reader.Description{Table: t, Rows: estimate, Hidden: def.Hidden}
	def.Above, err = ancestry(name, def.Keys, func(parent change.Name) ([]link, error) {
		if parent == anyTable {
			return nil, nil
		}
		d.Related = append(d.Related, parent)
		statement, err := showCreate(c, parent)
		if forbidden(err) {
			return []link{unseenLink(parent)}, nil
		}
		return linksOf(parent, s.foreignKeys(statement, parent)), err
	})
	t.Source, _ = json.Marshal(def) // it always marshals
	return d, err
}

// unixTime gives the seconds since 1970 of a date and time in one of the server's zones. It is empty if the server does not say.
func (s *Source) unixTime(ctx context.Context, text, zone string) (seconds string) {
	_ = s.pool.With(ctx, func(c *conn) error { // a value that is not known costs a resync at the most
		rows, err := c.query("SELECT COALESCE(TIMESTAMPDIFF(SECOND, '1970-01-01', CONVERT_TZ(" + quoteText(text) + ", " + quoteText(zone) + ", '+00:00')), '')")
		if err == nil {
			seconds = rows[0][0]
		}
		return err
	})
	return seconds
}

// engineOf is empty if there is no such table now.
func (s *Source) engineOf(ctx context.Context, name change.Name) (engine string, err error) {
	err = s.pool.With(ctx, func(c *conn) error {
		rows, err := c.query("SELECT engine FROM information_schema.tables" + where(name))
		if len(rows) > 0 {
			engine = strings.ToLower(rows[0][0])
		}
		return err
	})
	return engine, err
}

// declarations are those of the columns that the account may read.
func declarations(c *conn, name change.Name) ([]declaration, error) {
	rows, err := c.query(`SELECT column_name, data_type, column_type, character_set_name, collation_name,
		character_octet_length, numeric_precision, numeric_scale, datetime_precision, is_nullable, extra, generation_expression, ordinal_position
		FROM information_schema.columns` + where(name) + " AND FIND_IN_SET('select', privileges) ORDER BY ordinal_position")
	declared := make([]declaration, len(rows))
	for i, r := range rows {
		declared[i] = declaration{
			name: r[0], dataType: r[1], columnType: string(validText(nil, []byte(r[2]))), charset: r[3], collation: r[4],
			octets: int(number(r[5])), precision: int(number(r[6])), scale: int(number(r[7])),
			fraction: int(number(r[8])), nullable: r[9] == "YES", virtual: strings.Contains(r[10], "VIRTUAL"),
			generated: strings.Contains(r[10], " GENERATED"), auto: strings.Contains(r[10], "auto_increment"), uses: uses(r[11]), place: int(number(r[12])) - 1,
		}
	}
	return declared, err
}

func resolveAll(declared []declaration) ([]change.Column, []column, error) {
	public, stored := make([]change.Column, len(declared)), make([]column, len(declared))
	for i, d := range declared {
		var err error
		if public[i], stored[i], err = d.resolve(); err != nil {
			return nil, nil, err
		}
	}
	return public, stored, nil
}

// unchanged opens a table and makes sure that it still has the given columns.
func (s *Source) unchanged(c *conn, t *change.Table, def *definition) error {
	exists, err := s.open(c, t.Name)
	if err != nil {
		return err
	}
	declared, err := declarations(c, t.Name)
	if err != nil {
		return err
	}
	public, stored, err := resolveAll(declared)
	if err != nil || !exists || !slices.EqualFunc(stored, def.Columns, readsAs) ||
		!slices.EqualFunc(public, t.Columns, func(a, b change.Column) bool { return a.Name == b.Name && a.Type == b.Type }) {
		return reader.ErrChanged
	}
	return nil
}

// readsAs reports whether a column of the catalog gives the values that a known one would.
func readsAs(now, was column) bool {
	return now.Type == was.Type && now.Meta == was.Meta && now.Unsigned == was.Unsigned && now.Collation == was.Collation && now.Plugin == was.Plugin &&
		slices.EqualFunc(now.Labels, was.Labels, func(a, b *string) bool { return b == nil || *a == *b || strings.ContainsAny(*a, "?\uFFFD") })
}
