package mysql_test

import (
	"fmt"
	"syscall"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

func TestTLS(t *testing.T) {
	t.Parallel()
	root, stranger := harness.IssueCertificate(t, "root", nil), harness.IssueCertificate(t, "stranger", nil)
	middle := harness.IssueCertificate(t, "middle", root)
	server, client := harness.IssueCertificate(t, "db.example", middle), harness.IssueCertificate(t, "client.example", middle)
	db := harness.OwnMySQL(t, true, "--ssl-ca="+root.File, "--ssl-cert="+server.File, "--ssl-key="+server.KeyFile)
	const account = "ALTER USER '" + mysqltest.User + "'@'127.0.0.1' REQUIRE "
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id; " + account + "SSL")
	r := harness.NewReplica(t, db)
	r.Sync()
	r.Fails("refused the user", "--tls=disabled")
	r.Fails("is not trusted", "--tls-ca-file", stranger.File, "--tls-server-name=db.example")
	r.Fails("is not trusted", "--tls-ca-file", stranger.File, "--tls=verify-ca")
	r.Fails("is not trusted", "--tls=verify-identity", "--tls-server-name=db.example")
	r.Fails("is for another name", "--tls-ca-file", root.File)
	r.Fails("is for another name", "--tls-ca-file", root.File, "--tls-server-name=other.example")
	r.Fails("leave it out", "--tls-ca-file", root.File, "--tls=preferred")
	r.Sync("--tls-ca-file", root.File, "--tls=verify-ca")

	db.Exec("INSERT INTO t VALUES (2); " + account + "X509")
	r.Args = append(r.Args, "--tls-ca-file", root.File, "--tls-server-name=db.example")
	r.Fails("refused the user")
	r.Sync("--tls-cert-file", client.File, "--tls-key-file", client.KeyFile)
	r.Equal(db, "SELECT id FROM app.t")

	s := harness.Serve(t)
	ssl := fmt.Sprintf(`, "sslConfig": {"caCertificate": %q, "clientCertificate": %q, "clientKey": %q}`, harness.ReadText(t, root.File), harness.ReadText(t, client.File), harness.ReadText(t, client.KeyFile))
	reply := s.OK("POST", "/connectionProfiles?connectionProfileId=db", `{"labels": {"millrace-tls-server-name": "db.example"}, `+harness.SourceProfile(db, ssl)[1:])
	harness.Contains(t, reply, "clientKeySet", "PASSED")
	harness.Lacks(t, reply+s.OK("GET", "/connectionProfiles", ""), "BEGIN")
	s.Stop()

	// A server that has lost its TLS is not spoken to in the clear.
	db.Exec(account + "NONE")
	db.Stop(syscall.SIGTERM)
	db.Args = append(db.Args[:len(db.Args)-3], "--tls-version=")
	if db.MariaDB {
		db.Args[len(db.Args)-1] = "--skip-ssl"
	}
	harness.Must(t, db.Start())
	r.Fails("does not offer TLS")
	r.Args = r.Args[:2]
	r.Fails("does not offer TLS", "--tls=required")
	r.Sync()
}
