package writer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/notify"
)

// uploads is how many files are stored at once.
const uploads = 8

// Cut closes all files and begins to commit them with a checkpoint. It first
// waits for the cut before, so a slow bucket holds the reader back. The schemas
// are nil if they have not changed since that cut.
func (w *Writer) Cut(ctx context.Context, checkpoint change.Checkpoint, schemas []*change.Table) error {
	if err := w.Wait(); err != nil {
		return err
	}
	for name := range w.open {
		if err := w.closeTable(name); err != nil {
			return err
		}
	}
	w.number++
	var described []byte
	if schemas != nil {
		data, err := json.Marshal(schemas)
		if err != nil {
			return err
		}
		described = append(data, '\n')
		w.schemas, w.schemasSum = w.Layout.Schemas(w.number, w.id), change.Checksum(described)
	}
	cut := &change.Cut{
		Format: change.Format, Stream: w.stream, Number: w.number, Time: w.Now().UTC(),
		Events: w.events, Links: w.links, Reached: w.reached, Checkpoint: checkpoint,
		Schemas: w.schemas, SchemasSum: w.schemasSum, Previous: w.previous,
	}
	files := w.files
	w.files, w.events, w.links, w.reached, w.buffered = nil, nil, nil, nil, 0
	clear(w.held)

	slices.SortStableFunc(files, func(a, b *file) int { return cmp.Compare(a.First, b.First) })
	for i, f := range files {
		folder := w.Layout.Folder(f.Table, cut.Time)
		if f.Keys {
			folder = w.Layout.Keys()
		} else if f.Partial {
			folder = w.Layout.Partial()
		}
		stem := fmt.Sprintf("%s%s_%s_%d_%d_%d", folder, f.schemaKey, f.method, w.id, cut.Number, i)
		if f.Name = stem + f.codec.Extension(); f.schema != nil {
			f.SchemaFile = stem + avro.SchemaExtension
		}
		cut.Files = append(cut.Files, f.File)
	}
	done := make(chan error, 1)
	w.committing = done
	go func() {
		defer abort(files)
		done <- w.commit(ctx, cut, files, described)
	}()
	return nil
}

// Rest waits for the cut before, and begins to finish what earlier ones have left undone. An idle stream has no next cut to do that.
func (w *Writer) Rest(ctx context.Context) error {
	if err := w.Wait(); err != nil || w.swept {
		return err
	}
	done, committed := make(chan error, 1), w.number
	w.committing = done
	go func() { done <- w.sweep(ctx, committed) }()
	return nil
}

// Wait returns once the latest cut is durable.
func (w *Writer) Wait() error {
	if w.committing == nil {
		return nil
	}
	err := <-w.committing
	w.committing = nil
	return err
}

// ErrFenced means that the number of a cut was taken. The other writer's stands.
var ErrFenced = errors.New("another Millrace has committed it")

func (w *Writer) commit(ctx context.Context, cut *change.Cut, files []*file, schemas []byte) error {
	plan := intent{Cut: cut.Number}
	for _, f := range files {
		plan.Objects = append(plan.Objects, f.Objects()...)
	}
	if schemas != nil {
		plan.Objects = append(plan.Objects, cut.Schemas)
	}
	if err := w.Fence(ctx); err != nil {
		return err
	}
	if err := w.store(ctx, cut, plan, files, schemas); err != nil {
		return fmt.Errorf("store the files of cut %d: %w", cut.Number, err)
	}
	if err := w.create(ctx, cut, plan); err != nil {
		return fmt.Errorf("commit cut %d: %w", cut.Number, err)
	}
	w.previous = cut.Sum
	if w.Committed != nil {
		w.Committed(cut)
	}
	// Other consumers know of a file only by its notification, so the intent stays until that is out.
	if !w.announce(ctx, cut) {
		w.swept = false
		return nil
	}
	if len(plan.Objects) > 0 {
		if err := w.Bucket.Delete(ctx, w.Layout.Intent(cut.Number, w.id)); err != nil {
			return err
		}
	}
	if w.swept {
		return nil
	}
	return w.sweep(ctx, cut.Number)
}

// create commits a cut. A writer that is fenced takes back what it has stored: the other may have swept its intent before that came.
func (w *Writer) create(ctx context.Context, cut *change.Cut, plan intent) error {
	name := w.Layout.Intent(cut.Number, w.id)
	data, err := cut.Encode()
	if err == nil {
		err = w.Fence(ctx)
	}
	if err != nil {
		return errors.Join(err, w.remove(ctx, append(plan.Objects, name)))
	}
	err = bucket.Create(ctx, w.Bucket, w.Layout.Cut(cut.Number), data)
	if errors.Is(err, fs.ErrExist) {
		return errors.Join(ErrFenced, w.settle(ctx, name, plan))
	}
	return err
}

// store puts into the bucket all that the cut will name.
func (w *Writer) store(ctx context.Context, cut *change.Cut, plan intent, files []*file, schemas []byte) error {
	if len(plan.Objects) == 0 {
		return nil
	}
	data, _ := json.Marshal(plan) // it always marshals
	if err := bucket.Create(ctx, w.Bucket, w.Layout.Intent(cut.Number, w.id), append(data, '\n')); err != nil {
		return err
	}
	if err := w.placeFolders(ctx, files); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(uploads)
	if schemas != nil {
		group.Go(func() error { return bucket.Create(ctx, w.Bucket, cut.Schemas, schemas) })
	}
	for i, f := range files {
		group.Go(func() (err error) {
			if f.schema != nil { // first, so that whoever hears of the file finds it
				if err := bucket.Create(ctx, w.Bucket, f.SchemaFile, f.schema); err != nil {
					return err
				}
			}
			cut.Files[i].Generation, err = f.upload.Commit(ctx, f.Name)
			return err
		})
	}
	return group.Wait()
}

func (w *Writer) announce(ctx context.Context, cut *change.Cut) bool {
	if len(cut.Files)+len(cut.Events) == 0 {
		return true
	}
	var objects []notify.Object
	for _, f := range cut.Files {
		if !f.Hidden() {
			objects = append(objects, notify.Object{Name: f.Name, Size: f.Size, CRC32C: f.CRC32C, Generation: f.Generation, Time: cut.Time})
		}
	}
	err := w.Publisher.Publish(ctx, objects)
	if err != nil {
		w.Log.Warn("the cut's files were not announced, and that will be tried again", "cut", cut.Number, "error", err)
	}
	return err == nil
}
