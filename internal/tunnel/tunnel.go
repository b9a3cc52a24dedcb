// Package tunnel reaches a source through an SSH server.
//
// It sends no credential to a server whose host key it does not know.
// TestTunnel in e2e/cli holds it to that.
package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"millrace/change"
)

// Options describe a tunnel.
type Options struct {
	// Address is host:port.
	Address, User string
	// Password is also the passphrase of a Key that has one.
	Password, Key string
	// HostKey is a fingerprint or a public key. Without it, the file KnownHosts decides.
	HostKey, KnownHosts string
}

// Tunnel makes an SSH connection for each of the source's, so that none waits behind another.
type Tunnel struct {
	Options
	auth  ssh.AuthMethod
	known ssh.HostKeyCallback
	// algorithms is nil unless the host key's is known.
	algorithms []string
}

// New checks the options, and connects to nothing.
func New(o Options) (_ *Tunnel, err error) {
	t := &Tunnel{Options: o, auth: ssh.Password(o.Password)}
	if o.Key != "" {
		signer, err := ssh.ParsePrivateKey([]byte(o.Key))
		if errors.As(err, new(*ssh.PassphraseMissingError)) {
			signer, err = ssh.ParsePrivateKeyWithPassphrase([]byte(o.Key), []byte(o.Password))
		}
		if err != nil {
			return nil, fmt.Errorf("ssh_key is not a private key, or its passphrase is not ssh_password: %w", err)
		}
		t.auth = ssh.PublicKeys(signer)
	} else if o.Password == "" {
		return nil, errors.New("ssh_tunnel needs ssh_key_file or ssh_password")
	}
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(o.HostKey)); err == nil {
		t.HostKey, t.algorithms = ssh.FingerprintSHA256(key), algorithmsOf(key)
	} else if o.HostKey != "" && !strings.HasPrefix(o.HostKey, "SHA256:") {
		return nil, errors.New("ssh_host_key must be a fingerprint that begins with SHA256:, or a public key")
	}
	if o.HostKey == "" && o.KnownHosts != "" {
		if t.known, err = knownhosts.New(o.KnownHosts); err != nil {
			return nil, fmt.Errorf("ssh_known_hosts: %w", err)
		}
	}
	return t, nil
}

func algorithmsOf(key ssh.PublicKey) []string {
	if key.Type() == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return []string{key.Type()}
}

// Dial connects to an address as the SSH server sees it.
func (t *Tunnel) Dial(ctx context.Context, address string) (net.Conn, error) {
	// A server has a key of each type, and shows only one. A fingerprint does not say which is known.
	tries := [][]string{t.algorithms}
	if t.algorithms == nil {
		tries = [][]string{{ssh.KeyAlgoED25519}, {ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521}, {ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}}
	}
	var shown []string
	for _, algorithms := range tries {
		before := len(shown)
		conn, err := t.dial(ctx, address, algorithms, &shown)
		if len(shown) == before && !errors.As(err, new(*ssh.AlgorithmNegotiationError)) {
			return conn, err
		}
	}
	return nil, &change.Problem{
		Cause: fmt.Sprintf("the host key of %s is not a known one: it shows %s", t.Address, strings.Join(shown, " and ")),
		Fix:   "run ssh-keygen -l on that host's key. If the fingerprint matches, set it as ssh_host_key. If not, another machine is answering",
	}
}

func (t *Tunnel) dial(ctx context.Context, address string, algorithms []string, shown *[]string) (net.Conn, error) {
	plain, err := new(net.Dialer).DialContext(ctx, "tcp", t.Address)
	if err != nil {
		return nil, fmt.Errorf("the SSH server: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = plain.Close() })()
	var accepted ssh.PublicKey
	session, channels, requests, err := ssh.NewClientConn(plain, t.Address, &ssh.ClientConfig{
		User: t.User, Auth: []ssh.AuthMethod{t.auth}, HostKeyAlgorithms: algorithms,
		HostKeyCallback: func(host string, remote net.Addr, key ssh.PublicKey) error {
			switch {
			case accepted != nil && slices.Equal(accepted.Marshal(), key.Marshal()):
			case accepted != nil:
				return errors.New("the host key has changed")
			case ssh.FingerprintSHA256(key) == t.HostKey || t.known != nil && t.known(host, remote, key) == nil:
				accepted = key
			default:
				*shown = append(*shown, ssh.FingerprintSHA256(key))
				return errors.New("the host key is not known")
			}
			return nil
		},
	})
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") {
		return nil, &change.Problem{Cause: t.Address + " refused the SSH user " + t.User, Fix: "check ssh_tunnel, and its key or password"}
	} else if err != nil {
		return nil, fmt.Errorf("the SSH server %s: %w", t.Address, err)
	}
	client := ssh.NewClient(session, channels, requests)
	remote, err := client.DialContext(ctx, "tcp", address)
	if err != nil {
		_ = client.Close() // its error says no more
		return nil, fmt.Errorf("through %s: %w", t.Address, err)
	}
	// A channel has no deadlines, and a pipe has.
	near, far := net.Pipe()
	relay := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // either way the other end finds the pipe closed
		_ = errors.Join(far.Close(), plain.Close())
	}
	go relay(far, remote)
	go relay(remote, far)
	return piped{near, plain}, nil
}

// piped ends its relays by closing both of their sides.
type piped struct {
	net.Conn
	plain net.Conn
}

func (p piped) Close() error {
	_ = p.plain.Close() // a relay may have
	return p.Conn.Close()
}
