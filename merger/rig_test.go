package merger_test

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/cloudtest"
	"millrace/internal/faults"
	"millrace/internal/notify"
	"millrace/internal/pgtest"
	"millrace/merger"
	"millrace/merger/deadletter"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse"
	"millrace/merger/warehouse/bigquery"
	"millrace/merger/warehouse/duckdb"
	"millrace/merger/warehouse/iceberg"
	"millrace/merger/warehouse/iceberg/lake"
	"millrace/merger/warehouse/postgres"
	"millrace/writer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const layout = change.Layout("p")

// rig is a warehouse, and a bucket that a test writes a stream into by hand.
type rig struct {
	*testing.T
	// options are those of the next merger. All replicas are in one dataset, and all of staging in another.
	options  merger.Options
	duck     *duckdb.Warehouse
	cloud    *cloudtest.Cloud
	proxy    *cloudtest.Proxy
	big      bigquery.Options
	database *pgtest.Scratch
	lake     *iceberg.Options
	// lakeHook, if set, gets each call to the store of the Iceberg tables.
	lakeHook faults.Hook
	// wrap, if set, stands between a merger and the warehouse.
	wrap func(warehouse.Warehouse) warehouse.Warehouse

	dir     string
	writer  *writer.Writer
	clock   change.Clock
	now     time.Time
	asOf    time.Time // the source's time in the next cut
	schemas []*change.Table
	last    *change.Cut
}

func newStream(t *testing.T, name string) *rig {
	r := &rig{T: t, dir: t.TempDir(), now: time.Unix(1e9, 0)}
	b, now := bucket.NewDirectory(filepath.Join(r.dir, "bucket")), func() time.Time { return r.now }
	r.writer = writer.New(writer.Options{
		Bucket: b, Publisher: notify.NewLocal(), Layout: layout, FileSize: 1e9, Codec: avro.Snappy, Now: now,
		Committed: func(cut *change.Cut) { r.last = cut },
	}, nil)
	r.options = merger.Options{
		Bucket: b, Layout: layout, Shard: state.Whole, Now: now, Log: slog.New(slog.DiscardHandler),
		Names: schema.Templates{ReplicaDataset: name, ReplicaTable: schema.TableField, StagingDataset: name + "_log", StagingTable: schema.TableField},
		Queue: deadletter.Queue{Bucket: b, Folder: "dlq/"}, RetryInterval: time.Hour, RetryLimit: 2,
	}
	t.Cleanup(func() { must(t, errors.Join(r.writer.Close(), b.Close())) })
	return r
}

func newDuckDB(t *testing.T) *rig { return newDuckDBWith(t, 1e9) }

func newDuckDBWith(t *testing.T, memory int64) *rig {
	r := newStream(t, "s")
	var err error
	r.duck, err = duckdb.Open(t.Context(), duckdb.Options{Dir: r.dir, Memory: memory})
	must(t, err)
	t.Cleanup(func() { must(t, r.duck.Close()) })
	return r
}

func newPostgres(t *testing.T) *rig {
	r := newStream(t, "s")
	r.database = pgtest.NewScratch(t)
	return r
}

func newIceberg(t *testing.T) *rig {
	r := newStream(t, "s")
	r.lake = &iceberg.Options{Stream: layout, Cache: filepath.Join(r.dir, "cache"), Now: time.Now, Log: r.options.Log, Options: lake.Options{Format: 2, Snapshots: 5}}
	return r
}

// newDesignedIceberg has deletion vectors, and partitions and sorts every table that has the columns.
func newDesignedIceberg(t *testing.T) *rig {
	r := newIceberg(t)
	partition, err := lake.ParsePartition("bucket(2, k), day(_metadata_timestamp)")
	must(t, err)
	r.lake.Format, r.lake.Design = 3, func(change.Name) lake.Design {
		return lake.Design{Partition: partition, Sort: lake.ParseSort("v desc, k")}
	}
	return r
}

func (r *rig) openIceberg() *iceberg.Warehouse {
	o, root := *r.lake, filepath.Join(r.dir, "iceberg")
	o.Place = lake.Place{Store: bucket.NewDirectory(root), Root: "file://" + root + "/"}
	if r.lakeHook != nil {
		o.Place.Store = faults.NewStore(o.Place.Store, r.lakeHook)
	}
	o.Catalog = lake.Folder{Place: o.Place}
	return iceberg.New(o)
}

// newBigQuery skips the test under -short.
func newBigQuery(t *testing.T) *rig {
	if testing.Short() {
		t.Skip("the emulator is slow; make test-all runs this")
	}
	return newBigQueryEvenIfShort(t)
}

func newBigQueryEvenIfShort(t *testing.T) *rig {
	t.Parallel()
	c := cloudtest.For(t)
	r := newStream(t, c.Name())
	r.cloud, r.proxy = c, c.BigQueryProxy()
	r.big = bigquery.Options{
		Project: c.Project, Dataset: r.options.Names.StagingDataset, Stream: layout, Shards: 1, Dir: r.dir, Log: r.options.Log,
		Design: func(change.Name) bigquery.Design { return bigquery.Design{} }, Daily: warehouse.Usage{Loads: 1e9, Bytes: 1e18},
		Client: cloudtest.Options(r.proxy.Address, cloudtest.BigQueryPath),
	}
	return r
}

// eachWarehouse is the contract: every warehouse passes the same test.
func eachWarehouse(t *testing.T, test func(r *rig)) {
	t.Parallel()
	t.Run("duckdb", func(t *testing.T) { test(newDuckDB(t)) })
	t.Run("postgres", func(t *testing.T) { test(newPostgres(t)) })
	t.Run("iceberg", func(t *testing.T) { test(newIceberg(t)) })
	t.Run("bigquery", func(t *testing.T) { test(newBigQuery(t)) })
}

// warehouse is as a new process would open it.
func (r *rig) warehouse() (w warehouse.Warehouse) {
	switch {
	case r.duck != nil:
		return r.duck
	case r.lake != nil:
		w = r.openIceberg()
	case r.database != nil:
		w = postgres.New(postgres.Options{
			Addresses: []string{r.database.Server.Address}, User: pgtest.User, Password: pgtest.Password, Database: r.database.Name, Stream: layout,
			TLS: func(string, *error) *tls.Config { return nil },
		})
	default:
		var err error
		w, err = bigquery.Open(r.Context(), r.big)
		must(r.T, err)
	}
	r.Cleanup(func() { must(r.T, w.Close()) })
	return w
}

// merger is one that has just started.
func (r *rig) merger() *merger.Merger {
	o := r.options
	o.Warehouse = r.warehouse()
	if r.wrap != nil {
		o.Warehouse = r.wrap(o.Warehouse)
	}
	return merger.New(o)
}

func (r *rig) drain() *state.Ledger {
	r.Helper()
	m := r.merger()
	must(r.T, m.Drain(r.Context()))
	return m.Ledger()
}

func pair(name string, second change.Kind, key ...int) *change.Table {
	return &change.Table{Name: change.Name{Schema: "s", Table: name}, Key: key, Columns: []change.Column{
		{Name: "k", Type: change.Type{Kind: change.Int32}}, {Name: "v", Type: change.Type{Kind: second}},
	}}
}

func (r *rig) event(t *change.Table, kinds ...change.EventKind) (sequence int64) {
	for _, kind := range kinds {
		e := change.Event{Kind: kind, Table: t.Name, Sequence: r.clock.Next()}
		if kind == change.SchemaChanged {
			e.Schema, r.schemas = t, []*change.Table{t}
		}
		must(r.T, r.writer.Event(e))
	}
	return r.clock.Sequence
}

func (r *rig) start(tables ...*change.Table) {
	for _, t := range tables {
		r.event(t, change.SchemaChanged, change.Started)
	}
}

// put takes an int, an int64, a string or nil for each column.
func (r *rig) put(out change.Output, t *change.Table, backfill bool, h avro.Header, values []any) {
	var row avro.Row
	for _, value := range values {
		switch v := value.(type) {
		case int:
			row.Long(int64(v))
		case int64:
			row.Long(v)
		case string:
			row.String([]byte(v))
		default:
			row.Null()
		}
	}
	must(r.T, avro.NewEnvelope(t, "", backfill).Write(out, &h, &row))
}

func (r *rig) log(t *change.Table, op change.Op, values ...any) {
	r.put(r.writer.Output(t, change.File{}), t, false, avro.Header{Op: op, Sequence: r.clock.Next()}, values)
}

func (r *rig) backfill(t *change.Table, sequence int64, values ...any) {
	chunk := r.writer.Chunk(t)
	r.put(chunk, t, true, avro.Header{Sequence: sequence}, values)
	must(r.T, chunk.Close())
	chunk.Keep()
}

func (r *rig) cut() {
	must(r.T, errors.Join(r.writer.Cut(r.Context(), change.Checkpoint{Clock: r.clock, Position: change.Position{AsOf: r.asOf}}, r.schemas), r.writer.Wait()))
	r.schemas = nil
}

type collected [][]string

func (c *collected) Begin([]duckdb.ResultColumn) error { return nil }
func (c *collected) End() error                        { return nil }
func (c *collected) Row(values [][]byte) error {
	row := make([]string, len(values))
	for i, v := range values {
		if row[i] = string(v); v == nil {
			row[i] = "<nil>"
		}
	}
	*c = append(*c, row)
	return nil
}

// query gives its rows sorted, as a:b c:d. In it, replica. and staging. are the datasets.
func (r *rig) query(sql string) string {
	r.Helper()
	sql = strings.NewReplacer("replica.", r.options.Names.ReplicaDataset+".", "staging.", r.options.Names.StagingDataset+".").Replace(sql)
	var rows collected
	var err error
	if r.duck != nil {
		err = r.duck.Query(r.Context(), sql, &rows)
	} else if r.lake != nil {
		copied := r.mirror()
		err = errors.Join(copied.Query(r.Context(), sql, &rows), copied.Close())
	} else if r.database != nil {
		rows, err = r.database.Rows(strings.ReplaceAll(sql, " AS STRING", " AS text"))
	} else {
		rows, err = r.cloud.Rows(r.Context(), sql)
	}
	must(r.T, err)
	var lines []string
	for _, row := range rows {
		lines = append(lines, strings.Join(row, ":"))
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func (r *rig) expect(sql, want string) {
	r.Helper()
	if got := r.query(sql); got != want {
		r.Fatalf("%s gave %q, want %q", sql, got, want)
	}
}
