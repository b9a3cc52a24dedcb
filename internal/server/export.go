package server

import (
	"context"
	"errors"
	"io"
	"mime/multipart"
	"net/url"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/internal/query"
)

// Save writes an export into a folder, and calls saved with each file's path.
// A file appears whole or not at all.
func Save(ctx context.Context, cfg *config.Config, e query.Export, dir string, saved func(path string)) error {
	e.Boundary = multipart.NewWriter(nil).Boundary()
	in, out := io.Pipe()
	var group errgroup.Group
	group.Go(func() error {
		out.CloseWithError(answer(ctx, cfg, query.Request{Export: &e}, out))
		return nil
	})
	err := receive(multipart.NewReader(in, e.Boundary), dir, cfg.GroupRead, saved)
	in.CloseWithError(err)
	return errors.Join(err, group.Wait())
}

func receive(parts *multipart.Reader, dir string, groupReads bool, saved func(path string)) error {
	for {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a reply that is cut short wraps it
			return nil
		} else if cause := errors.Unwrap(err); cause != nil {
			return cause
		} else if err != nil {
			return err
		}
		name, err := url.PathUnescape(part.Header.Get(query.NameHeader))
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
		if groupReads {
			if err := errors.Join(bucket.LetGroupRead(path), bucket.LetGroupRead(dir)); err != nil {
				return err
			}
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
