package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"millrace/change"
	"millrace/internal/query"
	"millrace/internal/stream"
	"millrace/internal/verify"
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

// VerifyLine is one line of the answer to a verification. The last has the results, or else the error.
type VerifyLine struct {
	Progress *verify.Progress `json:"progress,omitempty"`
	Results  []*verify.Result `json:"results,omitzero"`
	Error    string           `json:"error,omitempty"`
}

func (a *API) verify(r *request) error {
	v, err := readJSON[stream.Verification](r)
	u, missing := a.unit(r)
	if err = cmp.Or(err, missing); err != nil {
		return err
	} else if state, _, _ := u.State(); state != stream.Running && state != stream.Starting {
		return status.Errorf(codes.FailedPrecondition, "the stream is %s, and only one that runs can be compared", state)
	}
	return a.use(r, func(ctx context.Context, s *stream.Stream) error {
		r.out.Header().Set("Content-Type", "application/jsonl")
		often, out := rate.Sometimes{Interval: 100 * time.Millisecond}, json.NewEncoder(r.out)
		results, err := s.Verify(ctx, v, func(p verify.Progress) {
			often.Do(func() {
				if out.Encode(VerifyLine{Progress: &p}) == nil {
					r.out.flush()
				}
			})
		})
		if err != nil {
			return out.Encode(VerifyLine{Error: err.Error()})
		}
		return out.Encode(VerifyLine{Results: append([]*verify.Result{}, results...)})
	})
}
