package stream

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/notify"
	"millrace/merger/warehouse/bigquery"
)

// emulated gives a client its own transport, so that it looks for no credentials and goes through no proxy.
func emulated(address, path string) []option.ClientOption {
	if address == "" {
		return nil
	}
	return []option.ClientOption{
		option.WithEndpoint("http://" + address + path), option.WithoutAuthentication(), option.WithHTTPClient(&http.Client{Transport: new(http.Transport)}),
	}
}

func noClient(service string, err error) error {
	return &change.Problem{
		Cause: "cannot make a client for " + service, Err: err,
		Fix: "run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS to a service account's key",
	}
}

func openPubSub(ctx context.Context, g *config.Google) (*pubsub.Client, error) {
	var options []option.ClientOption
	if g.PubSubEmulator != "" {
		conn, err := grpc.NewClient("passthrough:///"+g.PubSubEmulator, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			return nil, err
		}
		options = []option.ClientOption{option.WithGRPCConn(conn), option.WithoutAuthentication()}
	}
	project := strings.Split(cmp.Or(g.Topic, g.Subscription), "/")[1]
	client, err := pubsub.NewClient(context.WithoutCancel(ctx), project, options...)
	if err != nil {
		return nil, noClient("Pub/Sub", err)
	}
	return client, nil
}

func openBigQuery(ctx context.Context, cfg *config.Config, log *slog.Logger) (*bigquery.Warehouse, error) {
	g := &cfg.Google
	w, err := bigquery.Open(context.WithoutCancel(ctx), bigquery.Options{
		Project: g.Project, Location: g.Location, Dataset: g.Dataset, Stream: cfg.Prefix, Shards: cfg.Shard.Count, Dir: cfg.DataDir,
		JSON: g.JSON, Design: g.Design, Daily: g.Daily, Transactions: g.Concurrency, Client: emulated(g.BigQueryEmulator, "/bigquery/v2/"), Log: log,
	})
	if err != nil {
		return nil, noClient("BigQuery", err)
	}
	return w, nil
}

// explainPubSub names the remedy for what Pub/Sub refuses of a topic or subscription.
func explainPubSub(name, role string, err error) error {
	switch {
	case errors.Is(err, notify.ErrMissing):
		return &change.Problem{Cause: name + " does not exist", Fix: "check its name, or create it with millrace setup"}
	case errors.Is(err, notify.ErrDenied):
		return &change.Problem{Cause: "cannot use " + name, Err: err, Fix: "grant this account " + role}
	}
	return err
}
