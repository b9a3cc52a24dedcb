package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"millrace/change"
	"millrace/internal/daemon"
	"millrace/internal/query"
	"millrace/internal/stream"
)

// Summary is a stream in the overview. Its status has no tables.
type Summary struct {
	Name        string `json:"name"`
	ID          string `json:"id"`
	DisplayName string `json:"display_name"`
	// Fixed is true if the settings describe it.
	Fixed     bool   `json:"fixed"`
	Source    string `json:"source"`
	Files     string `json:"files"`
	Warehouse string `json:"warehouse"`
	// Profiles names those of its source and its destination.
	Profiles []string `json:"profiles"`

	Status *stream.Status `json:"status"`
	// Tables counts them by state, and Drifted those that a comparison has found to differ.
	Tables  map[string]int `json:"tables"`
	Drifted int            `json:"drifted"`
	// Recurring counts those that are resynced again and again.
	Recurring int             `json:"recurring"`
	Samples   []daemon.Sample `json:"samples"`
}

// Overview is all of a daemon's streams.
type Overview struct {
	Streams []Summary `json:"streams"`
	// Deleted has the ids of the deleted streams whose data is still there.
	Deleted []string `json:"deleted"`
	// ReadOnly is true if the request's token is.
	ReadOnly bool `json:"read_only"`
}

type plainReply interface {
	Reloaded | Overview | Listing | Records | *stream.Status | stream.History | []Letters | struct{} |
		stream.VerifyReport | stream.TableShape | stream.FilePage | stream.ChangePage
}

func sendJSON[T plainReply](r *request, v T) error {
	r.out.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(r.out).Encode(v)
}

func readJSON[T query.Select | query.Export | stream.Verification | stream.RowSearch | Backfills | SetUp](r *request) (v T, _ error) {
	body, err := io.ReadAll(r.Body)
	if err != nil || len(body) == 0 {
		return v, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if decoder.DisallowUnknownFields(); decoder.Decode(&v) != nil {
		return v, invalid("the body is not JSON with the fields that this route takes")
	}
	return v, nil
}

// use runs work on the request's stream, if that is open.
func (a *API) use(r *request, work func(context.Context, *stream.Stream) error) error {
	u, err := a.unit(r)
	if err != nil {
		return err
	}
	return u.Use(r.ctx, func(ctx context.Context, s *stream.Stream) error {
		// A caller that has stopped reading must not keep the stream from closing.
		defer context.AfterFunc(ctx, func() { _ = http.NewResponseController(r.out.ResponseWriter).SetWriteDeadline(time.Now()) })()
		return work(ctx, s)
	})
}

// Reloaded says what a reload has done.
type Reloaded struct {
	Done []string `json:"done"`
}

func (a *API) reload(r *request) error {
	done, err := a.daemon.Reload(r.ctx)
	if err != nil {
		return err
	}
	return sendJSON(r, Reloaded{done})
}

func (a *API) overview(r *request) error {
	after, err := time.Parse(time.RFC3339, cmp.Or(r.query["after"], "0001-01-01T00:00:00Z"))
	if err != nil {
		return invalid("after must be a time such as 2025-03-09T14:00:00Z")
	}
	all := Overview{Streams: []Summary{}, Deleted: append([]string{}, a.daemon.Deleted()...), ReadOnly: isReadOnly(r.ctx)}
	for _, u := range a.daemon.Units() {
		s := Summary{
			Name: u.Name, ID: u.ID(), DisplayName: cmp.Or(u.Definition().DisplayName, u.ID()), Fixed: u.Fixed, Profiles: u.Profiles(),
			Status: u.Status(r.ctx), Tables: map[string]int{}, Samples: u.Samples(after),
		}
		if cfg := u.Config(); cfg != nil {
			s.Files, s.Warehouse = cfg.Bucket+"/"+cfg.Prefix.Root(), string(cfg.Warehouse.Kind)
			if len(cfg.Source.Addresses) > 0 {
				s.Source = cfg.Source.String()
			}
			if !cfg.Merge {
				s.Warehouse = ""
			}
		}
		for _, t := range s.Status.Tables {
			if s.Tables[t.State]++; t.Drift != "" {
				s.Drifted++
			}
			if t.Alarm != "" {
				s.Recurring++
			}
		}
		s.Status.Tables = nil
		all.Streams = append(all.Streams, s)
	}
	return sendJSON(r, all)
}

func (a *API) status(r *request) error {
	u, err := a.unit(r)
	if err != nil {
		return err
	}
	return sendJSON(r, u.Status(r.ctx))
}

func historyOf(ctx context.Context, u *daemon.Unit) stream.History {
	h := stream.History{Events: []stream.Event{}}
	_ = u.Use(ctx, func(_ context.Context, s *stream.Stream) error { h = s.History(); return nil }) // or it has none
	return h
}

func (a *API) history(r *request) error {
	u, err := a.unit(r)
	if err != nil {
		return err
	}
	return sendJSON(r, historyOf(r.ctx, u))
}

func (a *API) columns(r *request) error {
	return a.use(r, func(ctx context.Context, s *stream.Stream) error {
		shape, err := s.Shape(ctx, r.table())
		if errors.Is(err, fs.ErrNotExist) {
			return status.Errorf(codes.NotFound, "capture has not read the columns of %s", r.table())
		} else if err != nil {
			return err
		}
		return sendJSON(r, shape)
	})
}

func (r *request) table() change.Name {
	return change.Name{Schema: r.query["schema"], Table: r.query["table"]}
}
