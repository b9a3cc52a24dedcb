// Package bucket stores named objects that never change.
//
// An object appears whole or not at all, is durable once Commit returns, and
// is never replaced. TestContract holds every implementation to that.
package bucket

import (
	"context"
	"io"
	"time"
)

// Bucket is a flat space of objects whose names are paths with slashes.
// A missing object gives an error that is fs.ErrNotExist.
type Bucket interface {
	// NewUpload begins an object that is named, and seen, only at its commit.
	NewUpload() Upload
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// List returns the sorted names of the objects directly in a folder, which
	// ends with a slash. It leaves out those that sort before from.
	List(ctx context.Context, folder, from string) ([]string, error)
	// Walk visits, in any order, the objects at any depth in a folder, which is empty or ends with a slash.
	// It leaves out those with a step below that folder that begins with a dot.
	Walk(ctx context.Context, folder string, visit func(Object) error) error
	// Delete removes an object. One that is already gone is no error.
	Delete(ctx context.Context, name string) error
}

// Store is a bucket with what a table format needs besides.
type Store interface {
	Bucket
	// ReadAt fills p from an offset of an object, which must be that long.
	ReadAt(ctx context.Context, name string, p []byte, offset int64) error
	// Replace stores a small object, whether or not its name is taken. It is only for hints, since two writers can race.
	Replace(ctx context.Context, name string, data []byte) error
	// Children returns the sorted names of the objects and folders directly in a folder. Those of folders end with a slash.
	Children(ctx context.Context, folder string) ([]string, error)
	// Close drops unfinished uploads.
	Close() error
}

// Object is one that Walk has found.
type Object struct {
	Name    string    `json:"name"`
	Size    int64     `json:"size"`
	Created time.Time `json:"created"`
}

// Upload is an object being written. It holds no open descriptor and little
// memory, so there may be thousands.
type Upload interface {
	io.Writer
	// Commit creates the object, or fails with fs.ErrExist if the name is taken.
	// Either way the upload is over. The generation tells this object from any
	// other that had its name.
	Commit(ctx context.Context, name string) (generation int64, err error)
	// Abort ends the upload. It does nothing after Commit.
	Abort()
}

// Create stores a small object if its name is free.
func Create(ctx context.Context, b Bucket, name string, data []byte) error {
	upload := b.NewUpload()
	defer upload.Abort()
	if _, err := upload.Write(data); err != nil {
		return err
	}
	_, err := upload.Commit(ctx, name)
	return err
}

// Read returns a small object.
func Read(ctx context.Context, b Bucket, name string) ([]byte, error) {
	r, err := b.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}
