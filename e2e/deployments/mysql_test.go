package deployments_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

// noTransfer is a method of state transfer for nodes that have the same data. The donor only tells the joiner where it is.
const noTransfer = `#!/bin/sh
state=$(dirname "$0")/state
while [ $# -gt 0 ]; do case $1 in --role) role=$2 ;; --gtid) gtid=$2 ;; esac; shift; done
if [ "$role" = donor ]; then echo "$gtid 0" > "$state.new"; mv "$state.new" "$state"; echo "done $gtid"; exit; fi
echo ready 127.0.0.1:1
for try in $(seq 300); do [ -e "$state" ] && break; sleep 0.1; done
cat "$state" && rm "$state"
`

func TestGalera(t *testing.T) {
	provider := installed(t, "debian-package", "galera-4", "/usr/lib/galera/libgalera_smm.so")
	t.Setenv("MYSQLD", installed(t, "mysqld", "mariadb"))
	methods := t.TempDir()
	harness.Must(t, os.WriteFile(filepath.Join(methods, "wsrep_sst_same"), []byte(noTransfer), 0o700))
	t.Setenv("PATH", methods+":"+os.Getenv("PATH"))
	nodes, cluster := [2]harness.Source{harness.OwnMySQL(t, false), harness.OwnMySQL(t, false)}, "gcomm://"
	data := [2]string{nodes[0].Rows("SELECT @@datadir")[0][0], nodes[1].Rows("SELECT @@datadir")[0][0]}
	restart := func(node harness.Source, args ...string) {
		node.Stop(syscall.SIGTERM)
		node.Args = append(node.Args, args...)
		harness.Must(t, node.Start())
		(&harness.Replica{T: t}).Await("the node has joined", func() bool {
			return node.Rows("SHOW STATUS LIKE 'wsrep_local_state_comment'")[0][1] == "Synced"
		})
	}
	for i, node := range nodes {
		var addresses [2]string
		for i := range addresses {
			var err error
			addresses[i], err = mysqltest.FreeAddress()
			harness.Must(t, err)
		}
		restart(node, "--wsrep-on=ON", "--wsrep-provider="+provider, "--wsrep-cluster-address="+cluster, "--wsrep-sst-method=same", "--innodb-autoinc-lock-mode=2",
			fmt.Sprint("--server-id=", i+1), "--wsrep-node-address="+addresses[0],
			"--wsrep-provider-options=gcache.size=8M;gmcast.listen_addr=tcp://"+addresses[0]+";ist.recv_addr="+addresses[1])
		if cluster += addresses[0]; i == 0 { // the second begins as a copy of the first
			node.Stop(syscall.SIGTERM)
			nodes[1].Stop(syscall.SIGTERM)
			harness.Must(t, errors.Join(os.RemoveAll(data[1]), os.CopyFS(data[1], os.DirFS(data[0]))))
			restart(node)
		}
	}
	writer, source := nodes[0], nodes[1]
	harness.NewReplica(t, source).Fails("Galera node")

	restart(source, "--log-slave-updates=ON")
	b := harness.NewBank(writer, 500)
	r := harness.NewReplica(t, source, "--backfill-chunk-rows=50")
	stop, d := b.Run(2), r.Start()
	b.AwaitMore(r, 300)
	stop() // since Galera's DDL aborts the transactions in its way
	writer.Exec("ALTER TABLE debit ADD note INT")
	stop = b.Run(2)
	b.AwaitMore(r, 300)
	stop()
	source.Exec("SET SESSION wsrep_sync_wait = 15; UPDATE debit SET note = 1")
	d.Stop()
	r.SyncWithoutBackfill()
	b.Equal(r)
	r.Do("verify", "--source", source.URL())
}

func TestStoppedReplicaThatLogsNothingIsRefused(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.OwnMySQL(t, false, "--log-slave-updates=OFF")
	if s.MariaDB || s.Old {
		t.Skip("it has other statements")
	}
	harness.NewReplica(t, s).Sync()
	s.Exec("CHANGE REPLICATION SOURCE TO source_host = '127.0.0.1', source_port = 1")
	harness.NewReplica(t, s).Fails("is a replica that does not log")
}

// A version's suffix is what tells one of Google's servers.
func TestFixIsInTheWordsOfTheService(t *testing.T) {
	harness.Slow(t)
	t.Setenv("MYSQLD", installed(t, "mysqld", "mariadb"))
	s := harness.OwnMySQL(t, false, "--version=10.11.0-MariaDB-google", "--binlog-row-image=MINIMAL")
	harness.Contains(t, validate(harness.NewReplica(t, s)).Stdout, "set binlog_row_image to 'FULL' in the database flags")
}
