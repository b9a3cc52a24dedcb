package api

import (
	"context"
	"net/http"

	"millrace/change"
	"millrace/internal/query"
	"millrace/internal/stream"
)

// answer takes all that goes wrong in the warehouse for the request's fault.
func (a *API) answer(r *request, q query.Request) error {
	return a.use(r, func(ctx context.Context, s *stream.Stream) error {
		r.out.Header().Set("Content-Type", "application/octet-stream")
		err := s.Answer(ctx, q, r.out)
		switch {
		case err == nil || !r.out.begun && change.IsProblem(err):
			return err
		case !r.out.begun:
			return invalid(err.Error())
		}
		r.out.flush()
		return err
	})
}

// flush also makes the reply one that can have a trailer.
func (r *reply) flush() { _ = http.NewResponseController(r.ResponseWriter).Flush() } // a caller that has left ends the context

func (a *API) query(r *request) error {
	q, err := readJSON[query.Select](r)
	if err != nil {
		return err
	}
	return a.answer(r, query.Request{Select: &q})
}

func (a *API) export(r *request) error {
	e, err := readJSON[query.Export](r)
	if err != nil {
		return err
	}
	return a.answer(r, query.Request{Export: &e})
}
