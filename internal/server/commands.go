package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"millrace/change"
	"millrace/internal/api"
	"millrace/internal/config"
	"millrace/internal/query"
	"millrace/internal/stream"
)

// reach has a stream's daemon answer, if it is running and can. Otherwise the answer is made here.
func reach(ctx context.Context, cfg *config.Config, can func(*contact) bool, ask func(*contact) error, here func(*config.Config) error) error {
	cfg, err := stream.DataDir(cfg.DataDir).Recall(cfg)
	if err != nil {
		return err
	}
	return patiently(ctx, stream.DataDir(cfg.DataDir), func(c *contact) error {
		if c != nil && (c.Stream == "" || can(c)) {
			return ask(c)
		}
		return here(cfg)
	})
}

func viewed[T *stream.Status | []stream.Letters](ctx context.Context, cfg *config.Config, route string, can func(*contact) bool, of func(*stream.View) T) (result T, _ error) {
	err := reach(ctx, cfg, can, func(c *contact) error {
		var reply bytes.Buffer
		if err := c.ask(ctx, http.MethodGet, route, nil, &reply); err != nil {
			return err
		}
		return json.Unmarshal(reply.Bytes(), &result)
	}, func(cfg *config.Config) error {
		view, err := stream.StoredView(ctx, cfg, time.Now())
		if err == nil {
			result = of(view)
		}
		return err
	})
	return result, err
}

// Status is the state of a data directory's stream.
func Status(ctx context.Context, cfg *config.Config) (*stream.Status, error) {
	return viewed(ctx, cfg, "/status", func(*contact) bool { return true }, (*stream.View).Status)
}

// Letters are the open dead letters of a data directory's stream.
func Letters(ctx context.Context, cfg *config.Config) ([]stream.Letters, error) {
	return viewed(ctx, cfg, "/deadLetters", func(c *contact) bool { return c.Merges }, (*stream.View).Letters)
}

// Backfill asks whoever captures a data directory's stream for the backfills of some tables.
func Backfill(ctx context.Context, cfg *config.Config, tables []change.Name) error {
	body, err := json.Marshal(api.Backfills{Tables: tables})
	if err != nil {
		return err
	}
	return reach(ctx, cfg, func(*contact) bool { return true },
		func(c *contact) error { return c.ask(ctx, http.MethodPost, ":backfill", body, io.Discard) },
		func(cfg *config.Config) error {
			return stream.AskStopped(ctx, cfg, stream.BackfillRequest(tables, false))
		})
}

// answer has a data directory's warehouse answer a request.
func answer(ctx context.Context, cfg *config.Config, q query.Request, out io.Writer) error {
	route := ":query"
	body, err := json.Marshal(q.Select)
	if q.Export != nil {
		route = ":export"
		body, err = json.Marshal(q.Export)
	}
	if err != nil {
		return err
	}
	return reach(ctx, cfg, func(c *contact) bool { return c.Warehouse }, func(c *contact) error { return c.ask(ctx, http.MethodPost, route, body, out) }, func(cfg *config.Config) error {
		if err := stream.DataDir(cfg.DataDir).CheckReplica(); err != nil {
			return err
		}
		w, err := stream.OpenWarehouse(ctx, cfg)
		if err != nil {
			return err
		}
		return errors.Join(q.Run(ctx, w, out), w.Close())
	})
}

// Query runs one on a data directory's warehouse.
func Query(ctx context.Context, cfg *config.Config, q *query.Select, out io.Writer) error {
	return answer(ctx, cfg, query.Request{Select: q}, out)
}

// Turn pauses or resumes a stream of the daemon of a data directory, and reports whether that is running.
// If it is not, the stream will be so at its next start.
func Turn(ctx context.Context, root, own *config.Config, name string, pause bool) (running bool, _ error) {
	body := []byte(map[bool]string{false: `{"state": "RUNNING"}`, true: `{"state": "PAUSED"}`}[pause])
	err := patiently(ctx, stream.DataDir(root.DataDir), func(c *contact) error {
		if running = c != nil; !running {
			return stream.DataDir(own.DataDir).SetPaused(pause)
		} else if root == own {
			name = cmp.Or(c.Stream, name)
		}
		var reply bytes.Buffer
		var done struct{ Error *struct{ Message string } }
		if err := c.call(ctx, http.MethodPatch, name+"?updateMask=state", body, &reply); err != nil {
			return err
		} else if err := json.Unmarshal(reply.Bytes(), &done); err != nil || done.Error == nil {
			return err
		}
		return errors.New(done.Error.Message)
	})
	return running, err
}

// Overview is that of a data directory's daemon, or nil if none is running.
func Overview(ctx context.Context, cfg *config.Config) (all *api.Overview, _ error) {
	err := patiently(ctx, stream.DataDir(cfg.DataDir), func(c *contact) error {
		var reply bytes.Buffer
		if c == nil {
			return nil
		} else if err := c.call(ctx, http.MethodGet, "overview?after="+time.Now().UTC().Format(time.RFC3339), nil, &reply); err != nil {
			return err
		}
		return json.Unmarshal(reply.Bytes(), &all)
	})
	return all, err
}

// Reload has the running daemon read its settings again, and returns what it has done.
func Reload(ctx context.Context, dir stream.DataDir) ([]string, error) {
	var reloaded api.Reloaded
	err := patiently(ctx, dir, func(c *contact) error {
		var reply bytes.Buffer
		if c == nil {
			return errNotRunning(dir)
		} else if err := c.call(ctx, http.MethodPost, "reload", nil, &reply); err != nil {
			return err
		}
		return json.Unmarshal(reply.Bytes(), &reloaded)
	})
	return reloaded.Done, err
}

func errNotRunning(dir stream.DataDir) error {
	return &change.Problem{Cause: "no daemon is running in " + string(dir), Fix: "start millrace run first, or name its folder with --data-dir"}
}

// Console is the address of the running daemon's, with a token in its fragment, which a browser does not send.
// The read-only token is the lasting one. The other ends with the process.
func Console(ctx context.Context, cfg *config.Config, readOnly bool) (address string, _ error) {
	err := patiently(ctx, stream.DataDir(cfg.DataDir), func(c *contact) error {
		if c == nil {
			return errNotRunning(stream.DataDir(cfg.DataDir))
		}
		token := c.Token
		if readOnly {
			token = c.ReadToken
		}
		address = c.Console + "/#token=" + url.QueryEscape(token)
		return nil
	})
	return address, err
}
