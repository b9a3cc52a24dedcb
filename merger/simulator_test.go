package merger_test

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	rest "google.golang.org/api/bigquery/v2"

	"millrace/internal/cloudtest"
)

// How long the simulated BigQuery takes, and what it bills. Each replica has 1 GiB, and no MERGE is pruned.
const (
	callTime      = 100 * time.Millisecond
	loadTime      = 8 * time.Second
	statementTime = 2 * time.Second
	leastBilled   = 10 << 20
	replicaSize   = 1 << 30
)

// simulator is a BigQuery that runs no SQL. It keeps the ledger and the list of
// tables, and notes each use of a quota.
type simulator struct {
	mu     sync.Mutex
	tables map[string]*rest.Table
	jobs   map[string]*simulatedJob
	ledger map[string][]string
	// uses holds, by quota and by what it attaches to, when it was used and how much.
	uses map[[2]string][]use
	// transactions are the tables that each has changed.
	transactions [][]string
	// trouble, if set, gives the reason for which a load fails, or none.
	trouble func() string
}

type use struct {
	at     time.Time
	amount int64
}

type simulatedJob struct {
	*rest.Job
	end     time.Time
	failure *rest.ErrorProto
}

func (s *simulator) use(quota, of string, at time.Time, amount int64) {
	s.uses[[2]string{quota, of}] = append(s.uses[[2]string{quota, of}], use{at, amount})
}

// hold notes the use of something for a while.
func (s *simulator) hold(quota, of string, from, to time.Time) {
	s.use(quota, of, from, 1)
	s.use(quota, of, to, -1)
}

// peak is the most of a quota that any one thing used within a period. With no
// period it is the most at one time, and with the shortest it is the largest single use.
func (s *simulator) peak(quota string, period time.Duration) (peak int64) {
	for key, uses := range s.uses {
		if key[0] != quota {
			continue
		}
		slices.SortStableFunc(uses, func(a, b use) int { return a.at.Compare(b.at) })
		sum, oldest := int64(0), 0
		for _, u := range uses {
			for sum += u.amount; period > 0 && u.at.Sub(uses[oldest].at) >= period; oldest++ {
				sum -= uses[oldest].amount
			}
			peak = max(peak, sum)
		}
	}
	return peak
}

func (s *simulator) RoundTrip(r *http.Request) (*http.Response, error) {
	c, err := cloudtest.ReadCall(r)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	answer := s.answer(c)
	s.mu.Unlock()
	time.Sleep(callTime)
	return &http.Response{StatusCode: answer.Status, Body: io.NopCloser(bytes.NewReader(answer.Data)), Header: http.Header{}, Request: r}, nil
}

func (s *simulator) answer(c *call) *reply {
	_, path, _ := strings.Cut(c.URL.Path, "/projects/p/")
	parts, now := append(strings.Split(path, "/"), "", "", "", ""), time.Now()
	method := c.Method + " " + parts[0] + " " + parts[2] + " " + strconv.Itoa(len(parts))
	s.use("calls of a method", method, now, 1)
	s.hold("calls at once", "", now, now.Add(callTime))
	missing := cloudtest.Failure(http.StatusNotFound, "notFound", "Not found")

	switch name := parts[1] + "." + parts[3]; {
	case c.Job != nil:
		if s.jobs[c.Job.JobReference.JobId] != nil {
			return cloudtest.Failure(http.StatusConflict, "duplicate", "Already Exists")
		}
		s.jobs[c.Job.JobReference.JobId] = s.start(c)
		return s.jobs[c.Job.JobReference.JobId].reply()
	case parts[0] == "jobs" && s.jobs[parts[1]] != nil:
		return s.jobs[parts[1]].reply()
	case parts[0] == "queries":
		return s.ledgerRows()
	case parts[0] == "datasets" && parts[2] == "":
		return cloudtest.Success(&rest.Dataset{Location: "US", DatasetReference: &rest.DatasetReference{}})
	case parts[2] == "tables" && c.Method == http.MethodPost:
		table := new(rest.Table)
		if json.Unmarshal(c.Data, table) != nil {
			return missing
		}
		s.use("new tables", "", now, 1)
		return cloudtest.Success(s.create(parts[1]+"."+table.TableReference.TableId, table, now))
	case parts[2] == "tables" && parts[3] == "":
		list := new(rest.TableList)
		for name, table := range s.tables {
			if strings.HasPrefix(name, parts[1]+".") {
				list.Tables = append(list.Tables, &rest.TableListTables{TableReference: table.TableReference})
			}
		}
		return cloudtest.Success(list)
	case s.tables[name] == nil:
		return missing
	case c.Method == http.MethodDelete:
		delete(s.tables, name)
		return &reply{Status: http.StatusNoContent}
	default:
		return cloudtest.Success(s.tables[name])
	}
}

func (s *simulator) create(name string, table *rest.Table, at time.Time) *rest.Table {
	dataset, id, _ := strings.Cut(name, ".")
	table.Location, table.TableReference = "US", &rest.TableReference{DatasetId: dataset, TableId: id}
	s.tables[name] = table
	s.use("updates of a table", name, at, 1)
	return table
}

func (j *simulatedJob) reply() *reply {
	if j.Status = (&rest.JobStatus{State: "RUNNING"}); !time.Now().Before(j.end) {
		j.Status = &rest.JobStatus{State: "DONE", ErrorResult: j.failure}
	}
	return cloudtest.Success(j.Job)
}

func (s *simulator) ledgerRows() *reply {
	result := &rest.GetQueryResultsResponse{JobComplete: true, TotalRows: uint64(len(s.ledger)), Schema: &rest.TableSchema{Fields: []*rest.TableFieldSchema{
		{Name: "name", Type: "STRING"}, {Name: "revision", Type: "INTEGER"}, {Name: "state", Type: "STRING"},
	}}}
	for _, row := range s.ledger {
		result.Rows = append(result.Rows, &rest.TableRow{F: []*rest.TableCell{{V: row[0]}, {V: row[1]}, {V: row[2]}}})
	}
	return cloudtest.Success(result)
}

func (s *simulator) start(c *call) *simulatedJob {
	now, id := time.Now(), c.Job.JobReference.JobId
	j := &simulatedJob{Job: &rest.Job{JobReference: c.Job.JobReference, Configuration: &rest.JobConfiguration{}}, end: now.Add(loadTime)}
	s.use("request size", id, now, int64(len(c.Data)))
	if load := c.Job.Configuration.Load; load != nil {
		name := load.DestinationTable.DatasetId + "." + load.DestinationTable.TableId
		s.use("loads", "", now, 1)
		s.use("loads of a table", name, now, 1)
		if reason := s.trouble(); reason != "" {
			j.failure = &rest.ErrorProto{Reason: reason}
		} else {
			s.create(name, new(rest.Table), j.end)
		}
	} else {
		j.Configuration.Query = new(rest.JobConfigurationQuery)
		s.run(c, j)
		s.hold("queries at once", "", now, j.end)
	}
	s.hold("jobs at once", "", now, j.end)
	return j
}

var (
	tableInSQL = regexp.MustCompile("`(\\w+)`\\.`(\\w+)`")
	labelInSQL = regexp.MustCompile(`\('millrace', '([\w-]+)'\)`)
)

func (s *simulator) run(c *call, j *simulatedJob) {
	at, id, billed := time.Now(), c.Job.JobReference.JobId, int64(0)
	changed, referenced := map[string]time.Time{}, map[string]bool{}
	for statement := range strings.SplitSeq(c.SQL(), ";\n") {
		at = at.Add(statementTime)
		var names []string
		for _, match := range tableInSQL.FindAllStringSubmatch(statement, -1) {
			if name := match[1] + "." + match[2]; !slices.Contains(names, name) {
				names, referenced[name], billed = append(names, name), true, billed+leastBilled
			}
		}
		switch verb, _, _ := strings.Cut(statement, " "); verb {
		case "CREATE":
			s.create(names[0], &rest.Table{Labels: map[string]string{"millrace": labelInSQL.FindStringSubmatch(statement)[1]}}, at)
		case "MERGE", "DELETE", "TRUNCATE":
			if s.hold("mutations of a table at once", names[0], at, at.Add(statementTime)); verb == "MERGE" {
				billed += replicaSize
			}
			fallthrough
		case "INSERT":
			changed[names[0]] = at
			s.use("DML on a table", names[0], at, 1)
		}
	}
	j.end, j.Statistics = at, &rest.JobStatistics{Query: &rest.JobStatistics2{TotalBytesBilled: billed}}
	s.use("bytes billed", "", at, billed)
	s.use("SQL size", id, at, int64(len(c.SQL())))
	s.use("tables in a query", id, at, int64(len(referenced)))
	s.use("tables changed in a transaction", id, at, int64(len(changed)))
	s.use("seconds of a script", id, at, int64(time.Until(at).Seconds()))
	s.transactions = append(s.transactions, slices.Collect(maps.Keys(changed)))
	for _, parameter := range c.Job.Configuration.Query.QueryParameters {
		s.use("parameters", id, at, int64(3*len(parameter.ParameterValue.ArrayValues)))
		for _, e := range parameter.ParameterValue.ArrayValues {
			if v := e.StructValues; v["state"].Value != "" {
				s.ledger[v["name"].Value] = []string{v["name"].Value, v["revision"].Value, v["state"].Value}
			}
		}
	}
}
