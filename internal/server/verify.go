package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/stream"
	"millrace/internal/verify"
	"millrace/reader"
)

// verifyLine is one line of the daemon's answer to a verification. The last has the results.
type verifyLine struct {
	Progress *verify.Progress `json:"progress,omitempty"`
	Results  []*verify.Result `json:"results,omitempty"`
}

func answerVerify(ctx context.Context, w http.ResponseWriter, s *stream.Stream, v stream.Verification) error {
	often, out := rate.Sometimes{Interval: 100 * time.Millisecond}, json.NewEncoder(w)
	results, err := s.Verify(ctx, v, func(p verify.Progress) {
		often.Do(func() {
			if out.Encode(verifyLine{Progress: &p}) == nil { // a caller that has left ends the context
				_ = http.NewResponseController(w).Flush()
			}
		})
	})
	if err != nil {
		return err
	}
	return out.Encode(verifyLine{Results: results})
}

// Verify has the daemon compare its replica with the source. If none is running,
// it runs the stream itself meanwhile, with the settings of its last run: only
// a replica that keeps up tells lag from drift.
func Verify(ctx context.Context, cfg *config.Config, v stream.Verification, log *slog.Logger, progress func(verify.Progress)) (results []*verify.Result, err error) {
	dir := stream.DataDir(cfg.DataDir)
	if running, err := dir.Running(); err != nil {
		return nil, err
	} else if !running {
		return verifyAlone(ctx, cfg, v, log, progress)
	}
	in, out := io.Pipe()
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := json.NewDecoder(in); ; {
			var line verifyLine
			if err := lines.Decode(&line); err != nil {
				in.CloseWithError(err)
				return
			} else if results = line.Results; line.Progress != nil {
				progress(*line.Progress)
			}
		}
	})
	err = errors.Join(Do(ctx, cfg, Command{Verify: &v}, out), out.Close())
	reading.Wait()
	return results, err
}

func verifyAlone(ctx context.Context, given *config.Config, v stream.Verification, log *slog.Logger, progress func(verify.Progress)) (results []*verify.Result, err error) {
	cfg, err := stream.DataDir(given.DataDir).LastRun(given)
	if err != nil {
		return nil, err
	}
	if len(cfg.Source.Addresses) == 0 {
		return nil, &change.Problem{Cause: "no source is given to compare with", Fix: "pass --source mysql://user:password@host:3306"}
	}
	s, err := stream.Open(ctx, stream.Options{Config: cfg, UntilCaughtUp: true, Borrowed: true, Now: time.Now, Log: log})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	stopServing, err := Serve(s)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stopServing()) }()
	// Tables that cannot catch up get their verdicts like the others.
	if err = s.Run(ctx); errors.Is(err, stream.ErrElsewhere) {
		cfg.Capture = false
		err = s.Run(ctx)
	}
	if err != nil && !errors.As(err, new(*reader.Incomplete)) && !errors.Is(err, stream.ErrLetters) {
		return nil, err
	}
	s.UntilCaughtUp = false
	group, working := errgroup.WithContext(ctx)
	running, stop := context.WithCancel(working)
	group.Go(func() error { return s.Run(running) })
	group.Go(func() (err error) {
		defer stop()
		results, err = s.Verify(working, v, progress)
		return err
	})
	err = group.Wait()
	return results, err
}
