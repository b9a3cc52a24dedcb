package stream

import (
	"context"
	"errors"
	"log/slog"

	"millrace/internal/config"
	"millrace/internal/notify"
)

// SetUp creates the topic, the subscription and the datasets that the settings
// name. It reports each, and leaves alone what is there.
func SetUp(ctx context.Context, cfg *config.Config, report func(what string, created bool, err error)) error {
	g := &cfg.Google
	if g.Topic == "" && g.Subscription != "" {
		return errors.New("a subscription needs a topic: give the setting topic too")
	} else if g.Topic == "" && cfg.Warehouse.Kind != config.BigQuery {
		return errors.New("there is nothing to create: the settings have no topic, and the warehouse is not bigquery")
	}
	if g.Topic != "" {
		client, err := openPubSub(ctx, g)
		if err != nil {
			return err
		}
		defer client.Close()
		const role = "roles/pubsub.editor on the project"
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		created, err := notify.CreateTopic(ctx, client, g.Topic)
		if report("topic "+g.Topic, created, explainPubSub("the topic's project", role, err)); err == nil && g.Subscription != "" {
			created, err = notify.CreateSubscription(ctx, client, g.Subscription, g.Topic)
			report("subscription "+g.Subscription, created, explainPubSub("the subscription's project", role, err))
		}
	}
	if cfg.Warehouse.Kind != config.BigQuery {
		return nil
	}
	w, err := openBigQuery(ctx, cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	for _, name := range cfg.Datasets() {
		created, err := w.EnsureDataset(ctx, name)
		report("dataset "+name, created, err)
	}
	return w.Close()
}
