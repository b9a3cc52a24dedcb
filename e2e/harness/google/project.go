// Package google gives the end-to-end tests a project on the stand-ins for Cloud Storage, Pub/Sub and BigQuery.
package google

import (
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2"

	"millrace/e2e/harness"
	"millrace/internal/cloudtest"
)

// Project is a stream's own names in the cloud.
type Project struct {
	*cloudtest.Cloud
	T  *testing.T
	ID string
}

// NewProject starts the stand-ins for one test.
func NewProject(t *testing.T) Project {
	c := cloudtest.For(t)
	return Project{c, t, c.Name()}
}

// Replica merges into BigQuery.
func (p Project) Replica(s harness.Source, args ...string) *harness.Replica {
	r := harness.NewReplica(p.T, s, append([]string{
		"--warehouse=bigquery", "--project=" + p.Project, "--prefix=" + p.ID, "--replica-dataset=" + p.ID, "--staging-dataset=" + p.ID + "_log",
	}, args...)...)
	r.Env = slices.Clone(p.Env)
	return r
}

// ProxyBigQuery sends a replica's calls of BigQuery through a proxy.
func (p Project) ProxyBigQuery(r *harness.Replica) *cloudtest.Proxy {
	proxy := p.BigQueryProxy()
	r.Env = append(r.Env, "MILLRACE_BIGQUERY_EMULATOR="+proxy.Address)
	return proxy
}

// Rows runs SQL in which replica. and staging. are the datasets.
func (p Project) Rows(sql string) harness.Result {
	p.T.Helper()
	rows, err := p.Cloud.Rows(p.T.Context(), strings.NewReplacer("replica.", p.ID+".", "staging.", p.ID+"_log.").Replace(sql))
	harness.Must(p.T, err)
	return harness.Result{Rows: rows}
}

// Expect asserts that some SQL gives these rows, in any order.
func (p Project) Expect(sql string, want [][]string) {
	p.T.Helper()
	if d := p.Rows(sql).Diff(want); d != "" {
		p.T.Fatalf("%s: %s", sql, d)
	}
}

// ReplicaOverPubSub merges into DuckDB from Cloud Storage.
func (p Project) ReplicaOverPubSub(s harness.Source, args ...string) *harness.Replica {
	r := harness.NewReplica(p.T, s, append([]string{
		"--project=" + p.Project, "--prefix=" + p.ID, "--bucket=gs://" + p.Bucket, "--topic=" + p.ID, "--subscription=" + p.ID,
	}, args...)...)
	r.Env = slices.Clone(p.Env)
	r.Do(append([]string{"setup"}, r.Args...)...)
	return r
}

// Client returns a client of Pub/Sub that lasts as long as the test.
func (p Project) Client() *pubsub.Client {
	client, err := p.PubSubClient(p.T.Context())
	harness.Must(p.T, err)
	p.T.Cleanup(func() { harness.Must(p.T, client.Close()) })
	return client
}
