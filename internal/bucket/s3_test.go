package bucket

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"millrace/internal/laketest"
)

var seaweed struct {
	sync.Once
	server *laketest.S3
	err    error
}

func TestMain(m *testing.M) {
	m.Run()
	if seaweed.server != nil {
		_ = seaweed.server.Close() // it is in a temporary folder
	}
}

// newS3 passes each request through a function, if that is set.
func newS3(t *testing.T, between func(w http.ResponseWriter, r *http.Request, store http.Handler)) *S3 {
	if testing.Short() {
		t.Skip("make test-all runs this")
	}
	seaweed.Do(func() { seaweed.server, seaweed.err = laketest.StartS3() })
	must(t, seaweed.err)
	name, err := seaweed.server.NewBucket()
	must(t, err)
	address := seaweed.server.URL
	if between != nil {
		proxy := laketest.Proxy(address, between)
		t.Cleanup(proxy.Close)
		address = proxy.URL
	}
	s := NewS3(laketest.Config(address), name, t.TempDir())
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestStoresReadPartsAndReplace(t *testing.T) {
	gcs := newGCS(t, nil).(within)
	for name, s := range map[string]Store{"directory": newDirectory(t, t.TempDir()), "cloud storage": gcs.Bucket.(Store), "s3": newS3(t, nil)} {
		ctx, folder := t.Context(), gcs.folder
		for _, text := range []string{"first", "0123456789"} {
			must(t, s.Replace(ctx, folder+"a/hint", []byte(text)))
		}
		must(t, Create(ctx, s, folder+"a/.hidden/b", nil))
		part := make([]byte, 3)
		if err := s.ReadAt(ctx, folder+"a/hint", part, 7); string(part) != "789" {
			t.Errorf("%s gives %q, %v", name, part, err)
		}
		if err := s.ReadAt(ctx, folder+"a/none", part, 0); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s gives %v for a missing object", name, err)
		}
		var found []Object
		must(t, s.Walk(ctx, folder, func(o Object) error { found = append(found, o); return nil }))
		if children, err := s.Children(ctx, folder); len(found) != 1 || found[0].Size != 10 || !slices.Equal(children, []string{folder + "a/"}) {
			t.Errorf("%s has %v in %v, %v", name, found, children, err)
		}
	}
}

// The store takes each upload, and its first reply is lost.
func TestS3UploadMeetsItsOwnObject(t *testing.T) {
	for _, size := range []int{10, 6 << 20} {
		var lost atomic.Bool
		s := newS3(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if r.Header.Get("If-None-Match") != "" && !lost.Swap(true) {
				store.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
			store.ServeHTTP(w, r)
		})
		s.partSize = 5 << 20
		must(t, Create(t.Context(), s, "cut", make([]byte, size)))
		if data, err := Read(t.Context(), s, "cut"); len(data) != size || !lost.Load() {
			t.Errorf("it has %d bytes of %d, %v", len(data), size, err)
		}
	}
}

func TestS3StoresNoDamagedUpload(t *testing.T) {
	s := newS3(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Method == http.MethodPut {
			r.Body = io.NopCloser(strings.NewReader("wrong"))
			r.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD") // as it is over TLS
			laketest.Sign(r)
		}
		store.ServeHTTP(w, r)
	})
	if err := Create(t.Context(), s, "cut", []byte("right")); err == nil || !strings.Contains(err.Error(), "BadDigest") {
		t.Errorf("the upload gave %v", err)
	}
}

func TestS3Refusals(t *testing.T) {
	ctx := t.Context()
	careless := newS3(t, laketest.IgnoreConditions)
	if err := Probe(ctx, careless, ""); !errors.Is(err, ErrOverwrites) {
		t.Errorf("a store that ignores If-None-Match gives %v", err)
	}
	if names, err := careless.List(ctx, "", ""); len(names) > 0 || err != nil {
		t.Errorf("the probe has left %v, %v", names, err)
	}
	config := laketest.Config(seaweed.server.URL)
	if _, err := NewS3(config, "none", t.TempDir()).List(ctx, "a/", ""); !errors.Is(err, ErrNoBucket) {
		t.Errorf("a missing bucket gives %v", err)
	}
	if _, err := Read(ctx, NewS3(config, "none", t.TempDir()), "a"); !errors.Is(err, ErrNoBucket) {
		t.Errorf("reading from a missing bucket gives %v", err)
	}
	config.Credentials = credentials.NewStaticCredentialsProvider(laketest.AccessKey, "wrong", "")
	if _, err := Read(ctx, NewS3(config, *careless.bucket, t.TempDir()), "a"); !errors.Is(err, ErrDenied) {
		t.Errorf("a wrong key gives %v", err)
	}
}
