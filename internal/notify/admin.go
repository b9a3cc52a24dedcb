package notify

import (
	"context"
	"fmt"

	"cloud.google.com/go/iam/apiv1/iampb"
	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const ackDeadlineSeconds = 120

// CreateTopic reports false if the topic was there already.
func CreateTopic(ctx context.Context, client *pubsub.Client, topic string) (created bool, err error) {
	_, err = client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: topic})
	if status.Code(err) == codes.AlreadyExists {
		return false, nil
	}
	return err == nil, translate(err)
}

// CreateSubscription makes one that never expires. It reports false if it was there already.
func CreateSubscription(ctx context.Context, client *pubsub.Client, subscription, topic string) (created bool, err error) {
	_, err = client.SubscriptionAdminClient.CreateSubscription(ctx, &pubsubpb.Subscription{
		Name: subscription, Topic: topic, AckDeadlineSeconds: ackDeadlineSeconds, ExpirationPolicy: &pubsubpb.ExpirationPolicy{},
	})
	if status.Code(err) != codes.AlreadyExists {
		return err == nil, translate(err)
	}
	existing, err := client.SubscriptionAdminClient.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: subscription})
	if err == nil && existing.Topic != topic {
		err = fmt.Errorf("it belongs to the topic %s; choose another name for the subscription", existing.Topic)
	}
	return false, translate(err)
}

// CheckTopic makes sure that the caller may publish. It asks for the permission,
// since a publisher's role cannot read the topic. An emulator has no permissions.
func CheckTopic(ctx context.Context, client *pubsub.Client, topic string) error {
	reply, err := client.TopicAdminClient.TestIamPermissions(ctx,
		&iampb.TestIamPermissionsRequest{Resource: topic, Permissions: []string{"pubsub.topics.publish"}})
	if status.Code(err) == codes.Unimplemented {
		_, err = client.TopicAdminClient.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: topic})
	} else if err == nil && len(reply.Permissions) == 0 {
		return ErrDenied
	}
	return translate(err)
}

// CheckSubscription makes sure in the same way that the caller may receive.
func CheckSubscription(ctx context.Context, client *pubsub.Client, subscription string) error {
	reply, err := client.SubscriptionAdminClient.TestIamPermissions(ctx,
		&iampb.TestIamPermissionsRequest{Resource: subscription, Permissions: []string{"pubsub.subscriptions.consume"}})
	if status.Code(err) == codes.Unimplemented {
		_, err = client.SubscriptionAdminClient.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: subscription})
	} else if err == nil && len(reply.Permissions) == 0 {
		return ErrDenied
	}
	return translate(err)
}
