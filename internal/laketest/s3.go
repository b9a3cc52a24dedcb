// Package laketest starts the servers and the readers that Iceberg tables are tested with, all on loopback. It is not part of the binary.
package laketest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"millrace/internal/mysqltest"
)

// The only credentials that the store takes.
const (
	AccessKey = "millrace-test-key"
	SecretKey = "millrace-test-secret"
)

// process is a server, and the folder that it runs in.
type process struct {
	dir string
	cmd *exec.Cmd
}

// script runs one of the project's, and returns what it prints.
func script(name string, args ...string) (string, error) {
	root, err := mysqltest.Root()
	if err != nil {
		return "", err
	}
	cmd := exec.Command(filepath.Join(root, "scripts", name), args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

// start runs a server until it is ready.
func (p *process) start(cmd *exec.Cmd, ready func() error) error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	p.cmd = mysqltest.Child(cmd)
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = p.dir, []string{"HOME=" + p.dir}, log, log
	if err := p.cmd.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err = ready(); err == nil {
			return nil
		} else if time.Now().After(deadline) {
			text, _ := os.ReadFile(log.Name()) // it only adds to the error
			return errors.Join(fmt.Errorf("%s did not start: %w\n%s", cmd.Path, err, text[max(0, len(text)-2000):]), p.Close())
		}
	}
}

// Close stops the server, and removes its data.
func (p *process) Close() error {
	if p.cmd != nil && p.cmd.Process != nil {
		_, _ = p.cmd.Process.Kill(), p.cmd.Wait() // it is meant to die
	}
	return os.RemoveAll(p.dir)
}

// S3 is a SeaweedFS server.
type S3 struct {
	process
	URL     string
	buckets atomic.Int32
}

// StartS3 returns one that has no bucket.
func StartS3() (_ *S3, err error) {
	bin, err := script("seaweedfs")
	if err != nil {
		return nil, err
	}
	s := new(S3)
	if s.dir, err = os.MkdirTemp("", "millrace-s3"); err != nil {
		return nil, err
	}
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, AccessKey, SecretKey)
	if err := os.WriteFile(filepath.Join(s.dir, "s3.json"), []byte(identities), 0o600); err != nil {
		return nil, err
	}
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=2000", "-volume.minFreeSpace=0",
		"-master.electionTimeout=300ms", "-master.heartbeatInterval=50ms", "-filer", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
		"-filer.localSocket=" + filepath.Join(s.dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(s.dir, "s3.sock"),
	}
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		address, err := mysqltest.FreeAddress()
		if err != nil {
			return nil, err
		}
		_, port, _ := net.SplitHostPort(address)
		args, s.URL = append(args, "-"+flag+"="+port), "http://"+address
	}
	return s, s.start(exec.Command(bin, args...), func() error {
		_, err := s.NewBucket()
		return err
	})
}

// Config reaches the store at an address, which may be a proxy's.
func Config(url string) aws.Config {
	return aws.Config{Region: "us-east-1", BaseEndpoint: &url, Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, "")}
}

// Env is all that a process needs to reach the store, and keeps it from looking for other credentials.
func (s *S3) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + s.URL, "AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_REGION=us-east-1",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// NewBucket makes an empty one that takes objects, and returns its name.
func (s *S3) NewBucket() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	name := fmt.Sprint("bucket-", s.buckets.Add(1))
	client := s3.NewFromConfig(Config(s.URL), func(o *s3.Options) { o.UsePathStyle, o.RetryMaxAttempts = true, 1 })
	_, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &name})
	if err == nil {
		patient := func(o *s3.Options) { o.RetryMaxAttempts = 4 } // a new bucket may have no volume yet
		_, err = client.PutObject(ctx, &s3.PutObjectInput{Bucket: &name, Key: new("first"), Body: bytes.NewReader(make([]byte, 4096))}, patient)
	}
	if err == nil {
		_, err = client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &name, Key: new("first")})
	}
	return name, err
}
