package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"path/filepath"
	"slices"

	"millrace/internal/config"
	"millrace/internal/stream"
)

// Summary is the status of several streams. Its own fields are the worst or the sum of theirs,
// and where there is neither, as for the position and the tables, those of the default stream.
type Summary struct {
	*stream.Status
	Streams []StreamStatus `json:"streams"`
}

// StreamStatus is one of those.
type StreamStatus struct {
	ID string `json:"id"`
	*stream.Status
}

// LiveStreams are the ids of the streams that the settings or the data directory have, but for the default one and those that are deleted.
func LiveStreams(cfg *config.Config) []string {
	return slices.DeleteFunc(cfg.StreamIDs(), func(id string) bool { return stream.DataDir(filepath.Join(cfg.StreamsDir(), id)).IsDeleted() })
}

// Summarize returns nil if the data directory has fewer than two streams.
func Summarize(ctx context.Context, cfg *config.Config) (*Summary, error) {
	if len(cfg.StreamIDs()) == 0 {
		return nil, nil
	}
	all, err := statuses(ctx, cfg)
	if len(all) < 2 || err != nil {
		return nil, err
	}
	sum := &Summary{Status: stream.NewStatus(stream.NotStarted), Streams: all}
	if i := slices.IndexFunc(all, func(s StreamStatus) bool { return s.ID == config.DefaultStream }); i >= 0 {
		own := *all[i].Status
		own.Trouble, own.Waiting, own.DeadLetters = []string{}, []string{}, 0
		sum.Status = &own
	}
	for _, s := range all {
		sum.add(s)
	}
	sum.Healthy = sum.State != stream.NotStarted && !slices.ContainsFunc(all, func(s StreamStatus) bool { return !s.Healthy && s.State != stream.NotStarted })
	return sum, nil
}

// severity orders the states from the best to the worst.
var severity = []string{
	stream.NotStarted, stream.Running, stream.Standby, stream.Starting, stream.Draining, stream.Paused, stream.Retrying, stream.Stopped, stream.Failed,
}

func (sum *Summary) add(s StreamStatus) {
	longer := func(a, b *float64) *float64 {
		if a != nil && b != nil && *b > *a {
			return b
		}
		return cmp.Or(a, b)
	}
	sum.Lag, sum.CaptureLag = longer(sum.Lag, s.Lag), longer(sum.CaptureLag, s.CaptureLag)
	sum.DeadLetters += s.DeadLetters
	if slices.Index(severity, s.State) > slices.Index(severity, sum.State) {
		sum.State = s.State
	}
	for _, text := range s.Trouble {
		sum.Trouble = append(sum.Trouble, s.ID+": "+text)
	}
	for _, text := range s.Waiting {
		sum.Waiting = append(sum.Waiting, s.ID+": "+text)
	}
}

// statuses are those of the daemon's streams or, if none is running, of the ones that are stored.
func statuses(ctx context.Context, cfg *config.Config) (all []StreamStatus, _ error) {
	overview, err := Overview(ctx, cfg)
	if err != nil {
		return nil, err
	} else if overview == nil {
		return storedStatuses(ctx, cfg), nil
	}
	for _, s := range overview.Streams {
		var reply bytes.Buffer
		err := patiently(ctx, stream.DataDir(cfg.DataDir), func(c *contact) error {
			if c == nil {
				return errStopped
			}
			return c.call(ctx, http.MethodGet, s.Name+"/status", nil, &reply)
		})
		if err == nil {
			err = json.Unmarshal(reply.Bytes(), s.Status)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, StreamStatus{s.ID, s.Status})
	}
	return all, nil
}

func storedStatuses(ctx context.Context, cfg *config.Config) (all []StreamStatus) {
	ids := LiveStreams(cfg)
	if cfg.HasDefault() || stream.DataDir(cfg.DataDir).HasRun() {
		ids = slices.Insert(ids, 0, config.DefaultStream)
	}
	if len(ids) < 2 {
		return nil
	}
	for _, id := range ids {
		var status *stream.Status
		var err error
		own := cfg
		if id != config.DefaultStream {
			own, err = cfg.Select(id)
		}
		if err == nil {
			status, err = Status(ctx, own)
		}
		if err != nil { // which says nothing of the others
			status = stream.NewStatus(stream.Stopped)
			status.Trouble = append(status.Trouble, err.Error())
		}
		all = append(all, StreamStatus{id, status})
	}
	return all
}
