package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"millrace/internal/tunnel"
	"millrace/reader/remote"
)

// text is a setting that is only kept, and read by its key once all are known.
func text(key, example, help string) Setting {
	return Setting{Key: key, Example: example, Help: help, path: strings.HasSuffix(key, "_file") || key == "ssh_known_hosts",
		set: func(c *Config, v string) error { c.texts[key] = v; return nil }}
}

func hidden(key, help string) Setting {
	s := text(key, "secret", help)
	s.Secret = true
	return s
}

func tlsMode(key string, of func(*Config) *remote.Security) Setting {
	return Setting{Key: key, word: true, Example: "verify-identity", Help: "preferred, required, verify-ca, verify-identity or disabled; verify-identity if a CA is given, else preferred",
		set: func(c *Config, v string) error {
			v = strings.ReplaceAll(v, "_", "-")
			of(c).Mode = remote.TLSMode(v)
			return oneOf(v, string(remote.Preferred), string(remote.Required), string(remote.VerifyCA), string(remote.VerifyIdentity), string(remote.Disabled))
		}}
}

func securitySettings() []Setting {
	return []Setting{
		tlsMode("tls", func(c *Config) *remote.Security { return &c.Security }),
		text("tls_ca_file", "ca.pem", "the CAs that the source's certificate must be signed by"),
		text("tls_cert_file", "client-cert.pem", "a certificate to show the source, with its chain"),
		text("tls_key_file", "client-key.pem", "the private key of tls_cert_file"),
		hidden("tls_ca", "the text of tls_ca_file"), hidden("tls_cert", "the text of tls_cert_file"), hidden("tls_key", "the text of tls_key_file"),
		text("tls_server_name", "db.internal", "the name that the source's certificate has, if it is not the URL's host"),
		text("ssh_tunnel", "user@bastion:22", "an SSH server to reach the source through"),
		text("ssh_key_file", "id_ed25519", "the private key for the SSH server"),
		hidden("ssh_key", "the text of ssh_key_file"), hidden("ssh_password", "the SSH user's password, or the key's passphrase"),
		text("ssh_host_key", "SHA256:...", "the SSH server's fingerprint or public key"),
		text("ssh_known_hosts", "known_hosts", "an OpenSSH known_hosts file that has the SSH server's key"),
	}
}

// material is a secret that is given as it is or in a file.
func (c *Config) material(key string) (string, error) {
	return secret(c.texts[key], key+"_file", c.texts[key+"_file"])
}

// completeTLS reads the settings whose keys have a prefix. The mode may also be in the server's URL.
func (c *Config) completeTLS(prefix string, s *remote.Security, inURL remote.TLSMode) error {
	ca, errCA := c.material(prefix + "tls_ca")
	certificate, errCertificate := c.material(prefix + "tls_cert")
	key, errKey := c.material(prefix + "tls_key")
	if err := cmp.Or(errCA, errCertificate, errKey); err != nil {
		return err
	}
	implied := remote.Preferred
	if certificate+key != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if s.Certificates, implied = []tls.Certificate{pair}, remote.Required; err != nil {
			return fmt.Errorf("%stls_cert and %[1]stls_key must be a certificate and its key, in PEM: %w", prefix, err)
		}
	}
	if s.ServerName = c.texts[prefix+"tls_server_name"]; s.ServerName != "" {
		implied = remote.VerifyIdentity
	}
	if c.Given(prefix+"tls_ca") || c.Given(prefix+"tls_ca_file") {
		if s.Roots, implied = x509.NewCertPool(), remote.VerifyIdentity; !s.Roots.AppendCertsFromPEM([]byte(ca)) {
			return errors.New(prefix + "tls_ca must hold certificates in PEM")
		}
	}
	s.Mode = cmp.Or(s.Mode, inURL, implied)
	if verifies := strings.HasPrefix(string(s.Mode), "verify"); implied == remote.VerifyIdentity && !verifies || implied == remote.Required && !verifies && s.Mode != implied {
		return fmt.Errorf("%stls is %s, which would not verify the given certificates; leave it out", prefix, s.Mode)
	}
	return nil
}

func (c *Config) completeTunnel() error {
	address := c.texts["ssh_tunnel"]
	if address == "" {
		for _, key := range []string{"ssh_key_file", "ssh_host_key"} {
			if c.Given(key) {
				return fmt.Errorf("%s is given, and ssh_tunnel is not", key)
			}
		}
		return nil
	}
	address = strings.TrimPrefix(address, "ssh://")
	at := strings.LastIndexByte(address, '@')
	u, err := url.Parse("//" + address[at+1:])
	if err != nil || at <= 0 || u.Hostname() == "" || u.Path != "" || strings.Contains(address[:at], ":") {
		return errors.New("ssh_tunnel must be user@host or user@host:port, with no password")
	}
	key, err := c.material("ssh_key")
	if err != nil {
		return err
	}
	options := tunnel.Options{
		Address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "22")), User: address[:at], Password: c.texts["ssh_password"], Key: key,
		HostKey: strings.TrimSpace(c.texts["ssh_host_key"]), KnownHosts: c.texts["ssh_known_hosts"],
	}
	t, err := tunnel.New(options)
	if err == nil {
		c.Security.Dial = t.Dial
	}
	return err
}
