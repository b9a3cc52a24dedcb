package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/change"
	"millrace/internal/config"
)

// listeners are where a daemon answers. With TLS, the commands on its machine get a plain listener on loopback, since the certificate need not name that.
type listeners struct {
	plain, secure net.Listener
	// console is the URL for a browser.
	console string
}

func listen(cfg *config.Config, log *slog.Logger) (l listeners, _ error) {
	security, err := serverTLS(cfg, log)
	if err != nil {
		return l, err
	}
	public, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return l, &change.Problem{Cause: "cannot listen on " + cfg.Listen, Err: err, Fix: "choose another address with --listen"}
	}
	host, port, _ := net.SplitHostPort(public.Addr().String()) // a listener has given it
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if security == nil {
		return listeners{plain: public, console: "http://" + net.JoinHostPort(host, port)}, nil
	}
	if name := cfg.Hosts()[0]; net.ParseIP(name) == nil {
		host = cmp.Or(name, host)
	}
	l.secure, l.console = tls.NewListener(public, security), "https://"+net.JoinHostPort(host, port)
	if l.plain, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return l, errors.Join(err, public.Close())
	}
	return l, nil
}

// serverTLS is nil if the settings have no certificate. It reads the files again for each connection, so a renewal needs no restart.
func serverTLS(cfg *config.Config, log *slog.Logger) (*tls.Config, error) {
	certificateFile, keyFile := cfg.APICertificate()
	if certificateFile == "" && keyFile == "" {
		return nil, nil
	}
	var latest atomic.Pointer[tls.Certificate]
	load := func() error {
		certificate, err := tls.LoadX509KeyPair(certificateFile, keyFile)
		if err == nil {
			latest.Store(&certificate)
		}
		return err
	}
	if err := load(); err != nil {
		return nil, &change.Problem{Cause: "cannot load the daemon's certificate", Err: err, Fix: "give both api_tls_cert_file and api_tls_key_file, in PEM"}
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if err := load(); err != nil {
			log.Warn("cannot load the daemon's certificate, so the last one stays in use", "error", err)
		}
		return latest.Load(), nil
	}}, nil
}

// serve answers until stop is called.
func (l listeners) serve(handler http.Handler, log *slog.Logger) (stop func() error) {
	serving, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return serving }, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	var group errgroup.Group
	for _, listener := range []net.Listener{l.plain, l.secure} {
		if listener != nil {
			group.Go(func() error { return server.Serve(listener) })
		}
	}
	return func() error {
		cancel()
		err := server.Close()
		if failure := group.Wait(); !errors.Is(failure, http.ErrServerClosed) {
			return errors.Join(err, failure)
		}
		return err
	}
}
