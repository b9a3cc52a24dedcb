package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"golang.org/x/sync/semaphore"
)

// S3 is a bucket of Amazon S3, or of a store that speaks its protocol.
type S3 struct {
	client *s3.Client
	bucket *string
	spool  spool
	pool   *semaphore.Weighted
	// partSize is the most that one request uploads, unless an object needs larger parts.
	partSize int64
}

// NewS3 returns the named bucket. Uploads wait for their commit in a local folder.
func NewS3(config aws.Config, name, folder string) *S3 {
	client := s3.NewFromConfig(config, func(o *s3.Options) {
		// Other stores mostly have no host name for each bucket, and some refuse the newer checksums. Uploads carry an MD5.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
		o.RetryMaxAttempts, o.Logger = attempts, logging.Nop{}
	})
	return &S3{client: client, bucket: &name, spool: spool{parent: folder}, pool: semaphore.NewWeighted(uploadPool), partSize: 256 << 20}
}

// Close implements Store.
func (s *S3) Close() error { return s.spool.close() }

func s3Status(err error) int {
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return reply.HTTPStatusCode()
	}
	return 0
}

// s3Error keeps only the code of a refusal, since a store's message may repeat the key that signed the request.
func s3Error(op, name string, err error) error {
	code := ""
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		code = refusal.ErrorCode()
	}
	switch status := s3Status(err); {
	case err == nil:
		return nil
	case code == "NoSuchBucket":
		err = ErrNoBucket
	case code == "NoSuchKey" || code == "NotFound":
		err = fs.ErrNotExist
	case status == http.StatusForbidden || status == http.StatusUnauthorized || status == http.StatusMovedPermanently ||
		slices.Contains([]string{"AuthorizationHeaderMalformed", "ExpiredToken", "InvalidToken"}, code):
		err = fmt.Errorf("%w: %s", ErrDenied, code)
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func (s *S3) get(ctx context.Context, name string, span *string) (io.ReadCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	out, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: s.bucket, Key: &name, Range: span})
	if err != nil {
		cancel()
		return nil, s3Error("open", name, err)
	}
	return download{out.Body, cancel}, nil
}

// Open implements Bucket.
func (s *S3) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	return s.get(ctx, name, nil)
}

// ReadAt implements Store.
func (s *S3) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	body, err := s.get(ctx, name, new(fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1)))
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.ReadFull(body, p)
	return err
}

// Replace implements Store.
func (s *S3) Replace(ctx context.Context, name string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	sum := md5.Sum(data)
	_, err := s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: s.bucket, Key: &name, Body: bytes.NewReader(data), ContentMD5: new(base64.StdEncoding.EncodeToString(sum[:]))})
	return s3Error("replace", name, err)
}

func (s *S3) pages(ctx context.Context, query *s3.ListObjectsV2Input, visit func(*s3.ListObjectsV2Output) error) error {
	query.Bucket = s.bucket
	for pages := s3.NewListObjectsV2Paginator(s.client, query); pages.HasMorePages(); {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		page, err := pages.NextPage(ctx)
		cancel()
		if err != nil {
			return s3Error("list", *query.Prefix, err)
		} else if err := visit(page); err != nil {
			return err
		}
	}
	return nil
}

// List implements Bucket.
func (s *S3) List(ctx context.Context, folder, from string) ([]string, error) {
	return s.list(ctx, folder, from, false)
}

// Children implements Store.
func (s *S3) Children(ctx context.Context, folder string) ([]string, error) {
	return s.list(ctx, folder, "", true)
}

func (s *S3) list(ctx context.Context, folder, from string, folders bool) (names []string, _ error) {
	query := &s3.ListObjectsV2Input{Prefix: &folder, Delimiter: new("/")}
	if _, size := utf8.DecodeLastRuneInString(from); len(from)-size > len(folder) { // S3 only starts after a name
		query.StartAfter = new(from[:len(from)-size])
	}
	err := s.pages(ctx, query, func(page *s3.ListObjectsV2Output) error {
		for _, o := range page.Contents {
			if len(*o.Key) > len(folder) && *o.Key >= from {
				names = append(names, *o.Key)
			}
		}
		for i := 0; folders && i < len(page.CommonPrefixes); i++ {
			names = append(names, *page.CommonPrefixes[i].Prefix)
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// Walk implements Bucket.
func (s *S3) Walk(ctx context.Context, folder string, visit func(Object) error) error {
	return s.pages(ctx, &s3.ListObjectsV2Input{Prefix: &folder}, func(page *s3.ListObjectsV2Output) error {
		for _, o := range page.Contents {
			if hidden(folder, *o.Key) {
				continue
			} else if err := visit(Object{*o.Key, aws.ToInt64(o.Size), aws.ToTime(o.LastModified).UTC()}); err != nil {
				return err
			}
		}
		return nil
	})
}

// Delete implements Bucket.
func (s *S3) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: s.bucket, Key: &name})
	if err = s3Error("delete", name, err); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
