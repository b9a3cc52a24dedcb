package deployments_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

// patroniSettings has the permanent slot of docs/reference/postgresql.md.
const patroniSettings = `{scope: shop, name: %s, etcd3: {host: %q}, restapi: {listen: %q, connect_address: %[3]q}, watchdog: {mode: "off"},
  bootstrap: {dcs: {loop_wait: 1, ttl: 30, retry_timeout: 10, slots: {millrace: {type: logical, database: shop, plugin: pgoutput}},
    postgresql: {use_slots: true, parameters: {wal_level: logical, hot_standby_feedback: "on"}}}},
  postgresql: {listen: %q, connect_address: %[4]q, data_dir: %q, bin_dir: %q, pgpass: %q, parameters: {unix_socket_directories: ""},
    authentication: {superuser: {username: postgres}, replication: {username: postgres}}}}`

// underPatroni hands a server over, and returns the address of Patroni's API.
func underPatroni(s harness.Source, name, etcd string) (api string) {
	t, server := s.T, s.Postgres
	server.Stop(syscall.SIGINT)
	dir, api := t.TempDir(), freeAddress(t)
	settings := fmt.Sprintf(patroniSettings, name, etcd, api, server.Address, server.Data, server.Programs, filepath.Join(dir, "pgpass"))
	harness.Must(t, os.WriteFile(filepath.Join(dir, "patroni.yaml"), []byte(settings), 0o644))
	background(t, pgtest.Unprivileged(exec.Command(installed(t, "debian-package", "patroni", "/usr/bin/patroni"), "patroni.yaml"), dir))
	return api
}

func TestPatroniSwitchoverCostsNoBackfill(t *testing.T) {
	t.Setenv("POSTGRES", "/usr/lib/postgresql/15/bin")
	installed(t, "debian-package", "python3-etcd", "/usr/lib/python3/dist-packages/etcd")
	etcd, peer := freeAddress(t), "http://"+freeAddress(t)
	background(t, mysqltest.Child(exec.Command(installed(t, "debian-package", "etcd-server", "/usr/bin/etcd"), "--data-dir", filepath.Join(t.TempDir(), "etcd"),
		"--listen-client-urls", "http://"+etcd, "--advertise-client-urls", "http://"+etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)))
	first := harness.OwnPostgres(t)
	b := harness.NewBank(first, 200)
	first.Exec("CREATE PUBLICATION millrace FOR TABLE debit, credit, journal")
	server, err := first.Postgres.Standby()
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, server.Close()) })
	second := harness.Source{T: t, Postgres: server}
	r := harness.NewReplica(t, first, "--source", both(first, second), "--replication-slot=millrace")
	awaitSlot := func(s harness.Source) {
		r.Await("Patroni has made the slot", func() bool {
			rows, _ := s.TryRows("SELECT 1 FROM pg_replication_slots WHERE slot_name = 'millrace' AND confirmed_flush_lsn IS NOT NULL")
			return len(rows) > 0
		})
	}
	api := underPatroni(first, "first", etcd)
	awaitSlot(first)
	underPatroni(second, "second", etcd)
	awaitSlot(second)
	r.Sync()

	d, done := r.Start(), make(chan struct{})
	go func() {
		defer close(done)
		for isPrimary := true; isPrimary; {
			isPrimary = first.TryExec(b.Script(0)) == nil
		}
	}()
	cut := r.Status().Cut
	d.AwaitStatus("transfers flow", func(st harness.Status) bool { return st.Cut > cut+30 })
	reply, err := http.Post("http://"+api+"/switchover", "application/json", strings.NewReader(`{"leader": "first", "candidate": "second"}`))
	harness.Must(t, err)
	if harness.Must(t, reply.Body.Close()); reply.StatusCode != http.StatusOK {
		t.Fatalf("the switchover gave %s", reply.Status)
	}
	<-done
	r.Await("the second is the primary", func() bool { return second.TryExec(b.Script(0)) == nil })
	b.Source = second
	stop := b.Run(2)
	b.AwaitMore(r, 200)
	stop()
	r.BecomesEqual(second, "SELECT id, balance, version FROM app.debit")
	d.Stop()
	b.Equal(r)
	r.Expect("SELECT count(*) FROM app_log.debit_log WHERE _metadata_read_method = '"+second.LogMethod()+"'", second.Rows("SELECT sum(version) FROM app.debit")[0][0])
	r.ExpectBackfills(3)
}
