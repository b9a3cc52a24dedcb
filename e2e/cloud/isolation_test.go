package cloud_test

import (
	"net/http"
	"strings"
	"testing"

	"millrace/e2e/harness"
	"millrace/e2e/harness/google"
	"millrace/internal/cloudtest"
)

func TestTableThatBigQueryRefusesStopsAlone(t *testing.T) {
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	s.Exec("CREATE TABLE good (id INT PRIMARY KEY); CREATE TABLE bad LIKE good")
	r := p.Replica(s)
	proxy := p.ProxyBigQuery(r)
	r.Sync()
	proxy.Play(func(c *cloudtest.Call, forward func() *cloudtest.Reply) *cloudtest.Reply {
		if strings.Contains(c.SQL(), "`bad`") {
			return cloudtest.Failure(http.StatusBadRequest, "invalidQuery", "Column id is not present in table "+p.ID+".bad")
		}
		return forward()
	})
	d := r.Start()
	s.Exec("BEGIN; INSERT INTO good VALUES (1); INSERT INTO bad VALUES (1); COMMIT")
	d.AwaitStatus("the table fails", func(s harness.Status) bool { return strings.Contains(s.Table("app.bad").Trouble, "is not present") })
	s.Exec("BEGIN; INSERT INTO good VALUES (2); INSERT INTO bad VALUES (2); COMMIT")
	status := d.AwaitStatus("the other goes on", func(s harness.Status) bool { return s.Table("app.good").Changes == 2 })
	if status.Healthy || status.State != "running" || status.Table("app.bad").State != "failing" {
		t.Errorf("the status is %+v", status)
	}
	p.Expect("SELECT id FROM replica.good UNION ALL SELECT id FROM replica.bad", [][]string{{"1"}, {"2"}})
	d.Stop()
	r.Fails("app.bad is not merged")

	proxy.Play(nil)
	r.SyncWithoutBackfill()
	p.Equal(s)
	p.Expect("SELECT id FROM staging.bad_log", [][]string{{"1"}, {"2"}})
}

func TestCaptureOutlivesItsWarehouse(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	r := p.Replica(s)
	proxy := p.ProxyBigQuery(r)
	r.Sync()
	d := r.Start()
	proxy.Play(func(*cloudtest.Call, func() *cloudtest.Reply) *cloudtest.Reply {
		return cloudtest.Failure(http.StatusForbidden, "billingNotEnabled", "Billing has not been enabled for this project")
	})
	s.Exec("INSERT INTO t VALUES (1)")
	status := d.AwaitStatus("merging has failed", func(s harness.Status) bool { return s.State == "failed" })
	harness.Contains(t, strings.Join(status.Trouble, "\n"), "has no billing")
	s.Exec("INSERT INTO t VALUES (2)")
	status = d.AwaitStatus("capture goes on", func(s harness.Status) bool { return s.Cut > status.Cut })
	d.Stop()
	s.Exec("INSERT INTO t VALUES (3)")
	d = r.Launch()
	d.AwaitStatus("capture goes on after a restart", func(s harness.Status) bool { return s.State == "failed" && s.Cut > status.Cut })
	proxy.Play(nil)
	d.AwaitStatus("it has recovered", func(s harness.Status) bool { return s.Healthy && s.Table("app.t").Changes == 3 })
	p.Equal(s)
}

func TestVerifyOnABigQueryStandbyRefuses(t *testing.T) {
	t.Parallel()
	s, p := harness.MySQL(t, true), google.NewProject(t)
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	leader := p.Replica(s)
	leader.Sync()
	leader.Start()
	standby := leader.Beside(s)
	standby.Launch().AwaitOwnState("standby")
	o := standby.Try("verify")
	if harness.Contains(t, o.Stderr, "is a standby"); o.Code != 1 {
		t.Errorf("verify exited %d", o.Code)
	}
}
