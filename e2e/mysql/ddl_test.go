package mysql_test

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

	"millrace/e2e/harness"
)

const orchard = `CREATE TABLE tree (id INT PRIMARY KEY); INSERT INTO tree SELECT n FROM %s;
	CREATE TABLE limb (id INT PRIMARY KEY, tree INT, FOREIGN KEY (tree) REFERENCES tree (id) ON DELETE CASCADE);
	CREATE TABLE leaf (id INT PRIMARY KEY, limb INT, FOREIGN KEY (limb) REFERENCES limb (id) ON DELETE SET NULL);
	INSERT INTO limb SELECT id, id FROM tree UNION ALL SELECT -id, id FROM tree; INSERT INTO leaf SELECT id, id FROM limb`

func hasOrchard(r *harness.Replica, s harness.Source) {
	r.T.Helper()
	r.Equal(s, "SELECT id, tree FROM app.limb")
	r.Equal(s, "SELECT id, limb FROM app.leaf")
}

func TestCascadeCostsOnlyItsRows(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(orchard, harness.Numbers(5000))
	r := harness.NewReplica(t, s)
	r.Sync()
	s.Exec("DELETE FROM tree WHERE id <= 3")
	r.SyncWithoutBackfill()
	hasOrchard(r, s)
	r.Expect("SELECT count(*) FROM (FROM app_log.limb_log UNION ALL FROM app_log.leaf_log) WHERE NOT contains(_metadata_read_method, 'backfill')", "12")
}

// Deletes that never stop must not keep a child's backfills from ending.
func TestCascadesDuringBackfills(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	t.Run("parent captured", func(t *testing.T) { fellDuringBackfills(t, 3) })
	t.Run("parent excluded", func(t *testing.T) { fellDuringBackfills(t, 2, "--exclude=app.tree") })
}

func fellDuringBackfills(t *testing.T, tables int, args ...string) {
	s := harness.MySQL(t, true)
	s.Exec(orchard, harness.Numbers(600))
	ctx, stop := context.WithCancel(t.Context())
	var felling sync.WaitGroup
	defer felling.Wait()
	defer stop()
	felling.Go(func() {
		for ctx.Err() == nil {
			id := 1 + rand.IntN(600)
			if err := s.Server.Exec(fmt.Sprintf("USE app; DELETE FROM tree WHERE id = %[1]d; INSERT INTO tree VALUES (%[1]d); INSERT IGNORE INTO limb VALUES (%[1]d, %[1]d); DO SLEEP(0.02)", id)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	r := harness.NewReplica(t, s, args...)
	d := r.Start("--backfill-rows-per-second=1500", "--backfill-chunk-rows=50")
	r.Await("every table streams", func() bool { return strings.Count(r.Do("status", "--json").Stdout, `"state": "streaming"`) == tables })
	backfills := len(r.Events().Backfills())
	r.Do("verify")
	stop()
	felling.Wait()
	d.Kill()
	r.Sync()
	hasOrchard(r, s)
	if backfills > tables+1 || len(r.Events().Backfills()) != backfills {
		t.Errorf("%d tables had %d backfills, and then %d", tables, backfills, len(r.Events().Backfills()))
	}
}

func TestLogicalKeys(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE tally (a INT, b INT); INSERT INTO tally VALUES (1, 1), (1, 2)")
	r := harness.NewReplica(t, s)
	r.Sync()
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up", "--logical-key=app.tally(a)")...).Stderr, "two of its rows have the same logical key")
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up", "--logical-key=app.tally(c)")...).Stderr, "its logical key names c")
	r.Equal(s, "SELECT a, b FROM app.tally")
	r.Sync("--logical-key=app.tally(b)")
	s.Exec("UPDATE tally SET a = 5 WHERE b = 2")
	r.SyncWithoutBackfill("--logical-key=app.*(B)")
	r.Expect("SELECT count(*) FROM app_log.tally_log WHERE _metadata_deleted", "0")
	r.Equal(s, "SELECT a, b FROM app.tally")
}

// A parent that is not captured cascades like any other. Its other changes and its DDL cost nothing, and its other columns stay on the source.
func TestParentThatIsNotCaptured(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE mast (secret TEXT, id INT PRIMARY KEY, n INT NOT NULL); INSERT INTO mast VALUES ('hush', 1, 1), ('hush', 2, 2), ('hush', 3, 3), ('hush', 4, 4);
		CREATE TABLE sail (id INT PRIMARY KEY, mast INT, FOREIGN KEY (mast) REFERENCES mast (id) ON DELETE CASCADE ON UPDATE CASCADE); INSERT INTO sail SELECT id, id FROM mast`)
	r := harness.NewReplica(t, s, "--include=app.sail", "--compression=none")
	r.Sync()
	s.Exec("ALTER TABLE mast CHANGE id code INT; ALTER TABLE mast MODIFY code INT FIRST, MODIFY n CHAR(1); ALTER TABLE mast MODIFY n INT NOT NULL; RENAME TABLE mast TO pole")
	s.Exec("UPDATE pole SET secret = 'hush hush'; DELETE FROM pole WHERE code = 2; UPDATE pole SET code = 30 WHERE code = 3")
	r.SyncWithoutBackfill()
	r.Equal(s, "SELECT id, mast FROM app.sail")
	harness.Must(t, filepath.WalkDir(r.Path("bucket"), func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("hush")) {
			t.Errorf("%s has a value of the parent", path)
		}
		return err
	}))

	// The catalog now has another column of the same type where the log has the key.
	s.Exec("UPDATE pole SET code = 40 WHERE code = 4; ALTER TABLE pole MODIFY n INT NOT NULL FIRST, MODIFY code INT AFTER secret")
	r.Sync()
	r.Equal(s, "SELECT id, mast FROM app.sail")
}
