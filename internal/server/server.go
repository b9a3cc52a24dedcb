// Package server lets the other commands reach a stream whether or not its
// daemon is running.
//
// The daemon answers only callers that can read its data directory, apart from
// /healthz. TestDaemonRefusesStrangers in cmd/millrace holds it to that.
package server

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"millrace/change"
	"millrace/internal/stream"
)

const (
	contactFile = "daemon.json"
	// errorTrailer carries, as JSON, a failure that comes after part of the reply.
	errorTrailer = "Millrace-Error"
	maxRequest   = 16 << 20
)

// contact is how to reach the daemon of a data directory.
type contact struct {
	Address string `json:"address"`
	Token   string `json:"token"`
	Merges  bool   `json:"merges"`
	// Warehouse is true if the daemon holds DuckDB's file.
	Warehouse bool `json:"warehouse"`
}

// Serve answers for a stream until stop is called, which waits for the answers
// under way to be broken off.
func Serve(s *stream.Stream) (stop func() error, err error) {
	listener, err := net.Listen("tcp", s.Config.Listen)
	if err != nil {
		return nil, &change.Problem{Cause: "cannot listen on " + s.Config.Listen, Err: err, Fix: "choose another address with --listen"}
	}
	c := contact{Address: listener.Addr().String(), Token: rand.Text(), Merges: s.Config.Merge, Warehouse: s.Warehouse() != nil}
	path := stream.DataDir(s.Config.DataDir).Path(contactFile)
	data, err := json.Marshal(c)
	if err == nil {
		err = renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(s.Config.DataDir))
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}

	// The warehouse must not close under a handler, and Close does not wait for them.
	var open sync.RWMutex
	ctx, cancel := context.WithCancel(context.Background())
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if !s.View(r.Context()).Status().Healthy {
			http.Error(w, "not healthy", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // the caller may have left
	})
	mux.HandleFunc("POST /command", func(w http.ResponseWriter, r *http.Request) {
		open.RLock()
		defer open.RUnlock()
		if ctx.Err() != nil || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+c.Token)) != 1 {
			http.Error(w, "this needs the token in the data directory", http.StatusUnauthorized)
			return
		}
		answer(w, r, s)
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	s.Log.Debug("listening", "address", c.Address)

	return func() error {
		cancel()
		err := errors.Join(os.Remove(path), server.Close())
		open.Lock()
		defer open.Unlock()
		if failure := <-served; !errors.Is(failure, http.ErrServerClosed) {
			err = errors.Join(err, failure)
		}
		return err
	}, nil
}

func answer(w http.ResponseWriter, r *http.Request, s *stream.Stream) {
	w.Header().Set("Trailer", errorTrailer)
	w.Header().Set("Content-Type", "application/octet-stream")
	var command Command
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err == nil {
		err = json.Unmarshal(body, &command)
	}
	if err == nil && command.Verify != nil {
		err = answerVerify(r.Context(), w, s, *command.Verify)
	} else if err == nil {
		var view *stream.View
		if command.viewing() {
			view = s.View(r.Context())
		}
		err = command.run(r.Context(), w, s.Warehouse(), view)
	}
	if err != nil {
		const most = 1000 // Go's client refuses a long trailer
		message := []rune(err.Error())
		text, _ := json.Marshal(string(message[:min(len(message), most)]))
		w.Header().Set(errorTrailer, string(text))
	}
}
