package merger_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	bq "cloud.google.com/go/bigquery"
	rest "google.golang.org/api/bigquery/v2"

	"millrace/change"
	"millrace/internal/cloudtest"
	"millrace/merger/warehouse/bigquery"
)

func (r *rig) metadata(dataset, table string) *bq.TableMetadata {
	client, err := r.cloud.BigQueryClient(r.Context())
	must(r.T, err)
	defer client.Close()
	meta, err := client.Dataset(dataset).Table(table).Metadata(r.Context())
	must(r.T, err)
	return meta
}

// sent drains, and returns the SQL of that, and how many loads it made.
func (r *rig) sent() (sql string, loads int) {
	var mu sync.Mutex
	r.proxy.Play(func(c *call, next forward) *reply {
		mu.Lock()
		if sql += c.SQL(); c.Job != nil && c.Job.Configuration.Load != nil {
			loads++
		}
		mu.Unlock()
		return next()
	})
	r.drain()
	r.proxy.Play(nil)
	return sql, loads
}

func TestOnlyBusyTablesAreMergedWithinTheirBounds(t *testing.T) {
	r := newBigQuery(t)
	busy, idle := pair("busy", change.Text, 0, 1), pair("idle", change.Int32, 0)
	r.start(busy, idle)
	r.log(busy, change.Insert, 7, "it's")
	r.cut()
	r.drain()
	for k, v := range map[int]string{5: "a\\\n", 7: "it's", 9: "b"} {
		r.log(busy, change.UpdateInsert, k, v)
		r.cut()
	}
	sql, loads := r.sent()
	if loads != 1 || strings.Count(sql, "MERGE") != 1 || strings.Contains(sql, "idle") ||
		!strings.Contains(sql, "r.`k` BETWEEN 5 AND 9") || !strings.Contains(sql, "r.`v` BETWEEN 'a\\\\\\U0000000A' AND 'it\\'s'") {
		t.Errorf("%d loads, and %s", loads, sql)
	}
	r.expect("SELECT k, LENGTH(v) FROM replica.busy", "5:3 7:4 9:1")

	names := r.options.Names
	staging, replica := r.metadata(names.StagingDataset, "busy"), r.metadata(names.ReplicaDataset, "busy")
	if staging.TimePartitioning.Type != bq.DayPartitioningType || fmt.Sprint(replica.Clustering.Fields) != "[k v]" {
		t.Errorf("staging has %+v, and the replica %+v", staging.TimePartitioning, replica.Clustering)
	}
}

func TestRowMovesBetweenPartitions(t *testing.T) {
	const day = 24 * time.Hour / time.Microsecond
	r := newBigQuery(t)
	design := bigquery.Design{Partition: "V", Unit: "MONTH"}
	r.big.Design = func(change.Name) bigquery.Design { return design }
	a := pair("a", change.DateTime, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 0)
	r.log(a, change.Insert, 2, nil)
	r.log(a, change.Insert, 3, int64(100*day))
	r.cut()
	r.drain()
	r.log(a, change.UpdateInsert, 1, int64(400*day))
	r.log(a, change.UpdateInsert, 2, int64(400*day))
	r.log(a, change.Delete, 3, int64(100*day))
	r.cut()
	if sql, _ := r.sent(); !strings.Contains(sql, "DATE(r.`v`) IN UNNEST(") {
		t.Errorf("no partition is left out of %s", sql)
	}
	r.expect("SELECT k, DATE(v) FROM replica.a", "1:1971-02-05 2:1971-02-05")

	// Another design takes effect with the next backfill.
	design = bigquery.Design{Cluster: []string{"v", "missing"}}
	r.backfill(a, r.event(a, change.BackfillBegun), 4, 0)
	r.event(a, change.BackfillDone)
	r.cut()
	r.drain()
	r.expect("SELECT k FROM replica.a", "4")
	if meta := r.metadata(r.options.Names.ReplicaDataset, "a"); meta.TimePartitioning != nil || fmt.Sprint(meta.Clustering.Fields) != "[v]" {
		t.Errorf("the replica has %+v and %+v", meta.TimePartitioning, meta.Clustering)
	}
}

func TestJSONOnRequest(t *testing.T) {
	r := newBigQuery(t)
	r.big.JSON = true
	r.proxy.Play(func(c *call, next forward) *reply {
		if !r.cloud.Real() { // the emulator loses a named argument within a MERGE
			c.Rewrite("wide_number_mode => 'round'", "'round'")
		}
		return next()
	})
	keyed, keyless := pair("a", change.JSON, 0), pair("b", change.JSON)
	r.start(keyed, keyless)
	r.log(keyless, change.Insert, 1, `{"n": 1}`)
	r.cut()
	r.drain()
	r.log(keyed, change.Insert, 1, `{"n": 67.174118}`)
	r.log(keyless, change.Delete, 1, `{"n": 1}`)
	r.log(keyless, change.Insert, 1, `{"n": 2}`)
	r.cut()
	r.drain()
	r.expect("SELECT JSON_VALUE(v.n) FROM replica.a UNION ALL SELECT JSON_VALUE(v.n) FROM replica.b", "2 67.174118")
	r.expect("SELECT v FROM staging.a", `{"n": 67.174118}`)
}

func TestRowsOverTheLimitsAreDeliveredOrDeadLettered(t *testing.T) {
	r := newBigQueryEvenIfShort(t)
	a := pair("a", change.Text, 0)
	r.start(a)
	for k, v := range []string{"small", strings.Repeat("é", 9e6), strings.Repeat("x", 51e6), strings.Repeat("\x01", 17e6), "small"} {
		r.log(a, change.Insert, k, v)
	}
	r.cut()
	open, _ := r.letters(a, 2)
	r.expect("SELECT k, LENGTH(v) FROM replica.a", "0:5 1:9000000 4:5")
	for i, cause := range []string{"the row takes 51 MB, and the warehouse's limit is 50 MB", "as JSON the row takes 102 MB"} {
		if record, err := r.options.Queue.Read(t.Context(), open[i].ID); err != nil || len(record) < 51e6 || !strings.Contains(open[i].Cause, cause) {
			t.Errorf("the letter %+v has a record of %d bytes, %v", open[i], len(record), err)
		}
	}
}

func TestTableOfSomeoneElseIsLeftAlone(t *testing.T) {
	r := newBigQuery(t)
	r.query("CREATE SCHEMA " + r.options.Names.ReplicaDataset)
	r.query("CREATE TABLE replica.a AS SELECT 'mine' AS k")
	r.start(pair("a", change.Int32, 0))
	r.cut()
	r.drainWithout("a", "was not made by this stream")
	r.expect("SELECT k FROM replica.a", "mine")
	r.query("DROP TABLE replica.a")
	r.drain()
	r.expect("SELECT count(*) FROM replica.a", "0")
}

func TestReplicaKeepsItsPolicies(t *testing.T) {
	r := newBigQuery(t)
	a, other := pair("a", change.Int32, 0), pair("a", change.Text, 0)
	r.start(a)
	r.cut()
	r.drain()
	r.proxy.Play(func(c *call, next forward) *reply {
		answer, job := next(), new(rest.Job)
		if strings.Contains(c.URL.Path, "_policies_") && json.Unmarshal(answer.Data, job) == nil {
			job.Statistics.RowLevelSecurityStatistics = &rest.RowLevelSecurityStatistics{RowLevelSecurityApplied: true}
			return cloudtest.Success(job)
		}
		return answer
	})
	other.Columns[1].Name = "w"
	r.backfill(other, r.event(other, change.SchemaChanged, change.BackfillBegun), 1, "new")
	r.event(other, change.BackfillDone)
	r.cut()
	r.drain()
	r.expect("SELECT k, w FROM replica.a", "1:new")
	r.expect("SELECT column_name FROM replica.INFORMATION_SCHEMA.COLUMNS WHERE LENGTH(column_name) = 1", "k w")

	retyped := pair("a", change.Int32, 0)
	retyped.Columns[1].Name = "w"
	r.event(retyped, change.SchemaChanged, change.BackfillBegun, change.BackfillDone)
	r.cut()
	r.drainWithout("a", "row access policies")
	r.expect("SELECT k, w FROM replica.a", "1:new")
}
