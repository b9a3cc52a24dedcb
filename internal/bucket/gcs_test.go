package bucket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/cloudtest"
)

// within is a folder of a bucket that other tests use too.
type within struct {
	Bucket
	folder string
}

type uploadWithin struct {
	Upload
	folder string
}

func (w within) NewUpload() Upload { return uploadWithin{w.Bucket.NewUpload(), w.folder} }

func (u uploadWithin) Commit(ctx context.Context, name string) (int64, error) {
	return u.Upload.Commit(ctx, u.folder+name)
}

func (w within) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	return w.Bucket.Open(ctx, w.folder+name)
}

func (w within) Delete(ctx context.Context, name string) error {
	return w.Bucket.Delete(ctx, w.folder+name)
}

func (w within) List(ctx context.Context, folder, from string) ([]string, error) {
	names, err := w.Bucket.List(ctx, w.folder+folder, w.folder+from)
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], w.folder)
	}
	return names, err
}

func newGCS(t *testing.T, hook cloudtest.Hook) Bucket {
	cloud, err := cloudtest.Start(false)
	must(t, err)
	address := cloud.Storage
	if hook != nil {
		proxy := cloud.StorageProxy()
		proxy.Play(hook)
		address = proxy.Address
	}
	g, err := NewGCS(t.Context(), cloud.Bucket, t.TempDir(), cloudtest.Options(address, cloudtest.StoragePath)...)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(g.Close(), cloud.Close())) })
	return within{g, cloud.Name() + "/"}
}

func TestUploadMeetsItsOwnObject(t *testing.T) {
	var statuses []int
	b := newGCS(t, func(c *cloudtest.Call, forward func() *cloudtest.Reply) *cloudtest.Reply {
		reply := forward()
		if c.Method == http.MethodPost {
			if statuses = append(statuses, reply.Status); len(statuses) == 1 {
				return cloudtest.Failure(http.StatusServiceUnavailable, "backendError", "the reply was lost")
			}
		}
		return reply
	})
	must(t, Create(t.Context(), b, "a", []byte("data")))
	if len(statuses) != 2 || statuses[1] != http.StatusPreconditionFailed {
		t.Errorf("the uploads were answered with %v", statuses)
	}
}

// The server can refuse damaged bytes only if it is told their checksum.
func TestUploadCarriesItsChecksum(t *testing.T) {
	var sent atomic.Bool
	b := newGCS(t, func(c *cloudtest.Call, forward func() *cloudtest.Reply) *cloudtest.Reply {
		if c.Method == http.MethodPost {
			sent.Store(bytes.Contains(c.Data, []byte(`"crc32c":"4waSgw=="`)) && c.URL.Query().Get("ifGenerationMatch") == "0")
		}
		return forward()
	})
	if must(t, Create(t.Context(), b, "a", []byte("123456789"))); !sent.Load() {
		t.Error("the upload lacks its CRC32C or its precondition")
	}
}

func TestUploadsShareASmallPool(t *testing.T) {
	var now atomic.Int32
	b := newGCS(t, func(_ *cloudtest.Call, forward func() *cloudtest.Reply) *cloudtest.Reply {
		if now.Add(1) > uploadPool {
			t.Error("more uploads run at once than the pool has")
		}
		defer now.Add(-1)
		time.Sleep(20 * time.Millisecond)
		return forward()
	})
	var all sync.WaitGroup
	for i := range 5 * uploadPool {
		all.Go(func() {
			if err := Create(t.Context(), b, strings.Repeat("a", i+1), nil); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestRefusalsAreToldFromMissingObjects(t *testing.T) {
	for status, want := range map[int]error{http.StatusForbidden: ErrDenied, http.StatusNotFound: ErrNoBucket} {
		b := newGCS(t, func(*cloudtest.Call, func() *cloudtest.Reply) *cloudtest.Reply {
			return cloudtest.Failure(status, "", "no")
		})
		_, listed := b.List(t.Context(), "a/", "")
		for _, err := range []error{listed, Create(t.Context(), b, "a", nil)} {
			if !errors.Is(err, want) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%d gave %v", status, err)
			}
		}
	}
}
