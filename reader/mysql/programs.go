package mysql

import (
	"context"
	"slices"
	"strings"

	"millrace/change"
)

// programs are the server's triggers, views and routines, through which a statement can write to tables that it does not name.
type programs struct {
	// complete is false if the account may not see them all.
	complete bool
	// triggers are by their tables' names, and the others by their own, in lower case.
	triggers, others map[change.Name][]*program
	routines         bool
}

type program struct {
	kind string
	name change.Name
	// usage is nil until it is read.
	usage *usage
}

// programGrants are those that show an account every program. mysqldump needs the same.
var programGrants = []string{"SELECT", "SHOW VIEW", "TRIGGER"}

func (s *Source) loadPrograms(ctx context.Context) (*programs, error) {
	all := &programs{triggers: map[change.Name][]*program{}, others: map[change.Name][]*program{}}
	return all, s.pool.With(ctx, func(c *conn) error {
		grants, err := c.query("SHOW GRANTS")
		if all.complete = grantsAll(grants, programGrants...); err != nil || !all.complete {
			return err
		}
		rows, err := c.query(`SELECT 'TRIGGER', trigger_schema, trigger_name, event_object_table FROM information_schema.triggers
			UNION ALL SELECT 'VIEW', table_schema, table_name, table_name FROM information_schema.tables WHERE table_type = 'VIEW'
			UNION ALL SELECT routine_type, routine_schema, routine_name, routine_name FROM information_schema.routines`)
		for _, row := range rows {
			p, by := &program{kind: row[0], name: change.Name{Schema: row[1], Table: row[2]}}, lowered(change.Name{Schema: row[1], Table: row[3]})
			if p.kind == "TRIGGER" {
				all.triggers[by] = append(all.triggers[by], p)
			} else if by.Schema != "sys" && by.Schema != "information_schema" {
				all.others[by], all.routines = append(all.others[by], p), all.routines || p.kind != "VIEW"
			}
		}
		return err
	})
}

// grantsAll reports whether the rows of SHOW GRANTS give some privileges on all schemas.
func grantsAll(rows [][]string, wanted ...string) bool {
	missing := slices.Clone(wanted)
	for _, row := range rows {
		privileges, _, global := strings.Cut(row[0], " ON *.* TO ")
		if strings.HasPrefix(row[0], "REVOKE ") {
			return false
		} else if global {
			listed := strings.Split(strings.TrimPrefix(privileges, "GRANT "), ", ")
			missing = slices.DeleteFunc(missing, func(name string) bool { return slices.Contains(listed, name) || listed[0] == "ALL PRIVILEGES" })
		}
	}
	return len(missing) == 0
}

// read gives a program its usage, unless the server no longer shows it.
func (s *Source) read(ctx context.Context, p *program) error {
	return s.pool.With(ctx, func(c *conn) error {
		rows, err := c.query("SHOW CREATE " + p.kind + " " + quoteTable(p.name))
		if code(err) != 0 {
			return nil
		} else if err != nil {
			return err
		}
		text, mode := rows[0][1], uint64(0)
		if p.kind != "VIEW" {
			text = rows[0][2]
			for name, bit := range map[string]uint64{"ANSI_QUOTES": modeANSIQuotes, "NO_BACKSLASH_ESCAPES": modeNoBackslashEscapes} {
				if strings.Contains(rows[0][1], name) {
					mode |= bit
				}
			}
		}
		if text != "" {
			p.define(lex(text, mode))
		}
		return nil
	})
}

// define takes the statement that creates it.
func (p *program) define(statement []token) {
	body := parser{tokens: statement}
	if p.kind == "TRIGGER" {
		body.skipPast("EACH")
	}
	p.usage = new(usageOf(body.tokens, p.name.Schema))
}
