package faults_test

import (
	"testing"
	"time"

	"millrace/e2e/harness"
)

func TestAStopWhileConnectingIsClean(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]harness.Source{"mysql": harness.MySQL(t, true), "postgres": harness.Postgres(t)} {
		s.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := harness.NewReplica(t, s)
			r.Sync()
			for i := range 12 {
				d := r.Launch()
				d.AwaitContact()
				time.Sleep(time.Duration(i*i) * time.Millisecond)
				d.Stop()
			}
			r.Sync()
			r.Equal(s, "SELECT id FROM app.t")
		})
	}
}
