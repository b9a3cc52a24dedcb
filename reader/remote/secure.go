// Package remote is how every source reaches its server: TLS, a socket that notices silence, and a pool.
//
// TLS that was asked for is never given up. TestTLS in e2e/mysql and TestPostgresTLS in e2e/postgres hold it to that.
package remote

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"millrace/change"
)

// TLSMode says how much is asked of a connection. The names are those of MySQL's own clients.
type TLSMode string

// The modes. Only Preferred, which the empty one stands for, goes on without TLS if the server has none.
const (
	Disabled       TLSMode = "disabled"
	Preferred      TLSMode = "preferred"
	Required       TLSMode = "required"
	VerifyCA       TLSMode = "verify-ca"
	VerifyIdentity TLSMode = "verify-identity"
)

// Security says how to get through to a server.
type Security struct {
	Mode TLSMode
	// Roots is nil for the system's.
	Roots        *x509.CertPool
	Certificates []tls.Certificate
	// ServerName is empty for the address's host.
	ServerName string
	// Dial is nil for a plain connection.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// ErrUnreachable marks a failure to get through to the server at all.
var ErrUnreachable = errors.New("cannot reach the source")

// ConnectTimeout is how long a server has to let a client in.
const ConnectTimeout = 10 * time.Second

// Optional reports whether a server that has no TLS will do.
func (s *Security) Optional() bool { return s.Mode == "" || s.Mode == Preferred }

// NoTLS is the refusal of a server that has none.
func (s *Security) NoTLS(address string) error {
	return &change.Problem{Cause: address + " does not offer TLS, and tls is " + string(s.Mode), Fix: "give the server a certificate, or check that it is the right one"}
}

// Open makes a connection, which has no TLS yet.
func (s *Security) Open(ctx context.Context, address string) (_ *Socket, err error) {
	socket := &Socket{Patience: silence}
	if s.Dial != nil {
		socket.Conn, err = s.Dial(ctx, address)
	} else {
		socket.Conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	return socket, err
}

// Config leaves the cause of a certificate's refusal in refused.
func (s *Security) Config(address string, refused *error) *tls.Config {
	if s.Mode == Disabled {
		return nil
	}
	name := s.ServerName
	if name == "" {
		name, _, _ = net.SplitHostPort(address) // the settings have checked it
	}
	// The library's own check cannot leave the name out. A stock server's certificate has nothing to be verified by.
	c := &tls.Config{InsecureSkipVerify: true, ServerName: name, Certificates: s.Certificates}
	if s.Mode != VerifyCA && s.Mode != VerifyIdentity {
		return c
	}
	c.VerifyConnection = func(state tls.ConnectionState) error {
		options, own := x509.VerifyOptions{Roots: s.Roots, Intermediates: x509.NewCertPool()}, state.PeerCertificates[0]
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		if _, err := own.Verify(options); err != nil {
			*refused = &change.Problem{Cause: "the certificate of " + address + " is not trusted", Err: err, Fix: "give the CA that has signed it, with its chain, in tls_ca_file"}
		} else if err := own.VerifyHostname(name); err != nil && s.Mode == VerifyIdentity {
			*refused = &change.Problem{
				Cause: "the certificate of " + address + " is for another name", Err: err,
				Fix: "give that name in tls_server_name, or set tls to verify-ca if the CA signs for no other server",
			}
		}
		return *refused
	}
	return c
}
