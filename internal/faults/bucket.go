package faults

import (
	"context"
	"io"

	"millrace/internal/bucket"
	"millrace/internal/notify"
)

// Bucket passes each operation through a hook.
type Bucket struct {
	bucket.Bucket
	Hook Hook
}

// Open implements bucket.Bucket.
func (b Bucket) Open(ctx context.Context, name string) (r io.ReadCloser, err error) {
	err = b.Hook("open "+name, func() error {
		r, err = b.Bucket.Open(ctx, name)
		return err
	})
	if err == nil {
		return download{r, b.Hook, name, new(bool)}, nil
	} else if r != nil {
		_ = r.Close() // nothing was read
	}
	return nil, err
}

// download can fail at its first read.
type download struct {
	io.ReadCloser
	hook  Hook
	name  string
	begun *bool
}

func (d download) Read(p []byte) (n int, err error) {
	if *d.begun {
		return d.ReadCloser.Read(p)
	}
	*d.begun = true
	err = d.hook("read "+d.name, func() error {
		n, err = d.ReadCloser.Read(p[:len(p)/2+1])
		return err
	})
	return n, err
}

// List implements bucket.Bucket.
func (b Bucket) List(ctx context.Context, folder, from string) (names []string, err error) {
	err = b.Hook("list "+folder, func() error {
		names, err = b.Bucket.List(ctx, folder, from)
		return err
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

// Walk implements bucket.Bucket.
func (b Bucket) Walk(ctx context.Context, folder string, visit func(bucket.Object) error) error {
	return b.Hook("walk "+folder, func() error { return b.Bucket.Walk(ctx, folder, visit) })
}

// Delete implements bucket.Bucket.
func (b Bucket) Delete(ctx context.Context, name string) error {
	return b.Hook("delete "+name, func() error { return b.Bucket.Delete(ctx, name) })
}

// NewUpload implements bucket.Bucket.
func (b Bucket) NewUpload() bucket.Upload { return upload{b.Bucket.NewUpload(), b.Hook} }

type upload struct {
	bucket.Upload
	hook Hook
}

func (u upload) Write(p []byte) (n int, err error) {
	err = u.hook("write", func() error {
		n, err = u.Upload.Write(p)
		return err
	})
	return n, err
}

func (u upload) Commit(ctx context.Context, name string) (generation int64, err error) {
	defer u.Abort()
	err = u.hook("create "+name, func() error {
		generation, err = u.Upload.Commit(ctx, name)
		return err
	})
	return generation, err
}

// Publisher passes each announcement through a hook.
type Publisher struct {
	notify.Publisher
	Hook Hook
}

// Publish implements notify.Publisher.
func (p Publisher) Publish(ctx context.Context, objects []notify.Object) error {
	return p.Hook("publish", func() error { return p.Publisher.Publish(ctx, objects) })
}

// Store is Bucket with the rest of a store.
type Store struct {
	Bucket
	store bucket.Store
}

// NewStore passes each operation through a hook.
func NewStore(s bucket.Store, hook Hook) Store { return Store{Bucket{s, hook}, s} }

// ReadAt implements bucket.Store.
func (s Store) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	return s.Hook("read "+name, func() error { return s.store.ReadAt(ctx, name, p, offset) })
}

// Replace implements bucket.Store.
func (s Store) Replace(ctx context.Context, name string, data []byte) error {
	return s.Hook("replace "+name, func() error { return s.store.Replace(ctx, name, data) })
}

// Children implements bucket.Store.
func (s Store) Children(ctx context.Context, folder string) ([]string, error) {
	return s.store.Children(ctx, folder)
}

// Close implements bucket.Store.
func (s Store) Close() error { return s.store.Close() }
