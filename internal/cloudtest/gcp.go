//go:build gcp

package cloudtest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/storage"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	transport "google.golang.org/api/transport/http"
)

// Start uses the project and the bucket that the environment names, with the default credentials.
func Start(bool) (*Cloud, error) {
	c := &Cloud{Project: os.Getenv("GCP_PROJECT"), Bucket: os.Getenv("GCP_BUCKET"), id: "millrace_test_" + strings.ToLower(rand.Text()[:8])}
	if c.Project == "" || c.Bucket == "" {
		return nil, errors.New("set GCP_PROJECT to a project that may be billed for the tests, and GCP_BUCKET to a bucket's name")
	}
	for _, name := range []string{"HOME", "GOOGLE_APPLICATION_CREDENTIALS", "HTTPS_PROXY"} {
		c.Env = append(c.Env, name+"="+os.Getenv(name))
	}
	client, _, err := transport.NewClient(context.Background(), option.WithScopes("https://www.googleapis.com/auth/cloud-platform"))
	if err != nil {
		return nil, err
	}
	c.transport = client.Transport
	for _, remove := range []func(context.Context) error{c.removeObjects, c.removeTopics, c.removeDatasets} {
		c.onClose(func() error {
			if err := remove(context.Background()); !errors.Is(err, iterator.Done) {
				return err
			}
			return nil
		})
	}
	return c, nil
}

func startForTest() (*Cloud, error) { return Start(true) }

func (c *Cloud) removeObjects(ctx context.Context) error {
	client, err := storage.NewClient(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	bucket := client.Bucket(c.Bucket)
	for objects := bucket.Objects(ctx, &storage.Query{Prefix: c.id}); err == nil; {
		var o *storage.ObjectAttrs
		if o, err = objects.Next(); err == nil {
			err = bucket.Object(o.Name).Delete(ctx)
		}
	}
	return err
}

func (c *Cloud) removeTopics(ctx context.Context) error {
	client, err := c.PubSubClient(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	project := "projects/" + c.Project
	for all := client.SubscriptionAdminClient.ListSubscriptions(ctx, &pubsubpb.ListSubscriptionsRequest{Project: project}); err == nil; {
		var s *pubsubpb.Subscription
		if s, err = all.Next(); err == nil && strings.Contains(s.Name, "/"+c.id) {
			err = client.SubscriptionAdminClient.DeleteSubscription(ctx, &pubsubpb.DeleteSubscriptionRequest{Subscription: s.Name})
		}
	}
	if !errors.Is(err, iterator.Done) {
		return err
	}
	for all := client.TopicAdminClient.ListTopics(ctx, &pubsubpb.ListTopicsRequest{Project: project}); ; {
		t, err := all.Next()
		if err == nil && strings.Contains(t.Name, "/"+c.id) {
			err = client.TopicAdminClient.DeleteTopic(ctx, &pubsubpb.DeleteTopicRequest{Topic: t.Name})
		}
		if err != nil {
			return err
		}
	}
}

func (c *Cloud) removeDatasets(ctx context.Context) error {
	client, err := c.BigQueryClient(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	for datasets := client.Datasets(ctx); ; {
		d, err := datasets.Next()
		if err == nil && strings.HasPrefix(d.DatasetID, c.id) {
			err = d.DeleteWithContents(ctx)
		}
		if err != nil {
			return err
		}
	}
}
