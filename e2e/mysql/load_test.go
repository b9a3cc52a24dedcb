package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"millrace/change"
	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

// Row images that leave values out cost neither history nor whole transactions.
func TestPartialRowsUnderLoad(t *testing.T) {
	t.Parallel()
	for image, newReplica := range map[string]harness.NewFunc{"MINIMAL": harness.NewReplica, "NOBLOB": harness.NewPostgresReplica} {
		t.Run(image, func(t *testing.T) {
			t.Parallel()
			s := harness.MySQL(t, false)
			b := harness.NewBank(s, 100)
			b.AddDocuments(3000)
			r := newReplica(t, s)
			r.Sync()
			b.Setting = "SET binlog_row_image = '" + image + "'"
			stop := b.Run(3)
			r.KillOften(3, func() { r.Expect(harness.BankTotal, "0") })
			r.Sync()
			r.Expect(harness.BankTotal, "0")
			stop()
			r.Sync()
			b.Equal(r)
			r.Equal(s, "SELECT id, body FROM app.debit")
			b.ExactlyOnce(r)
			r.ExpectBackfills(3)
		})
	}
}

// orphans counts the rows of child that refer to no row of parent.
func orphans(child, parent string) string {
	return fmt.Sprintf("SELECT count(*) FROM app.%s c WHERE parent IS NOT NULL AND NOT EXISTS (SELECT 1 FROM app.%s p WHERE p.id = c.parent)", child, parent)
}

// retakes is 1 for a backfill that is given up at its first cascade, and 0 from the version on that logs those.
func retakes(s harness.Source) int {
	if s.LogsCascades() {
		return 0
	}
	return 1
}

// Rows are deleted all the while, each with two levels below it, which early chunks have.
func TestBackfillOfATreeEnds(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	harness.EachWarehouse(t, func(t *testing.T, newReplica harness.NewFunc) {
		s := harness.MySQL(t, true)
		s.Exec(`CREATE TABLE node (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES node (id) ON DELETE CASCADE);
			INSERT INTO node SELECT 4000 + n, NULL FROM %[1]s; INSERT INTO node SELECT 2000 + n, 4000 + n FROM %[1]s; INSERT INTO node SELECT n, 2000 + n FROM %[1]s`, harness.Numbers(2000))
		w := harness.Workload{Script: func(int) string {
			return fmt.Sprintf("DELETE FROM app.node WHERE id = %d; INSERT INTO app.node VALUES (%[1]d, NULL)", 4001+rand.IntN(2000))
		}}
		r := newReplica(t, s, "--backfill-chunk-rows=100")
		stop := w.Run(s, 1)
		d := r.Start("--backfill-rows-per-second=3000")
		d.AwaitStatus("the table has a replica", func(harness.Status) bool { _, err := r.TryQuery(orphans("node", "node")); return err == nil })
		d.Kill()
		r.KillOften(2, func() { r.Expect(orphans("node", "node"), "0") })
		stop()
		r.Sync()
		r.Equal(s, "SELECT id, coalesce(parent, 0) FROM app.node")
		r.Expect("SELECT count(*) - count(DISTINCT id) FROM app_log.node_log WHERE _metadata_deleted AND id <= 4000", "0")
		r.ExpectBackfills(1 + retakes(s))
	})
}

// The children spell their parents' keys in other ways, which the collation takes for the same.
func TestCascadesOnAnyText(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	for collation, newReplica := range map[string]harness.NewFunc{"utf8mb4_general_ci": harness.NewReplica, "utf8mb4_unicode_ci": harness.NewPostgresReplica} {
		t.Run(collation, func(t *testing.T) {
			t.Parallel()
			s := harness.MySQL(t, true)
			s.Exec(`CREATE TABLE town (name VARCHAR(30) PRIMARY KEY, id INT) COLLATE %[1]s;
				CREATE TABLE street (id INT PRIMARY KEY AUTO_INCREMENT, parent INT, town VARCHAR(30), FOREIGN KEY (town) REFERENCES town (name) ON DELETE CASCADE ON UPDATE CASCADE) COLLATE %[1]s`, collation)
			r := newReplica(t, s)
			r.Sync()
			var made atomic.Int64
			w := harness.Workload{Script: func(int) string {
				n := made.Add(1)
				names := [][3]string{{"Zürich", "ZURICH", "zürich "}, {"Koln", "KÖLN", "koln"}, {"Москва", "МОСКВА", "москва"}, {"東京", "東京", "東京"}}[n%4]
				return fmt.Sprintf(`BEGIN; INSERT INTO app.town VALUES ('%[1]d%[2]s', %[1]d); INSERT INTO app.street (parent, town) VALUES (%[1]d, '%[1]d%[3]s'), (%[1]d, '%[1]d%[4]s');
					UPDATE app.town SET name = concat('é', name) WHERE id = %[1]d - 7; DELETE FROM app.town WHERE id = %[1]d - 20 + %[1]d %% 3 * 7; COMMIT`, n, names[0], names[1], names[2])
			}}
			stop := w.Run(s, 1)
			w.AwaitMore(r, 30)
			r.KillOften(3, func() { r.Expect(orphans("street", "town"), "0") })
			stop()
			r.Sync()
			r.Equal(s, "SELECT id, town FROM app.street")
			gone := 2*int(made.Load()) - len(s.Rows("SELECT id FROM app.street"))
			r.Expect("SELECT count(*) FROM app_log.street_log WHERE _metadata_change_type = 'DELETE'", strconv.Itoa(gone))
			r.ExpectBackfills(2)
		})
	}
}

func TestCascadeFromManyParents(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	harness.EachWarehouse(t, func(t *testing.T, newReplica harness.NewFunc) {
		s := harness.MySQL(t, true)
		s.Exec(`CREATE TABLE owner (id INT PRIMARY KEY); CREATE TABLE pet (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES owner (id) ON DELETE CASCADE);
			INSERT INTO owner SELECT n FROM %s; INSERT INTO pet SELECT n, 1 + n %% 200000 FROM %s`, harness.Numbers(200_000), harness.Numbers(600_000))
		b := harness.NewBank(s, 50)
		r := newReplica(t, s)
		r.Sync()
		stop := b.Run(1)
		s.Exec("BEGIN; UPDATE pet SET parent = 1 WHERE id = 150000; DELETE FROM owner WHERE id > 20000; INSERT INTO owner VALUES (30000); INSERT INTO pet VALUES (29999, 30000); COMMIT")
		d := r.Start()
		r.Await("the delete is in a cut", func() bool { return len(r.LatestCut().Reached) > 0 || r.Status().Table("app.owner").Changes > 0 })
		d.Kill()
		r.KillOften(1, func() { r.Expect(orphans("pet", "owner"), "0") })
		stop()
		r.Sync()
		r.Equal(s, "SELECT id, parent FROM app.pet")
		r.Expect("SELECT count(*) FROM app_log.pet_log WHERE _metadata_deleted", "539999")
		b.ExactlyOnce(r)
		r.ExpectBackfills(5)
	})
}

func TestPartitionsRotateThroughABackfill(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	harness.EachWarehouse(t, func(t *testing.T, newReplica harness.NewFunc) {
		s := harness.MySQL(t, true)
		rotation := harness.NewRotation(s, 500)
		r := newReplica(t, s, "--backfill-chunk-rows=50")
		d := r.Start("--backfill-rows-per-second=300")
		r.Await("some chunks are in a cut", func() bool { return r.BackfilledRows("event") > 0 })
		stop := rotation.Run(300 * time.Millisecond)
		r.AwaitEvents(change.Removed, 2)
		d.Kill()
		if len(r.Events().Of(change.BackfillDone)) > 0 {
			t.Fatal("the backfill was over too soon")
		}
		r.Sync()
		b := harness.NewBank(s, 50)
		stopTransfers := b.Run(1)
		r.Sync()
		r.KillOften(2, func() { r.Expect(harness.BankTotal, "0") })
		stop()
		stopTransfers()
		r.Sync()
		r.Equal(s, harness.RotationRows)
		b.Equal(r)
		r.Expect("SELECT count(*) FROM app_log.event_log WHERE _metadata_change_type = 'TRUNCATE-PARTITION'", strconv.Itoa(len(r.Events().Of(change.Removed))))
		r.Do("verify", "--source", s.URL())
		r.ExpectBackfills(1)
	})
}

// A heartbeat in an excluded table, one in a system table as Amazon RDS has, and a checksum.
func TestStatementsThatWriteElsewhere(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.OwnMySQL(t, true)
	b := harness.NewBank(s, 50)
	s.Exec("CREATE TABLE pulse (id INT PRIMARY KEY, n BIGINT); CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT)")
	r := harness.NewReplica(t, s, "--exclude=app.pulse")
	r.Sync()
	noise := harness.Workload{Setting: "SET binlog_format = 'STATEMENT'", Script: func(client int) string {
		if client == 0 {
			return "REPLACE INTO app.pulse SELECT 1, BIT_XOR(CRC32(balance)) FROM app.credit"
		}
		return "INSERT INTO mysql.rds_heartbeat2 (id, value) VALUES (1, 2) ON DUPLICATE KEY UPDATE value = value + 1"
	}}
	stop, stopNoise := b.Run(1), noise.Run(s, 2)
	r.KillOften(3, func() { r.Expect(harness.BankTotal, "0") })
	stop()
	stopNoise()
	r.Sync()
	b.Equal(r)
	b.ExactlyOnce(r)
	r.ExpectBackfills(3)

	// An account that sees no triggers must assume the worst of a user's table, and is told so.
	s.Exec("REVOKE TRIGGER ON *.* FROM %s@'127.0.0.1'; SET binlog_format = 'STATEMENT'; %s", mysqltest.User, noise.Script(1))
	r.SyncWithoutBackfill()
	s.Exec("SET binlog_format = 'STATEMENT'; DELETE FROM pulse; SET binlog_format = 'ROW'")
	harness.Contains(t, r.SyncEvents().Backfills().String(), "app.debit", "TRIGGER")
}

// At no time is the table free of writers. Slow ones leave gaps between their commits, and fast ones do not.
func TestKeylessBackfillUnderOverlappingWriters(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"slow": "BEGIN; INSERT INTO app.note VALUES (1); DO SLEEP(0.2 + RAND() / 5); INSERT INTO app.note VALUES (-1); COMMIT",
		"fast": strings.Repeat("BEGIN; INSERT INTO app.note VALUES (1); DO SLEEP(0.001); INSERT INTO app.note VALUES (-1); COMMIT; ", 20) + "DO 0",
	} {
		t.Run(name, func(t *testing.T) {
			if t.Parallel(); name == "fast" {
				harness.Slow(t)
			}
			s := harness.MySQL(t, true)
			s.Exec("CREATE TABLE note (n INT); INSERT INTO note VALUES (0)")
			r := harness.NewReplica(t, s)
			w := harness.Workload{Script: func(int) string { return script }}
			stop := w.Run(s, 12)
			w.AwaitMore(r, 12)
			r.Sync()
			r.KillOften(2, func() { r.Expect("SELECT sum(n) FROM app.note", "0") })
			stop()
			r.Sync()
			r.Equal(s, "SELECT n, count(*) FROM app.note GROUP BY n")
			r.Expect("SELECT count(*) FROM app_log.note_log WHERE _metadata_read_method LIKE '%backfill%' AND n = 0", "1")
			copied := "_metadata_read_method LIKE '%backfill%'"
			r.Expect("SELECT count(*) FROM app_log.note_log WHERE "+copied+" OR _metadata_sequence > (SELECT max(_metadata_sequence) FROM app_log.note_log WHERE "+copied+")", s.Rows("SELECT count(*) FROM app.note")[0][0])
			r.ExpectBackfills(1)
		})
	}
}

// Each parent's key changes many times during the backfill, and with it the children's own keys.
func TestBackfillEndsWhileParentsChangeKeys(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	harness.EachWarehouse(t, func(t *testing.T, newReplica harness.NewFunc) {
		s := harness.MySQL(t, true)
		s.Exec(`CREATE TABLE owner (id INT PRIMARY KEY, seat INT UNIQUE);
			CREATE TABLE pet (parent INT, n INT, age INT, PRIMARY KEY (parent, n), FOREIGN KEY (parent) REFERENCES owner (id) ON UPDATE CASCADE ON DELETE CASCADE);
			INSERT INTO owner SELECT n, n FROM %s; INSERT INTO pet SELECT 1 + n %% 100, n, 0 FROM %s`, harness.Numbers(100), harness.Numbers(3000))
		w := harness.Workload{Script: func(int) string {
			return fmt.Sprintf("UPDATE app.owner SET id = id + 100 WHERE seat = %d; UPDATE app.pet SET age = age + 1 WHERE n = %d; DELETE FROM app.owner WHERE id %% 700 = 7",
				1+rand.IntN(100), 1+rand.IntN(3000))
		}}
		r := newReplica(t, s, "--backfill-chunk-rows=100")
		stop := w.Run(s, 1)
		d := r.Start("--backfill-rows-per-second=2000")
		d.AwaitStatus("the table has a replica", func(harness.Status) bool { _, err := r.TryQuery(orphans("pet", "owner")); return err == nil })
		d.Kill()
		r.KillOften(1, func() { r.Expect(orphans("pet", "owner"), "0") })
		stop()
		r.Sync()
		r.Equal(s, "SELECT parent, n, age FROM app.pet")
		r.ExpectBackfills(2 + retakes(s))
	})
}

// The trigger's name is looked up long before its body.
func TestTriggerReplacedWhileTheLogWaits(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE door (id INT PRIMARY KEY); CREATE TABLE trail LIKE door; CREATE TABLE pulse LIKE door;
		CREATE TRIGGER record AFTER INSERT ON door FOR EACH ROW INSERT INTO trail VALUES (NEW.id)`)
	r := harness.NewReplica(t, s)
	r.Sync()
	d := r.Start()
	s.Exec("SET binlog_format = 'STATEMENT'; INSERT INTO pulse VALUES (1)")
	r.BecomesEqual(s, "SELECT id FROM app.pulse")
	d.Signal(syscall.SIGSTOP)
	s.Exec("SET binlog_format = 'STATEMENT'; INSERT INTO door VALUES (1); DROP TRIGGER record; CREATE TRIGGER record AFTER INSERT ON door FOR EACH ROW SET @unused = 1")
	d.Signal(syscall.SIGCONT)
	r.BecomesEqual(s, "SELECT id FROM app.trail")
}

// A team takes its members along, and is left with no leader when that one goes. Neither table's backfill may keep asking for the other's.
func TestBackfillsOfTablesThatReferToEachOtherEnd(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE team (id INT PRIMARY KEY, parent INT); CREATE TABLE member (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES team (id) ON DELETE CASCADE);
		INSERT INTO team SELECT n, 1 + n * 7 %% 2000 FROM %[1]s; INSERT INTO member SELECT n, n FROM %[1]s;
		ALTER TABLE team ADD FOREIGN KEY (parent) REFERENCES member (id) ON DELETE SET NULL`, harness.Numbers(2000))
	w := harness.Workload{Script: func(int) string {
		return fmt.Sprintf("DELETE FROM app.team WHERE id = %d; INSERT INTO app.team VALUES (%[1]d, NULL)", 1+rand.IntN(2000))
	}}
	r := harness.NewReplica(t, s, "--backfill-chunk-rows=100", "--backfill-rows-per-second=3000")
	stop := w.Run(s, 1)
	d := r.Start()
	d.AwaitStatus("both follow the log", func(s harness.Status) bool {
		return s.Table("app.team").State == "streaming" && s.Table("app.member").State == "streaming"
	})
	d.Kill()
	events := r.EventsDuring(func() {
		r.KillOften(2, func() { r.Expect(orphans("member", "team"), "0") })
		stop()
		r.Sync()
	})
	if backfills := events.Backfills(); len(backfills) > 0 {
		t.Errorf("they have not ended:\n%s", backfills)
	}
	r.Equal(s, "SELECT id, parent FROM app.team")
	r.Equal(s, "SELECT id, parent FROM app.member")
}

func TestStagingFollowsTruncationsAndDrops(t *testing.T) {
	t.Parallel()
	harness.EachWarehouse(t, func(t *testing.T, newReplica harness.NewFunc) {
		s := harness.MySQL(t, true)
		b := harness.NewBank(s, 50)
		r := newReplica(t, s)
		r.Sync()
		stop := b.Run(1)
		s.Exec("CREATE TABLE brief (n INT); INSERT INTO brief VALUES (1); TRUNCATE brief; INSERT INTO brief VALUES (2); DROP TABLE brief")
		r.KillOften(1, func() { r.Expect(harness.BankTotal, "0") })
		r.Sync()
		r.Expect("SELECT string_agg(_metadata_change_type, ' ' ORDER BY _metadata_sequence) FROM app_log.brief_log", "INSERT TRUNCATE INSERT")

		d := r.Start("--staging-retention=2s")
		d.AwaitStatus("its staging is gone", func(harness.Status) bool {
			return r.Value("SELECT count(*) FROM information_schema.tables WHERE table_name = 'brief_log'") == "0"
		})
		d.Kill()
		s.Exec("CREATE TABLE brief (n TEXT); INSERT INTO brief VALUES ('again')")
		stop()
		r.Sync()
		r.Expect("SELECT string_agg(n, ' ') FROM app_log.brief_log", "again")
		b.Equal(r)
		r.ExpectBackfills(3)
	})
}
