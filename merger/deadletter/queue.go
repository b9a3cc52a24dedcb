package deadletter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"millrace/internal/bucket"
)

// Tray is a folder of the queue. Where a record lies says what is to become of it.
type Tray string

// A record that a crash has left in two trays counts as in the later of these.
const (
	Severe  Tray = "severe"
	Retry   Tray = "retry"
	Replay  Tray = "replay"
	Discard Tray = "discard"
)

var trays = []Tray{Severe, Retry, Replay, Discard}

// Queue is the folder that holds the records of dead letters.
type Queue struct {
	Bucket bucket.Bucket
	// Folder ends with a slash.
	Folder string
}

// Path names a record's object.
func (q Queue) Path(tray Tray, id string) string { return q.Folder + string(tray) + "/" + id + ".json" }

// Trays says where each record is, by id.
func (q Queue) Trays(ctx context.Context) (map[string]Tray, error) {
	where := map[string]Tray{}
	for _, tray := range trays {
		folder := q.Folder + string(tray) + "/"
		names, err := q.Bucket.List(ctx, folder, "")
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if id, ok := strings.CutSuffix(strings.TrimPrefix(name, folder), ".json"); ok {
				where[id] = tray
			}
		}
	}
	return where, nil
}

// Read returns a record, wherever it is.
func (q Queue) Read(ctx context.Context, id string) (data []byte, err error) {
	for _, tray := range slices.Backward(trays) {
		if data, err = bucket.Read(ctx, q.Bucket, q.Path(tray, id)); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return data, err
}

// Put makes data the record, in one tray only. Until it is there, the old one stays.
func (q Queue) Put(ctx context.Context, tray Tray, id string, data []byte) error {
	err := bucket.Create(ctx, q.Bucket, q.Path(tray, id), data)
	if errors.Is(err, fs.ErrExist) { // an object cannot be replaced, so another tray holds it meanwhile
		other := Retry
		if tray == Retry {
			other = Severe
		}
		err = q.Bucket.Delete(ctx, q.Path(other, id))
		if err == nil {
			err = q.Put(ctx, other, id, data)
		}
		if err == nil {
			err = bucket.Create(ctx, q.Bucket, q.Path(tray, id), data)
		}
	}
	if err != nil {
		return err
	}
	return q.Remove(ctx, id, tray)
}

// Remove deletes a record from all trays but one, which may be empty.
func (q Queue) Remove(ctx context.Context, id string, keep Tray) error {
	for _, tray := range trays {
		if tray == keep {
			continue
		}
		if err := q.Bucket.Delete(ctx, q.Path(tray, id)); err != nil {
			return err
		}
	}
	return nil
}

// Create stores a new letter's record, unless an attempt that did not commit has.
func (q Queue) Create(ctx context.Context, p Posting) error {
	err := bucket.Create(ctx, q.Bucket, q.Path(Retry, p.Letter.ID), p.Record.Encode())
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("store a dead letter: %w", err)
	}
	return nil
}

// Holds reports whether an object of the stream's bucket looks like a record of the queue's.
func (q Queue) Holds(name string) bool {
	return slices.ContainsFunc(trays, func(tray Tray) bool {
		return strings.HasPrefix(name, q.Folder+string(tray)+"/") && strings.HasSuffix(name, ".json")
	})
}
