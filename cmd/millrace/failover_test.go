package main

import (
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
)

// follower is a new server that replicates from one, with all that it has.
func (s source) follower(id int) source {
	f := ownSource(s.t, true, fmt.Sprint("--server-id=", id), "--log-slave-updates")
	host, port, _ := net.SplitHostPort(s.Address)
	// Its own account and database would be transactions that the other lacks.
	forget := "DROP USER millrace@'127.0.0.1'; DROP DATABASE app; "
	if s.MariaDB {
		must(s.t, f.Exec(fmt.Sprintf(forget+"RESET MASTER; CHANGE MASTER TO master_host = '%s', master_port = %s, master_user = 'root', master_use_gtid = slave_pos; START SLAVE", host, port)))
	} else {
		must(s.t, f.Exec(fmt.Sprintf(forget+s.resetLog()+`; CHANGE REPLICATION SOURCE TO source_host = '%s', source_port = %s, source_user = 'root',
			source_auto_position = 1, get_source_public_key = 1; START REPLICA`, host, port)))
	}
	f.catchUp(s)
	return f
}

// resetLog is MySQL's statement for that.
func (s source) resetLog() string {
	if strings.HasPrefix(s.rows("SELECT VERSION()")[0][0], "8.0") {
		return "RESET MASTER"
	}
	return "RESET BINARY LOGS AND GTIDS"
}

func (s source) catchUp(with source) {
	s.t.Helper()
	wait := "SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', 100)"
	position := "SELECT @@global.gtid_executed"
	if s.MariaDB {
		wait, position = "SELECT MASTER_GTID_WAIT('%s', 100)", "SELECT @@global.gtid_binlog_pos"
	}
	if s.rows(fmt.Sprintf(wait, with.rows(position)[0][0]))[0][0] != "0" {
		s.t.Fatal("the replica does not catch up")
	}
}

func (s source) promote() {
	must(s.t, s.Exec("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = OFF"))
}

func listOf(servers ...source) string {
	url := servers[0].URL()
	for _, s := range servers[1:] {
		url += "," + s.Address
	}
	return "--source=" + url
}

// The stream moves twice under load: to the next of a list, from a primary that lives on; and behind one address, from one that has died.
func TestFailover(t *testing.T) {
	first := ownSource(t, true, "--server-id=1")
	b := newBank(first, 200)
	second := first.follower(2)
	r := newReplica(t, first, listOf(second, first))
	r.sync()
	d := r.start()
	transfers := func(on source) {
		b.source = on
		defer b.run(3)()
		for range 3 {
			b.await(r, 60)
			r.expect(bankTotal, "0")
		}
	}
	transfers(first)
	must(t, first.Exec("SET GLOBAL read_only = ON"))
	second.catchUp(first)
	second.promote()
	transfers(second)
	r.awaitLog("the log continues on another server", 1)
	b.checkOn(r)

	// The stream is behind when this one dies.
	third := second.follower(3)
	d.kill()
	transfers(second)
	third.catchUp(second)
	third.promote()
	second.Stop(syscall.SIGKILL)
	third.Stop(syscall.SIGTERM)
	third.Address = second.Address
	must(t, third.Start())
	r.args = []string{listOf(third)}
	d = r.start()
	transfers(third)
	d.kill()
	r.sync()
	b.checkOn(r)
	if backfills := strings.Count(r.log.String(), "backfill begins"); backfills != 3 {
		t.Errorf("3 tables had %d backfills", backfills)
	}
	r.do("verify", listOf(third))
}

// checkOn waits for the replica to be the source, with each transfer staged once.
func (b *bank) checkOn(r *replica) {
	r.t.Helper()
	r.becomesEqual(b.source, "SELECT id, balance, version FROM app.debit UNION ALL SELECT id, balance, version FROM app.credit UNION ALL SELECT amount, 0, 0 FROM app.journal")
	b.exactlyOnce(r)
}

func TestFailoverThatLosesTransactions(t *testing.T) {
	first := ownSource(t, true, "--server-id=1")
	first.exec("CREATE TABLE note (id INT PRIMARY KEY); INSERT INTO note VALUES (1)")
	second := first.follower(2)

	// A replica can be the source, and be left for its primary.
	r := newReplica(t, second)
	r.sync()
	first.exec("INSERT INTO note VALUES (2)")
	second.catchUp(first)
	lacks(t, r.sync(), "backfill")
	r.equal(first, "SELECT id FROM app.note")
	must(t, second.Exec("STOP REPLICA"))
	first.exec("INSERT INTO note VALUES (3)")
	r.args = []string{listOf(first)}
	lacks(t, r.sync(), "backfill")
	r.equal(first, "SELECT id FROM app.note")

	first.Stop(syscall.SIGKILL)
	second.promote()
	second.exec("INSERT INTO note VALUES (4), (5); INSERT INTO note VALUES (6)")
	r.args = []string{listOf(first, second)}
	contains(t, r.sync(), "lacks transactions that the stream had delivered", "backfill begins")
	r.equal(second, "SELECT id FROM app.note")
}
