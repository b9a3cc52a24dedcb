// Package server listens for a daemon, and lets the other commands reach a stream whether or not that is running.
//
// Apart from its health, the daemon answers only callers that have a token, and no
// other site's page. TestEveryRouteNeedsTheToken in e2e/api holds it to that.
package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/google/renameio/v2"

	"millrace/change"
	"millrace/internal/api"
	"millrace/internal/config"
	"millrace/internal/console"
	"millrace/internal/daemon"
	"millrace/internal/stream"
)

const (
	contactFile   = "daemon.json"
	tokenFile     = "api-token"
	readTokenFile = "api-read-token"
)

// contact is how to reach the daemon that holds a data directory.
type contact struct {
	// Address takes plain HTTP, and Console is the URL for a browser.
	Address string `json:"address"`
	Console string `json:"console"`
	// Token lasts as long as the process.
	Token     string `json:"token"`
	ReadToken string `json:"read_token"`
	// Stream is the name of the directory's, if it has one.
	Stream string `json:"stream,omitempty"`
	Merges bool   `json:"merges"`
	// Warehouse is true if the daemon holds DuckDB's file.
	Warehouse bool `json:"warehouse"`
}

func (c contact) leave(dir stream.DataDir) (remove func() error, _ error) {
	data, err := json.Marshal(c)
	if err == nil {
		err = renameio.WriteFile(dir.Path(contactFile), data, 0o600, renameio.WithTempDir(string(dir)))
	}
	return func() error {
		if err := os.Remove(dir.Path(contactFile)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}, err
}

// tokenOf returns the given token, or else the one in a file of the data directory, which is made if there is none.
func tokenOf(cfg *config.Config, given, file string) (string, error) {
	if given != "" {
		return given, nil
	}
	path := stream.DataDir(cfg.DataDir).Path(file)
	data, err := os.ReadFile(path)
	if token := strings.TrimSpace(string(data)); token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token := rand.Text()
	return token, renameio.WriteFile(path, []byte(token+"\n"), 0o600, renameio.WithTempDir(cfg.DataDir))
}

// Serve opens a daemon, answers for it, and starts its streams. It closes all once work has returned.
func Serve(ctx context.Context, o daemon.Options, work func(*daemon.Daemon) error) (err error) {
	cfg, root := o.Config, contact{Token: rand.Text()}
	o.Started = sync.OnceFunc(func() {
		if !o.UntilCaughtUp && !o.Borrowed {
			o.Log.Info("the console is up; millrace console prints its address with the token", "address", root.Console)
		}
	})
	o.Opened = func(u *daemon.Unit) (func() error, error) {
		c, own := root, u.Config()
		c.Stream, c.Merges, c.Warehouse = u.Name, own.Merge, own.Merge && own.Warehouse.Embedded()
		return c.leave(u.Dir())
	}
	d, err := daemon.Open(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	token, err := tokenOf(cfg, cfg.APIToken(), tokenFile)
	if err != nil {
		return err
	}
	if root.ReadToken, err = tokenOf(cfg, cfg.APIReadToken(), readTokenFile); err != nil {
		return err
	} else if root.ReadToken == token {
		return &change.Problem{Cause: "api_read_token is the same as the token that may change everything", Fix: "give it another value"}
	}
	listeners, err := listen(cfg, o.Log)
	if err != nil {
		return err
	}
	root.Address, root.Console = listeners.plain.Addr().String(), listeners.console
	stop := listeners.serve(handler(d, guard{tokens: []string{token, root.Token}, readToken: root.ReadToken, hosts: cfg.Hosts()}), o.Log)
	defer func() { err = errors.Join(err, stop()) }()
	if err := d.Start(); err != nil {
		return err
	}
	if u := d.Unit(daemon.Local + "/streams/" + config.DefaultStream); u == nil || len(d.Units()) > 1 { // or its stream has said it
		c := root
		if u != nil {
			c.Stream, c.Merges, c.Warehouse = u.Name, cfg.Merge, cfg.Merge && cfg.Warehouse.Embedded()
		}
		remove, err := c.leave(stream.DataDir(cfg.DataDir))
		if err != nil {
			return err
		}
		defer func() { _ = remove() }() // one that is left is known by the lock to be old
	}
	return work(d)
}

func handler(d *daemon.Daemon, g guard) http.Handler {
	health := func(holds func(context.Context) bool, not string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if !holds(r.Context()) {
				http.Error(w, not, http.StatusServiceUnavailable)
				return
			}
			_, _ = io.WriteString(w, "ok\n") // the caller may have left
		}
	}
	guarded := http.NewServeMux()
	guarded.Handle("/v1/", api.New(d))
	guarded.Handle("GET /metrics", metrics(d))
	guarded.Handle("/", console.Handler())
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", health(d.Healthy, "not healthy"))
	mux.Handle("GET /readyz", health(d.Ready, "not ready"))
	mux.Handle("/", g.protect(guarded))
	return mux
}
