// Package bigquery is the warehouse at scale.
//
// A table's new rows are loaded into a scratch table, which changes nothing that
// counts. One script then copies them into staging, merges them into the replica
// and appends to the ledger, in one transaction. Its job has the id of its commit,
// so it runs once however often it is sent. The tests of package merger hold it to
// that, TestDocumentedFailures above all, and TestADayOfBusyTables to the quotas.
package bigquery

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	bq "cloud.google.com/go/bigquery"
	"github.com/dustin/go-humanize"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	rest "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/option"

	"millrace/change"
	"millrace/change/row"
	"millrace/merger/warehouse"
)

const (
	// A transaction may change 100 tables: the ledger, and two for each source table.
	tablesPerTransaction = 49
	// maxScript is BigQuery's limit on the length of SQL.
	maxScript = 1_000_000
	// maxRow is the size that BigQuery advises for a row that is loaded. Its limit
	// of 100 MB is inexact, and a MERGE holds the old row beside the new.
	maxRow = 50_000_000
	// maxLine is a little under BigQuery's limit on a row of JSON.
	maxLine = 99_000_000
	// batchBytes is large because the quotas count loads, not their size.
	batchBytes = 8 << 30

	// tableFiles keeps a commit under 10 MB even if every file of its tables becomes a dead letter.
	tableFiles = 200

	// stagers is how many tables' files are being decoded at once.
	stagers = 16
	// loads is how many tables are being loaded or looked up at once.
	loads = 64
)

const (
	// DailyLoads is the default budget: four fifths of a project's quota.
	DailyLoads = 80_000
	// DailyBytes is $25 at the on-demand price. A MERGE of scattered keys is billed its whole table, so the quota would allow forty times that.
	DailyBytes = 4 << 40
)

// Transactions is how many are open at once by default.
const Transactions = 20

// Options say which warehouse to open.
type Options struct {
	Project string
	// Location is that of the datasets. If empty it is that of Dataset, or else US.
	Location string
	// Dataset holds the ledger and the scratch tables.
	Dataset string
	// Stream keeps the ledger apart from those of other streams.
	Stream change.Layout
	// Shards is how many mergers share the project's rate limits.
	Shards int
	// Dir holds rows on their way to a load.
	Dir string
	// JSON gives JSON columns that type, in place of STRING.
	JSON bool
	// Design says how a table's replica is to be partitioned and clustered.
	Design func(change.Name) Design
	Daily  warehouse.Usage
	// Transactions is how many may be open at once, or 0 for the default.
	Transactions int
	Client       []option.ClientOption
	Log          *slog.Logger
}

// Warehouse is one stream's tables in a project. It may be used concurrently.
type Warehouse struct {
	Options
	client *bq.Client
	rest   *rest.Service
	ledger change.Name
	// found is what the last look at the ledger's table showed. Reads use it while the merger looks again.
	found atomic.Pointer[ledgerTable]

	calls, creations, commits *rate.Limiter
	loading, staging          *semaphore.Weighted
	// littered is true while there may be scratch tables.
	littered atomic.Bool

	mu       sync.Mutex
	spent    warehouse.Usage
	attempts map[string]int // the first that is not known to have failed, by job

	finding  *semaphore.Weighted
	datasets map[string]bool // that are known to be there
}

// Open makes no call to BigQuery.
func Open(ctx context.Context, o Options) (*Warehouse, error) {
	client, err := bq.NewClient(ctx, o.Project, o.Client...)
	if err != nil {
		return nil, err
	}
	service, err := rest.NewService(ctx, o.Client...)
	if err != nil {
		return nil, err
	}
	// These stay under 100 calls and 10 new tables a second, and 25 statements on the ledger in 10 seconds.
	share := func(perSecond float64, burst int) *rate.Limiter {
		return rate.NewLimiter(rate.Limit(perSecond/float64(o.Shards)), max(1, burst/o.Shards))
	}
	w := &Warehouse{
		Options: o, client: client, rest: service, ledger: change.Name{Schema: o.Dataset, Table: reservedPrefix + "ledger_" + digest(string(o.Stream))[:8]},
		calls: share(60, 20), creations: share(5, 3), commits: share(0.8, 4), loading: semaphore.NewWeighted(loads), staging: semaphore.NewWeighted(stagers),
		attempts: map[string]int{}, finding: semaphore.NewWeighted(1), datasets: map[string]bool{},
	}
	w.littered.Store(true)
	return w, nil
}

// Close closes the client.
func (w *Warehouse) Close() error { return w.client.Close() }

// Capabilities implements warehouse.Warehouse.
func (w *Warehouse) Capabilities() warehouse.Capabilities {
	c := warehouse.Capabilities{
		ID: w.Project + "." + w.ledger.String(), BatchBytes: batchBytes, CheckRows: checkRows, Cost: share, Refuses: refuses,
		TemplateColumns: w.templateColumns, Columns: w.describe,
		Naming: warehouse.Naming{Dataset: DatasetName, Table: tableName, Column: columnName},
		Jobs:   &warehouse.Jobs{TableFiles: tableFiles, Transactions: cmp.Or(w.Transactions, Transactions), Spent: w.takeSpent, Daily: w.Daily},
	}
	if w.JSON {
		c.JSON, c.CheckRows = warehouse.RoundedNumbers, checkRowsAndJSON
	}
	return c
}

// jsonGrowth is the most bytes that JSON makes of one.
const jsonGrowth = 6

func checkRows(columns []change.Column, b *row.Batch) func(int) string {
	if b.Size()*jsonGrowth <= maxLine {
		return nil
	}
	overLimit := func(size, limit int) string {
		return fmt.Sprintf("the row takes %s, and the warehouse's limit is %s", humanize.Bytes(uint64(size)), humanize.Bytes(uint64(limit)))
	}
	return func(at int) string {
		size := b.RowSize(at)
		if size > maxRow {
			return overLimit(size, maxRow)
		} else if size*jsonGrowth <= maxLine {
			return ""
		}
		var line bytes.Buffer
		for i, c := range columns {
			b.Payload[i].WriteJSON(&line, at, c.Type)
		}
		if line.Len() > maxLine {
			return "as JSON " + overLimit(line.Len(), maxLine)
		}
		return ""
	}
}

// share errs on the large side of a table's statements. TestScriptsFit holds it to that.
func share(columns []change.Column) float64 {
	length := 16000
	for _, c := range columns {
		length += 330 + 10*len(c.Name)
	}
	return max(1.0/tablesPerTransaction, float64(length)/maxScript)
}

func (w *Warehouse) spend(u warehouse.Usage) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spent = warehouse.Usage{Loads: w.spent.Loads + u.Loads, Bytes: w.spent.Bytes + u.Bytes, Pause: max(w.spent.Pause, u.Pause)}
}

func (w *Warehouse) takeSpent() (spent warehouse.Usage) {
	w.mu.Lock()
	defer w.mu.Unlock()
	spent, w.spent = w.spent, warehouse.Usage{}
	return spent
}

func (w *Warehouse) table(name change.Name) *bq.Table {
	return w.client.Dataset(name.Schema).Table(name.Table)
}

// callTimeout ends the client's own retries, so that an outage is heard of.
const callTimeout = time.Minute

// call makes one request of BigQuery.
func (w *Warehouse) call(ctx context.Context, request func(context.Context) error) error {
	return w.callWithin(ctx, callTimeout, request)
}

func (w *Warehouse) callWithin(ctx context.Context, timeout time.Duration, request func(context.Context) error) error {
	if err := w.calls.Wait(ctx); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := request(limited)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return w.explain(err)
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))[:32]
}
