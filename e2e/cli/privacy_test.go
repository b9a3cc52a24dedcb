package cli_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"testing"

	"millrace/change"
	"millrace/e2e/harness"
)

func hashOf(text string) string {
	mac := hmac.New(sha256.New, []byte(harness.HashKey))
	mac.Write([]byte(text))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func privateReplica(t *testing.T, s harness.Source, args ...string) *harness.Replica {
	r := harness.NewReplica(t, s, append(args, "--compression=none")...)
	r.Env = []string{"MILLRACE_HASH_KEY=" + harness.HashKey}
	return r
}

func TestPrivateColumnsReachNoFile(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE TABLE users (email VARCHAR(40) PRIMARY KEY, ssn TEXT, born DATE, n INT);
		CREATE TABLE orders (id INT PRIMARY KEY, email VARCHAR(40), FOREIGN KEY (email) REFERENCES users (email) ON DELETE CASCADE);
		CREATE TABLE notes (ssn TEXT, n INT);
		INSERT INTO users SELECT CONCAT('PRIVATE', n), 'PRIVATE', '2001-02-03', n FROM %s;
		INSERT INTO orders SELECT n, email FROM users; INSERT INTO notes VALUES ('PRIVATE1', 1), ('PRIVATE2', 1)`, harness.Numbers(300))
	r := privateReplica(t, s, "--exclude-columns=*.*.SSN", "--hash-columns=app.*.email,app.users.born", "--backfill-chunk-rows=20")
	d := r.Start("--backfill-rows-per-second=600") // so that cuts come amid the backfill
	r.AwaitEvents(change.BackfillDone, 3)
	d.Stop()

	s.Exec(`XA START 'x'; UPDATE users SET n = -1 WHERE n = 1; XA END 'x'; XA PREPARE 'x'`)
	r.Sync()
	s.Exec(`XA COMMIT 'x'; DELETE FROM users WHERE n = 2; DELETE FROM notes LIMIT 1;
		SET binlog_row_image = MINIMAL; UPDATE users SET n = -3 WHERE n = 3; SET binlog_row_image = FULL`)
	r.Sync()
	s.Exec("ALTER TABLE users RENAME COLUMN ssn TO tax, RENAME COLUMN born TO day, ADD m INT DEFAULT 5; RENAME TABLE users TO people; UPDATE people SET n = -4 WHERE n = 4")
	r.SyncWithoutBackfill()
	r.Expect("SELECT email || day || m FROM app.people WHERE n = -4", hashOf("PRIVATE4")+hashOf("2001-02-03")+"5")
	r.Equal(s, "SELECT count(*) FROM app.people JOIN app.orders USING (email)")
	r.Equal(s, "SELECT n FROM app.notes")
	r.Do("verify", "--source", s.URL())

	s.Exec("SET sql_log_bin = 0; UPDATE people SET day = '1999-01-01' WHERE n = 5; UPDATE people SET tax = 'PRIVATE too'; UPDATE orders SET email = 'PRIVATE6' WHERE id = 7")
	o := r.Try("verify", "--source", s.URL())
	harness.Contains(t, o.Stdout, hashOf("PRIVATE5"), hashOf("PRIVATE6"))
	harness.Lacks(t, o.Stdout, "PRIVATE")
	r.Do("verify", "--repair", "--source", s.URL())

	// A rename that comes with a conversion is not followed, so the table waits for the operator.
	s.Exec("ALTER TABLE notes CHANGE ssn code VARBINARY(50)")
	harness.Contains(t, r.Try(r.RunArgs("--until-caught-up")...).Stderr, "its private column ssn is gone")
	r.Args = append(r.Args, "--exclude-columns=app.notes.code")
	r.Do("backfill", "app.notes")
	r.Sync()
	r.HidesPrivateValues()
}

func TestPrivacyFailsClosed(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE users (id INT PRIMARY KEY, email TEXT); INSERT INTO users VALUES (1, 'PRIVATE')")
	for flag, want := range map[string]string{"--hash-columns=app.users.emial": "is not on the source", "--exclude-columns=app.users.id,app.users.email": "part of the key"} {
		r := privateReplica(t, s, flag)
		harness.Contains(t, r.Try(r.RunArgs("--until-caught-up")...).Stderr, want)
		r.HidesPrivateValues()
	}
	r := harness.NewReplica(t, s)
	harness.Contains(t, r.Try(r.RunArgs("--hash-columns=*.*.email")...).Stderr, "needs a key")

	// A rule that comes later replaces what the replica has.
	r.Sync()
	r.Env = []string{"MILLRACE_HASH_KEY=" + harness.HashKey}
	r.Sync("--hash-columns=*.*.email")
	r.Expect("SELECT email FROM app.users", hashOf("PRIVATE"))
}
