package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Certificate is a certificate. Its file also has those between it and the root.
type Certificate struct {
	*x509.Certificate
	key           *ecdsa.PrivateKey
	chain         []byte
	File, KeyFile string
}

// IssueCertificate makes a root if there is no signer. A name with a dot is a host's, and not a CA's.
func IssueCertificate(t *testing.T, name string, signer *Certificate) *Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	c := &Certificate{key: key, File: filepath.Join(t.TempDir(), "cert.pem"), KeyFile: filepath.Join(t.TempDir(), "key.pem"), Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true, IsCA: !strings.Contains(name, "."), DNSNames: []string{name}, KeyUsage: x509.KeyUsageDigitalSignature,
	}}
	if c.IsCA {
		c.KeyUsage |= x509.KeyUsageCertSign
	}
	if signer == nil {
		signer = c
	}
	der, err := x509.CreateCertificate(rand.Reader, c.Certificate, signer.Certificate, key.Public(), signer.key)
	Must(t, err)
	c.Certificate, err = x509.ParseCertificate(der)
	Must(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), signer.chain...)
	if signer != c {
		c.chain = text
	}
	der, err = x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	Must(t, os.WriteFile(c.File, text, 0o600))
	Must(t, os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600))
	return c
}
