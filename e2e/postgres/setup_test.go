package postgres_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
	"millrace/internal/pgtest"
)

// With an account that only reads, validate gives all the SQL. The user's slot is read from where it stands, and is never dropped.
func TestPostgresWithTheLeastRights(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t, "wal_level=replica")
	s.Exec(receipts + "; CREATE TABLE bare (n int); CREATE TABLE guarded (id int PRIMARY KEY); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; INSERT INTO guarded VALUES (1)")
	s.Rows("CREATE ROLE reader LOGIN PASSWORD 'secret'")
	r := harness.NewReplica(t, s, "--source", "postgresql://reader:secret@"+s.Addr()+"/shop?sslmode=disable")
	validate := func() harness.Outcome { return r.Try(append([]string{"validate"}, r.Args...)...) }
	harness.Contains(t, validate().Stdout, "ALTER SYSTEM SET wal_level = logical;", `ALTER ROLE "reader" REPLICATION;`,
		`CREATE PUBLICATION "millrace" FOR TABLE ONLY "app"."guarded", ONLY "app"."receipt" WITH`)
	s.Postgres.Stop(syscall.SIGINT)
	s.Postgres.Settings = s.Postgres.Settings[:1]
	harness.Must(t, s.Postgres.Start())
	for round := 0; validate().Code != 0; round++ {
		for line := range strings.Lines(validate().Stdout) {
			if _, fix, _ := strings.Cut(line, "run "); strings.HasPrefix(line, "FAIL") && round < 4 {
				s.Rows(fix[:strings.LastIndex(fix, ";")])
			} else if strings.HasPrefix(line, "FAIL") {
				t.Fatal(line)
			}
		}
	}
	harness.Contains(t, validate().Stdout, `ALTER TABLE "app"."bare" REPLICA IDENTITY FULL;`)
	s.Expect("SELECT count(*) FROM pg_replication_slots", "0")

	s.Exec("INSERT INTO receipt VALUES (1)")
	s.Rows("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
	s.Exec("INSERT INTO receipt VALUES (2)")
	r.Args = append(r.Args, "--replication-slot=theirs", "--backfill-exclude=app.receipt")
	r.Sync()
	r.Expect("SELECT list(id)::text FROM app.receipt", "[2]")
	r.Equal(s, "SELECT id FROM app.guarded")

	// What a transaction wrote before its table was published is in no log, so the backfill must wait for it.
	s.Exec("CREATE TABLE later (id int PRIMARY KEY); GRANT SELECT ON later TO reader")
	r.Fails(`ALTER PUBLICATION "millrace" ADD TABLE ONLY "app"."later";`)
	open := s.Session()
	open("BEGIN; INSERT INTO later VALUES (1)")
	s.Rows("ALTER PUBLICATION millrace ADD TABLE app.later")
	d := r.Start()
	r.AwaitTableTrouble("app.later", "is still open")
	open("COMMIT")
	r.BecomesEqual(s, "SELECT id FROM app.later")
	d.Stop()
	harness.Contains(t, r.Do(append([]string{"detach"}, r.Args...)...).Stdout, "left the slot theirs")
	s.Expect("SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication)", "2")
}

func TestPostgresRefusesWhatIsNotPublishedInFull(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(receipts + "; CREATE TABLE other (id int PRIMARY KEY); CREATE PUBLICATION millrace FOR TABLE other WITH (publish = 'insert')")
	r := harness.NewReplica(t, s, "--backfill=none")
	r.Fails("leaves out some kinds of change")
	s.Exec("ALTER PUBLICATION millrace SET (publish = 'insert, update, delete, truncate')")
	r.Fails("app.receipt is not replicated: it is not in the publication")
	if s.Postgres.Version >= 15 {
		s.Exec("ALTER PUBLICATION millrace ADD TABLE receipt WHERE (id > 0)")
		r.Fails("only some of its rows or columns")
	}
}

// It is the stream's from before it is there, so a run that ends before its first cut leaves no orphan.
func TestPostgresKnowsItsSlotWithNoCut(t *testing.T) {
	t.Parallel()
	for _, name := range [][]string{nil, {"--replication-slot=named"}} {
		s := harness.Postgres(t)
		s.Exec(receipts)
		r := harness.NewReplica(t, s, append(name, "--only=capture")...)
		r.Sync()
		harness.Must(t, os.RemoveAll(r.Path("bucket", change.Layout(change.DefaultPrefix).Cuts())))
		r.Sync()
		s.Expect("SELECT count(*) FROM pg_replication_slots", "1")
		harness.Contains(t, r.Do(append([]string{"detach"}, r.Args...)...).Stdout, "dropped the slot")
		if name != nil { // one that the user then makes is not the stream's
			s.Rows("SELECT pg_create_logical_replication_slot('named', 'pgoutput')")
			harness.Contains(t, r.Do(append([]string{"detach"}, r.Args...)...).Stdout, "left the slot")
		}
	}
}

func TestPostgresKeepsItsPublicationHarmless(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(receipts + "; INSERT INTO receipt VALUES (1); CREATE TABLE other (id int PRIMARY KEY)")
	published := func(r *harness.Replica, want string) {
		t.Helper()
		r.Await("the publication has "+want, func() bool {
			return s.Rows("SELECT string_agg(tablename, ' ' ORDER BY tablename) FROM pg_publication_tables JOIN pg_publication USING (pubname) WHERE pubupdate")[0][0] == want
		})
	}
	r := harness.NewReplica(t, s, "--copy-interval=100ms", "--backfill=none")
	d := r.Start()
	published(r, "other receipt")
	s.Exec("CREATE TABLE bare AS SELECT 1 AS n; ALTER TABLE receipt DROP CONSTRAINT receipt_pkey")
	published(r, "other")
	r.BecomesEqual(s, "SELECT n FROM app.bare")
	s.Exec("UPDATE bare SET n = 2; UPDATE receipt SET id = 2")
	r.BecomesEqual(s, "SELECT n FROM app.bare UNION ALL SELECT id FROM app.receipt")
	const mend = `ALTER TABLE "app"."bare" REPLICA IDENTITY FULL;`
	r.Await("the status says how to let it stream", func() bool { return strings.Contains(r.Do("status").Stdout, mend) })

	// A writer that is open while its table is published would be missed.
	d.Stop()
	s.Exec(mend)
	open := s.Session()
	open("BEGIN; INSERT INTO bare VALUES (3)")
	d = r.Start("--exclude=app.other")
	r.AwaitTableTrouble("app.bare", "before it was published is still open")
	s.Exec("UPDATE bare SET n = 4")
	open("COMMIT")
	published(r, "bare")
	r.BecomesEqual(s, "SELECT n FROM app.bare")
	s.Exec("DELETE FROM bare WHERE n = 3")
	r.BecomesEqual(s, "SELECT n FROM app.bare")
	d.Stop()
}

func TestPostgresThroughTheAPI(t *testing.T) {
	t.Parallel()
	db := harness.OwnPostgres(t)
	db.Exec("CREATE TABLE t (id int PRIMARY KEY, at timestamptz, ssn varchar(9)); INSERT INTO t VALUES (1, NULL, '123456789'); CREATE TABLE u (id int PRIMARY KEY)")
	s := harness.Serve(t)
	host, port, _ := strings.Cut(db.Addr(), ":")
	profile := fmt.Sprintf(`{"postgresqlProfile": {"hostname": %q, "port": %s, "username": %q, "password": %q, "database": "shop"}}`, host, port, pgtest.User, pgtest.Password)
	harness.Lacks(t, s.OK("POST", "/connectionProfiles?connectionProfileId=db", profile)+s.OK("GET", "/connectionProfiles", ""), pgtest.Password)
	s.OK("POST", "/connectionProfiles?connectionProfileId=files", `{"gcsProfile": {"bucket": "local"}}`)
	const table = `{"postgresqlSchemas": [{"schema": "app", "postgresqlTables": [{"table": "t"%s}]}]}`
	harness.Contains(t, s.OK("POST", "/connectionProfiles:discover", `{"connectionProfileName": "db", "postgresqlRdbms": `+fmt.Sprintf(table, "")+`}`),
		"postgresqlColumns", `"INTEGER"`, "primaryKey", `"TIMESTAMP WITH TIME ZONE"`)
	s.Refuses("POST", "/streams?streamId=shop", harness.StreamDefinition("shop", "", `"backfillAll": {}`), "INVALID_ARGUMENT", "postgresqlSourceConfig")
	definition := harness.StreamDefinition("shop", `"replicationSlot": "made", "excludeObjects": `+fmt.Sprintf(table, `, "postgresqlColumns": [{"column": "ssn"}]`), `"backfillAll": {}, "state": "RUNNING"`)
	s.OK("POST", "/streams?streamId=shop", strings.Replace(definition, "mysqlSource", "postgresqlSource", 1))
	s.AwaitRows("shop", "SELECT COLUMNS('^[a-z]') FROM app.t", "1,")
	s.Await("the objects are listed", func() bool { return strings.Contains(s.OK("GET", "/streams/shop/objects", ""), "app.u") })
	harness.Contains(t, s.OK("POST", "/streams/shop/objects:lookup", `{"sourceObjectIdentifier": {"postgresqlIdentifier": {"schema": "app", "table": "u"}}}`), "postgresqlIdentifier")
	db.Expect("SELECT slot_name FROM pg_replication_slots", "made")

	db.Postgres.Stop(syscall.SIGINT)
	_, reply := s.Call("DELETE", "/v1/"+harness.Parent+"/streams/shop", "")
	harness.Contains(t, reply, "slot cannot be dropped", "force=true")
	harness.Must(t, db.Postgres.Start())
	s.OK("DELETE", "/streams/shop", "")
	db.Expect("SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication)", "0")
	s.Stop()
	harness.Lacks(t, s.Log.String(), pgtest.Password)
}

func TestPostgresTLS(t *testing.T) {
	t.Parallel()
	root := harness.IssueCertificate(t, "root", nil)
	server := harness.IssueCertificate(t, "db.example", root)
	s := harness.OwnPostgres(t)
	s.Exec(receipts + "; INSERT INTO receipt VALUES (1)")
	r := harness.NewReplica(t, s)
	r.Fails("does not offer TLS", "--source", s.URL()+"?sslmode=require")
	r.Fails("refused the user or password", "--source", strings.Replace(s.URL(), pgtest.Password, "wrong", 1))
	r.Fails("has no database nothing", "--source", strings.Replace(s.URL(), "/shop", "/nothing", 1))
	r.Fails("no PostgreSQL server answers", "--source", strings.Replace(s.URL(), s.Addr(), "127.0.0.1:1", 1))

	s.Rows(fmt.Sprintf("COPY (SELECT unnest(string_to_array('%s', E'\\n'))) TO PROGRAM 'umask 077; tee server.crt > server.key'", harness.ReadText(t, server.File)+harness.ReadText(t, server.KeyFile)))
	s.Postgres.Stop(syscall.SIGINT)
	s.Postgres.Settings = append(s.Postgres.Settings, "ssl=on")
	harness.Must(t, s.Postgres.Start())
	r.Fails("is not trusted", "--tls-ca-file", harness.IssueCertificate(t, "stranger", nil).File, "--tls-server-name=db.example")
	r.Fails("is for another name", "--tls-ca-file", root.File)
	r.Sync("--tls-ca-file", root.File, "--tls-server-name=db.example")
	d := r.Start()
	s.Exec("INSERT INTO receipt VALUES (2)")
	r.BecomesEqual(s, "SELECT id FROM app.receipt")
	s.Expect("SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'millrace'", "t")
	d.Stop()
}
