package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"millrace/change"
)

func TestGoogleServicesBringTheirDefaults(t *testing.T) {
	c, err := load(t, "project: p\nbucket: gs://b-1/\nwarehouse: BigQuery\ntopic: abc\nsubscription: projects/q/subscriptions/def\ndlq: gs://b-1/dlq/\n",
		"MILLRACE_BIGQUERY_PARTITION=shop.orders = placed_at:Month; shop.*=at", "MILLRACE_BIGQUERY_CLUSTER=*.orders=a, b")
	if err != nil {
		t.Fatal(err)
	}
	g := c.Google
	got := fmt.Sprintln(g.Bucket, g.Topic, g.Subscription, g.Dataset, c.DLQ,
		g.Design(change.Name{Schema: "shop", Table: "orders"}), g.Design(change.Name{Schema: "shop", Table: "t"}))
	if got != "b-1 projects/p/topics/abc projects/q/subscriptions/def millrace dlq/ {placed_at MONTH [a b]} {at DAY []}\n" {
		t.Errorf("the settings are %s", got)
	}
	if c.MergeInterval != 5*time.Minute || c.RotationInterval != time.Minute || c.StagingRetention != 0 || c.FileRetention != 0 {
		t.Errorf("the settings are %+v", c)
	}
}

func TestWrongGoogleSettingsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"warehouse: bigquery": "needs the setting project", "topic: abc": "needs the setting project", "bucket: az://b": "gs://", "bucket: s3:/lake": "s3://",
		"iceberg_location: s3:/lake/tables": "s3://", "iceberg_partition: a.t=id, ID": "twice",
		"bucket: gs://b-1/path": `give "path" as the prefix`, "topic: projects/p/subscriptions/abc": "/topics/NAME", "shard: 0/2": "counting from 1",
		"dlq: integration/tutorial/dlq": "outside the prefix", "publisher: bucket": "only a Cloud Storage bucket",
		"bigquery_cluster: [shop.orders=a,b]": "put quotes around each item", "bigquery_partition: shop.orders=at:week": "hour, day, month, year",
		"project: p\nwarehouse: bigquery\nreplica_dataset: my-data": "only letters, digits and _",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
