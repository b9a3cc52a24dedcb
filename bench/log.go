package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"millrace/internal/mysqltest"
)

// The names of the contenders that read a log.
const (
	rawRead      = "mysqlbinlog --raw"
	loopRead     = "go-mysql and goavro loop"
	debeziumRead = "Debezium"
	replicaRead  = "MySQL replica"
	toAvro       = "Millrace to Avro"
	toReplica    = "Millrace to DuckDB"
	toReplicaLow = "Millrace to DuckDB, warehouse_memory 150MB"
)

// logFile is one that holds nothing but a workload.
type logFile struct {
	name string
	size int64
}

// work makes a workload's log, and has every contender read it.
func (b *bench) work(w workload) error {
	if err := b.server.Exec("DROP DATABASE IF EXISTS shop; RESET BINARY LOGS AND GTIDS"); err != nil {
		return err
	}
	if w.fill == nil {
		return w.then(b)
	}
	if err := w.create(b.ctx, b.server); err != nil {
		return err
	}
	b.env = w.env
	defer func() { b.env = nil }()
	for _, stream := range b.streams(w) {
		if err := execute(stream.millrace(start, "run", "--until-caught-up")); err != nil {
			return err
		}
	}
	if w.peers && !b.skips(w.name, debeziumRead) {
		if err := execute(b.java("mark", 0)); err != nil {
			return err
		}
	}
	if err := b.server.Exec("FLUSH BINARY LOGS"); err != nil {
		return err
	}
	if err := b.quickly(func() error { return w.fill(b.ctx, b.server) }); err != nil {
		return err
	}
	rows, err := b.server.Rows("FLUSH BINARY LOGS; SHOW BINARY LOGS")
	if err != nil {
		return err
	}
	var files []logFile
	for _, row := range rows[1 : len(rows)-1] {
		size, _ := strconv.ParseInt(row[1], 10, 64) // mysqlbinlog's copy is checked against it
		files = append(files, logFile{row[0], size})
	}

	contenders := []contender{
		{rawRead, func() (measure, error) { return b.mysqlbinlog(files) }},
		{toAvro, func() (measure, error) { return b.follow(w.changes, "--only=capture") }},
		{toReplica, b.equal(func() (measure, error) { return b.follow(w.changes) })},
	}
	if w.name == orders {
		self, _ := os.Executable() // if it is empty, the command says so
		brief := append(slices.Clone(contenders[:2]), contender{filteredToAvro, func() (measure, error) { return b.filtered().follow(w.changes, "--only=capture") }})
		contenders = append(contenders[2:],
			contender{toReplicaLow, b.equal(func() (measure, error) { return b.follow(w.changes, "--warehouse-memory=150MB") })},
			contender{loopRead, func() (measure, error) {
				return measured(exec.CommandContext(b.ctx, self, "-loop", b.server.Address, files[0].name))
			}})
		contenders = spread(brief, append(contenders, b.otherWays(w)...))
	}
	if w.peers {
		contenders = append(contenders, contender{debeziumRead, func() (measure, error) { return b.debezium("log", w.changes) }})
	}
	if w.peers && w.name != small { // whose syncs would take it minutes
		contenders = append(contenders, contender{replicaRead, func() (measure, error) { return b.mysqlReplica(w, files) }})
	}
	if err := b.race(w.name, contenders...); err != nil || w.then == nil {
		return err
	}
	return w.then(b)
}

// spread has the contenders that take about a second run five times among the others, since one such run says little.
func spread(brief, others []contender) (all []contender) {
	const times = 5
	for i := range times {
		all = slices.Concat(all, brief, others[i*len(others)/times:(i+1)*len(others)/times])
	}
	return all
}

// quickly fills the source with its durability off. It then lets the server
// finish its own writing, which would compete with the first contender.
func (b *bench) quickly(fill func() error) error {
	const durability = "SET GLOBAL sync_binlog = %[1]d, innodb_flush_log_at_trx_commit = %[1]d; ALTER INSTANCE %[2]s INNODB REDO_LOG"
	if err := b.server.Exec(fmt.Sprintf(durability, 0, "DISABLE")); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	if err := b.server.Exec(fmt.Sprintf(durability, 1, "ENABLE")); err != nil {
		return err
	}
	for {
		m, err := during(b.server.PID(), func() error { time.Sleep(time.Second); return b.ctx.Err() })
		if err != nil || m.cpu < m.wall/20 {
			return err
		}
	}
}

// client is one of MySQL's own programs, with its default of TLS.
func (b *bench) client(program string, args ...string) *exec.Cmd {
	host, port, _ := net.SplitHostPort(b.server.Address)
	return exec.CommandContext(b.ctx, filepath.Join(filepath.Dir(b.server.Binary), program),
		append([]string{"--no-defaults", "--host", host, "--port", port, "--user=root"}, args...)...)
}

func (b *bench) mysqlbinlog(files []logFile) (measure, error) {
	cmd := b.client("mysqlbinlog", "--raw", "--read-from-remote-server", "--result-file", b.dir+"/")
	for _, f := range files {
		cmd.Args = append(cmd.Args, f.name)
	}
	m, err := measured(cmd)
	for _, f := range files {
		path := filepath.Join(b.dir, f.name)
		info, missing := os.Stat(path)
		if err = errors.Join(err, missing); err == nil {
			err = errors.Join(expect("bytes", info.Size(), f.size), os.Remove(path))
		}
	}
	return m, err
}

// mysqlReplica has a new server, with stock settings, apply the log.
func (b *bench) mysqlReplica(w workload, files []logFile) (_ measure, err error) {
	replica, err := mysqltest.New(true, "--server-id=2")
	if err != nil {
		return measure{}, err
	}
	defer func() { err = errors.Join(err, replica.Close()) }()
	host, port, _ := net.SplitHostPort(b.server.Address)
	if err := errors.Join(w.create(b.ctx, replica), replica.Exec(fmt.Sprintf(`CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s,
		SOURCE_USER = 'root', GET_SOURCE_PUBLIC_KEY = 1, SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = 4`, host, port, files[0].name))); err != nil {
		return measure{}, err
	}
	last := files[len(files)-1]
	m, err := during(replica.PID(), func() error {
		events, err := value(replica, fmt.Sprintf("START REPLICA; SELECT SOURCE_POS_WAIT('%s', %d)", last.name, last.size))
		if events == mysqltest.Null {
			return errors.New("it stopped applying the log")
		}
		return err
	})
	got, gotErr := countRows(replica)
	want, wantErr := countRows(b.server)
	return m, errors.Join(err, gotErr, wantErr, expect("rows", got, want))
}

func countRows(s *mysqltest.Server) (int64, error) {
	sum, err := value(s, `SET group_concat_max_len = 1000000;
		SELECT GROUP_CONCAT('SELECT count(*) AS n FROM shop.', table_name SEPARATOR ' UNION ALL ')
		FROM information_schema.tables WHERE table_schema = 'shop' AND table_name <> 'seq'`)
	if err == nil {
		sum, err = value(s, "SELECT sum(n) FROM ("+sum+") AS counts")
	}
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(sum, 10, 64)
}
