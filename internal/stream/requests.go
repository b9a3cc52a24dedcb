package stream

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/reader"
)

// Capture looks for requests in the bucket this often: in a folder, and in Cloud Storage, where a listing costs money.
const (
	folderLook = 200 * time.Millisecond
	cloudLook  = 15 * time.Second
)

// ErrNoCapture refuses a request that nobody would take up.
var ErrNoCapture error = &change.Problem{
	Cause: "no Millrace has captured this stream, so none can backfill it",
	Fix:   "start the backfill in the tool that writes the files, such as Datastream",
}

// BackfillRequest starts the backfills of some tables anew, or stops them.
func BackfillRequest(tables []change.Name, stop bool) change.Request {
	return change.Request{Reason: change.ReasonAsked, Tables: tables, Restart: !stop, Stop: stop}
}

// Ask leaves a request in the bucket. Whoever captures the stream takes it up, now or at its next start.
func (s *Stream) Ask(ctx context.Context, r change.Request) error {
	defer s.asked.Store(true)
	defer s.asks.Add(1)
	return leave(ctx, s.bucket, s.Config, r, s.Now())
}

// AskStopped is Ask for a stream that is not running.
func AskStopped(ctx context.Context, cfg *config.Config, r change.Request) error {
	b, err := OpenBucket(ctx, cfg)
	if err != nil {
		return err
	}
	return errors.Join(leave(ctx, b, cfg, r, time.Now()), b.Close())
}

// leave names a request so that those of one machine are taken in order.
func leave(ctx context.Context, b bucket.Bucket, cfg *config.Config, r change.Request, now time.Time) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return Explain(cfg, bucket.Create(ctx, b, cfg.Prefix.Requests()+now.UTC().Format("20060102T150405.000000000_")+rand.Text()+".json", data))
}

// HasRequests reports whether some are known to wait for this process's capture.
func (s *Stream) HasRequests(ctx context.Context) bool {
	if s.leading() == nil {
		return false
	}
	names, _ := s.bucket.List(ctx, s.Config.Prefix.Requests(), "") // capture reports a bucket that is away
	return len(names) > 0
}

// moveRequests brings to the bucket the requests that a data directory of format 2 may hold.
func (c *capture) moveRequests(ctx context.Context) error {
	entries, _ := os.ReadDir(c.dir.Path("requests")) // most have no such folder
	for _, entry := range entries {
		path := filepath.Join(c.dir.Path("requests"), entry.Name())
		if entry.Name()[0] == '.' || filepath.Ext(path) != ".json" {
			continue
		}
		var tables []change.Name
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &tables)
		}
		if err != nil {
			return &change.Problem{Cause: "cannot read the backfill request " + path, Err: err, Fix: "remove it, and ask again"}
		}
		if err := c.Ask(ctx, BackfillRequest(tables, strings.HasSuffix(path, ".stop.json"))); err != nil {
			return err
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

// requests returns those in the bucket, when it is time to look.
func (c *capture) requests(ctx context.Context) (requests []reader.Request, _ error) {
	pause := folderLook
	if config.IsRemote(c.Config.Bucket) {
		pause = cloudLook
	}
	if !c.asked.Swap(false) && c.Now().Sub(c.looked).Abs() < pause {
		return nil, nil
	}
	c.looked = c.Now()
	return readRequests(ctx, c.bucket, c.Config.Prefix)
}

// readRequests returns those in the bucket, the oldest first.
func readRequests(ctx context.Context, b bucket.Bucket, layout change.Layout) (requests []reader.Request, _ error) {
	names, err := b.List(ctx, layout.Requests(), "")
	for _, name := range names {
		data, err := bucket.Read(ctx, b, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		request := reader.Request{Done: func() error { return b.Delete(ctx, name) }}
		if err := json.Unmarshal(data, &request.Request); err != nil {
			return nil, &change.Problem{Cause: name + " in the bucket is not a request", Err: err, Fix: "remove it"}
		}
		requests = append(requests, request)
	}
	return requests, err
}

// readRequested finds the tables whose backfill the operator has asked for, and capture has yet to begin. It reports whether the bucket has no request.
func (v *View) readRequested(ctx context.Context, b bucket.Bucket, layout change.Layout) (none bool) {
	requests, err := readRequests(ctx, b, layout) // capture reports a failure
	v.requested = map[change.Name]bool{}
	for _, r := range requests {
		for _, table := range r.Tables {
			if r.Reason == change.ReasonAsked {
				v.requested[table] = !r.Stop
			}
		}
	}
	return err == nil && len(requests) == 0
}
