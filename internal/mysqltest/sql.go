package mysqltest

import (
	"context"
	"database/sql"
	"strings"
)

// Exec runs a script on a new connection of root's. As in the mysql client,
// DELIMITER lines may set off the body of a procedure.
func (s *Server) Exec(script string) error {
	ctx := context.Background()
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	for i, part := range strings.Split(script, "\nDELIMITER ") {
		statements := []string{part}
		if delimiter, rest, _ := strings.Cut(part, "\n"); i > 0 && delimiter == ";" {
			statements = []string{rest}
		} else if i > 0 {
			statements = strings.Split(rest, delimiter)
		}
		for _, statement := range statements {
			if strings.TrimSpace(statement) == "" {
				continue
			}
			if _, err := conn.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
	}
	return nil
}

// Null stands for NULL among the texts of a row.
const Null = "<NULL>"

// Rows returns a query's result as text. Statements that give none may precede it.
func (s *Server) Rows(query string) (all [][]string, err error) {
	rows, err := s.DB.Query(query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	for rows.Next() {
		values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, v := range values {
			if row[i] = v.String; !v.Valid {
				row[i] = Null
			}
		}
		all = append(all, row)
	}
	return all, rows.Err()
}
