package cli_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

// bastion is an SSH server that forwards one port, which nothing else listens on, to a source.
type bastion struct {
	address, port string
	key           ssh.Signer
	// logins counts the credentials that it has been shown.
	logins atomic.Int32
}

func sshKey(t *testing.T, passphrase string) (signer ssh.Signer, file string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(rand.Reader)
	harness.Must(t, err)
	signer, err = ssh.NewSignerFromKey(key)
	harness.Must(t, err)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	harness.Must(t, err)
	file = filepath.Join(t.TempDir(), "key")
	harness.Must(t, os.WriteFile(file, pem.EncodeToMemory(block), 0o600))
	return signer, file
}

func newBastion(t *testing.T, db harness.Source, password string, user ssh.PublicKey) *bastion {
	t.Helper()
	unused, err := mysqltest.FreeAddress()
	harness.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, listener.Close()) })
	b := &bastion{address: listener.Addr().String()}
	_, b.port, _ = strings.Cut(unused, ":")
	b.key, _ = sshKey(t, "unused")
	admit := func(right bool) (*ssh.Permissions, error) {
		if b.logins.Add(1); !right {
			return nil, errors.New("refused")
		}
		return new(ssh.Permissions), nil
	}
	config := &ssh.ServerConfig{
		PasswordCallback: func(_ ssh.ConnMetadata, given []byte) (*ssh.Permissions, error) {
			return admit(string(given) == password)
		},
		PublicKeyCallback: func(_ ssh.ConnMetadata, given ssh.PublicKey) (*ssh.Permissions, error) {
			return admit(bytes.Equal(given.Marshal(), user.Marshal()))
		},
	}
	config.AddHostKey(b.key)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go b.forward(conn, config, db.Address)
		}
	}()
	return b
}

func (b *bastion) forward(conn net.Conn, config *ssh.ServerConfig, to string) {
	defer conn.Close()
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for asked := range channels {
		var target struct {
			Host string
			Port uint32
			Rest []byte `ssh:"rest"`
		}
		if ssh.Unmarshal(asked.ExtraData(), &target) != nil || fmt.Sprint(target.Port) != b.port {
			return
		}
		server, err := net.Dial("tcp", to)
		if err != nil {
			return
		}
		channel, _, err := asked.Accept()
		if err == nil {
			go func() { _, _ = io.Copy(channel, server); _ = channel.Close() }()
			_, _ = io.Copy(server, channel)
		}
		_ = server.Close()
	}
}

func TestTunnel(t *testing.T) {
	t.Parallel()
	const password, passphrase = "the tunnel's password", "the key's passphrase"
	db := harness.MySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT n id FROM %s", harness.Numbers(5000))
	user, keyFile := sshKey(t, passphrase)
	b := newBastion(t, db, password, user.PublicKey())
	behind := harness.Source{Server: &mysqltest.Server{Address: "127.0.0.1:" + b.port}, T: t}
	r := harness.NewReplica(t, behind, "--ssh-tunnel=deploy@"+b.address)
	r.Env = []string{"MILLRACE_SSH_PASSWORD=" + password}
	hosts := func(key ssh.PublicKey) string {
		file := filepath.Join(t.TempDir(), "known_hosts")
		harness.Must(t, os.WriteFile(file, []byte(knownhosts.Line([]string{b.address}, key)+"\n"), 0o600))
		return "--ssh-known-hosts=" + file
	}
	fingerprint := ssh.FingerprintSHA256(b.key.PublicKey())
	for _, wrong := range []string{"--ssh-host-key=" + ssh.FingerprintSHA256(user.PublicKey()), hosts(user.PublicKey()), "--log-level=info"} {
		r.Fails("is not a known one: it shows "+fingerprint, wrong)
	}
	if b.logins.Load() > 0 {
		t.Fatal("a server that is not known was shown a credential")
	}
	r.Sync("--ssh-host-key=" + fingerprint)
	r.Equal(db, "SELECT id FROM app.t")

	r.Env = []string{"MILLRACE_SSH_PASSWORD=" + passphrase}
	r.Fails("refused the SSH user deploy", "--ssh-host-key="+fingerprint)
	d := r.Start(hosts(b.key.PublicKey()), "--ssh-key-file", keyFile)
	db.Exec("DELETE FROM t WHERE id > 10")
	r.BecomesEqual(db, "SELECT id FROM app.t")
	d.Stop()
	harness.Contains(t, r.Do("verify", "--source", behind.URL()).Stdout, "equal")
	harness.Lacks(t, r.Log.String()+harness.ReadText(t, r.Path("run.json")), password, passphrase)

	s := harness.Serve(t)
	_, port, _ := strings.Cut(b.address, ":")
	profile := fmt.Sprintf(`"forwardSshConnectivity": {"hostname": "127.0.0.1", "port": %s, "username": "deploy", "password": %q}, %s`, port, password, harness.SourceProfile(behind, "")[1:])
	_, reply := s.Call("POST", "/v1/"+harness.Parent+"/connectionProfiles?connectionProfileId=db", "{"+profile)
	harness.Contains(t, reply, "is not a known one")
	reply = s.OK("POST", "/connectionProfiles?connectionProfileId=db", fmt.Sprintf(`{"labels": {"millrace-ssh-host-key": %q}, %s`, fingerprint, profile))
	harness.Lacks(t, reply, password)
	s.Stop()
}
