package faults_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/mysqltest"
)

// awaitOutage waits until the daemon says that it cannot reach its source, and checks what still works.
func awaitOutage(s *harness.Service) {
	s.T.Helper()
	status := s.AwaitStatus("it retries", func(s harness.Status) bool { return s.State == "retrying" })
	harness.Contains(s.T, strings.Join(status.Trouble, "\n"), "cannot reach the source")
	if status.Healthy || status.Table("app.t").State != "offline" {
		s.T.Errorf("during the outage the status is %+v", status)
	}
	for _, path := range []string{"/", "/readyz"} {
		if code, _ := s.Call("GET", path, ""); code != http.StatusOK {
			s.T.Errorf("during the outage %s gives %d", path, code)
		}
	}
	s.Expect("SELECT min(id) FROM app.t", "1")
}

func TestDaemonOutlivesItsSource(t *testing.T) {
	t.Parallel()
	db := harness.OwnMySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	s := harness.Serve(t, "--source", db.URL())
	s.BecomesEqual(db, "SELECT id FROM app.t")

	s.Do("pause")
	db.Stop(syscall.SIGTERM)
	s.Do("resume")
	awaitOutage(s)
	s.Stop()

	// These have someone waiting for the answer.
	s.Fails("no MySQL server answers")
	elsewhere, err := mysqltest.FreeAddress()
	harness.Must(t, err)
	for name, o := range map[string]harness.Outcome{
		"a first start":   harness.NewReplica(t, db).Try("run", "--source", db.URL()),
		"another address": s.Try(s.RunArgs("--source", strings.Replace(db.URL(), db.Address, elsewhere, 1))...),
	} {
		if harness.Contains(t, o.Stderr, "no MySQL server answers"); o.Code != 1 {
			t.Errorf("%s exited %d", name, o.Code)
		}
	}

	s.Restart()
	awaitOutage(s)
	harness.Must(t, db.Start())
	db.Exec("INSERT INTO t VALUES (2)")
	s.BecomesEqual(db, "SELECT id FROM app.t")
	s.AwaitStatus("it is healthy", func(s harness.Status) bool { return s.Healthy })
	s.ExpectBackfills(1)
}

func TestDaemonOutlivesItsPassword(t *testing.T) {
	t.Parallel()
	db := harness.OwnMySQL(t, true)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r := harness.NewReplica(t, db)
	d := r.Start()
	r.BecomesEqual(db, "SELECT id FROM app.t")
	r.Do("pause")
	db.Exec("ALTER USER millrace@'127.0.0.1' IDENTIFIED BY 'another'")
	r.Do("resume")
	status := d.AwaitStatus("it has failed", func(s harness.Status) bool { return s.State == "failed" })
	harness.Contains(t, strings.Join(status.Trouble, "\n"), "refused the user or password")
	r.Expect("SELECT id FROM app.t", "1")

	db.Exec("ALTER USER millrace@'127.0.0.1' IDENTIFIED BY '%s'; INSERT INTO t VALUES (2)", mysqltest.Password)
	r.Do("resume")
	r.BecomesEqual(db, "SELECT id FROM app.t")
	d.Stop()
}
