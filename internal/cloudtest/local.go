//go:build !gcp

package cloudtest

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"cloud.google.com/go/pubsub/v2/pstest"
	"github.com/fsouza/fake-gcs-server/fakestorage"
)

// Start starts fake-gcs-server and pstest and, if asked, the BigQuery emulator.
func Start(bigQuery bool) (*Cloud, error) {
	if bigQuery {
		return start((*Cloud).ownEmulator)
	}
	return start(nil)
}

// startForTest borrows the emulator, because its start takes seconds.
func startForTest() (*Cloud, error) { return start((*Cloud).borrowEmulator) }

func start(addBigQuery func(*Cloud) error) (_ *Cloud, err error) {
	c := &Cloud{Project: "local-project", Bucket: "local-bucket", id: "t", transport: new(http.Transport)}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()
	if err := c.watchMetadata(); err != nil {
		return nil, err
	}
	storage, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: "127.0.0.1", Writer: io.Discard})
	if err != nil {
		return nil, err
	}
	c.onClose(func() error { storage.Stop(); return nil })
	storage.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: c.Bucket})
	c.Storage = strings.TrimPrefix(storage.URL(), "http://")

	pubsub := pstest.NewServerWithAddress("127.0.0.1:0")
	c.onClose(pubsub.Close)
	c.PubSub = pubsub.Addr
	if addBigQuery != nil {
		err = addBigQuery(c)
	}
	c.Env = append(c.Env, "MILLRACE_STORAGE_EMULATOR="+c.Storage, "MILLRACE_PUBSUB_EMULATOR="+c.PubSub, "MILLRACE_BIGQUERY_EMULATOR="+c.BigQuery)
	return c, err
}

// looks counts the calls of trap, which stands for Google's metadata server as long as the process lives.
var (
	looks atomic.Int32
	trap  = sync.OnceValue(func() string {
		return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			looks.Add(1)
			http.NotFound(w, r)
		})).Listener.Addr().String()
	})
)

// watchMetadata turns any look for that server into an error of Close.
func (c *Cloud) watchMetadata() error {
	before := looks.Load()
	c.onClose(func() error {
		if looks.Load() > before {
			return errors.New("a client looked for a metadata server")
		}
		return nil
	})
	const variable = "GCE_METADATA_HOST"
	c.Env = append(c.Env, variable+"="+trap())
	return os.Setenv(variable, trap())
}
