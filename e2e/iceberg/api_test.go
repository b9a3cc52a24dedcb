package iceberg_test

import (
	"fmt"
	"testing"

	"millrace/e2e/harness"
	"millrace/internal/laketest"
)

func TestStreamFromTheAPI(t *testing.T) {
	t.Parallel()
	db, bucket := harness.MySQL(t, true), newBucket(t)
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	s := harness.ServeWith(t, store(t).Env(), "--iceberg-location="+bucket+"/lake")
	s.CreateProfiles(db)
	s.OK("POST", "/connectionProfiles?connectionProfileId=s3", fmt.Sprintf(`{"gcsProfile": {"bucket": %q}}`, bucket))
	const stream = `{"state": "RUNNING", "backfillAll": {}, "labels": {"millrace-warehouse": %q},
		"sourceConfig": {"sourceConnectionProfile": "db", "mysqlSourceConfig": {}},
		"destinationConfig": {"destinationConnectionProfile": "s3", "gcsDestinationConfig": {"fileRotationInterval": "0.2s"}}}`
	_, refusal := s.Call("POST", "/v1/"+harness.Parent+"/streams?streamId=a", fmt.Sprintf(stream, "postgres://elsewhere"))
	harness.Contains(t, refusal, "may only be iceberg")
	s.OK("POST", "/streams?streamId=a", fmt.Sprintf(stream, "iceberg"))
	db.Exec("INSERT INTO t VALUES (2)")
	s.Await("the rows are in the replica", func() bool {
		rows, err := read(t, "duckdb", laketest.Lake{Location: bucket + "/lake"}, "SELECT sum(id) FROM app.t")
		return err == nil && rows[0][0] == "3"
	})
	s.Stop()
}
