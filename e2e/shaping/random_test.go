package shaping_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"millrace/e2e/harness"
)

// shop writes at random to three shards. Each has a table with large values, one with no key and, on MySQL, one that cascades reach.
type shop struct {
	harness.Source
	*rand.Rand
	// added is the column that each shard has got by a migration, if it has.
	added map[int]bool
}

const shards = 3

func newShop(s harness.Source, seed uint64, fullIdentity bool) *shop {
	for n := range shards {
		s.Exec("CREATE TABLE doc%d (id INT PRIMARY KEY, tenant INT, n INT, body TEXT)", n)
		create(s, fmt.Sprint("note", n), "tenant INT, n INT")
		if s.Postgres == nil {
			s.Exec("CREATE TABLE tag%d (id INT PRIMARY KEY, doc INT, FOREIGN KEY (doc) REFERENCES doc%[1]d (id) ON DELETE CASCADE ON UPDATE CASCADE)", n)
			continue
		}
		s.Exec("CREATE TABLE tag%d (id INT PRIMARY KEY, doc INT REFERENCES doc%[1]d ON DELETE CASCADE ON UPDATE CASCADE); ALTER TABLE doc%[1]d ALTER body SET STORAGE EXTERNAL", n)
		if fullIdentity {
			s.Exec("ALTER TABLE doc%d REPLICA IDENTITY FULL", n)
		}
	}
	return &shop{Source: s, Rand: rand.New(rand.NewPCG(seed, 0)), added: map[int]bool{}}
}

// write runs a transaction, which the server may refuse.
func (s *shop) write() {
	shard, script := s.IntN(shards), "BEGIN; "
	if s.Postgres == nil && s.IntN(4) == 0 {
		script = "SET binlog_row_image = 'NOBLOB'; BEGIN; "
	}
	for range 1 + s.IntN(2) {
		choices := []string{
			"INSERT INTO doc@ (id, tenant, n, body) VALUES (#, # % 3, 0, repeat('#', 2880))", "INSERT INTO doc@ (id, tenant, n, body) VALUES (#, 1, 0, 'small')",
			"UPDATE doc@ SET n = n + 1 WHERE id % 3 = # % 3", "UPDATE doc@ SET tenant = # % 3 WHERE id = #", "UPDATE doc@ SET id = # WHERE id = #", "DELETE FROM doc@ WHERE id = #",
			"INSERT INTO tag@ VALUES (#, #)", "INSERT INTO note@ VALUES (# % 3, 1), (1, 1)", "UPDATE note@ SET tenant = # % 3, n = # % 2 WHERE tenant = # % 3", "DELETE FROM note@ WHERE n = # % 4",
		}
		statement := strings.ReplaceAll(choices[s.IntN(len(choices))], "@", fmt.Sprint(shard))
		for strings.Contains(statement, "#") {
			statement = strings.Replace(statement, "#", fmt.Sprint(s.IntN(10)), 1)
		}
		script += statement + "; "
	}
	_ = s.TryExec(script + "COMMIT")
}

func (s *shop) migrate() {
	switch shard := s.IntN(shards); {
	case s.IntN(3) == 0:
		s.Exec("TRUNCATE %s%d", []string{"note", "tag"}[s.IntN(2)], shard)
	case s.added[shard]:
		s.Exec("ALTER TABLE doc%d DROP COLUMN extra", shard)
		delete(s.added, shard)
	default:
		s.Exec("ALTER TABLE doc%d ADD extra %s DEFAULT 7", shard, []string{"INT", "BIGINT", "DECIMAL(5,1)"}[shard])
		s.added[shard] = true
	}
}

// everything selects all rows. from gives the FROM and WHERE clauses for a kind of table and a shard.
func everything(from func(kind string, shard int) string) string {
	var parts []string
	for n := range shards {
		for kind, values := range map[string]string{"doc": "id, tenant, n, body", "note": "0, tenant, n, ''", "tag": "id, doc, 0, ''"} {
			parts = append(parts, fmt.Sprintf("SELECT '%s%d', %s %s", kind, n, values, from(kind, n)))
		}
	}
	return strings.Join(parts, " UNION ALL ")
}

// The source is written to in the first half of each second, and is asked in the second half what it holds.
func TestRandomShops(t *testing.T) {
	for _, features := range []string{"filter", "combine", "history", "filter combine history"} {
		t.Run(features, func(t *testing.T) {
			eachSource(t, func(t *testing.T, source harness.Source) {
				newReplica := harness.NewReplica
				if len(features) == len("filter") == (source.Postgres != nil) {
					newReplica = harness.NewPostgresReplica
				}
				if !strings.Contains(features, " ") {
					harness.Slow(t)
				}
				runShop(source, newReplica(t, source, "--backfill-chunk-rows=3"), features)
			})
		})
	}
}

func runShop(source harness.Source, r *harness.Replica, features string) {
	filter, combine, history := strings.Contains(features, "filter"), strings.Contains(features, "combine"), strings.Contains(features, "history")
	s := newShop(source, *harness.FirstSeed, filter)
	filtered := func(kind string) bool { return filter && (kind == "note" || kind == "doc" && s.Postgres != nil) } // MySQL's cascade
	for _, kind := range []string{"doc", "note", "tag"} {
		if filtered(kind) {
			r.Args = append(r.Args, "--row-filter=app."+kind+"?=tenant = 1")
		}
		if combine {
			r.Args = append(r.Args, "--combine=app."+kind+"?=shop."+kind)
		}
	}
	if history {
		r.Args = append(r.Args, "--table-mode=history")
	}
	theirs := everything(func(kind string, shard int) string {
		return fmt.Sprintf("FROM app.%s%d WHERE %t OR %s", kind, shard, !filtered(kind), map[bool]string{true: "tenant = 1", false: "FALSE"}[filtered(kind)])
	})
	ours := func(at time.Time) string {
		return everything(func(kind string, shard int) string {
			from := fmt.Sprintf("FROM app.%s%d WHERE TRUE", kind, shard)
			if combine {
				from = fmt.Sprintf("FROM shop.%s WHERE _metadata_table = '%[1]s%d'", kind, shard)
			}
			if moment := "TIMESTAMPTZ '" + at.UTC().Format("2006-01-02 15:04:05.999+00") + "'"; history {
				from += " AND _metadata_valid_from <= " + moment + " AND (_metadata_valid_to IS NULL OR _metadata_valid_to > " + moment + ")"
			}
			return from
		})
	}
	for range 60 {
		s.write()
	}
	r.Sync()
	past, running := map[time.Time][][]string{}, r.Launch()
	for round := range 10 {
		second := time.Now().Truncate(time.Second).Add(time.Second)
		time.Sleep(time.Until(second))
		if round%2 == 0 {
			s.migrate()
		}
		for time.Since(second) < 400*time.Millisecond {
			s.write()
			time.Sleep(5 * time.Millisecond)
		}
		past[time.Now().Truncate(time.Second).Add(999*time.Millisecond)] = s.Rows(theirs)
		if round%3 == 1 {
			running.Kill()
			running = r.Launch()
		}
	}
	running.Kill()
	r.Sync()
	sameRows(r, ours(time.Now().Add(time.Hour)), source, theirs)
	for at, rows := range past {
		if d := r.Query(ours(at)).Diff(rows); history && d != "" {
			s.T.Errorf("at %v: %s", at, d)
		}
	}
	verify(r, source)
}
