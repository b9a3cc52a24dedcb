package api

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"millrace/internal/stream"
	"millrace/internal/verify"
)

// VerifyLine is one line of the answer to a verification. The last has the results, or else the error.
type VerifyLine struct {
	Progress *verify.Progress `json:"progress,omitempty"`
	Results  []*verify.Result `json:"results,omitzero"`
	Error    string           `json:"error,omitempty"`
}

// withVerification reads the request's, and refuses a stream that is not running.
func (a *API) withVerification(r *request, work func(context.Context, *stream.Stream, stream.Verification) error) error {
	v, err := readJSON[stream.Verification](r)
	u, missing := a.unit(r)
	if err = cmp.Or(err, missing); err != nil {
		return err
	} else if state, _, _ := u.State(); state != stream.Running && state != stream.Starting {
		return status.Errorf(codes.FailedPrecondition, "the stream is %s, and only one that runs can be compared", state)
	}
	return a.use(r, func(ctx context.Context, s *stream.Stream) error { return work(ctx, s, v) })
}

// verify lasts as long as its request.
func (a *API) verify(r *request) error {
	return a.withVerification(r, func(ctx context.Context, s *stream.Stream, v stream.Verification) error {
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

func (a *API) startVerify(r *request) error {
	return a.withVerification(r, func(_ context.Context, s *stream.Stream, v stream.Verification) error {
		s.StartVerify(v)
		return sendJSON(r, struct{}{})
	})
}

func (a *API) cancelVerify(r *request) error {
	return a.use(r, func(_ context.Context, s *stream.Stream) error {
		s.CancelVerify()
		return sendJSON(r, struct{}{})
	})
}

func (a *API) verification(r *request) error {
	return a.use(r, func(_ context.Context, s *stream.Stream) error { return sendJSON(r, s.VerifyReport()) })
}
