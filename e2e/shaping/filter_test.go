package shaping_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"millrace/e2e/harness"
)

var sharedConditions = []string{
	"n = 7", "7 <> n", "n != 7 OR n IS NULL", "NOT n > 2", "not (n >= 2 and word = 'paid')", "n IN (1, 7, -3)", "n NOT IN (1, NULL)", "n IN (1, NULL) OR word IS NULL",
	"n BETWEEN 0 AND 7 AND NOT price < 1.50", "n NOT BETWEEN 1 AND 2", "n = '7'", "n < 99999999999", "n < id", "n = NULL", "n IS NOT NULL",
	"word = 'paid'", "word <> 'PAID'", "word IN ('Zürich', 'it''s', 'a;b')", "word NOT IN ('paid ')", "code = 'ab'", "WORD = ''",
	"price >= 1.5", "price = -0.25", "price < 1000", "ratio < 1e3", "ratio IN (0.5, -1)", "ratio > 0.1", "ratio = 0.5", "ratio <= 0",
	"day >= '2024-02-29'", "day < '2024-01-01'", "day IS NULL", "moment > '2024-03-01'", "moment <= '2024-03-01 12:00:00.5'", "clock < '12:30'",
	"flag", "NOT flag", "flag = TRUE", "flag IS NOT TRUE", "flag IS FALSE", "mood = 'sad'",
}

var sharedValues = map[string][]string{
	"n": {"1", "2", "7", "-3", "0"}, "word": {"'paid'", "'PAID'", "'paid '", "'páid'", "'Zürich'", "'zurich'", "'it''s'", "'a;b'", "''"}, "code": {"'ab'", "'ab '", "'AB'"},
	"price": {"1.5", "1.49", "-0.25", "1000"}, "ratio": {"0.1", "0.5", "-0.0", "-1"}, "day": {"'2024-02-29'", "'2023-12-31'", "'2024-01-01'"},
	"moment": {"'2024-03-01'", "'2024-03-01 12:00:00.5'", "'2024-03-01 12:00:01'"}, "clock": {"'12:29:59'", "'12:30:00'"}, "flag": {"TRUE", "FALSE"}, "mood": {"'sad'", "'glad'"},
}

// Each condition has a table of its own. Its rows come by a backfill, and by the log's inserts, updates and deletes.
func TestFiltersAgreeWithTheSource(t *testing.T) {
	eachSource(t, func(t *testing.T, s harness.Source) {
		columns := "id INT PRIMARY KEY, n INT, word VARCHAR(9), code CHAR(3), price DECIMAL(8,2), day DATE, clock TIME, flag BOOLEAN, "
		own := map[string][]string{"day": {"'0000-00-00'", "'2024-00-15'"}, "extra": {"x'00ff'", "'ab'"}, "other": {"'a'", "'A'", "'b'"},
			"wide": {"4294967295", "5"}, "widest": {"18446744073709551615", "5"}, "western": {"'é'", "'Ã©'", "'z'"}}
		conditions, lenient := []string{
			"word > 'paid'", "extra = x'00FF'", "`other` = 'a'", "other >= 'a'", "wide > 5", "widest > 5", "western = 'é'", "western = 'Ã©' OR wide < n",
		}, harness.Lenient
		names := strings.Fields("n word code price day clock flag ratio moment mood extra other")
		if s.Postgres == nil {
			columns += "ratio FLOAT, moment DATETIME(3), mood ENUM('sad', 'glad'), extra VARBINARY(4), other VARCHAR(3) COLLATE utf8mb4_bin, "
			columns += "wide INT UNSIGNED, widest BIGINT UNSIGNED, western VARCHAR(3) CHARSET latin1"
			names = append(names, "wide", "widest", "western")
		} else {
			s.Exec("CREATE TYPE feeling AS ENUM ('sad', 'glad')")
			columns += "ratio REAL, moment TIMESTAMPTZ, mood feeling, extra UUID, other NUMERIC"
			own = map[string][]string{
				"day": {"'infinity'", "'-infinity'", "'0044-03-15 BC'", "'12024-01-01'"}, "price": {"'NaN'"}, "ratio": {"'NaN'", "'Infinity'"}, "clock": {"'24:00'"},
				"extra": {"'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "md5('x')::uuid"}, "other": {"1.50", "10", "'NaN'", "'-Infinity'", "9"},
			}
			conditions, lenient = []string{"extra = 'A0EEBC999C0B4EF8BB6D6BB9BD380A11'", "price < 1e3", `"other" > 9`, "other IN (1.5)", "moment = '2024-03-01 13:00:01+01'"}, ""
		}
		conditions = append(conditions, sharedConditions...)
		random := rand.New(rand.NewPCG(1, 2))
		values := func(format string) string {
			var all []string
			for _, name := range names {
				choices := append(append([]string{"NULL"}, sharedValues[name]...), own[name]...)
				all = append(all, fmt.Sprintf(format, name, choices[random.IntN(len(choices))]))
			}
			return strings.Join(all, ", ")
		}
		insert := func(from int) string {
			var rows []string
			for id := from; id < from+40; id++ {
				rows = append(rows, fmt.Sprintf("(%d, %s)", id, values("%[2]s")))
			}
			return "INSERT INTO @ VALUES " + strings.Join(rows, ", ") + "; "
		}
		first, later := insert(0), insert(40)+"DELETE FROM @ WHERE id % 9 = 0; UPDATE @ SET id = id + 100 WHERE id % 7 = 0"
		for id := 1; id < 80; id += 2 {
			later += fmt.Sprintf("; UPDATE @ SET %s WHERE id = %d", values("%s = %s"), id)
		}
		each := func(script string) {
			for i := range conditions {
				s.Exec("%s", lenient+"BEGIN; "+strings.ReplaceAll(strings.TrimSuffix(script, "; "), "@", fmt.Sprint("t", i))+"; COMMIT")
			}
		}
		r := harness.NewReplica(t, s)
		var ours, theirs []string
		for i, condition := range conditions {
			create(s, fmt.Sprint("t", i), columns)
			r.Args = append(r.Args, fmt.Sprintf("--row-filter=app.t%d=%s", i, condition))
			ours = append(ours, fmt.Sprintf("SELECT '%s', id FROM app.t%d", strings.ReplaceAll(condition, "'", "''"), i))
			theirs = append(theirs, ours[i]+" WHERE "+condition)
		}
		each(first)
		r.Sync()
		each(later)
		r.SyncWithoutBackfill()
		sameRows(r, strings.Join(ours, " UNION ALL "), s, strings.Join(theirs, " UNION ALL "))
		verify(r, s)
	})
}

// A hidden row's every value has the word PRIVATE, its key too.
func TestHiddenRowsAreInNoFile(t *testing.T) {
	eachSource(t, func(t *testing.T, s harness.Source) {
		create(s, "member", "name VARCHAR(40) PRIMARY KEY, tenant VARCHAR(20), note TEXT")
		create(s, "visit", "tenant VARCHAR(20), note TEXT")
		w := harness.Workload{Script: func(client int) string {
			word, n := []string{"open", "PRIVATE"}[client], rand.Uint32()
			return fmt.Sprintf(`BEGIN; INSERT INTO app.member VALUES ('%[2]d%[1]s', '%[1]s', '%[1]s'), ('x%[2]d%[1]s', '%[1]s', '%[1]s'); INSERT INTO app.visit VALUES ('%[1]s', '%[1]s');
				UPDATE app.member SET note = '%[1]s again', name = 'y%[2]d%[1]s' WHERE name = '%[2]d%[1]s'; DELETE FROM app.member WHERE name = 'x%[2]d%[1]s'; COMMIT`, word, n)
		}}
		r := harness.NewReplica(t, s, "--row-filter=app.*=tenant = 'open'", "--compression=none", "--backfill-chunk-rows=5")
		stop := w.Run(s, 2)
		w.AwaitMore(r, 100)
		d := r.Start("--backfill-rows-per-second=100")
		r.Await("there are cuts of the backfill", func() bool { return len(r.Cuts()) > 8 })
		d.Kill()
		r.Sync()
		r.KillOften(2, func() { r.Expect("SELECT (SELECT count(*) FROM app.member) - (SELECT count(*) FROM app.visit)", "0") })
		stop()
		s.Exec("INSERT INTO member VALUES ('mover', 'open', 'open'); UPDATE member SET tenant = 'PRIVATE', note = 'PRIVATE' WHERE name = 'mover'")
		s.Exec("UPDATE member SET note = 'PRIVATE too' WHERE name = 'mover'; UPDATE member SET tenant = 'open', note = 'back' WHERE name = 'mover'")
		s.Exec("ALTER TABLE member RENAME TO former; INSERT INTO former VALUES ('PRIVATE', 'PRIVATE', 'PRIVATE')")
		r.Sync("--row-filter=app.none*=1 = n")
		sameRows(r, "SELECT name, note FROM app.former", s, "SELECT name, note FROM app.former WHERE tenant = 'open'")
		r.Expect("SELECT string_agg(concat(_metadata_change_type, ':', note), ' ' ORDER BY _metadata_sequence) FROM app_log.former_log WHERE name = 'mover'", "INSERT:open DELETE: INSERT:back")
		verify(r, s)
		r.HidesPrivateValues()
	})
}

func TestFilterFollowsItsSettingAndItsTable(t *testing.T) {
	eachSource(t, func(t *testing.T, s harness.Source) {
		create(s, "sale", "id INT PRIMARY KEY, tenant INT, other INT")
		create(s, "plain", "id INT PRIMARY KEY")
		s.Exec("INSERT INTO sale VALUES (1, 7, 8), (2, 8, 7), (3, 9, 9)")
		r := harness.NewReplica(t, s)
		ids := func(table, want string) {
			t.Helper()
			r.Expect("SELECT string_agg(id, '' ORDER BY id) FROM app."+table, want)
		}
		r.Sync("--row-filter=app.sale=tenant = 8")
		ids("sale", "2")
		r.SyncWithoutBackfill("--row-filter", " app.sale = TENANT=8 ")
		r.Fails("matches no table", "--row-filter=app.sales=tenant = 8")
		r.Sync()
		ids("sale", "123")
		r.Args = append(r.Args, "--row-filter=app.sale=tenant = 7")
		r.Sync()
		ids("sale", "1")

		s.Exec("ALTER TABLE sale RENAME TO deal;\nINSERT INTO deal VALUES (4, 8, 7)")
		r.Sync()
		ids("deal", "1")
		s.Exec("ALTER TABLE deal RENAME COLUMN tenant TO spare;\nALTER TABLE deal RENAME COLUMN other TO tenant;\nINSERT INTO deal VALUES (5, 7, 9)")
		r.Sync()
		ids("deal", "24")
		s.Exec("ALTER TABLE deal DROP COLUMN tenant;\nINSERT INTO deal VALUES (6, 7); INSERT INTO plain VALUES (1)")
		for range 2 {
			r.Fails("names the column tenant, which it does not have")
			ids("deal", "24")
			ids("plain", "1")
		}
	})
}

func TestFiltersThatCannotBeExactAreRefused(t *testing.T) {
	eachSource(t, func(t *testing.T, s harness.Source) {
		refusals := map[string]string{
			"t=word LIKE 'a%'": `from "LIKE 'a%'" on`, "t=n = ": "cannot be read", "t=word = paid": "names the column paid", "t=word = 5": "must be in single quotes",
			"t=n = 1.5": "whole number", "t=1 = 1": "and no column", "t=doc = '1'": "compares doc", "t=twice = 2": "generated column twice", "nothing=n = 1": "matches no table",
		}
		if s.Postgres != nil {
			create(s, "t", "id INT PRIMARY KEY, n INT, word TEXT, ratio REAL, doc JSON, twice INT GENERATED ALWAYS AS (n * 2) STORED")
			s.Exec("CREATE TABLE keyed (id INT PRIMARY KEY, n INT)")
			refusals["t=word > 'a'"], refusals["keyed=n = 1"] = "order of word", `ALTER TABLE "app"."keyed" REPLICA IDENTITY FULL`
			refusals["t=ratio IN (0.1, 0.5)"], refusals["t=ratio = '0.1'"] = "in single precision", "in single precision"
		} else {
			create(s, "t", "id INT PRIMARY KEY, n INT, word TEXT, day DATE NOT NULL, born YEAR, doc BLOB, twice INT AS (n * 2) VIRTUAL")
			s.Exec("CREATE TABLE keyed (id INT PRIMARY KEY, n INT); CREATE TABLE part (id INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES keyed (id) ON DELETE CASCADE)")
			delete(refusals, "t=doc = '1'")
			refusals["t=day IS NULL"], refusals["t=born = 20"], refusals["t=n = 1e3"] = "zero date", "four digits", "no exponent"
			refusals["keyed=n = 1"] = "app.part: deletes cascade to it through n from app.keyed"
		}
		r := harness.NewReplica(t, s)
		for condition, words := range refusals {
			r.Fails(words, "--row-filter=app."+condition)
		}
		harness.Contains(t, r.Try("validate", "--source", s.URL(), "--row-filter=app.keyed=n = 1").Stdout, refusals["keyed=n = 1"])
		if files := r.Files(); len(files) > 0 {
			t.Errorf("it has written %s", files)
		}
	})
}

func TestFilterOnAKeyNeedsNoOldRow(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(`CREATE TABLE doc (tenant int, id int, n int, body text, PRIMARY KEY (tenant, id)); ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;
		INSERT INTO doc SELECT n % 2, n, 0, repeat(md5(n::text), 100) FROM generate_series(1, 50) n`)
	r := harness.NewReplica(t, s, "--row-filter=app.doc=tenant = 1")
	r.Sync()
	w := harness.Workload{Script: func(int) string {
		return fmt.Sprintf("UPDATE app.doc SET %s WHERE id = %d", []string{"n = n + 1", "tenant = 1 - tenant"}[rand.IntN(2)], 1+rand.IntN(50))
	}}
	stop := w.Run(s, 1)
	r.KillOften(3, func() {})
	stop()
	r.SyncWithoutBackfill()
	sameRows(r, "SELECT id, n, md5(body) FROM app.doc", s, "SELECT id, n, md5(body) FROM app.doc WHERE tenant = 1")
}

// The log then lacks what the filter needs, and a delete would be missed.
func TestFilteredTableThatLosesItsOldRowsStops(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	s.Exec(`CREATE TABLE event (id int PRIMARY KEY, tenant int) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF event FOR VALUES IN (1);
		ALTER TABLE event REPLICA IDENTITY FULL; ALTER TABLE one REPLICA IDENTITY FULL; INSERT INTO event VALUES (1, 7)`)
	r := harness.NewReplica(t, s, "--row-filter=app.event=tenant = 7")
	r.Sync()
	s.Exec("ALTER TABLE one REPLICA IDENTITY DEFAULT;\nDELETE FROM event")
	r.Fails("ALTER TABLE app.one REPLICA IDENTITY FULL")
	s.Exec("ALTER TABLE one REPLICA IDENTITY FULL")
	r.Sync()
	r.Expect("SELECT count(*) FROM app.event", "0")
}

func TestFiltersAndCascades(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE tenant (id INT PRIMARY KEY); CREATE TABLE sale (tenant INT, id INT, PRIMARY KEY (tenant, id), FOREIGN KEY (tenant) REFERENCES tenant (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE item (id INT PRIMARY KEY, owner INT, sale INT, FOREIGN KEY (owner, sale) REFERENCES sale (tenant, id) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO tenant VALUES (1), (2), (3), (4); INSERT INTO sale SELECT 1 + n %% 4, n FROM %s; INSERT INTO item SELECT id, tenant, id FROM sale`, harness.Numbers(40))
	r := harness.NewReplica(t, s, "--row-filter=app.sale=tenant IN (1, 2, 9)", "--row-filter=app.item=owner IN (1, 2, 9)")
	r.Sync()
	s.Exec("DELETE FROM sale WHERE id < 10; DELETE FROM tenant WHERE id IN (2, 3)")
	r.SyncWithoutBackfill()
	check := func() {
		sameRows(r, "SELECT id, owner FROM app.item", s, "SELECT id, owner FROM app.item WHERE owner IN (1, 2, 9)")
	}
	check()
	move := "UPDATE tenant SET id = %d WHERE id = %d"
	if s.LogsCascades() { // 9.6.0 refuses to cascade these keys through two tables
		move = "INSERT INTO tenant VALUES (%d); UPDATE sale SET tenant = %[1]d WHERE tenant = %d"
	}
	s.Exec(move, 9, 4)
	s.Exec("UPDATE sale SET tenant = 1 WHERE id = 11")
	s.Exec(move, 5, 1)
	r.Sync()
	check()
	verify(r, s)
}
