// Package cloudtest runs stand-ins for Cloud Storage, Pub/Sub and BigQuery on
// loopback, for the tests and the demo. It is not part of the binary.
//
// Built with the tag gcp, it uses a real project instead.
package cloudtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/bigquery"
	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// Cloud is a project with a bucket.
type Cloud struct {
	Project, Bucket string
	// The addresses of the stand-ins are empty for the real services.
	Storage, PubSub, BigQuery string
	// Env is what a process needs in its environment to use the project.
	Env []string

	// id is part of every name that Name gives.
	id        string
	transport http.RoundTripper
	mu        sync.Mutex
	closers   []func() error
}

// For starts a cloud for one test.
func For(t testing.TB) *Cloud {
	t.Helper()
	c, err := startForTest()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// Real is false for the stand-ins.
func (c *Cloud) Real() bool { return c.Storage == "" }

// Name returns a new name for a dataset, topic, subscription or prefix, which Close removes.
func (c *Cloud) Name() string { return c.id + "_" + strings.ToLower(rand.Text()[:8]) }

func (c *Cloud) onClose(do func() error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closers = append(c.closers, do)
}

// Close stops the stand-ins.
func (c *Cloud) Close() (err error) {
	for i := len(c.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, c.closers[i]())
	}
	return err
}

// Options point a client at a stand-in, or at a proxy. With no address they are the defaults.
func Options(address, path string) []option.ClientOption {
	if address == "" {
		return nil
	}
	return []option.ClientOption{
		option.WithEndpoint("http://" + address + path), option.WithoutAuthentication(), option.WithHTTPClient(&http.Client{Transport: new(http.Transport)}),
	}
}

// The paths of the services' APIs.
const (
	StoragePath  = "/storage/v1/"
	BigQueryPath = "/bigquery/v2/"
)

// PubSubClient returns a client, which the caller closes.
func (c *Cloud) PubSubClient(ctx context.Context) (*pubsub.Client, error) {
	if c.Real() {
		return pubsub.NewClient(ctx, c.Project)
	}
	conn, err := grpc.NewClient("passthrough:///"+c.PubSub, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	return pubsub.NewClient(ctx, c.Project, option.WithGRPCConn(conn), option.WithoutAuthentication())
}

// BigQueryClient returns a client, which the caller closes.
func (c *Cloud) BigQueryClient(ctx context.Context) (*bigquery.Client, error) {
	if !c.Real() && c.BigQuery == "" {
		return nil, errors.New("the BigQuery emulator was not started")
	}
	return bigquery.NewClient(ctx, c.Project, Options(c.BigQuery, BigQueryPath)...)
}

// Query returns the result of some SQL.
func (c *Cloud) Query(ctx context.Context, sql string) (all [][]bigquery.Value, schema bigquery.Schema, err error) {
	client, err := c.BigQueryClient(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	rows, err := client.Query(sql).Read(ctx)
	for err == nil {
		var row []bigquery.Value
		if err = rows.Next(&row); err == nil {
			all = append(all, row)
		}
	}
	if errors.Is(err, iterator.Done) {
		return all, rows.Schema, nil
	}
	return nil, nil, fmt.Errorf("%s: %w", sql, err)
}

// Rows returns the result of some SQL as Go prints it.
func (c *Cloud) Rows(ctx context.Context, sql string) ([][]string, error) {
	values, _, err := c.Query(ctx, sql)
	rows := make([][]string, len(values))
	for i, row := range values {
		for _, v := range row {
			rows[i] = append(rows[i], fmt.Sprint(v))
		}
	}
	return rows, err
}
