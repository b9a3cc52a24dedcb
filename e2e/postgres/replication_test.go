package postgres_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
	"millrace/internal/pgtest"
)

// The rows of a COPY share their LSNs.
func TestPostgresRowsThatShareAnLSN(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE bead (id int PRIMARY KEY)")
	r := harness.NewReplica(t, s)
	r.Sync()
	for first := 1; first < 300_000; first += 100_000 {
		d := r.Start()
		s.Rows(fmt.Sprintf("COPY app.bead FROM PROGRAM 'seq %d %d'", first, first+99_999))
		d.Kill()
	}
	r.SyncWithoutBackfill()
	r.Expect("SELECT count(*) || ' ' || count(DISTINCT id) || ' ' || count(DISTINCT _metadata_log_file) FROM app_log.bead_log", "300000 300000 300000")
	r.Expect("SELECT count(*) FROM app.bead", "300000")
}

// Backfills of tables with and without a key run beside busy writers, and through kills. The writers commit in groups, which queries see in another order.
func TestPostgresUnderLoad(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	b := harness.NewBank(s, 2000)
	r := harness.NewReplica(t, s, "--backfill-chunk-rows=100")
	r.Sync()
	b.Setting = "SET commit_siblings = 0; SET commit_delay = 5000"
	stop := b.Run(4)
	for range 3 {
		d := r.Start()
		done := len(r.Events().Of(change.BackfillDone))
		r.Do("backfill", "app.journal", "app.credit")
		r.AwaitEvents(change.BackfillDone, done+2)
		r.Do("verify")
		r.Expect(harness.BankTotal, "0")
		d.Kill()
	}
	stop()
	r.Sync()
	b.Equal(r)
	b.ExactlyOnce(r)
	if len(r.Records()) != 3 { // which checks their order
		t.Error("a table has no records")
	}
}

func TestPostgresBackfillResumes(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE big AS SELECT n % 7 AS a, md5(n::text) AS b FROM generate_series(1, 3000) n; ALTER TABLE big ADD PRIMARY KEY (a, b)")
	r := harness.NewReplica(t, s, "--backfill-chunk-rows=50")
	d := r.Start("--backfill-rows-per-second=400")
	r.Await("some chunks are in a cut", func() bool { return r.BackfilledRows("big") > 0 })
	d.Kill()
	s.Exec("DELETE FROM big WHERE a = 6; UPDATE big SET a = -1 WHERE a = 5")
	if events := r.SyncEvents(); len(events.Backfills()) > 0 || len(events.Of(change.BackfillDone)) != 1 {
		t.Fatalf("the backfill was not resumed:\n%s", events)
	}
	r.Equal(s, "SELECT a, b FROM app.big")
}

// A commit that waits for a synchronous standby is in the log, and no query sees it.
func TestPostgresBackfillWaitsUntilItsRankIsReadable(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	s.Exec(receipts + "; CREATE TABLE sign (id int PRIMARY KEY)")
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec("RESET ROLE;\nALTER SYSTEM SET synchronous_standby_names = 'absent';\nSELECT pg_reload_conf()")
	const waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	committed, id := make(chan error, 1), 0
	for committed <- nil; s.Rows(waiting) == nil; { // until the setting has taken hold
		select {
		case <-committed:
			id++
			go func() { committed <- s.TryExec(fmt.Sprintf("INSERT INTO receipt VALUES (%d)", id)) }()
		default:
		}
	}
	d := r.Start()
	r.Await("the replica has it", func() bool { return r.Value("SELECT max(id) FROM app.receipt") == fmt.Sprint(id) })
	d.Stop()
	r.Do("backfill", "app.receipt")
	d = r.Start()
	s.Exec("SET synchronous_commit = local; INSERT INTO sign VALUES (1)")
	r.BecomesEqual(s, "SELECT id FROM app.sign")
	awaitReplies(s, r, 2)
	s.Rows("SELECT pg_cancel_backend(pid) FROM (" + waiting + ") w")
	harness.Must(t, <-committed)
	r.AwaitEvents(change.BackfillDone, 3)
	d.Stop()
	r.Sync()
	r.Equal(s, "SELECT id FROM app.receipt")
}

func TestPostgresReplicaIsTheSameInEveryFormat(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(harness.EveryPostgresType)
	script := filepath.Join(t.TempDir(), "same.js")
	harness.Must(t, os.WriteFile(script, []byte("function same(row) { return JSON.stringify(JSON.parse(row)) }"), 0o600))
	transform := []string{"--transform-file=" + script, "--transform-function=same"}
	all := []*harness.Replica{
		harness.NewReplica(t, s), harness.NewReplica(t, s, "--file-format=json"), harness.NewReplica(t, s, transform...), harness.NewReplica(t, s, append(transform, "--file-format=json")...),
	}
	for _, r := range all {
		r.Sync()
	}
	s.Exec("CREATE TEMP TABLE copy AS TABLE kinds; UPDATE copy SET id = 2, f = '-Infinity'; INSERT INTO kinds TABLE copy; INSERT INTO kinds VALUES (3), (4); DELETE FROM kinds WHERE id = 4")
	const query = "SELECT COLUMNS('^[a-z]')::text, _metadata_original::text FROM app.kinds"
	for i, r := range all {
		r.Sync()
		if d := r.Query(query).Diff(all[0].Rows(query)); d != "" {
			t.Errorf("%v: %s", r.Args[2:], d)
		} else if i < 2 {
			harness.Contains(t, r.Do("verify", "--source", s.URL()).Stdout, "equal")
		}
	}
}

func TestPostgresDriftIsFoundAndRepaired(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)")
	r := harness.NewReplica(t, s, "--backfill=none")
	r.Sync()
	if o := r.Try("verify", "--source", s.URL()); o.Code != 1 {
		t.Fatalf("verify exited %d:\n%s", o.Code, o.Stdout)
	}
	harness.Contains(t, r.Do("verify", "--repair", "--source", s.URL()).Stdout, "repaired")
	r.Equal(s, "SELECT id, n FROM app.t")
}

func TestPostgresPrivateColumnsFollowRenames(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE users (id int PRIMARY KEY, ssn text, born date); INSERT INTO users VALUES (1, 'hush', '2001-02-03')")
	s.Exec("CREATE TABLE visits (id int PRIMARY KEY, ssn text) PARTITION BY LIST (id); CREATE TABLE past PARTITION OF visits DEFAULT; INSERT INTO visits VALUES (9, 'hush')")
	r := harness.NewReplica(t, s, "--exclude-columns=app.users.ssn,app.visits.ssn", "--hash-columns=app.users.born", "--compression=none")
	r.Env = []string{"MILLRACE_HASH_KEY=sixteen characters"}
	r.Sync()
	s.Exec("ALTER TABLE users RENAME ssn TO code; ALTER TABLE users RENAME TO people")
	r.Sync()
	s.Exec("ALTER TABLE people RENAME TO folk; ALTER TABLE folk ALTER id TYPE bigint; INSERT INTO folk VALUES (2, 'hush')")
	r.Sync()
	r.Equal(s, "SELECT id FROM app.folk")
	r.Expect("SELECT max(length(born)) FROM app.folk", "64")
	r.Do("verify", "--source", s.URL())

	// Each of these loses the table's schema before its new name is met.
	s.Exec("ALTER TABLE folk ALTER id TYPE int; INSERT INTO folk VALUES (3, 'hush');\nALTER TABLE folk RENAME TO kin; ALTER TABLE kin RENAME code TO former; ALTER TABLE kin ADD code text")
	d := r.Start()
	r.BecomesEqual(s, "SELECT id FROM app.kin")
	s.Exec("CREATE TABLE fresh (LIKE kin INCLUDING ALL)")
	r.BecomesEqual(s, "SELECT id FROM app.fresh")
	s.Exec("ALTER TABLE kin RENAME TO old; ALTER TABLE fresh RENAME TO kin; INSERT INTO kin VALUES (4); ALTER TABLE visits DETACH PARTITION past")
	r.BecomesEqual(s, "SELECT id FROM app.old UNION ALL SELECT id FROM app.past")
	d.Stop()

	// A partition that no look has seen; and one whose column is renamed as it leaves, which needs the operator.
	s.Exec("CREATE TABLE brief PARTITION OF visits FOR VALUES IN (1); CREATE TABLE last PARTITION OF visits DEFAULT; INSERT INTO visits VALUES (1, 'hush'), (2, 'hush');\nALTER TABLE visits DETACH PARTITION brief")
	r.Sync()
	r.Equal(s, "SELECT id FROM app.brief")
	s.Exec("ALTER TABLE visits DETACH PARTITION last; ALTER TABLE last RENAME ssn TO code")
	r.Fails("app.last is not replicated: its private column ssn is gone")
	for _, name := range r.Files() {
		harness.Lacks(t, harness.ReadText(t, r.Path("bucket", name)), "hush")
	}
}

// The server does not describe a partition anew when only its root is renamed, nor always a table when its schema is.
func TestPostgresRenamesThatAreNotAnnounced(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF p DEFAULT")
	r := harness.NewReplica(t, s)
	r.Sync()
	d := r.Start()
	for i, step := range [][2]string{{"SELECT", "app.p"}, {"ALTER TABLE p RENAME TO q", "app.q"}, {"ALTER SCHEMA app RENAME TO moved", "moved.q"}} {
		s.Exec("%s", step[0])
		for id := 2 * i; id < 2*i+2; id++ {
			s.Exec("INSERT INTO %s VALUES (%d)", step[1], id)
			r.BecomesEqual(s, "SELECT id FROM "+step[1])
		}
	}
	d.Stop()
	if events := r.Events(); len(events.Of(change.Altered)) != 2 || len(events.Backfills()) != 1 {
		t.Errorf("two renames were not two moves:\n%s", events)
	}
}

func TestPostgresEncodings(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	for encoding, want := range map[string]string{"LATIN1": "aé ", "SQL_ASCII": "a\ufffd " + `{"t":"0x61e9"}`} {
		const insert = `INSERT INTO t VALUES (%d, E'a\351')`
		for _, step := range [][2]string{
			{pgtest.Root, "CREATE DATABASE " + encoding + " OWNER app TEMPLATE template0 ENCODING " + encoding},
			{encoding, "SET ROLE app; CREATE TABLE t (id int PRIMARY KEY, t text); " + fmt.Sprintf(insert, 1)},
		} {
			_, err := s.Postgres.RowsIn(strings.ToLower(step[0]), step[1])
			harness.Must(t, err)
		}
		url := strings.Replace(s.URL(), "/shop", "/"+strings.ToLower(encoding), 1)
		r := harness.NewReplica(t, s, "--source", url)
		r.Sync()
		_, err := s.Postgres.RowsIn(strings.ToLower(encoding), fmt.Sprintf(insert, 2))
		harness.Must(t, err)
		r.Sync()
		r.Expect("SELECT count(*) FROM public.t WHERE concat(t, ' ', _metadata_original) = '"+want+"'", "2")
		r.Do("verify", "--source", url)
	}
}
