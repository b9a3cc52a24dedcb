package stream

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"cloud.google.com/go/pubsub/v2"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/notify"
)

const (
	publisherRole  = "roles/pubsub.publisher on the topic"
	subscriberRole = "roles/pubsub.subscriber on the subscription"
	// checkTimeout is how long a check waits for a service that does not answer.
	checkTimeout = 20 * time.Second
)

func publishes(cfg *config.Config) bool {
	return cfg.Capture && cfg.Google.Topic != "" && cfg.Google.Publish
}

func subscribes(cfg *config.Config) bool { return cfg.Merge && cfg.Google.Subscription != "" }

// checkPubSub reports on the topic and the subscription, as far as the stream uses them.
func checkPubSub(ctx context.Context, cfg *config.Config, client *pubsub.Client, report func(string, error)) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	g := &cfg.Google
	if publishes(cfg) {
		report("topic "+g.Topic, explainPubSub(g.Topic, publisherRole, notify.CheckTopic(ctx, client, g.Topic)))
	}
	if subscribes(cfg) {
		report("subscription "+g.Subscription, explainPubSub(g.Subscription, subscriberRole, notify.CheckSubscription(ctx, client, g.Subscription)))
	}
}

// openNotices refuses a topic or subscription that is wrong. One that does not answer may yet.
func (s *Stream) openNotices(ctx context.Context) (err error) {
	cfg := s.Config
	if !publishes(cfg) && !subscribes(cfg) {
		return nil
	}
	if s.pubsub, err = openPubSub(ctx, &cfg.Google); err != nil {
		return err
	}
	checkPubSub(ctx, cfg, s.pubsub, func(_ string, failure error) {
		if change.IsProblem(failure) {
			err = errors.Join(err, failure)
		}
	})
	if publishes(cfg) {
		name := cfg.Google.Bucket
		if name == "" {
			name = filepath.Base(cfg.Bucket)
		}
		s.topic = notify.NewTopic(s.pubsub, cfg.Google.Topic, name)
	}
	return err
}

// Publish tells this process's merger, and the topic if there is one.
func (s *Stream) Publish(ctx context.Context, objects []notify.Object) error {
	if err := s.notices.Publish(ctx, objects); err != nil || s.topic == nil || len(objects) == 0 {
		return err
	}
	err := explainPubSub(s.Config.Google.Topic, publisherRole, s.topic.Publish(ctx, objects))
	s.monitor.setTrouble("topic", trouble{err: err})
	return err
}

// relay passes a subscription's notices on to the merger.
type relay struct{ *Stream }

func (r relay) Publish(ctx context.Context, objects []notify.Object) error {
	for _, o := range objects {
		r.merger.Notice(o.Name)
	}
	return r.notices.Publish(ctx, objects)
}

// listen relays the subscription. The merger does not depend on it.
func (s *Stream) listen(ctx context.Context, _ func()) error {
	name := s.Config.Google.Subscription
	defer time.AfterFunc(checkTimeout, func() { s.monitor.setTrouble(subscriptionJob, trouble{}) }).Stop()
	prefix := string(s.Config.Prefix)
	if datastreamFiles(s.Config).Anywhere {
		prefix = ""
	}
	return explainPubSub(name, subscriberRole, notify.Relay(ctx, s.pubsub, name, prefix, relay{s}))
}
