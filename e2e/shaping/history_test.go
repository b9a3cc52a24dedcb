package shaping_test

import (
	"fmt"
	"testing"
	"time"

	"millrace/change"
	"millrace/e2e/harness"
)

// versions lists a table's as id:n, with a star after each that is open.
func versions(table string) string {
	return "SELECT string_agg(concat(id, ':', n, CASE WHEN _metadata_valid_to IS NULL THEN '*' END), ' ' ORDER BY id, _metadata_sequence) FROM " + table
}

func eachPair(t *testing.T, test func(t *testing.T, s harness.Source, newReplica harness.NewFunc)) {
	t.Parallel()
	t.Run("mysql to postgres", func(t *testing.T) { t.Parallel(); test(t, harness.MySQL(t, true), harness.NewPostgresReplica) })
	t.Run("postgres to duckdb", func(t *testing.T) { t.Parallel(); test(t, harness.Postgres(t), harness.NewReplica) })
}

func TestHistoryOutlivesBackfillsStagingAndItsTable(t *testing.T) {
	harness.Slow(t)
	eachPair(t, func(t *testing.T, s harness.Source, newReplica harness.NewFunc) {
		s.Exec("CREATE TABLE item (id INT PRIMARY KEY, n INT); INSERT INTO item VALUES (1, 0), (2, 0), (3, 0), (4, 0)")
		r := newReplica(t, s)
		r.Sync()
		r.Args = append(r.Args, "--table-mode=app.*=history")
		s.Exec("UPDATE item SET n = 1 WHERE id = 1;\nUPDATE item SET id = 5 WHERE id = 2")
		r.SyncWithoutBackfill()
		r.Expect(versions("app.item"), "1:0 1:1* 2:0 3:0* 4:0* 5:0*")

		// The stream misses three changes, and a backfill finds them.
		r.Sync("--exclude=app.item")
		s.Exec("UPDATE item SET n = 2 WHERE id = 3; DELETE FROM item WHERE id = 4; INSERT INTO item VALUES (6, 0)")
		r.Sync("--exclude=app.item")
		r.Sync()
		const found = "1:0 1:1* 2:0 3:0 3:2* 4:0 5:0* 6:0*"
		r.Expect(versions("app.item"), found)
		d := r.Start("--staging-retention=1s")
		r.Do("backfill", "app.item")
		r.AwaitEvents(change.BackfillDone, 3)
		r.Await("staging has expired", func() bool { return r.Value("SELECT count(*) FROM app_log.item_log") == "0" })
		r.Expect(versions("app.item"), found)
		verify(r, s)
		d.Stop()

		s.Exec("ALTER TABLE item RENAME TO thing;\nUPDATE thing SET n = 3 WHERE id = 6")
		r.Sync()
		s.Exec("DROP TABLE thing")
		r.Sync()
		s.Exec("CREATE TABLE thing (n BIGINT, id INT); INSERT INTO thing VALUES (9, 1)")
		r.Sync()
		r.Expect(versions("app.thing"), "1:0 1:1 1:9* 2:0 3:0 3:2 4:0 5:0 6:0 6:3")
		r.Expect("SELECT count(*) FROM information_schema.tables WHERE table_name = 'item'", "0")
	})
}

// Each transfer is one version of two rows, and the versions of any moment add up. A backfill that finds nothing new changes neither.
func TestHistoryThroughABackfillUnderLoad(t *testing.T) {
	harness.Slow(t)
	eachPair(t, func(t *testing.T, s harness.Source, newReplica harness.NewFunc) {
		b := harness.NewBank(s, 200)
		b.AddDocuments(3000)
		r := newReplica(t, s, "--table-mode=history", "--backfill-chunk-rows=20")
		r.Sync()
		began := time.Now().Add(time.Second)
		stop := b.Run(2)
		d := r.Start("--backfill-rows-per-second=200")
		r.Do("backfill", "app.debit", "app.journal")
		r.Await("some chunks are in a cut", func() bool { return r.BackfilledRows("debit") > 0 })
		d.Kill()
		r.Sync()
		r.KillOften(1, func() {})
		stop()
		r.Sync()
		r.Expect("SELECT count(*) FROM app.debit WHERE length(body) > 2900", fmt.Sprint(200+b.Done.Load()))
		r.Expect("SELECT count(*) FROM app.journal", fmt.Sprint(b.Done.Load()))
		for at := began; at.Before(time.Now()); at = at.Add(700 * time.Millisecond) {
			held := fmt.Sprintf("WHERE _metadata_valid_from <= %[1]s AND coalesce(_metadata_valid_to > %[1]s, TRUE)", "TIMESTAMPTZ '"+at.UTC().Format("2006-01-02 15:04:05.999+00")+"'")
			r.Expect("SELECT (SELECT sum(balance) + count(*) FROM app.debit "+held+") + (SELECT sum(balance) FROM app.credit "+held+")", "200")
		}
		verify(r, s)
	})
}

func TestHistoryOutlivesAnOnlineSchemaChange(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE item (id INT PRIMARY KEY, n INT); INSERT INTO item VALUES (1, 0)")
	r := harness.NewReplica(t, s, "--table-mode=app.item=history", "--include=app.item")
	r.Sync()
	s.Exec(`UPDATE item SET n = 1; CREATE TABLE _item_gho (id INT PRIMARY KEY, n BIGINT); INSERT INTO _item_gho SELECT * FROM item;
		RENAME TABLE item TO _item_del, _item_gho TO item; DROP TABLE _item_del; UPDATE item SET n = 2`)
	r.Sync()
	r.Expect(versions("app.item"), "1:0 1:1 1:2*")
	r.Expect("SELECT count(*) FROM information_schema.tables WHERE table_schema = 'app'", "1")
}

func TestHistoryHasGeneratedValues(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec("CREATE TABLE item (id int PRIMARY KEY, base int, n int GENERATED ALWAYS AS (base * 2) STORED)")
	r := harness.NewReplica(t, s, "--table-mode=history")
	for _, statement := range []string{"SELECT 1", "INSERT INTO item VALUES (1, 1)", "UPDATE item SET base = 2"} {
		s.Exec("%s", statement)
		r.Sync()
	}
	r.Expect(versions("app.item"), "1:2 1:4*")
}

func TestHistoryOutlivesTheRenameOfAFiltersColumn(t *testing.T) {
	eachPair(t, func(t *testing.T, s harness.Source, newReplica harness.NewFunc) {
		create(s, "item", "id INT PRIMARY KEY, amount INT")
		s.Exec("INSERT INTO item VALUES (1, 1), (2, -1)")
		r := newReplica(t, s, "--table-mode=history")
		r.Sync("--row-filter=app.item=amount > 0")
		s.Exec("UPDATE item SET amount = 2 WHERE id = 1;\nALTER TABLE item RENAME COLUMN amount TO n;\nINSERT INTO item VALUES (3, -1)")
		r.Fails("names the column amount", "--row-filter=app.item=amount > 0")
		r.Sync("--row-filter=app.item=n > 0")
		r.Expect(versions("app.item"), "1:1 1:2*")
	})
}
