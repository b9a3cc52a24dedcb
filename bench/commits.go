package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	iceio "github.com/apache/iceberg-go/io"

	"millrace/avro"
	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/laketest"
	"millrace/internal/notify"
	"millrace/merger"
	names "millrace/merger/schema"
	"millrace/merger/state"
	"millrace/merger/warehouse/iceberg"
	"millrace/merger/warehouse/iceberg/lake"
	"millrace/writer"
)

// In this workload the memory of a commit is the size of what a reader fetches to plan a scan: the replica's metadata, its list of manifests, and those.
const (
	manyCommits  = "5,000 commits to Iceberg"
	earlyCommits = "mean of commits 501 to 1,000"
	lateCommits  = "mean of commits 4,501 to 5,000"
	wornScan     = "DuckDB's scan after them"
	freshScan    = "DuckDB's scan of the same rows, freshly written"
	// level is the most that a figure may grow by, and still count as level.
	level = 1.25
)

// lakeStream is a table whose cuts are written with no source, and merged in this process.
type lakeStream struct {
	ctx      context.Context
	dir      string
	table    *change.Table
	envelope *avro.Envelope
	clock    change.Clock
	writer   *writer.Writer
	tables   *iceberg.Warehouse
	merger   *merger.Merger
}

func newLakeStream(ctx context.Context, dir string) *lakeStream {
	const layout = change.Layout("p")
	number, text := change.Type{Kind: change.Int64}, change.Type{Kind: change.Text}
	s := &lakeStream{ctx: ctx, dir: dir, table: &change.Table{
		Name: change.Name{Schema: "shop", Table: "orders"}, Key: []int{0},
		Columns: []change.Column{{Name: "id", Type: number}, {Name: "total", Type: number}, {Name: "email", Type: text}, {Name: "note", Type: text}},
	}}
	files, log := bucket.NewDirectory(dir+"/bucket"), slog.Default()
	s.writer = writer.New(writer.Options{Bucket: files, Publisher: notify.NewLocal(), Layout: layout, FileSize: 1e9, Codec: avro.Snappy, Now: time.Now, Committed: func(*change.Cut) {}}, nil)
	place := lake.Place{Store: bucket.NewDirectory(dir), Root: "file://" + dir + "/"}
	s.tables = iceberg.New(iceberg.Options{
		Options: lake.Options{Place: place, Catalog: lake.Folder{Place: place}, Format: 2, Snapshots: 100}, Stream: layout, Cache: dir + "/cache", Now: time.Now, Log: log,
	})
	s.merger = merger.New(merger.Options{Bucket: files, Warehouse: s.tables, Layout: layout, Shard: state.Whole, Names: names.DefaultTemplates(), Now: time.Now, Log: log})
	return s
}

// begin gives the table a row for each total.
func (s *lakeStream) begin(totals []int64) error {
	err := errors.Join(
		s.writer.Event(change.Event{Kind: change.SchemaChanged, Table: s.table.Name, Sequence: s.clock.Next(), Schema: s.table}),
		s.writer.Event(change.Event{Kind: change.Started, Table: s.table.Name, Sequence: s.clock.Next()}))
	for id := 0; id < len(totals) && err == nil; id++ {
		err = s.put(id, totals[id])
	}
	_, failure := s.commit()
	return errors.Join(err, failure)
}

func (s *lakeStream) put(id int, total int64) error {
	var r avro.Row
	r.Long(int64(id))
	r.Long(total)
	r.String(fmt.Appendf(nil, "user%d@example.com", id))
	r.String(fmt.Appendf(nil, "note %x", total*int64(id)))
	if s.envelope == nil {
		s.envelope = avro.NewEnvelope(s.table, "", false)
	}
	return s.envelope.Write(s.writer.Output(s.table, change.File{}), &avro.Header{Op: change.UpdateInsert, Sequence: s.clock.Next()}, &r)
}

// commit returns how long the merge took.
func (s *lakeStream) commit() (time.Duration, error) {
	if err := errors.Join(s.writer.Cut(s.ctx, change.Checkpoint{Clock: s.clock}, []*change.Table{s.table}), s.writer.Wait()); err != nil {
		return 0, err
	}
	began := time.Now()
	err := s.merger.Drain(s.ctx)
	return time.Since(began), err
}

func (s *lakeStream) close() error { return errors.Join(s.writer.Close(), s.tables.Close()) }

func (s *lakeStream) metadataSize() (size int64, _ error) {
	place := s.tables.Place
	m, err := lake.Folder{Place: place}.Load(s.ctx, s.table.Name, nil)
	if err != nil {
		return 0, err
	}
	manifests, err := m.CurrentSnapshot().Manifests(iceio.LocalFS{})
	for _, f := range manifests {
		size += f.Length()
	}
	for _, path := range []string{m.Path, m.CurrentSnapshot().ManifestList} {
		info, failure := os.Stat(strings.TrimPrefix(path, "file://"))
		if err = errors.Join(err, failure); failure == nil {
			size += info.Size()
		}
	}
	return size, err
}

// runCommits updates 100 scattered rows of a million in each commit, and inserts 20.
func (b *bench) runCommits() (err error) {
	dir, err := os.MkdirTemp("", "millrace-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	worn, fresh, totals := newLakeStream(b.ctx, dir+"/worn"), newLakeStream(b.ctx, dir+"/fresh"), make([]int64, million)
	err = worn.begin(totals)
	const window = 500
	var sum measure
	for n := 1; n <= 5000 && err == nil; n++ {
		for i := 0; i < 120 && err == nil; i++ {
			id := rand.IntN(len(totals))
			if i >= 100 {
				id, totals = len(totals), append(totals, 0)
			}
			totals[id] += int64(n)
			err = worn.put(id, totals[id])
		}
		took, failure := worn.commit()
		sum.wall, err = sum.wall+took, errors.Join(err, failure)
		if n%50 == 0 && err == nil {
			var size int64
			size, err = worn.metadataSize()
			sum.memory += size
		}
		if name := map[int]string{1000: earlyCommits, 5000: lateCommits}[n]; name != "" {
			b.results.add(manyCommits, name, measure{wall: sum.wall / window, memory: sum.memory / (window / 50)})
		}
		if n%window == 0 {
			log.Printf("%s, up to %d: %v, %d bytes", manyCommits, n, sum.wall/window, sum.memory/(window/50))
			sum = measure{}
		}
	}
	if err := errors.Join(err, worn.close(), fresh.begin(totals), fresh.close()); err != nil {
		return err
	}
	return b.raceScans(worn, fresh)
}

func (b *bench) raceScans(worn, fresh *lakeStream) (err error) {
	reader, err := laketest.StartReader("duckdb")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	const all = "SELECT count(*), sum(hash(id, total, email, note)) FROM shop.orders"
	want, err := reader.Rows(laketest.Lake{Location: fresh.dir}, all)
	scan := func(s *lakeStream) func() (measure, error) {
		return func() (measure, error) {
			const rounds = 10
			began := time.Now()
			for range rounds {
				if rows, err := reader.Rows(laketest.Lake{Location: s.dir}, all); err != nil || !slices.Equal(rows[0], want[0]) {
					return measure{}, fmt.Errorf("it read %v, not %v: %w", rows, want, err)
				}
			}
			return measure{wall: time.Since(began) / rounds}, nil
		}
	}
	if err != nil {
		return err
	}
	return b.race(manyCommits, contender{wornScan, scan(worn)}, contender{freshScan, scan(fresh)})
}
