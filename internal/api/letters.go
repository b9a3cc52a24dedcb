package api

import (
	"context"
	"io"

	"millrace/internal/daemon"
	"millrace/internal/stream"
	"millrace/merger"
	"millrace/merger/deadletter"
	"millrace/merger/state"
)

// Letters are a table's.
type Letters = stream.Letters

func (a *API) letters(r *request) error {
	return a.use(r, func(ctx context.Context, s *stream.Stream) error {
		letters, err := s.Letters(ctx)
		if err != nil {
			return err
		}
		return sendJSON(r, letters)
	})
}

// withLetter runs work on the open letter that the request names.
func (a *API) withLetter(r *request, work func(context.Context, deadletter.Queue, *state.Table, deadletter.Letter) error) error {
	return a.use(r, func(ctx context.Context, s *stream.Stream) error {
		for _, table := range s.View(ctx).Letters() {
			for _, l := range table.Letters {
				if l.ID == r.last() {
					return work(ctx, s.Queue(), table.Target, l.Letter)
				}
			}
		}
		return daemon.NotFound(r.name)
	})
}

func (a *API) letter(r *request) error {
	return a.withLetter(r, func(ctx context.Context, q deadletter.Queue, _ *state.Table, l deadletter.Letter) error {
		record, err := q.Read(ctx, l.ID)
		if err == nil {
			r.out.Header().Set("Content-Type", "application/json")
			_, err = r.out.Write(record)
		}
		return err
	})
}

// askLetter takes a replay's body, if it has one, for an edited record.
func (a *API) askLetter(r *request) error {
	edited, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	} else if len(edited) == 0 || deadletter.Tray(r.verb) == deadletter.Discard {
		edited = nil
	}
	return a.withLetter(r, func(ctx context.Context, q deadletter.Queue, t *state.Table, l deadletter.Letter) error {
		if edited != nil {
			if err := merger.CheckRecord(edited, t, l); err != nil {
				return invalid(err.Error())
			}
		}
		if err := stream.Ask(ctx, q, deadletter.Tray(r.verb), t, l, edited); err != nil {
			return err
		}
		return sendJSON(r, struct{}{})
	})
}
