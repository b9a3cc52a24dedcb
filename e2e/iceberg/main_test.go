// Package iceberg_test tests Iceberg as the warehouse, and S3 as the bucket.
package iceberg_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/laketest"
)

// shared are the servers and readers that the tests have started. They end with the process.
var shared = struct {
	sync.Mutex
	readers map[string]*laketest.Reader
	s3      *laketest.S3
	catalog *laketest.Catalog
}{readers: map[string]*laketest.Reader{}}

func TestMain(m *testing.M) {
	harness.Main(m, func() (err error) {
		for _, r := range shared.readers {
			err = errors.Join(err, r.Close())
		}
		if shared.s3 != nil {
			err = errors.Join(err, shared.s3.Close())
		}
		if shared.catalog != nil {
			err = errors.Join(err, shared.catalog.Close())
		}
		return err
	})
}

func store(t *testing.T) *laketest.S3 {
	harness.Slow(t)
	shared.Lock()
	defer shared.Unlock()
	if shared.s3 == nil {
		s, err := laketest.StartS3()
		harness.Must(t, err)
		shared.s3 = s
	}
	return shared.s3
}

func newBucket(t *testing.T) string {
	name, err := store(t).NewBucket()
	harness.Must(t, err)
	return "s3://" + name
}

// catalog needs Java.
func catalog(t *testing.T) string {
	harness.Slow(t)
	shared.Lock()
	defer shared.Unlock()
	if shared.catalog == nil {
		c, err := laketest.StartCatalog()
		harness.Must(t, err)
		shared.catalog = c
	}
	return shared.catalog.URL
}

// read has an engine run a statement, and gives its rows.
func read(t *testing.T, engine string, l laketest.Lake, sql string) ([][]string, error) {
	var env []string
	key := engine
	if strings.HasPrefix(l.Location, "s3://") {
		env, key = store(t).Env(), engine+" on S3"
	}
	shared.Lock()
	r, err := shared.readers[key], error(nil)
	if r == nil {
		if r, err = laketest.StartReader(engine, env...); err == nil {
			shared.readers[key] = r
		}
	}
	shared.Unlock()
	harness.Must(t, err)
	return r.Rows(l, sql)
}

// equal asserts that an engine gives the source's rows for a query.
func equal(s harness.Source, engine string, l laketest.Lake, sql string) {
	s.T.Helper()
	rows, err := read(s.T, engine, l, sql)
	if diff := (harness.Result{Rows: rows}).Diff(s.Rows(sql)); err != nil || diff != "" {
		s.T.Errorf("%s: %s: %s %v", engine, sql, diff, err)
	}
}

func newReplica(t *testing.T, s harness.Source, args ...string) *harness.Replica {
	return harness.NewReplica(t, s, append(args, "--warehouse=iceberg")...)
}

func folderOf(r *harness.Replica) laketest.Lake { return laketest.Lake{Location: r.Path("iceberg")} }
