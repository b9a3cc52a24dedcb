package pgreplica_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/pgtest"
)

// The profile's own CA must be what the warehouse's certificate is checked against.
func TestStreamFromTheAPIOverTLS(t *testing.T) {
	t.Parallel()
	db, warehouse := harness.MySQL(t, true), harness.OwnPostgres(t)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	root := harness.IssueCertificate(t, "root", nil)
	server := harness.IssueCertificate(t, "db.example", root)
	warehouse.Rows(fmt.Sprintf("COPY (SELECT unnest(string_to_array('%s', E'\\n'))) TO PROGRAM 'umask 077; tee server.crt > server.key'",
		harness.ReadText(t, server.File)+harness.ReadText(t, server.KeyFile)))
	warehouse.Postgres.Stop(syscall.SIGINT)
	warehouse.Postgres.Settings = append(warehouse.Postgres.Settings, "ssl=on")
	harness.Must(t, warehouse.Postgres.Start())
	_, err := warehouse.Postgres.RowsIn(pgtest.Root, "CREATE DATABASE analytics OWNER "+pgtest.User)
	harness.Must(t, err)

	s := harness.Serve(t)
	s.CreateProfiles(db)
	host, port, _ := strings.Cut(warehouse.Addr(), ":")
	for id, ca := range map[string]*harness.Certificate{"trusted": root, "stranger": harness.IssueCertificate(t, "stranger", nil)} {
		s.OK("POST", "/connectionProfiles?force=true&connectionProfileId="+id, fmt.Sprintf(`{"postgresqlProfile": {"hostname": %q, "port": %s, "username": %q, "password": %q,
			"database": "analytics", "sslConfig": {"serverVerification": {"caCertificate": %q, "serverCertificateHostname": "db.example"}}}}`,
			host, port, pgtest.User, pgtest.Password, harness.ReadText(t, ca.File)))
	}
	const stream = `{"state": "RUNNING", "backfillAll": {}, "sourceConfig": {"sourceConnectionProfile": "db", "mysqlSourceConfig": {}},
		"destinationConfig": {"destinationConnectionProfile": %q}}`
	_, refusal := s.Call("POST", "/v1/"+harness.Parent+"/streams?streamId=a", fmt.Sprintf(stream, "stranger"))
	harness.Contains(t, refusal, "is not trusted")
	said := s.OK("POST", "/streams?streamId=a", fmt.Sprintf(stream, "trusted"))
	db.Exec("INSERT INTO t VALUES (2)")
	s.Await("the rows are in the replica", func() bool {
		rows, err := warehouse.Postgres.RowsIn("analytics", "SELECT sum(id) FROM app.t")
		return err == nil && rows[0][0] == "3"
	})
	warehouse.Expect("SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname = 'analytics' AND usename = 'millrace'", "t")
	harness.Lacks(t, said+s.OK("GET", "/connectionProfiles/trusted", "")+s.OK("GET", "/streams/a/status", "")+s.Log.String(), pgtest.Password)
	s.Stop()
}
