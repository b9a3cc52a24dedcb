package query

import (
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/render"
	"millrace/merger/state"
	"millrace/merger/warehouse/duckdb"
)

// Parquet is the one format of an export that is not text.
const Parquet render.Format = "parquet"

// Export asks for replicas as files, all as of one cut. They travel as the
// parts of one reply, so that it is the caller who writes them, with its own rights.
type Export struct {
	// Tables are patterns for the source's names. None means all.
	Tables []string      `json:"tables"`
	Format render.Format `json:"format"`
	// Boundary separates the parts. The caller picks it at random.
	Boundary string `json:"boundary"`
}

// NameHeader has each part's file name.
const NameHeader = "File"

func (e *Export) run(ctx context.Context, w *duckdb.Warehouse, out io.Writer) error {
	return w.Snapshot(ctx, func(s *duckdb.Snapshot) error { return e.send(s, out) })
}

func (e *Export) send(s *duckdb.Snapshot, out io.Writer) error {
	var wanted config.Selection
	for _, text := range e.Tables {
		if err := wanted.Include.Add(text); err != nil {
			return fmt.Errorf("a table %w", err)
		}
	}
	for _, p := range wanted.Include {
		if !slices.ContainsFunc(s.Tables, func(t *state.Table) bool { return p.Match(t.Source) }) {
			return fmt.Errorf("%s matches no table that has a replica; millrace status lists them", p.Text)
		}
	}
	parts := multipart.NewWriter(out)
	if err := parts.SetBoundary(e.Boundary); err != nil {
		return err
	}
	for _, t := range s.Tables {
		if !wanted.Has(t.Source) {
			continue
		}
		part, err := parts.CreatePart(textproto.MIMEHeader{NameHeader: {url.PathEscape(e.fileName(t.Replica))}})
		if err != nil {
			return err
		}
		if e.Format == Parquet {
			err = s.Parquet(t, part)
		} else if result := render.New(e.Format, part); result != nil {
			err = s.Rows(t, result)
		} else {
			err = fmt.Errorf("there is no format %q", e.Format)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", t.Source, err)
		}
	}
	return parts.Close()
}

func (e *Export) fileName(replica change.Name) string {
	extension, _, _ := strings.Cut(string(e.Format), "-")
	// The first dot ends the schema.
	name := change.PathSegment(replica.Schema + "." + replica.Table)
	return strings.Replace(name, ".", "%2E", strings.Count(replica.Schema, ".")) + "." + extension
}
