package query

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"millrace/internal/render"
	"millrace/merger/warehouse/duckdb"
)

// Grid is a format for the first rows of a result, as one JSON object whose values are all text or null.
const Grid render.Format = "grid"

// Select is a user's SELECT.
type Select struct {
	SQL    string        `json:"sql"`
	Format render.Format `json:"format"`
}

func (q *Select) run(ctx context.Context, w *duckdb.Warehouse, out io.Writer) error {
	if q.Format == Grid {
		g := &grid{Rows: [][]*string{}}
		if err := w.Query(ctx, q.SQL, g); err != nil && !g.More {
			return err
		}
		return json.NewEncoder(out).Encode(g)
	}
	result := render.New(cmp.Or(q.Format, "jsonl"), out)
	if result == nil {
		return fmt.Errorf("there is no format %q", q.Format)
	}
	return w.Query(ctx, q.SQL, result)
}

type grid struct {
	Columns []string    `json:"columns"`
	Rows    [][]*string `json:"rows"`
	More    bool        `json:"more"`
	size    int
}

func (g *grid) Begin(columns []duckdb.ResultColumn) error {
	for _, c := range columns {
		g.Columns = append(g.Columns, c.Name)
	}
	return nil
}

func (g *grid) Row(values [][]byte) error {
	const rows, bytes = 500, 8 << 20
	if g.More = len(g.Rows) == rows || g.size > bytes; g.More {
		return errors.New("there are enough")
	}
	row := make([]*string, len(values))
	for i, v := range values {
		if v != nil {
			row[i], g.size = new(string(v)), g.size+len(v)
		}
	}
	g.Rows = append(g.Rows, row)
	return nil
}

func (g *grid) End() error { return nil }
