package notify

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	finalize = "OBJECT_FINALIZE"
	// publishTimeout is the longest that an outage holds up one cut.
	publishTimeout = 10 * time.Second
)

// What Pub/Sub refuses, and trying again will not mend.
var (
	ErrDenied  = errors.New("access is denied")
	ErrMissing = errors.New("it does not exist")
)

func translate(err error) error {
	switch status.Code(err) {
	case codes.PermissionDenied:
		return fmt.Errorf("%w: %w", ErrDenied, err)
	case codes.NotFound:
		return ErrMissing
	}
	return err
}

// Topic announces each file as Cloud Storage itself would.
type Topic struct {
	publisher *pubsub.Publisher
	bucket    string
}

// NewTopic returns a publisher for the files of the named bucket.
func NewTopic(client *pubsub.Client, topic, bucket string) *Topic {
	p := client.Publisher(topic)
	p.PublishSettings.Timeout = publishTimeout
	return &Topic{p, bucket}
}

// Close waits for what is being published.
func (t *Topic) Close() { t.publisher.Stop() }

// Publish implements Publisher.
func (t *Topic) Publish(ctx context.Context, objects []Object) error {
	results := make([]*pubsub.PublishResult, len(objects))
	for i, o := range objects {
		results[i] = t.publisher.Publish(ctx, t.message(o))
	}
	for _, result := range results {
		if _, err := result.Get(ctx); err != nil {
			return translate(err)
		}
	}
	return nil
}

func (t *Topic) message(o Object) *pubsub.Message {
	generation, created := strconv.FormatInt(o.Generation, 10), o.Time.UTC().Format("2006-01-02T15:04:05.000Z")
	path := "/storage/v1/b/" + url.PathEscape(t.bucket) + "/o/" + url.PathEscape(o.Name)
	body, _ := json.Marshal(map[string]string{ // strings always marshal
		"kind": "storage#object", "id": t.bucket + "/" + o.Name + "/" + generation, "name": o.Name, "bucket": t.bucket,
		"selfLink":   "https://www.googleapis.com" + path,
		"mediaLink":  "https://storage.googleapis.com/download" + path + "?generation=" + generation + "&alt=media",
		"generation": generation, "metageneration": "1", "contentType": "application/octet-stream",
		"timeCreated": created, "updated": created, "size": strconv.FormatInt(o.Size, 10),
		"crc32c": base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, o.CRC32C)),
	})
	return &pubsub.Message{Data: body, Attributes: map[string]string{
		"eventType": finalize, "bucketId": t.bucket, "objectId": o.Name, "objectGeneration": generation, "eventTime": created,
		"payloadFormat": "JSON_API_V1", "notificationConfig": "projects/_/buckets/" + t.bucket + "/notificationConfigs/millrace",
	}}
}

// Relay passes on what a subscription says of objects whose names begin with a
// prefix, until the context ends. Since a message decides nothing, each is
// acknowledged at once, and so are all others.
func Relay(ctx context.Context, client *pubsub.Client, subscription, prefix string, to Publisher) error {
	return translate(client.Subscriber(subscription).Receive(ctx, func(ctx context.Context, m *pubsub.Message) {
		name := m.Attributes["objectId"]
		if m.Attributes["eventType"] == finalize && strings.HasPrefix(name, prefix) && to.Publish(ctx, []Object{{Name: name}}) != nil {
			m.Nack()
			return
		}
		m.Ack()
	}))
}
