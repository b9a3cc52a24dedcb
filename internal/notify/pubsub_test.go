package notify

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc"

	"millrace/internal/cloudtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// service is a topic with a subscription.
type service struct {
	*testing.T
	client             *pubsub.Client
	topic              *Topic
	name, subscription string
}

func newService(t *testing.T) *service {
	cloud, err := cloudtest.Start(false)
	must(t, err)
	client, err := cloud.PubSubClient(t.Context())
	must(t, err)
	project := "projects/" + cloud.Project
	s := &service{T: t, client: client, name: project + "/topics/" + cloud.Name(), subscription: project + "/subscriptions/" + cloud.Name()}
	s.topic = NewTopic(client, s.name, "a-bucket")
	t.Cleanup(func() {
		s.topic.Close()
		must(t, errors.Join(client.Close(), cloud.Close()))
	})
	if err := errors.Join(CheckTopic(t.Context(), client, s.name), CheckSubscription(t.Context(), client, s.subscription)); !errors.Is(err, ErrMissing) {
		t.Errorf("before they are made: %v", err)
	}
	for _, fresh := range []bool{true, false} {
		topic, err := CreateTopic(t.Context(), client, s.name)
		must(t, err)
		subscription, err := CreateSubscription(t.Context(), client, s.subscription, s.name)
		if must(t, err); topic != fresh || subscription != fresh {
			t.Errorf("created: %v, %v", topic, subscription)
		}
	}
	must(t, errors.Join(CheckTopic(t.Context(), client, s.name), CheckSubscription(t.Context(), client, s.subscription)))
	return s
}

func (s *service) relay() Local {
	local, done := NewLocal(), make(chan error)
	go func() { done <- Relay(s.Context(), s.client, s.subscription, "prefix", local) }()
	s.Cleanup(func() { must(s.T, <-done) })
	return local
}

func TestSubscriptionNeverExpires(t *testing.T) {
	s := newService(t)
	got, err := s.client.SubscriptionAdminClient.GetSubscription(t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: s.subscription})
	if must(t, err); got.AckDeadlineSeconds != 120 || got.ExpirationPolicy == nil || got.ExpirationPolicy.Ttl != nil {
		t.Errorf("it is %v", got)
	}
}

func TestMessageIsThatOfCloudStorage(t *testing.T) {
	s := newService(t)
	must(t, s.topic.Publish(t.Context(), []Object{{Name: "prefix/é %.avro", Size: 9, CRC32C: 0xe3069283, Generation: 1700000000000001, Time: time.Unix(1.7e9, 0)}}))
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var got *pubsub.Message
	must(t, s.client.Subscriber(s.subscription).Receive(ctx, func(_ context.Context, m *pubsub.Message) { got = m; m.Ack(); stop() }))
	var body map[string]string
	must(t, json.Unmarshal(got.Data, &body))
	for have, want := range map[*map[string]string]map[string]string{
		&got.Attributes: {
			"eventType": "OBJECT_FINALIZE", "bucketId": "a-bucket", "objectId": "prefix/é %.avro", "objectGeneration": "1700000000000001",
			"eventTime": "2023-11-14T22:13:20.000Z", "payloadFormat": "JSON_API_V1",
		},
		&body: {"kind": "storage#object", "bucket": "a-bucket", "name": "prefix/é %.avro", "generation": "1700000000000001", "size": "9", "crc32c": "4waSgw=="},
	} {
		for key := range want {
			if (*have)[key] != want[key] {
				t.Errorf("%s is %q, want %q", key, (*have)[key], want[key])
			}
		}
	}
}

func TestForeignMessagesAreNoReasonToLook(t *testing.T) {
	s := newService(t)
	local := s.relay()
	for _, attributes := range []map[string]string{nil, {"eventType": "OBJECT_DELETE", "objectId": "prefix/a"}, {"eventType": finalize, "objectId": "other/a"}} {
		_, err := s.topic.publisher.Publish(t.Context(), &pubsub.Message{Data: []byte("\xff"), Attributes: attributes}).Get(t.Context())
		must(t, err)
	}
	quiet, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if local.Wait(quiet) == nil {
		t.Error("one woke the merger")
	}
}

// stingy grants nothing.
type stingy struct {
	iampb.UnimplementedIAMPolicyServer
}

func (stingy) TestIamPermissions(context.Context, *iampb.TestIamPermissionsRequest) (*iampb.TestIamPermissionsResponse, error) {
	return new(iampb.TestIamPermissionsResponse), nil
}

func TestMissingPermissionIsFound(t *testing.T) {
	server := pstest.NewServerWithCallback(0, func(s *grpc.Server) { iampb.RegisterIAMPolicyServer(s, stingy{}) })
	defer server.Close()
	client, err := (&cloudtest.Cloud{Project: "p", Storage: "unused", PubSub: server.Addr}).PubSubClient(t.Context())
	must(t, err)
	defer client.Close()
	for _, err := range []error{CheckTopic(t.Context(), client, "projects/p/topics/abc"), CheckSubscription(t.Context(), client, "projects/p/subscriptions/abc")} {
		if !errors.Is(err, ErrDenied) {
			t.Errorf("the check gave %v", err)
		}
	}
}
