package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/textproto"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/render"
	"millrace/merger"
	"millrace/merger/duckdb"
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

const nameHeader = "File"

func (e *Export) send(s *duckdb.Snapshot, out io.Writer) error {
	var wanted config.Selection
	for _, text := range e.Tables {
		if err := wanted.Include.Add(text); err != nil {
			return fmt.Errorf("a table %w", err)
		}
	}
	for _, p := range wanted.Include {
		if !slices.ContainsFunc(s.Tables, func(t *merger.Target) bool { return p.Match(t.Source) }) {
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
		part, err := parts.CreatePart(textproto.MIMEHeader{nameHeader: {url.PathEscape(e.fileName(t.Replica))}})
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

// Save writes an export into a folder, and calls saved with each file's path.
// A file appears whole or not at all.
func (e Export) Save(ctx context.Context, cfg *config.Config, dir string, saved func(path string)) error {
	e.Boundary = multipart.NewWriter(nil).Boundary()
	in, out := io.Pipe()
	var group errgroup.Group
	group.Go(func() error {
		out.CloseWithError(Do(ctx, cfg, Command{Export: &e}, out))
		return nil
	})
	err := receive(multipart.NewReader(in, e.Boundary), dir, saved)
	in.CloseWithError(err)
	return errors.Join(err, group.Wait())
}

func receive(parts *multipart.Reader, dir string, saved func(path string)) error {
	for {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a reply that is cut short wraps it
			return nil
		} else if cause := errors.Unwrap(err); cause != nil {
			return cause
		} else if err != nil {
			return err
		}
		name, err := url.PathUnescape(part.Header.Get(nameHeader))
		if err != nil {
			return err
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		path := filepath.Join(dir, filepath.Base(name))
		if err := save(path, part); err != nil {
			return err
		}
		saved(path)
	}
}

func save(path string, contents io.Reader) (err error) {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Cleanup()) }()
	if _, err := io.Copy(file, contents); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
