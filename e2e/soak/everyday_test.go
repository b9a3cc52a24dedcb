//go:build linux

package soak_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"time"

	"millrace/e2e/harness"
	"millrace/reader"
)

// everyday is what a production database does all the time. None of it may cost a backfill.
type everyday struct {
	rotation *harness.Rotation
	// due are the scripts that are left of a rotation, the next of which is at that time.
	due  []string
	next time.Time
}

var everydayRows = []string{
	"SELECT id, n, LENGTH(body), SUBSTR(body, 1, 32) FROM replica.doc", "SELECT id, COALESCE(parent, 0) FROM replica.node",
	"SELECT n, COUNT(*) FROM replica.note GROUP BY n", "SELECT id, SUM(n), COUNT(*) FROM replica.event GROUP BY id",
}

func (k *soak) createEveryday() {
	s := k.primary()
	k.rotation = harness.NewRotation(s, 20)
	s.Exec(`CREATE TABLE doc (id INT PRIMARY KEY, n INT, body TEXT); CREATE TABLE note (n INT); CREATE TABLE pulse (id INT PRIMARY KEY, n BIGINT);
		CREATE TABLE node (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES node (id) ON DELETE CASCADE)`)
	if *soakPostgres {
		s.Exec("ALTER TABLE doc ALTER body SET STORAGE EXTERNAL")
		// A long outage outlasts every partition that rotates. With this one, there is never cause to read the whole table.
		s.Exec("CREATE TABLE event_old PARTITION OF event FOR VALUES FROM (MINVALUE) TO ('2020-01-01'); INSERT INTO event VALUES ('2019-01-01', 1, 1)")
	}
	s.Exec("INSERT INTO doc SELECT id, 0, repeat(md5(concat('', id)), 200) FROM debit WHERE id <= 100")
}

// live may fail, as transfer may.
func (k *soak) live(random *rand.Rand) time.Duration {
	id, image, noise := 1+random.IntN(100), "SET binlog_row_image = 'NOBLOB'; ", "SET binlog_format = 'STATEMENT'; "
	if *soakPostgres {
		image, noise = "", ""
	}
	what, script := "updates beside large values", fmt.Sprintf("%sUPDATE doc SET n = n + 1, id = CASE WHEN n %% 9 = 0 THEN -id ELSE id END WHERE id IN (%d, -%[2]d)", image, id)
	switch kind := random.IntN(5); {
	case len(k.due) == 0 && time.Now().After(k.next):
		k.due, k.next = k.rotation.Next(), time.Now().Add(10*time.Second)
		fallthrough
	case len(k.due) > 0:
		what, script, k.due = "changes of partitions", k.due[0], k.due[1:]
	case kind == 0:
		what, script = "branches of a tree", fmt.Sprintf("BEGIN; DELETE FROM node WHERE id = %d; INSERT INTO node VALUES (%[1]d, NULL), (%[1]d + 100, %[1]d), (%[1]d + 200, %[1]d + 100); COMMIT", id)
	case kind == 1:
		what, script = "deletes from a tree", fmt.Sprint("DELETE FROM node WHERE id = ", id)
	case kind == 2:
		what, script = "inserts with no key", fmt.Sprintf("INSERT INTO note VALUES (%d)", id)
	case kind == 3 && noise != "":
		what, script = "writes in statement format", noise+"REPLACE INTO pulse SELECT 1, BIT_XOR(CRC32(n)) FROM doc"
	}
	if k.write(script) == nil {
		k.count(what)
	}
	return 50 * time.Millisecond
}

var backfillBegins = regexp.MustCompile(`msg="backfill begins" table=app\.(doc|node|note|event) reason="([^"]*)"`)

// judgeBackfills goes by a log, since the cuts have expired. PostgreSQL's crash takes the statistics that show a table with no key to be unchanged.
func (k *soak) judgeBackfills(log string) {
	copies := 0
	for _, found := range backfillBegins.FindAllStringSubmatch(log, -1) {
		if found[2] == reader.ReasonCopy && found[1] == "note" {
			copies++
		} else if k.count("backfills of everyday tables"); found[2] != reader.ReasonNew {
			k.Errorf("%s was backfilled because %s", found[1], found[2])
		}
	}
	if copies > k.counted("crashes of the source") {
		k.Errorf("note was copied %d times", copies)
	}
}
