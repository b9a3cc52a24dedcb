package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"millrace/internal/render"
	"millrace/internal/stream"
	"millrace/merger/duckdb"
)

// Command is a question for a stream. One of its fields is set.
type Command struct {
	Status  bool    `json:"status,omitempty"`
	Letters bool    `json:"letters,omitempty"`
	Query   *Query  `json:"query,omitempty"`
	Export  *Export `json:"export,omitempty"`
	// Verify is only ever answered by a daemon.
	Verify *stream.Verification `json:"verify,omitempty"`
}

// Query is a user's SELECT.
type Query struct {
	SQL    string        `json:"sql"`
	Format render.Format `json:"format"`
}

// viewing reports whether a view of the stream answers the command.
func (c Command) viewing() bool { return c.Status || c.Letters }

// run answers a command, in the daemon or in the caller's own process.
func (c Command) run(ctx context.Context, out io.Writer, w *duckdb.Warehouse, view *stream.View) error {
	switch {
	case c.Status:
		return json.NewEncoder(out).Encode(view.Status())
	case c.Letters:
		return json.NewEncoder(out).Encode(view.Letters())
	case w == nil:
		return errors.New("this daemon has no warehouse")
	case c.Query != nil:
		result := render.New(c.Query.Format, out)
		if result == nil {
			return fmt.Errorf("there is no format %q", c.Query.Format)
		}
		return w.Query(ctx, c.Query.SQL, result)
	case c.Export != nil:
		return w.Snapshot(ctx, func(s *duckdb.Snapshot) error { return c.Export.send(s, out) })
	}
	return errors.New("the daemon does not know this command; it may be of another version")
}
