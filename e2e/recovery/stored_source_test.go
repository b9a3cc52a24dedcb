package recovery_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"millrace/e2e/harness"
)

// These files of a case say what a new server needs to pass for the one that the data came from.
const (
	gtidsFile   = "gtids.txt"
	versionFile = "postgres-version.txt"
)

// startSource starts an empty server for the script that makes the data. For the other script
// it starts a stand-in: a new server with the old one's identity, rows and log position.
func (c *storedCase) startSource(kind string) {
	switch kind {
	case "mysql":
		c.source = harness.OwnMySQL(c.T, true)
		// Servers differ in their default, and a table with another character set would be backfilled.
		c.source.Exec("ALTER DATABASE app CHARACTER SET utf8mb3")
		if !c.storing {
			c.standInForMySQL()
		}
	case "postgresql":
		c.source = harness.OwnPostgres(c.T, "autovacuum=off", "fsync=off", "wal_writer_delay=10ms")
		harness.Must(c.T, c.source.Postgres.FixIdentity())
		if c.storing {
			c.switchLog() // so that the stand-in can make its slot before the stored position
		} else {
			c.standInForPostgres()
		}
	default:
		c.T.Fatalf("there is no source %q", kind)
	}
	c.Env = append(c.Env, "MILLRACE_SOURCE="+c.source.URL())
	if c.adopted {
		c.Args = append(c.Args, "--adopt-source")
	}
}

func (c *storedCase) noteSource() {
	switch {
	case c.source.Postgres != nil:
		c.write(versionFile, fmt.Sprintln(c.source.Postgres.Version))
	case c.source.Server != nil:
		c.write(gtidsFile, c.source.Rows("SELECT @@global.gtid_executed")[0][0]+"\n")
	}
}

func (c *storedCase) write(name, text string) {
	harness.Must(c.T, os.WriteFile(filepath.Join(c.folder, name), []byte(text), 0o644))
}

func (c *storedCase) noted(name string) string {
	return strings.TrimSpace(harness.ReadText(c.T, filepath.Join(c.folder, name)))
}

func (c *storedCase) replayHistory() {
	for _, s := range c.steps("before.sql") {
		if s.sql != "" {
			c.source.Exec("%s", s.sql)
		}
	}
}

func (c *storedCase) standInForMySQL() {
	c.replayHistory()
	c.adopted = c.source.MariaDB
	if c.adopted {
		return
	}
	// With another UUID this would be a failover, after which an unfinished backfill begins again.
	dataDir := c.source.Rows("SELECT @@datadir")[0][0]
	c.source.Stop(syscall.SIGTERM)
	identity := "[auto]\nserver-uuid=" + c.LatestCut().Checkpoint.Position.Source + "\n"
	harness.Must(c.T, os.WriteFile(filepath.Join(dataDir, "auto.cnf"), []byte(identity), 0o600))
	harness.Must(c.T, c.source.Start())
	// The log begins with a later file, as if those that the stream has read were purged.
	c.source.Exec("%s TO 100; SET GLOBAL gtid_purged = '%s'", c.source.ResetLogStatement(), c.noted(gtidsFile))
}

func (c *storedCase) standInForPostgres() {
	c.replayHistory()
	// Another version's catalog differs.
	c.adopted = fmt.Sprint(c.source.Postgres.Version) != c.noted(versionFile)
	if c.adopted {
		return
	}
	var position struct {
		LSN  uint64
		Slot string
	}
	harness.Must(c.T, json.Unmarshal(c.LatestCut().Checkpoint.Position.State, &position))
	c.source.Rows(fmt.Sprintf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput')", position.Slot))
	// Millrace's own empty transactions took ids on the old server.
	c.source.Exec("DO $$ BEGIN FOR i IN 1..1000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$")
	for c.source.Rows(fmt.Sprintf("SELECT pg_current_wal_insert_lsn() - '0/0' > %d", position.LSN))[0][0] != "t" {
		c.switchLog()
	}
}

// switchLog moves PostgreSQL's log on to its next file, without taking a transaction id.
func (c *storedCase) switchLog() {
	c.source.Rows("SELECT pg_create_restore_point('switch'), pg_switch_wal()")
}
