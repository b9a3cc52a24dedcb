package stream

import (
	"cmp"
	"context"
	"errors"
	"strings"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
)

// OpenBucket makes no call to the bucket.
func OpenBucket(ctx context.Context, cfg *config.Config) (bucket.Store, error) {
	return openAt(ctx, cfg, cfg.Bucket)
}

// OpenQueue opens the bucket of the dead letters.
func OpenQueue(ctx context.Context, cfg *config.Config) (bucket.Store, error) {
	return openAt(ctx, cfg, cmp.Or(cfg.DLQBucket, cfg.Bucket))
}

// openAt takes a folder, or a bucket's address.
func openAt(ctx context.Context, cfg *config.Config, place string) (bucket.Store, error) {
	ctx, uploads := context.WithoutCancel(ctx), DataDir(cfg.DataDir).Path("uploads")
	if name, ok := strings.CutPrefix(place, "gs://"); ok {
		b, err := bucket.NewGCS(ctx, name, uploads, emulated(cfg.Google.StorageEmulator, "/storage/v1/")...)
		if err != nil {
			return nil, noClient("Cloud Storage", err)
		}
		return b, nil
	} else if name, ok := strings.CutPrefix(place, "s3://"); ok {
		aws, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithDefaultRegion("us-east-1"), awsconfig.WithBaseEndpoint(cfg.S3Endpoint))
		if err != nil {
			return nil, &change.Problem{Cause: "cannot make a client for S3", Err: err, Fix: "check AWS_PROFILE, and the AWS config and credentials files"}
		}
		return bucket.NewS3(aws, name, uploads), nil
	}
	folder := bucket.NewDirectory(place)
	folder.GroupReads = cfg.GroupRead
	return folder, nil
}

// Explain names the remedy for what the bucket's service refuses.
func Explain(cfg *config.Config, err error) error {
	create, grant := "check its name, or run gcloud storage buckets create "+cfg.Bucket, "grant this account roles/storage.objectUser on the bucket"
	if strings.HasPrefix(cfg.Bucket, "s3://") {
		create = "check its name and s3_endpoint, or run aws s3 mb " + cfg.Bucket
		grant = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, and that the account may get, put, list and delete the bucket's objects"
	}
	switch {
	case errors.Is(err, bucket.ErrNoBucket):
		return &change.Problem{Cause: "there is no bucket " + cfg.Bucket, Fix: create}
	case errors.Is(err, bucket.ErrDenied):
		return &change.Problem{Cause: "cannot use " + cfg.Bucket, Err: err, Fix: grant}
	case errors.Is(err, bucket.ErrOverwrites):
		return &change.Problem{Cause: "cannot use " + cfg.Bucket, Err: err, Fix: "upgrade the store, or use one that has conditional writes"}
	}
	return err
}

// probe tries all that a stream does to a bucket that is a service.
func probe(ctx context.Context, cfg *config.Config, b bucket.Bucket) error {
	return bucket.Probe(ctx, b, cfg.Prefix.Own())
}
