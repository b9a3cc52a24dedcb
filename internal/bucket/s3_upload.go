package bucket

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// maxParts is the most that S3 takes for an object.
const maxParts = 10_000

// NewUpload implements Bucket.
func (s *S3) NewUpload() Upload { return &s3Upload{spooled: spooled{spool: &s.spool}, s3: s} }

type s3Upload struct {
	spooled
	s3 *S3
}

// Commit gives the time in microseconds as the generation, since S3 has none.
func (u *s3Upload) Commit(ctx context.Context, name string) (int64, error) {
	defer u.Abort()
	if _, err := u.Write(nil); err != nil { // an empty object has no file yet
		return 0, err
	}
	s, token := u.s3, rand.Text()
	if err := s.pool.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer s.pool.Release(1)
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	err := u.send(ctx, name, map[string]string{uploadKey: token})
	// The client tries again when a reply is lost. It then meets its own object, or finds its parts gone.
	if status := s3Status(err); status == http.StatusPreconditionFailed || status == http.StatusNotFound {
		found, headErr := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: s.bucket, Key: &name})
		switch {
		case headErr == nil && found.Metadata[uploadKey] == token:
			err = nil
		case headErr == nil:
			err = fs.ErrExist
		case s3Status(headErr) != http.StatusNotFound:
			err = headErr
		}
	}
	return time.Now().UnixMicro(), s3Error("create", name, err)
}

// retryRaces is for Amazon's answer to a create that meets another which is still under way.
func retryRaces(o *s3.Options) {
	o.Retryer = retry.AddWithErrorCodes(o.Retryer, "ConditionalRequestConflict")
}

func (u *s3Upload) send(ctx context.Context, name string, metadata map[string]string) error {
	file, err := os.Open(u.path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	s, body := u.s3, io.NewSectionReader(file, 0, info.Size())
	if body.Size() > s.partSize {
		return s.sendParts(ctx, name, body, metadata)
	}
	sum, err := checksum(body)
	if err != nil {
		return err
	}
	_, err = s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: s.bucket, Key: &name, Body: body, ContentMD5: sum, IfNoneMatch: new("*"), Metadata: metadata}, retryRaces)
	return err
}

func checksum(body *io.SectionReader) (*string, error) {
	sum := md5.New()
	_, err := io.Copy(sum, io.NewSectionReader(body, 0, body.Size()))
	return new(base64.StdEncoding.EncodeToString(sum.Sum(nil))), err
}

func (s *S3) sendParts(ctx context.Context, name string, whole *io.SectionReader, metadata map[string]string) (err error) {
	begun, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: s.bucket, Key: &name, Metadata: metadata})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
			defer cancel()
			_, _ = s.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: s.bucket, Key: &name, UploadId: begun.UploadId}) // the first error says more
		}
	}()
	var parts []types.CompletedPart
	for from, size := int64(0), max(s.partSize, whole.Size()/maxParts+1); from < whole.Size(); from += size {
		body, number := io.NewSectionReader(whole, from, min(size, whole.Size()-from)), aws.Int32(int32(len(parts)+1))
		sum, err := checksum(body)
		if err != nil {
			return err
		}
		sent, err := s.client.UploadPart(ctx, &s3.UploadPartInput{Bucket: s.bucket, Key: &name, UploadId: begun.UploadId, PartNumber: number, Body: body, ContentMD5: sum})
		if err != nil {
			return err
		}
		parts = append(parts, types.CompletedPart{ETag: sent.ETag, PartNumber: number})
	}
	_, err = s.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: s.bucket, Key: &name, UploadId: begun.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts}, IfNoneMatch: new("*"),
	}, retryRaces)
	return err
}
