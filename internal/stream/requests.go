package stream

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/reader"
)

// Capture looks for requests in the bucket this often: in a folder, and in Cloud Storage, where a listing costs money.
const (
	folderLook = 200 * time.Millisecond
	cloudLook  = 15 * time.Second
)

// Ask leaves a request in the bucket. Those of one process are taken in order.
func (s *Stream) Ask(ctx context.Context, r change.Request) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	defer s.asked.Store(true)
	return bucket.Create(ctx, s.bucket, s.Config.Prefix.Requests()+s.Now().UTC().Format("20060102T150405.000000000_")+rand.Text()+".json", data)
}

// requests returns those in the data directory and, when it is time to look, those in the bucket.
func (c *capture) requests(ctx context.Context) ([]reader.Request, error) {
	requests, err := c.dir.requests()
	pause := folderLook
	if c.Config.Google.Bucket != "" {
		pause = cloudLook
	}
	if err != nil || !c.asked.Swap(false) && c.Now().Sub(c.looked).Abs() < pause {
		return requests, err
	}
	c.looked = c.Now()
	names, err := c.bucket.List(ctx, c.Config.Prefix.Requests(), "")
	for _, name := range names {
		data, err := bucket.Read(ctx, c.bucket, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		request := reader.Request{Done: func() error { return c.bucket.Delete(ctx, name) }}
		if err := json.Unmarshal(data, &request.Request); err != nil {
			return nil, &change.Problem{Cause: name + " in the bucket is not a request", Err: err, Fix: "remove it"}
		}
		requests = append(requests, request)
	}
	return requests, err
}
