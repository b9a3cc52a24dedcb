package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"millrace/internal/daemon"
	"millrace/internal/stream"
)

// scrapeTimeout bounds the look at the bucket of a stream that does not capture.
const scrapeTimeout = 5 * time.Second

func metrics(d *daemon.Daemon) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "millrace"}), collector{d})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collector reads the streams at each scrape.
type collector struct{ daemon *daemon.Daemon }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	for _, u := range c.daemon.Units() {
		collect(ctx, u, c.daemon.Now(), func(name, help string, value float64, labels ...string) {
			kind, constant := prometheus.GaugeValue, prometheus.Labels{"stream": u.ID()}
			if strings.HasSuffix(name, "_total") {
				kind = prometheus.CounterValue
			}
			for pair := range slices.Chunk(labels, 2) {
				constant[pair[0]] = pair[1]
			}
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc("millrace_"+name, help, nil, constant), kind, value)
		})
	}
}

func one(holds bool) float64 { return map[bool]float64{true: 1}[holds] }

// adder takes one series. Its labels are names and values in turn.
type adder func(name, help string, value float64, labels ...string)

func collect(ctx context.Context, u *daemon.Unit, now time.Time, add adder) {
	status := u.Status(ctx)
	state, _, _ := u.State()
	for _, each := range []string{stream.NotStarted, stream.Starting, stream.Running, stream.Draining, stream.Paused, stream.Failed} {
		add("stream_state", "1 for the state that the stream is in.", one(each == state), "state", each)
	}
	add("stream_healthy", "1 if it runs with no trouble, and every table is current or on its first backfill.", one(status.Healthy))
	var p stream.Pulse
	_ = u.Use(ctx, func(_ context.Context, s *stream.Stream) error { p = s.Pulse(); return nil }) // or it has none
	for stage, lag := range map[string]*float64{"capture": status.CaptureLag, "bucket": stream.Behind(now, p.Committed), "replica": status.Lag} {
		if lag != nil {
			add("lag_seconds", "How far a stage is behind the source.", *lag, "stage", stage)
		}
	}
	add("captured_rows_total", "Rows that this process has committed to the bucket.", float64(p.Logged), "from", "log")
	add("captured_rows_total", "Rows that this process has committed to the bucket.", float64(p.Backfilled), "from", "backfill")
	add("captured_bytes_total", "The size of their files.", float64(p.Bytes))
	add("resyncs_total", "Backfills that it has begun by itself, for tables that were not new.", float64(p.Resyncs))
	add("dead_letters", "Rows and files that could not be loaded.", float64(status.DeadLetters))
	if !status.LogExpires.IsZero() {
		add("log_retention_left_seconds", "The time until the source may purge log that is not yet captured.", status.LogExpires.Sub(now).Seconds())
	}
	if status.LogRetained != nil {
		add("log_retained_bytes", "The log that the source keeps for the stream's slot.", float64(*status.LogRetained))
	}
	if status.BytesBilled != nil {
		add("billed_bytes_total", "What BigQuery has charged for.", float64(*status.BytesBilled))
	}
	collectTables(status, add)
	var merged, rows, estimate, drifted float64
	var proved time.Time
	tables := map[string]float64{"waiting": 0, "backfilling": 0, "stopped": 0, "merging": 0, "streaming": 0, "copied": 0, "paused": 0, "offline": 0, "failing": 0}
	for _, t := range status.Tables {
		tables[t.State], merged, drifted = tables[t.State]+1, merged+float64(t.Changes), drifted+one(t.Drift != "")
		if b := t.Backfill; b != nil {
			rows, estimate = rows+float64(b.Rows), estimate+float64(max(b.Rows, b.Estimate))
		}
		if !t.Verified.IsZero() && (proved.IsZero() || t.Verified.Before(proved)) {
			proved = t.Verified
		}
	}
	for state, count := range tables {
		add("tables", "Tables by their state.", count, "state", state)
	}
	add("merged_changes_total", "Logged changes that the warehouse has taken.", merged)
	add("backfill_rows", "Rows that the running backfills have read.", rows)
	add("backfill_estimated_rows", "Rows that they are expected to read.", estimate)
	add("drifted_tables", "Tables that verify has found to differ.", drifted)
	if !proved.IsZero() {
		add("oldest_proof_timestamp_seconds", "The oldest of the times at which its tables were last proved equal.", float64(proved.Unix()))
	}
}

// tableSeries is the most series that a stream has of each metric by table.
const tableSeries = 200

// collectTables gives the lag of the tables that are furthest behind, and the rows of those that have had the most.
func collectTables(status *stream.Status, add adder) {
	tables := slices.DeleteFunc(slices.Clone(status.Tables), func(t stream.TableStatus) bool { return t.State == "excluded" || t.State == "elsewhere" })
	highest := func(name, help string, value func(stream.TableStatus) float64) {
		slices.SortFunc(tables, func(a, b stream.TableStatus) int { return cmp.Or(cmp.Compare(value(b), value(a)), a.Compare(b.Name)) })
		for _, t := range tables[:min(len(tables), tableSeries)] {
			add(name, help, value(t), "schema", t.Schema, "table", t.Table)
		}
	}
	highest("table_rows_total", "Inserts, updates and deletes of a table that the warehouse has merged.", func(t stream.TableStatus) float64 { return float64(t.Changes) })
	if status.MergeLag != nil {
		highest("table_lag_seconds", "How far a table's replica is behind the source.", func(t stream.TableStatus) float64 { return max(*status.MergeLag, *cmp.Or(t.Lag, status.MergeLag)) })
	}
}
