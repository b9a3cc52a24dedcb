package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
)

var bucketForm = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]$`)

// halfScheme is a bucket's address that lacks a slash, and would pass for a folder.
var halfScheme = regexp.MustCompile(`(?i)(^|/)(s3a?|gs):`)

// IsRemote reports whether a place is a service's, and no folder.
func IsRemote(place string) bool { return strings.Contains(place, "://") }

// splitBucket parts such a place into its bucket's address and a path with no slash at either end.
func splitBucket(place string) (bucket, path string, _ error) {
	scheme, rest, _ := strings.Cut(place, "://")
	name, path, _ := strings.Cut(rest, "/")
	if scheme = strings.ToLower(scheme); scheme == "s3a" { // as Spark spells it
		scheme = "s3"
	}
	if scheme != "gs" && scheme != "s3" {
		return "", "", errors.New("must be a folder, or gs:// or s3:// and the name of a bucket")
	} else if strings.Contains(rest, "@") {
		return "", "", errors.New("cannot hold credentials; give those in the service's usual variables or files")
	} else if !bucketForm.MatchString(name) {
		return "", "", fmt.Errorf("must be %s:// and a bucket's name, in lower case, not %q", scheme, name)
	}
	return scheme + "://" + name, strings.Trim(path, "/"), nil
}

func setBucket(c *Config, v string) error {
	if c.Bucket = v; !IsRemote(v) && !halfScheme.MatchString(v) {
		return nil
	}
	bucket, path, err := splitBucket(v)
	if err == nil && path != "" {
		return fmt.Errorf("must be %s alone; give %q as the prefix", bucket, path)
	}
	if name, ok := strings.CutPrefix(bucket, "gs://"); ok {
		c.Google.Bucket = name
	}
	c.Bucket = bucket
	return err
}

// completeQueue makes DLQ a folder of the bucket, or of another.
func (c *Config) completeQueue() error {
	folder := strings.TrimSuffix(c.DLQ, "/")
	root, _ := filepath.Abs(c.Bucket) // without it the folder counts as another bucket
	if IsRemote(c.Bucket) {
		root = c.Bucket
	}
	if within, ok := strings.CutPrefix(folder, root+"/"); ok {
		folder = within
	} else if IsRemote(folder) {
		bucket, within, err := splitBucket(folder)
		if c.DLQBucket, c.DLQ = bucket, strings.TrimPrefix(within+"/", "/"); err != nil || c.DLQBucket == c.Bucket {
			return fmt.Errorf("dlq must be a folder of a bucket, such as gs://my-bucket/dlq, not %q", folder)
		}
		return nil
	} else if filepath.IsAbs(folder) && folder != root {
		c.DLQBucket, c.DLQ = filepath.Dir(folder), filepath.Base(folder)+"/"
		return nil
	}
	switch c.DLQ = folder + "/"; {
	case !c.Given("dlq"):
		c.DLQ = c.Prefix.DeadLetters()
	case !fs.ValidPath(folder) || strings.HasPrefix(folder, ".") || strings.Contains(folder, `\`):
		return fmt.Errorf("dlq must be a folder within the bucket, such as dlq, not %q", folder)
	case strings.HasPrefix(c.DLQ, string(c.Prefix)+"/"):
		return fmt.Errorf("dlq must lie outside the prefix %s, or consumers of that prefix would mistake its records for changes", c.Prefix)
	}
	return nil
}
