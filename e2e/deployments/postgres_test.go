package deployments_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/pgtest"
)

const one = "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)"

func TestPoolerIsRefusedBeforeAnySetting(t *testing.T) {
	t.Parallel()
	program, s := installed(t, "debian-package", "pgbouncer", "/usr/sbin/pgbouncer"), harness.Postgres(t)
	for _, ignored := range []string{"", "row_security"} {
		address := freeAddress(t)
		_, port, _ := net.SplitHostPort(address)
		_, serverPort, _ := net.SplitHostPort(s.Addr())
		dir := t.TempDir()
		harness.Must(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), fmt.Appendf(nil, "[databases]\nshop = host=127.0.0.1 port=%s user=postgres\n[pgbouncer]\n"+
			"listen_addr = 127.0.0.1\nlisten_port = %s\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\nignore_startup_parameters = %s\n",
			serverPort, port, ignored), 0o644))
		background(t, pgtest.Unprivileged(exec.Command(program, "pgbouncer.ini"), dir))
		pooled := &pgtest.Server{Address: address}
		settings := func() (string, error) {
			rows, err := pooled.RowsIn(pgtest.Database, "SELECT pg_backend_pid(), string_agg(name || setting, ' ' ORDER BY name) FROM pg_settings WHERE name <> 'application_name'")
			return fmt.Sprint(rows), err
		}
		r := harness.NewReplica(t, s, "--source", pooled.URL())
		var before string
		var err error
		r.Await("the pooler is up", func() bool { before, err = settings(); return err == nil })
		r.Fails("is a connection pooler")
		harness.Contains(t, validate(r).Stdout, "is a connection pooler")
		if after, err := settings(); after != before {
			t.Errorf("its other clients have other settings now: %v", err)
		}
	}
}

func TestExtensionsTablesAreLeftOut(t *testing.T) {
	t.Setenv("POSTGRES", "/usr/lib/postgresql/15/bin")
	installed(t, "debian-package", "postgresql-15-postgis-3", "/usr/share/postgresql/15/extension/postgis.control")
	s := harness.OwnPostgres(t)
	s.Rows("CREATE EXTENSION postgis SCHEMA public")
	s.Exec("CREATE TABLE site (id INT PRIMARY KEY, place public.geometry); INSERT INTO site VALUES (1, 'SRID=4326;POINT(1 2)')")
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec("INSERT INTO site VALUES (2, 'LINESTRING(0 0, 1 1)')")
	r.SyncWithoutBackfill()
	r.Equal(s, "SELECT id, place::text FROM app.site")
	harness.Lacks(t, r.Do("verify", "--source", s.URL()).Stdout, "spatial_ref_sys")

	s.Rows("CREATE PUBLICATION everything FOR ALL TABLES")
	all, named := harness.NewReplica(t, s, "--publication=everything"), harness.NewReplica(t, s, "--publication=everything", "--include=public.spatial_ref_sys")
	all.Sync()
	s.Rows("DELETE FROM public.spatial_ref_sys WHERE srid > 2100")
	all.SyncWithoutBackfill()
	named.Sync()
	named.Equal(s, "SELECT srid FROM public.spatial_ref_sys")
}

func TestParentOfInheritanceIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE reading (id INT PRIMARY KEY)")
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec("CREATE TABLE reading_2026 (PRIMARY KEY (id)) INHERITS (reading); INSERT INTO reading_2026 VALUES (1)")
	r.Fails("would lack the rows of the tables that inherit from it")
	r.Fails("app.reading_2026", "--include=app.reading")
	r.Sync("--include=app.reading", "--include=app.*")

	s.Exec("CREATE SCHEMA _timescaledb_internal; CREATE TABLE _timescaledb_internal._hyper_1_1_chunk () INHERITS (reading)")
	r.Fails("TimescaleDB hypertable", "--include=app.reading", "--include=*.*")
}

// Citus gives each of its tables this trigger.
func TestDistributedTableIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(one + `; CREATE FUNCTION citus_truncate_trigger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER truncate_trigger AFTER TRUNCATE ON t EXECUTE FUNCTION citus_truncate_trigger()`)
	harness.NewReplica(t, s).Fails("Citus keeps its rows in shards")
}

func TestByteWithNoCharacter(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	for _, statement := range []string{"DROP DATABASE shop", "CREATE DATABASE shop OWNER app ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0"} {
		_, err := s.Postgres.RowsIn(pgtest.Root, statement)
		harness.Must(t, err)
	}
	const insert = `SET client_encoding = 'UTF8'; INSERT INTO "été" VALUES (%d, '€é' || chr(129), 'à', ARRAY['ü'], '{"k": "ß"}')`
	s.Exec(`SET client_encoding = 'UTF8'; CREATE SCHEMA app; CREATE TYPE mood AS ENUM ('à'); CREATE TABLE "été" (id INT PRIMARY KEY, "où" TEXT, m mood, l TEXT[], j JSONB);`+insert, 1)
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec(insert, 2)
	r.SyncWithoutBackfill()
	r.Expect(`SELECT string_agg(concat("où", m, l ->> 0, j ->> 'k'), ' ') FROM app."été"`, "€é\uf781àüß €é\uf781àüß")
	s.Exec(`CREATE TABLE code (k TEXT PRIMARY KEY); INSERT INTO code VALUES (chr(129)), (chr(129) || 'a'), (chr(233)); ALTER TABLE code ADD d TEXT DEFAULT chr(129)`)
	r.Sync("--backfill-chunk-rows=1")
	r.Expect("SELECT count(*) FROM app.code WHERE d = '\uf781'", "3")
	r.Do("verify", "--source", s.URL())
}

func TestMultiByteEncodings(t *testing.T) {
	t.Parallel()
	harness.Slow(t)
	for encoding, c := range map[string]struct{ text, bad, standIn string }{
		"EUC_JP":       {"日本ｶ丂～", "f5a1", "\uf7f5\uf7a1"},
		"EUC_JIS_2004": {"か゚か", "8fa2a1", "\uf78f\uf7a2\uf7a1"},
		"EUC_KR":       {"한국", "c9a1", "\uf7c9\uf7a1"},
		"EUC_CN":       {"中文", "aaa1", "\uf7aa\uf7a1"},
		"EUC_TW":       {"臺乂", "8ea7fefe", "\uf78e\uf7a7\uf7fe\uf7fe"},
	} {
		t.Run(encoding, func(t *testing.T) {
			s := harness.OwnPostgres(t)
			for _, statement := range []string{"DROP DATABASE shop", "CREATE DATABASE shop OWNER app ENCODING '" + encoding + "' LOCALE 'C' TEMPLATE template0"} {
				_, err := s.Postgres.RowsIn(pgtest.Root, statement)
				harness.Must(t, err)
			}
			insert := `SET client_encoding = 'UTF8'; INSERT INTO t SELECT convert_from('\x` + c.bad + `', getdatabaseencoding()) || '` + c.text + `' || n FROM generate_series(%d, %d) n`
			s.Exec(`SET client_encoding = 'UTF8'; CREATE SCHEMA app; CREATE TABLE t ("`+c.text+`" TEXT PRIMARY KEY);`+insert, 1, 3)
			r := harness.NewReplica(t, s)
			r.Sync("--backfill-chunk-rows=1")
			s.Exec(insert, 4, 5)
			r.SyncWithoutBackfill()
			r.Expect(`SELECT count(*) FROM app.t WHERE "`+c.text+`" LIKE '`+c.standIn+c.text+`_'`, "5")
			r.Do("verify", "--source", s.URL())
		})
	}
}

const slots = "SELECT count(*) FROM pg_replication_slots"

func TestSlotsThatAreLeftBehind(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(one)
	r := harness.NewReplica(t, s)
	r.Sync()
	harness.Must(t, os.RemoveAll(r.Path()))
	r.Sync()
	s.Expect(slots, "1")
	s.Expect("SELECT count(*) FROM pg_publication", "2")

	// A stream that has moved is another's.
	moved := harness.NewReplica(t, s)
	harness.Must(t, os.Rename(r.Path(), moved.Path()))
	moved.SyncWithoutBackfill()
	d := r.Start()
	status := d.AwaitStatus("it tells of the other slot", func(st harness.Status) bool { return len(st.Trouble) > 0 })
	harness.Contains(t, status.Trouble[0], "B of the source's log")
	s.Expect(slots, "2")
	_, command, _ := strings.Cut(status.Trouble[0], "database shop: ")
	s.Rows(command)
	d.AwaitStatus("it is healthy", func(st harness.Status) bool { return st.Healthy })
	d.Stop()
	harness.Contains(t, r.Log.String(), "max_slot_wal_keep_size")
}

func TestOwnerCanRestoreItsDump(t *testing.T) {
	t.Parallel()
	s := harness.OwnPostgres(t)
	s.Exec(one)
	harness.NewReplica(t, s).Sync()
	s.Rows("ALTER ROLE app LOGIN PASSWORD 'owner'")
	s.Rows("CREATE DATABASE copy OWNER app")
	restore := exec.CommandContext(context.Background(), "sh", "-c", `"$0/pg_dump" -Fc "$1/shop" | "$0/pg_restore" -1 -d "$1/copy"`, s.Postgres.Programs, "postgres://app:owner@"+s.Addr())
	if out, err := restore.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestPausedStreamGuardsTheApplication(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(one)
	r := harness.NewReplica(t, s)
	d := r.Start()
	r.BecomesEqual(s, "SELECT id FROM app.t")
	r.Do("pause")
	s.Exec("ALTER TABLE t DROP CONSTRAINT t_pkey")
	r.Await("its updates work", func() bool { return s.TryExec("UPDATE t SET id = 2") == nil })
	r.Do("resume")
	r.BecomesEqual(s, "SELECT id FROM app.t")
	d.Stop()
}

// These are the steps of docs/reference/postgresql.md.
func TestReplacingAKey(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(one)
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec(`ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD code TEXT; UPDATE t SET code = 'c' || id;
		ALTER TABLE t ADD PRIMARY KEY (code), REPLICA IDENTITY DEFAULT; UPDATE t SET id = 5`)
	r.Sync()
	r.Equal(s, "SELECT id, code FROM app.t")
}
