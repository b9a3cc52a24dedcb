package main

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Staging keeps a table's changes through its DDL, under the names of now where it can.
func TestHistoryIsUnbroken(t *testing.T) {
	const history = `CREATE TABLE pot (id INT PRIMARY KEY, size INT UNSIGNED, glaze TEXT); INSERT INTO pot VALUES (1, 10, 'red');
		ALTER TABLE pot CHANGE size litres BIGINT UNSIGNED, DROP glaze; UPDATE pot SET litres = 11;
		RENAME TABLE pot TO urn; UPDATE urn SET litres = 12; TRUNCATE urn; INSERT INTO urn VALUES (2, 20);
		CREATE TABLE _urn_gho LIKE urn; ALTER TABLE _urn_gho ADD lid INT; INSERT INTO _urn_gho VALUES (2, 20, 1);
		RENAME TABLE urn TO _urn_del, _urn_gho TO urn; UPDATE urn SET lid = 2; DROP TABLE _urn_del, urn`
	want := [][]string{{"1", "10", "red", "<NULL>"}, {"1", "11", "<NULL>", "<NULL>"}, {"1", "12", "<NULL>", "<NULL>"}, {"2", "20", "<NULL>", "<NULL>"}, {"2", "20", "<NULL>", "2"}}
	run := func(s source, r *replica) {
		r.sync()
		s.exec("%s", history)
		lacks(t, r.sync(), "backfill")
	}
	t.Run("duckdb", func(t *testing.T) {
		s := sharedSource(t, true)
		r := newReplica(t, s)
		run(s, r)
		if d := r.query("SELECT id, litres, glaze, lid FROM app_log.urn_log").differs(want); d != "" {
			t.Error(d)
		}
	})
	t.Run("bigquery", func(t *testing.T) {
		if testing.Short() {
			t.Skip("the emulator is slow; make test-all runs this")
		}
		s, p := sharedSource(t, true), newProject(t)
		run(s, p.replica(s))
		p.expect("SELECT id, CAST(litres AS INT64), IFNULL(glaze, '<NULL>'), IFNULL(CAST(lid AS STRING), '<NULL>') FROM staging.urn_log", want)
	})
}

const orchard = `CREATE TABLE tree (id INT PRIMARY KEY); INSERT INTO tree SELECT n FROM %s;
	CREATE TABLE limb (id INT PRIMARY KEY, tree INT, FOREIGN KEY (tree) REFERENCES tree (id) ON DELETE CASCADE);
	CREATE TABLE leaf (id INT PRIMARY KEY, limb INT, FOREIGN KEY (limb) REFERENCES limb (id) ON DELETE SET NULL);
	INSERT INTO limb SELECT id, id FROM tree UNION ALL SELECT -id, id FROM tree; INSERT INTO leaf SELECT id, id FROM limb`

func (r *replica) hasOrchard(s source) {
	r.t.Helper()
	r.equal(s, "SELECT id, tree FROM app.limb")
	r.equal(s, "SELECT id, limb FROM app.leaf")
}

func TestCascadeCostsOnlyItsRows(t *testing.T) {
	s := sharedSource(t, true)
	s.exec(orchard, numbers(5000))
	r := newReplica(t, s)
	r.sync()
	s.exec("DELETE FROM tree WHERE id <= 3")
	lacks(t, r.sync(), "backfill")
	r.hasOrchard(s)
	r.expect("SELECT count(*) FROM (FROM app_log.limb_log UNION ALL FROM app_log.leaf_log) WHERE NOT contains(_metadata_read_method, 'backfill')", "12")
}

// Deletes that never stop must not keep a child's backfills from ending.
func TestCascadesDuringBackfills(t *testing.T) {
	t.Run("parent captured", func(t *testing.T) { fellDuringBackfills(t, 3) })
	t.Run("parent excluded", func(t *testing.T) { fellDuringBackfills(t, 2, "--exclude=app.tree") })
}

func fellDuringBackfills(t *testing.T, tables int, args ...string) {
	s := sharedSource(t, true)
	s.exec(orchard, numbers(600))
	ctx, stop := context.WithCancel(t.Context())
	var felling sync.WaitGroup
	defer felling.Wait()
	defer stop()
	felling.Go(func() {
		for ctx.Err() == nil {
			id := 1 + rand.IntN(600)
			if err := s.Exec(fmt.Sprintf("USE app; DELETE FROM tree WHERE id = %[1]d; INSERT INTO tree VALUES (%[1]d); INSERT IGNORE INTO limb VALUES (%[1]d, %[1]d); DO SLEEP(0.02)", id)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	r := newReplica(t, s, args...)
	d := r.start("--backfill-rows-per-second=1500", "--backfill-chunk-rows=50")
	r.await("every table streams", func() bool { return strings.Count(r.do("status", "--json").stdout, `"state": "streaming"`) == tables })
	backfills := strings.Count(r.log.String(), "backfill begins")
	r.do("verify")
	stop()
	felling.Wait()
	d.kill()
	r.sync()
	r.hasOrchard(s)
	if backfills > tables+1 || strings.Count(r.log.String(), "backfill begins") != backfills {
		t.Errorf("%d tables had %d backfills, and then %d", tables, backfills, strings.Count(r.log.String(), "backfill begins"))
	}
}

// Rows that wait to be read again survive a kill, and writes that never stop do not keep a run from catching up.
func TestPartialRowsUnderLoad(t *testing.T) {
	s := sharedSource(t, false)
	b := newBank(s, 100)
	r := newReplica(t, s)
	r.sync()
	b.setting = "SET binlog_row_image = 'MINIMAL'"
	stop := b.run(3)
	for range 3 {
		d := r.start()
		b.await(r, 300)
		d.kill()
	}
	r.sync()
	stop()
	r.sync()
	b.equal(r)
	if backfills := strings.Count(r.log.String(), "backfill begins"); backfills != 3 {
		t.Errorf("3 tables had %d backfills", backfills)
	}
}

func TestLogicalKeys(t *testing.T) {
	s := sharedSource(t, true)
	s.exec("CREATE TABLE tally (a INT, b INT); INSERT INTO tally VALUES (1, 1), (1, 2)")
	r := newReplica(t, s)
	r.sync()
	contains(t, r.try(r.runArgs("--until-caught-up", "--logical-key=app.tally(a)")...).stderr, "two of its rows have the same logical key")
	contains(t, r.try(r.runArgs("--until-caught-up", "--logical-key=app.tally(c)")...).stderr, "its logical key names c")
	r.equal(s, "SELECT a, b FROM app.tally")
	r.sync("--logical-key=app.tally(b)")
	s.exec("UPDATE tally SET a = 5 WHERE b = 2")
	lacks(t, r.sync("--logical-key=app.*(B)"), "backfill")
	r.expect("SELECT count(*) FROM app_log.tally_log WHERE _metadata_deleted", "0")
	r.equal(s, "SELECT a, b FROM app.tally")
}

// A parent that is not captured cascades like any other. Its other changes and its DDL cost nothing, and its other columns stay on the source.
func TestParentThatIsNotCaptured(t *testing.T) {
	s := sharedSource(t, true)
	s.exec(`CREATE TABLE mast (secret TEXT, id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO mast VALUES ('hush', 1, 1), ('hush', 2, 2), ('hush', 3, 3), ('hush', 4, 4);
		CREATE TABLE sail (id INT PRIMARY KEY, mast INT, FOREIGN KEY (mast) REFERENCES mast (id) ON DELETE CASCADE ON UPDATE CASCADE); INSERT INTO sail SELECT id, id FROM mast`)
	r := newReplica(t, s, "--include=app.sail", "--compression=none")
	r.sync()
	s.exec("ALTER TABLE mast CHANGE id code INT; ALTER TABLE mast MODIFY code INT FIRST, MODIFY n CHAR(1); ALTER TABLE mast MODIFY n INT NOT NULL; RENAME TABLE mast TO pole")
	s.exec("UPDATE pole SET secret = 'hush hush'; DELETE FROM pole WHERE code = 2; UPDATE pole SET code = 30 WHERE code = 3")
	lacks(t, r.sync(), "backfill")
	r.equal(s, "SELECT id, mast FROM app.sail")
	must(t, filepath.WalkDir(r.path("bucket"), func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("hush")) {
			t.Errorf("%s has a value of the parent", path)
		}
		return err
	}))

	// The catalog now has another column of the same type where the log has the key.
	s.exec("UPDATE pole SET code = 40 WHERE code = 4; ALTER TABLE pole MODIFY n INT NOT NULL FIRST, MODIFY code INT AFTER secret")
	r.sync()
	r.equal(s, "SELECT id, mast FROM app.sail")
}
