package merger_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	rest "google.golang.org/api/bigquery/v2"

	"millrace/change"
	"millrace/change/row"
	"millrace/internal/cloudtest"
	"millrace/merger/state"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/bigquery"
)

// In these tests the proxy enforces rules of BigQuery's that the emulator lacks.

func refuseSQL(part, reason, message string) cloudtest.Hook {
	return failJobs(func(c *call) bool { return strings.Contains(c.SQL(), part) }, reason, message)
}

// trouble is why the table is stopped, or why the merge has failed.
func (r *rig) trouble(t *change.Table) string {
	m := r.merger()
	if err := m.Drain(r.Context()); err != nil {
		return err.Error()
	} else if table := m.Ledger().Tables[t.Name]; table != nil && table.Stopped != nil {
		return table.Stopped.Cause
	}
	return ""
}

func TestTimeIsNotClusteredOn(t *testing.T) {
	r := newBigQuery(t)
	r.proxy.Play(refuseSQL("CLUSTER BY `k`, `v`", "invalidQuery", "CLUSTER BY expression must be groupable, but type is TIME"))
	a := pair("a", change.Time, 0, 1)
	r.start(a)
	r.log(a, change.Insert, 1, 0)
	r.cut()
	r.drain()
	r.expect("SELECT k FROM replica.a", "1")
}

// failAfter runs a script up to the end of its first statement with some text, and then has it fail as it may for no reason.
func (r *rig) failAfter(part string) {
	var id atomic.Pointer[string]
	r.proxy.Play(func(c *call, next forward) *reply {
		if before, after, found := strings.Cut(c.SQL(), part); found && id.CompareAndSwap(nil, &c.Job.JobReference.JobId) {
			rest, _, _ := strings.Cut(after, ";\n")
			c.Rewrite(c.SQL(), before+part+rest+";\nASSERT FALSE")
		}
		answer, job := next(), new(rest.Job)
		if json.Unmarshal(answer.Data, job) == nil && job.Status != nil && job.Status.ErrorResult != nil && job.JobReference.JobId == *id.Load() {
			job.Status.ErrorResult.Reason = "backendError"
			return cloudtest.Success(job)
		}
		return answer
	})
	m := r.merger()
	if err := m.Drain(r.Context()); id.Load() == nil {
		r.Fatalf("no script has %s", part)
	} else if err != nil {
		must(r.T, m.Drain(r.Context()))
	}
}

func TestScriptThatHasRenamedIsNotSentAgain(t *testing.T) {
	r := newBigQuery(t)
	a, renamed := pair("a", change.Int32, 0), pair("a", change.Int32, 0)
	renamed.Columns[1].Name = "w"
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	r.drain()
	r.alter(a, renamed, change.Unmoved(2)...)
	r.log(renamed, change.Insert, 2, 2)
	r.cut()
	r.failAfter(r.options.Names.ReplicaDataset + "`.`a` RENAME COLUMN")
	r.expect("SELECT k, w FROM replica.a", "1:1 2:2")
}

func TestReplacementThatFailsKeepsDeletedRows(t *testing.T) {
	r := newBigQuery(t)
	r.options.Mode = func(change.Name) state.Mode { return state.SoftDelete }
	a, renamed := pair("a", change.Int32, 0), pair("a", change.Int32, 0)
	renamed.Columns[0].Name = "id" // which the table is clustered on
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.log(a, change.Delete, 1, 1)
	r.cut()
	r.drain()
	r.alter(a, renamed, change.Unmoved(2)...)
	r.log(renamed, change.Insert, 2, 2)
	r.cut()
	r.failAfter("DROP TABLE IF EXISTS `" + r.options.Names.ReplicaDataset + "`.`a`")
	r.expect("SELECT id, _metadata_deleted FROM replica.a", "1:true 2:false")
}

func TestRefusalsNameTheirFixes(t *testing.T) {
	for fix, refusal := range map[string][2]string{
		"a coarser unit":            {"invalidQuery", "Too many partitions produced by query, allowed 4000, query produces at least 4100 partitions"},
		"categoryFineGrainedReader": {"accessDenied", "Access Denied: BigQuery BigQuery: User has neither fine-grained reader nor masked get permission to get data protected by policy tag"},
	} {
		t.Run(fix, func(t *testing.T) {
			r := newBigQuery(t)
			a := pair("a", change.Int32, 0)
			r.proxy.Play(refuseSQL("`.`a`", refusal[0], refusal[1]))
			r.start(a)
			r.log(a, change.Insert, 1, 1)
			r.cut()
			if trouble := r.trouble(a); !strings.Contains(trouble, fix) {
				t.Errorf("the trouble is %q", trouble)
			}
		})
	}
}

func TestJSONThatBigQueryCannotParseIsALetter(t *testing.T) {
	r := newBigQuery(t)
	r.big.JSON = true
	r.proxy.Play(func(c *call, next forward) *reply {
		if !r.cloud.Real() {
			c.Rewrite("wide_number_mode => 'round'", "'round'")
		}
		return next()
	})
	a, inKey := pair("a", change.JSON, 0), pair("b", change.JSON, 1)
	r.start(a, inKey)
	r.log(a, change.Insert, 1, `{"n": "1e400", "m": 1e300}`)
	r.log(a, change.Insert, 2, `{"n": 1e400}`)
	r.log(a, change.Insert, 3, strings.Repeat("[", 501)+strings.Repeat("]", 501))
	r.log(inKey, change.Insert, 1, `{}`)
	r.cut()
	r.letters(a, 2)
	r.expect("SELECT k FROM replica.a UNION ALL SELECT k FROM replica.b", "1 1")
	if kind := r.metadata(r.options.Names.ReplicaDataset, "b").Schema[1].Type; kind != "STRING" {
		t.Errorf("a key has the type %s, which has no equality", kind)
	}
}

func TestLargeResultIsReadThroughATable(t *testing.T) {
	r := newBigQuery(t)
	a := pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	replica := r.drain().Tables[a.Name].Replica
	w := r.warehouse()
	_, err := w.Entries(t.Context())
	must(t, err)
	r.proxy.Play(failJobs(func(c *call) bool { return c.Job.Configuration.Query.DestinationTable == nil }, "responseTooLarge", "Response too large to return"))
	rows := 0
	query := warehouse.Query{Table: replica, Columns: []warehouse.Column{{Name: "k", Type: a.Columns[0].Type}}, Bare: true}
	must(t, w.Scan(t.Context(), query, func(b *row.Batch) error { rows += b.Rows; return nil }))
	if rows != 1 {
		t.Errorf("it has read %d rows", rows)
	}
}

func TestTableInAMissingDatasetMayBeDenied(t *testing.T) {
	r := newBigQuery(t)
	var made sync.Map
	r.proxy.Play(func(c *call, next forward) *reply {
		_, path, _ := strings.Cut(c.URL.Path, "/datasets/")
		dataset, table, _ := strings.Cut(path, "/tables/")
		if _, there := made.Load(dataset); table != "" && !there {
			return cloudtest.Failure(http.StatusForbidden, "accessDenied", "Permission bigquery.tables.get denied on table (or it may not exist)")
		} else if created := new(rest.Dataset); strings.HasSuffix(c.URL.Path, "/datasets") && json.Unmarshal(c.Data, created) == nil {
			made.Store(created.DatasetReference.DatasetId, true)
		}
		return next()
	})
	a := pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	r.drain()
	r.expect("SELECT k FROM replica.a", "1")
}

// Each MERGE is billed a table of 100 GiB, as one of scattered keys is. Five use up what can be saved of a day's budget.
func TestDefaultBudgetSlowsCostlyMerges(t *testing.T) {
	r := newBigQuery(t)
	r.big.Daily.Bytes = bigquery.DailyBytes
	mergesTables := regexp.MustCompile(`_commit_1of1_\d+_1_`) // a batch's other two commits only store its progress
	r.proxy.Play(func(_ *call, next forward) *reply {
		answer, job := next(), new(rest.Job)
		if json.Unmarshal(answer.Data, job) == nil && job.Status != nil && mergesTables.MatchString(job.JobReference.JobId) {
			job.Statistics = &rest.JobStatistics{Query: &rest.JobStatistics2{TotalBytesBilled: 100 << 30}}
			return cloudtest.Success(job)
		}
		return answer
	})
	a, m := pair("a", change.Int32, 0), r.merger()
	r.start(a)
	for k := range 5 {
		r.log(a, change.Insert, k, 1)
		r.cut()
		must(t, m.Drain(t.Context()))
	}
	r.log(a, change.Insert, 5, 1)
	r.cut()
	brief, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if err := m.Drain(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("after 500 GiB the next merge gives %v", err)
	}
}

func TestLoadThatAlwaysFailsMakesNoLetters(t *testing.T) {
	r := newBigQuery(t)
	a := pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	r.proxy.Play(failJobs(func(c *call) bool { return c.Job.Configuration.Load != nil }, "invalid", "Invalid field name"))
	if trouble := r.trouble(a); !strings.Contains(trouble, "Invalid field name") {
		t.Errorf("the trouble is %q", trouble)
	}
}

func TestScratchTablesExpire(t *testing.T) {
	r := newBigQuery(t)
	var expiring atomic.Bool
	r.proxy.Play(func(c *call, next forward) *reply {
		if strings.Contains(c.URL.Path, "/_millrace_load_") && strings.Contains(string(c.Data), "expirationTime") {
			expiring.Store(true)
		}
		return next()
	})
	a := pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	if r.drain(); !expiring.Load() {
		t.Error("no scratch table was given an expiry")
	}
}
