package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"

	"cloud.google.com/go/storage"
	"golang.org/x/sync/semaphore"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
)

// uploadChunk is what each upload that is under way holds in memory.
const uploadChunk = 8 << 20

// GCS is a Cloud Storage bucket.
type GCS struct {
	client *storage.Client
	bucket *storage.BucketHandle
	spool  spool
	pool   *semaphore.Weighted
}

// NewGCS returns the named bucket. Uploads wait for their commit in a local folder.
func NewGCS(ctx context.Context, name, folder string, options ...option.ClientOption) (*GCS, error) {
	client, err := storage.NewClient(ctx, append(options, storage.WithJSONReads())...)
	if err != nil {
		return nil, err
	}
	// Every write has a precondition and a delete may be repeated, so all calls can be retried.
	client.SetRetry(storage.WithPolicy(storage.RetryAlways), storage.WithMaxAttempts(attempts))
	return &GCS{client: client, bucket: client.Bucket(name), spool: spool{parent: folder}, pool: semaphore.NewWeighted(uploadPool)}, nil
}

// Close drops unfinished uploads.
func (g *GCS) Close() error { return errors.Join(g.spool.close(), g.client.Close()) }

func status(err error) int {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		return reply.Code
	}
	return 0
}

func translate(err error) error {
	switch {
	case errors.Is(err, storage.ErrObjectNotExist):
		return fs.ErrNotExist
	case errors.Is(err, storage.ErrBucketNotExist), status(err) == http.StatusNotFound:
		return ErrNoBucket
	case status(err) == http.StatusForbidden:
		return fmt.Errorf("%w: %w", ErrDenied, err)
	}
	return err
}

// Open implements Bucket.
func (g *GCS) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	r, err := g.bucket.Object(name).NewReader(ctx)
	if err != nil {
		cancel()
		return nil, &fs.PathError{Op: "open", Path: name, Err: translate(err)}
	}
	return download{r, cancel}, nil
}

// ReadAt implements Store.
func (g *GCS) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	r, err := g.bucket.Object(name).NewRangeReader(ctx, offset, int64(len(p)))
	if err != nil {
		return &fs.PathError{Op: "read", Path: name, Err: translate(err)}
	}
	defer r.Close()
	_, err = io.ReadFull(r, p)
	return err
}

// Replace implements Store.
func (g *GCS) Replace(ctx context.Context, name string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	w := g.bucket.Object(name).NewWriter(ctx)
	w.ChunkSize = 0
	_, err := w.Write(data)
	return translate(cmp.Or(err, w.Close()))
}

// List implements Bucket.
func (g *GCS) List(ctx context.Context, folder, from string) ([]string, error) {
	return g.list(ctx, folder, from, false)
}

// Children implements Store.
func (g *GCS) Children(ctx context.Context, folder string) ([]string, error) {
	names, err := g.list(ctx, folder, "", true)
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}

func (g *GCS) list(ctx context.Context, folder, from string, folders bool) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	query := &storage.Query{Prefix: folder, Delimiter: "/", StartOffset: from}
	if err := query.SetAttrSelection([]string{"Name"}); err != nil {
		return nil, err
	}
	for objects := g.bucket.Objects(ctx, query); ; {
		o, err := objects.Next()
		if errors.Is(err, iterator.Done) {
			return names, nil
		} else if err != nil {
			return nil, translate(err)
		}
		if len(o.Name) > len(folder) { // not a folder, nor the object that stands for this one
			names = append(names, o.Name)
		} else if folders && o.Prefix != "" {
			names = append(names, o.Prefix)
		}
	}
}

// Walk implements Bucket.
func (g *GCS) Walk(ctx context.Context, folder string, visit func(Object) error) error {
	query := &storage.Query{Prefix: folder}
	if err := query.SetAttrSelection([]string{"Name", "Size", "Created"}); err != nil {
		return err
	}
	for objects := g.bucket.Objects(ctx, query); ; {
		o, err := objects.Next()
		if errors.Is(err, iterator.Done) {
			return nil
		} else if err != nil {
			return translate(err)
		} else if hidden(folder, o.Name) {
			continue
		}
		if err := visit(Object{o.Name, o.Size, o.Created.UTC()}); err != nil {
			return err
		}
	}
}

// Delete implements Bucket.
func (g *GCS) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := translate(g.bucket.Object(name).Delete(ctx)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// NewUpload implements Bucket.
func (g *GCS) NewUpload() Upload { return &gcsUpload{spooled: spooled{spool: &g.spool}, gcs: g} }

type gcsUpload struct {
	spooled
	gcs  *GCS
	size int64
	sum  uint32
}

func (u *gcsUpload) Write(p []byte) (int, error) {
	n, err := u.spooled.Write(p)
	u.size, u.sum = u.size+int64(n), crc32.Update(u.sum, crc32.MakeTable(crc32.Castagnoli), p[:n])
	return n, err
}

func (u *gcsUpload) Commit(ctx context.Context, name string) (generation int64, err error) {
	defer u.Abort()
	if _, err := u.Write(nil); err != nil { // an empty object has no file yet
		return 0, err
	}
	if err := u.gcs.pool.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer u.gcs.pool.Release(1)
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()

	object, token := u.gcs.bucket.Object(name), rand.Text()
	attrs, err := u.send(ctx, object, token)
	if status(err) == http.StatusPreconditionFailed {
		// The client tries again when a reply is lost, and then meets its own object.
		if attrs, err = object.Attrs(ctx); errors.Is(err, storage.ErrObjectNotExist) {
			return 0, fmt.Errorf("create %s: its precondition failed, yet there is no such object", name)
		} else if err == nil && (attrs.Metadata[uploadKey] != token || attrs.Size != u.size || attrs.CRC32C != u.sum) {
			err = fs.ErrExist
		}
	}
	if status(err) == http.StatusNotFound { // either the bucket is gone, or only the upload's session
		if _, err = u.gcs.List(ctx, name+"/", ""); err == nil {
			err = errors.New("the service has lost the upload")
		}
	}
	if err != nil {
		return 0, &fs.PathError{Op: "create", Path: name, Err: translate(err)}
	}
	return attrs.Generation, nil
}

func (u *gcsUpload) send(ctx context.Context, object *storage.ObjectHandle, token string) (*storage.ObjectAttrs, error) {
	file, err := os.Open(u.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	w := object.If(storage.Conditions{DoesNotExist: true}).NewWriter(ctx)
	w.ChunkSize, w.ChunkTransferTimeout = int(min(u.size+1, uploadChunk)), callTimeout
	w.CRC32C, w.SendCRC32C = u.sum, true
	w.ContentType, w.Metadata = "application/octet-stream", map[string]string{uploadKey: token}
	if _, err := io.Copy(w, file); err != nil {
		return nil, err // the end of the context abandons the upload
	}
	err = w.Close()
	return w.Attrs(), err
}
