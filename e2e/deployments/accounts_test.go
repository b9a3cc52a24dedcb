package deployments_test

import (
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/pgtest"
)

// narrow makes an account that has only some grants, and a stream that uses it.
func narrow(s harness.Source, options, grants string, args ...string) *harness.Replica {
	const password = "a-narrow-password"
	url := "mysql://narrow:" + password + "@" + s.Addr()
	if s.Postgres != nil {
		url = "postgres://narrow:" + password + "@" + s.Addr() + "/" + pgtest.Database
		s.Rows("DROP ROLE IF EXISTS narrow; CREATE ROLE narrow LOGIN REPLICATION PASSWORD '" + password + "' " + options + "; GRANT USAGE ON SCHEMA app TO narrow; " + grants)
	} else {
		s.Exec("CREATE USER narrow IDENTIFIED BY '%s' %s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow; %s", password, options, grants)
		s.T.Cleanup(func() { s.Exec("DROP USER narrow") })
	}
	return harness.NewReplica(s.T, s, append(args, "--source", url)...)
}

const (
	staff       = "CREATE TABLE staff (salary DECIMAL(9,2), id INT PRIMARY KEY, notes TEXT, city VARCHAR(9), born DATE); INSERT INTO staff VALUES (1, 1, 'a', 'Oslo', NULL)"
	staffChange = "INSERT INTO staff VALUES (2.5, 2, 'b', 'Bern', '2000-01-01'), (NULL, 3, NULL, NULL, NULL); UPDATE staff SET city = 'Riga', notes = 'c' WHERE id = 1; DELETE FROM staff WHERE id = 3"
	hidden      = "--exclude-columns=app.staff.salary,app.staff.notes,app.staff.born"
)

func follows(s harness.Source, r *harness.Replica) {
	r.Sync()
	s.Exec(staffChange)
	r.SyncWithoutBackfill()
	r.Equal(s, "SELECT id, city FROM app.staff")
	r.Do("verify", "--source", r.Args[len(r.Args)-1])
}

func TestColumnGrants(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]harness.Source{"MySQL": harness.MySQL(t, true), "PostgreSQL": harness.Postgres(t)} {
		s.Exec(staff)
		grants := "GRANT SELECT (id, city) ON app.staff TO narrow"
		if name == "PostgreSQL" {
			grants += "; CREATE PUBLICATION millrace FOR TABLE app.staff"
		} else if s.MariaDB || s.Old {
			grants += "; GRANT SHOW VIEW ON app.staff TO narrow"
		}
		r := narrow(s, "", grants, map[string]string{"MySQL": "--include-columns=app.staff.id,app.staff.city", "PostgreSQL": hidden}[name])
		harness.NewReplica(t, s).Do("validate", hidden, "--include=app.*", "--source", r.Args[len(r.Args)-1])
		for wrong, refusal := range map[string]string{
			"--exclude-columns=app.staff.city":                  "GRANT SELECT",
			hidden + ",app.staff.ctiy":                          "ctiy is not on the source",
			hidden + ",app.staff.town":                          "town is not on the source",
			"--exclude-columns=app.staff.salary,app.staff.town": "GRANT SELECT",
		} {
			harness.NewReplica(t, s, append([]string{wrong}, r.Args[len(r.Args)-2:]...)...).Fails(refusal)
		}
		follows(s, r)
		s.Exec("ALTER TABLE staff DROP salary; INSERT INTO staff VALUES (4, 'd', 'Baku', NULL)")
		r.Sync()
		r.Equal(s, "SELECT id, city FROM app.staff")
	}
}

func TestHiddenForeignKeyIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE team (id INT PRIMARY KEY); CREATE TABLE member (id INT PRIMARY KEY, team INT, FOREIGN KEY (team) REFERENCES team (id) ON DELETE CASCADE)")
	r := narrow(s, "", "GRANT SELECT (id) ON app.member TO narrow; GRANT SELECT ON app.team TO narrow", "--exclude-columns=app.member.team")
	r.Fails("GRANT SHOW VIEW ON `app`.`member`")
	s.Exec("GRANT SHOW VIEW ON app.member TO narrow; INSERT INTO team VALUES (1), (2); INSERT INTO member VALUES (1, 1), (2, 2)")
	r.Sync()
	s.Exec("DELETE FROM team WHERE id = 1")
	r.Sync()
	r.Equal(s, "SELECT id FROM app.member")
}

func TestPublicationWithAListOfColumns(t *testing.T) {
	t.Parallel()
	s := harness.Postgres(t)
	if s.Postgres.Version < 15 {
		t.Skip("it has no such lists")
	}
	s.Exec(staff)
	r := narrow(s, "", "GRANT SELECT ON app.staff TO narrow; CREATE PUBLICATION millrace FOR TABLE app.staff (id, city)", hidden)
	harness.NewReplica(t, s, r.Args[len(r.Args)-2:]...).Fails("name the columns that it lacks")
	follows(s, r)
}

func TestParentThatCannotBeRead(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(`CREATE DATABASE far; CREATE TABLE far.land (id INT PRIMARY KEY); INSERT INTO far.land VALUES (1), (2), (3), (4), (5), (6);
		CREATE TABLE far.note (id INT); INSERT INTO far.note VALUES (1);
		CREATE TABLE owner (id INT PRIMARY KEY, v INT); INSERT INTO owner SELECT id, 0 FROM far.land;
		CREATE DATABASE other; CREATE TABLE other.region (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES far.land (id) ON DELETE CASCADE);
		CREATE TABLE other.depot (id INT PRIMARY KEY, owner INT UNIQUE, FOREIGN KEY (id) REFERENCES other.region (id) ON DELETE CASCADE,
			FOREIGN KEY (owner) REFERENCES app.owner (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE van (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES other.depot (owner) ON DELETE CASCADE ON UPDATE CASCADE);
		INSERT INTO other.region SELECT id FROM far.land; INSERT INTO other.depot SELECT id, id FROM far.land; INSERT INTO van SELECT id FROM far.land`)
	r := narrow(s, "", "GRANT SELECT ON app.* TO narrow", "--include=app.*")
	harness.Contains(t, validate(r).Stdout, "GRANT SELECT ON `other`.`depot`")
	r.Sync()
	s.Exec("INSERT INTO far.land VALUES (7); DELETE FROM far.note; UPDATE owner SET v = 1; DELETE FROM van WHERE id = 6")
	r.SyncWithoutBackfill()
	for _, statement := range []string{
		"DELETE FROM other.depot WHERE id = 1",
		"DELETE FROM far.land WHERE id = 2",
		"UPDATE owner SET id = 9 WHERE id = 3",
		"XA START 'x'; DELETE FROM far.land WHERE id = 4; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'",
	} {
		s.Exec(statement)
		r.Sync()
		r.Equal(s, "SELECT id FROM app.van")
	}
}

func TestThreeConnectionsAreEnough(t *testing.T) {
	t.Parallel()
	for _, s := range []harness.Source{harness.MySQL(t, false), harness.Postgres(t)} {
		b := harness.NewBank(s, 500)
		limit, grants, lower := "WITH MAX_USER_CONNECTIONS 3", "GRANT SELECT, LOCK TABLES ON app.* TO narrow", "ALTER USER narrow WITH MAX_USER_CONNECTIONS 2"
		if s.Postgres != nil {
			limit, grants, lower = "CONNECTION LIMIT 3", "GRANT app TO narrow", "ALTER ROLE narrow CONNECTION LIMIT 2"
		}
		r := narrow(s, limit, grants, "--backfill-chunk-rows=50")
		stop := b.Run(1)
		r.Sync()
		r.SyncWithoutBackfill()
		stop()
		r.SyncWithoutBackfill()
		b.Equal(r)
		harness.Lacks(t, r.Log.String(), "WARN")
		s.Rows(lower)
		r.Fails("may have only 2 connections")
	}
}

func TestValidateNamesAllThatIsMissing(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec("CREATE TABLE notes (n INT)")
	r := narrow(s, "", "REVOKE REPLICATION SLAVE ON *.* FROM narrow; GRANT SELECT ON app.* TO narrow")
	harness.Contains(t, validate(r).Stdout, "GRANT REPLICATION SLAVE ON *.*", "GRANT LOCK TABLES ON `app`.*")

	p := harness.OwnPostgres(t, "wal_level=replica")
	p.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	p.Rows("CREATE ROLE rds_superuser")
	r = narrow(p, "", "ALTER ROLE narrow NOREPLICATION")
	harness.Contains(t, validate(r).Stdout, "set rds.logical_replication to 1", "GRANT rds_replication", `app.t (app's)`, `GRANT SELECT ON "app"."t"`, "no limit on the log")
}

// Only the log shows the hidden columns at a table's end.
func TestHiddenColumnThatIsNotNamedStopsItsTable(t *testing.T) {
	t.Parallel()
	s := harness.MySQL(t, true)
	s.Exec(staff)
	r := narrow(s, "", "GRANT SELECT (id, city) ON app.staff TO narrow; GRANT SHOW VIEW ON app.staff TO narrow", "--exclude-columns=app.staff.salary,app.staff.notes")
	r.Sync()
	s.Exec(staffChange)
	r.Fails("include_columns")
	r.ExpectBackfills(1)
}
