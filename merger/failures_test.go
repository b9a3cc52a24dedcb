package merger_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/api/bigquery/v2"

	"millrace/change"
	"millrace/internal/cloudtest"
)

type (
	call    = cloudtest.Call
	reply   = cloudtest.Reply
	forward = func() *reply
)

// first reports whether a key is new.
type first struct{ sync.Map }

func (f *first) time(key string) bool {
	_, seen := f.LoadOrStore(key, true)
	return !seen
}

var attemptNumber = regexp.MustCompile(`_\d+$`)

// failJobs makes some jobs end with an error, without running them. Their ids are spent.
func failJobs(fails func(*call) bool, reason, message string) cloudtest.Hook {
	var failed sync.Map
	return func(c *call, next forward) *reply {
		if job, ok := failed.Load(path.Base(c.URL.Path)); ok {
			return cloudtest.Success(job.(*bigquery.Job))
		} else if c.Job == nil {
			return next()
		}
		id := c.Job.JobReference.JobId
		if _, ok := failed.Load(id); ok {
			return cloudtest.Failure(http.StatusConflict, "duplicate", "Already Exists: Job "+id)
		} else if !fails(c) {
			return next()
		}
		c.Job.Status = &bigquery.JobStatus{State: "DONE", ErrorResult: &bigquery.ErrorProto{Reason: reason, Message: message}}
		failed.Store(id, c.Job)
		return cloudtest.Success(&bigquery.Job{JobReference: c.Job.JobReference, Configuration: c.Job.Configuration, Status: &bigquery.JobStatus{State: "RUNNING"}})
	}
}

// Each failure meets every job of a batch, or every kind of call.
func TestDocumentedFailures(t *testing.T) {
	t.Parallel()
	kinds := regexp.MustCompile(`/(datasets|tables|jobs|queries)/[^/]+`)
	for name, play := range map[string]func(fresh func(string) bool) cloudtest.Hook{
		"rate limit": func(fresh func(string) bool) cloudtest.Hook {
			return func(c *call, next forward) *reply {
				if fresh(c.Method + kinds.ReplaceAllString(c.URL.Path, "/$1/")) {
					return cloudtest.Failure(http.StatusForbidden, "rateLimitExceeded", "Exceeded rate limits")
				}
				return next()
			}
		},
		"duplicate": func(fresh func(string) bool) cloudtest.Hook {
			return func(c *call, next forward) *reply {
				if c.Job != nil && fresh(c.Job.JobReference.JobId) {
					next()
				}
				return next()
			}
		},
		"lost reply": func(fresh func(string) bool) cloudtest.Hook {
			return func(c *call, next forward) *reply {
				if answer := next(); c.Job == nil || !fresh(c.Job.JobReference.JobId) {
					return answer
				}
				return nil
			}
		},
		"job that ends with an error": func(fresh func(string) bool) cloudtest.Hook {
			return failJobs(func(c *call) bool { return fresh(attemptNumber.ReplaceAllString(c.Job.JobReference.JobId, "")) }, "backendError", "Error encountered during execution")
		},
		"serialisation conflict": func(fresh func(string) bool) cloudtest.Hook {
			return failJobs(func(c *call) bool {
				return strings.Contains(c.SQL(), "TRANSACTION") && fresh(attemptNumber.ReplaceAllString(c.Job.JobReference.JobId, ""))
			}, "invalidQuery", "Could not serialize access to table due to concurrent update")
		},
		"paged results": func(fresh func(string) bool) cloudtest.Hook {
			return func(c *call, next forward) *reply {
				if query := c.URL.Query(); c.Method == http.MethodGet && query.Get("maxResults") != "0" {
					query.Set("maxResults", "1")
					if c.URL.RawQuery = query.Encode(); query.Has("pageToken") {
						fresh(c.URL.Path)
					}
				}
				return next()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newBigQueryEvenIfShort(t)
			keyed, keyless := pair("a", change.Int32, 0), pair("b", change.Int32)
			r.start(keyed, keyless)
			r.log(keyed, change.Insert, 1, 1)
			r.cut()
			r.drain()

			var seen first
			var played atomic.Int32
			r.proxy.Play(play(func(key string) bool {
				fresh := seen.time(key)
				if fresh {
					played.Add(1)
				}
				return fresh
			}))
			r.log(keyed, change.UpdateInsert, 1, 2)
			r.log(keyless, change.Insert, 3, 3)
			r.cut()
			if l := r.drain(); l.Letters() > 0 || l.Cut != 2 || played.Load() < 2 {
				t.Errorf("after %d failures the ledger is %+v", played.Load(), l)
			}
			r.expect("SELECT k, v FROM replica.a UNION ALL SELECT k, v FROM replica.b", "1:2 3:3")
			r.expect("SELECT v FROM staging.a UNION ALL SELECT v FROM staging.b", "1 2 3")
			r.expectNoScratch()
		})
	}
}

func (r *rig) expectNoScratch() {
	r.Helper()
	r.expect("SELECT table_name FROM staging.INFORMATION_SCHEMA.TABLES WHERE table_name LIKE '%millrace%' AND table_name NOT LIKE '%ledger%'", "")
}

// The merger dies with its commit on the way, which arrives only once another has gone further.
func TestLateCommitChangesNothing(t *testing.T) {
	r := newBigQueryEvenIfShort(t)
	b := pair("b", change.Int32)
	r.start(b)
	r.log(b, change.Insert, 1, 1)
	r.cut()
	dying, die := context.WithCancel(t.Context())
	late := make(chan forward, 1)
	r.proxy.Play(func(c *call, next forward) *reply {
		if !strings.Contains(c.SQL(), "CREATE OR REPLACE") {
			return next()
		}
		die()
		late <- next
		return nil
	})
	if err := r.merger().Drain(dying); !errors.Is(err, context.Canceled) {
		t.Fatalf("the merge gave %v", err)
	}
	r.proxy.Play(nil)
	r.log(b, change.Insert, 2, 2)
	r.cut()
	r.drain()
	if answer := (<-late)(); answer.Status != http.StatusConflict {
		t.Errorf("the late job was answered with %d", answer.Status)
	}
	r.expect("SELECT k FROM replica.b UNION ALL SELECT k FROM staging.b", "1 1 2 2")
}

func TestOutageIsNoDeadLetter(t *testing.T) {
	r := newBigQuery(t)
	a := pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	r.proxy.Play(failJobs(func(c *call) bool { return c.Job.Configuration.Load != nil }, "internalError", "An internal error occurred"))
	brief, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	m := r.merger()
	if err := m.Drain(brief); err == nil || change.IsProblem(err) || !strings.Contains(err.Error(), "internalError") {
		t.Errorf("the merge gave %v", err)
	}
	r.proxy.Play(nil)
	r.letters(a, 0)
	r.expect("SELECT k FROM replica.a", "1")
}

func TestFileThatBigQueryRefusesIsFound(t *testing.T) {
	r := newBigQuery(t)
	a := pair("a", change.Text, 0)
	r.start(a)
	for k, v := range []string{"a", "b", "POISON", "d", "e"} {
		r.log(a, change.Insert, k, v)
		r.cut()
	}
	r.proxy.Play(failJobs(func(c *call) bool { return bytes.Contains(c.Data, []byte("POISON")) }, "invalid", "Error while reading data"))
	open, _ := r.letters(a, 1)
	if l := open[0]; l.Cut != 3 || !strings.Contains(l.Cause, "Error while reading data") {
		t.Errorf("the letter is %+v", l)
	}
	r.expect("SELECT v FROM replica.a", "a b d e")
	r.expectNoScratch()
	r.proxy.Play(nil)
	r.now = r.now.Add(r.options.RetryInterval)
	r.letters(a, 0)
	r.expect("SELECT v FROM replica.a", "POISON a b d e")
}

func TestDenialNamesTheRole(t *testing.T) {
	r := newBigQuery(t)
	r.start(pair("a", change.Int32, 0))
	r.cut()
	r.proxy.Play(func(c *call, next forward) *reply {
		if c.Job != nil {
			return cloudtest.Failure(http.StatusForbidden, "accessDenied", "Access Denied: User does not have bigquery.jobs.create permission")
		}
		return next()
	})
	if err := r.merger().Drain(t.Context()); !change.IsProblem(err) || !strings.Contains(err.Error(), "roles/bigquery.jobUser") {
		t.Errorf("the merge gave %v", err)
	}
}

func TestRestoredWarehouseIsMergedAgain(t *testing.T) {
	r := newBigQuery(t)
	b := pair("b", change.Int32)
	r.start(b)
	r.log(b, change.Insert, 1, 1)
	r.cut()
	r.drain()
	ledger := "staging." + r.query("SELECT table_name FROM staging.INFORMATION_SCHEMA.TABLES WHERE table_name LIKE '%ledger%'")
	r.query("CREATE TABLE replica.backup AS SELECT * FROM " + ledger)
	r.log(b, change.Insert, 2, 2)
	r.cut()
	r.drain()
	r.query("DELETE FROM replica.b WHERE k = 2; DELETE FROM staging.b WHERE k = 2; DELETE FROM " + ledger + " WHERE TRUE; INSERT INTO " + ledger + " SELECT * FROM replica.backup")
	r.drain()
	r.expect("SELECT k FROM replica.b UNION ALL SELECT k FROM staging.b", "1 1 2 2")
}

// The first script fails within its transaction, after it has made the table.
func TestDroppedReplicaIsRestoredOnce(t *testing.T) {
	r := newBigQuery(t)
	b := pair("b", change.Int32)
	r.start(b)
	for range 3 {
		r.log(b, change.Insert, 1, 1)
	}
	r.cut()
	r.drain()
	r.query("DROP TABLE replica.b")
	r.log(b, change.Delete, 1, 1)
	r.cut()
	r.proxy.Play(func(c *call, next forward) *reply {
		if strings.Contains(c.SQL(), "CREATE OR REPLACE") {
			c.Rewrite("COMMIT TRANSACTION", "ASSERT FALSE")
		}
		return next()
	})
	if !r.drain().HasStopped() {
		t.Fatal("the script did not fail")
	}
	r.proxy.Play(nil)
	r.drain()
	r.expect("SELECT k FROM replica.b", "1 1")
}

func TestColumnThatCannotBeAddedAgainCostsANewTable(t *testing.T) {
	r := newBigQuery(t)
	a, other := pair("a", change.Int32, 0), pair("a", change.Int32, 0)
	other.Columns[1].Name = "w"
	r.start(a)
	r.cut()
	r.drain()
	r.backfill(other, r.event(other, change.SchemaChanged, change.BackfillBegun), 1, 2)
	r.event(other, change.BackfillDone)
	r.cut()
	r.proxy.Play(failJobs(func(c *call) bool { return strings.Contains(c.SQL(), "ADD COLUMN") }, "invalidQuery", "Column `w` was recently deleted in the table `a`"))
	r.drain()
	r.expect("SELECT k, w FROM replica.a", "1:2")
}

func TestNewBudgetEndsAWait(t *testing.T) {
	r := newBigQuery(t)
	a := pair("a", change.Int32, 0)
	r.start(a)
	r.log(a, change.Insert, 1, 1)
	r.cut()
	r.big.Daily.Loads = 1
	if wait := r.drain().NotBefore.Sub(r.now); wait < 20*time.Hour {
		t.Errorf("a day's loads make a wait of %v", wait)
	}
	r.log(a, change.Insert, 2, 2)
	r.cut()
	brief, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	if err := r.merger().Drain(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("after a restart the merge gave %v", err)
	}
	r.big.Daily.Loads = 1000
	r.drain()
	r.expect("SELECT k FROM replica.a", "1 2")
}
