//go:build !gcp

package cloudtest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"cloud.google.com/go/pubsub/v2/pstest"
	"github.com/fsouza/fake-gcs-server/fakestorage"

	"millrace/internal/mysqltest"
)

// Start starts fake-gcs-server and pstest and, if asked, the BigQuery emulator.
func Start(bigQuery bool) (_ *Cloud, err error) {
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
	if bigQuery {
		err = c.startBigQuery()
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

func (c *Cloud) startBigQuery() error {
	root, err := mysqltest.Root()
	if err != nil {
		return err
	}
	install := exec.Command(filepath.Join(root, "scripts", "bigquery-emulator"))
	install.Stderr = os.Stderr
	python, err := install.Output()
	if err != nil {
		return fmt.Errorf("get the BigQuery emulator: %w", err)
	}
	dir, err := os.MkdirTemp("", "bigquery")
	if err != nil {
		return err
	}
	c.onClose(func() error { return os.RemoveAll(dir) })
	emulator := mysqltest.Child(exec.Command(strings.TrimSpace(string(python)), filepath.Join(root, "internal", "cloudtest", "emulator.py"), dir))
	emulator.Env, emulator.Stderr = []string{"HOME=" + dir, "PYTHONDONTWRITEBYTECODE=1"}, os.Stderr
	out, err := emulator.StdoutPipe()
	if err != nil {
		return err
	}
	if err := emulator.Start(); err != nil {
		return err
	}
	c.onClose(func() error {
		_ = emulator.Process.Kill() // it may have ended
		_ = emulator.Wait()         // which reports the signal
		return nil
	})
	port, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the BigQuery emulator did not start: %w", err)
	}
	c.BigQuery = "127.0.0.1:" + strings.TrimSpace(port)
	return nil
}
