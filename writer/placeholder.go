package writer

import (
	"context"
	"errors"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"millrace/internal/bucket"
)

// placeFolders stores an empty object for each folder that the files lie in, from
// their table's down. The Dataflow template finds folders only by those when it polls.
func (w *Writer) placeFolders(ctx context.Context, files []*file) error {
	if !w.Placeholders || len(files) == 0 {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(uploads)
	folders := map[string]bool{}
	for _, f := range files {
		for end := len(w.Layout.Root()); end < len(f.Name) && !f.Hidden(); end++ {
			folder := f.Name[:end+1]
			if f.Name[end] != '/' || folders[folder] {
				continue
			}
			if folders[folder] = true; !w.folders[folder] {
				group.Go(func() error {
					if err := bucket.Create(ctx, w.Bucket, folder, nil); !errors.Is(err, fs.ErrExist) {
						return err
					}
					return nil
				})
			}
		}
	}
	err := group.Wait()
	if err == nil {
		w.folders = folders
	}
	return err
}
