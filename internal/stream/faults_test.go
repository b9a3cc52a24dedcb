package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/faults"
	"millrace/internal/mysqltest"
	"millrace/internal/notify"
	"millrace/merger/warehouse/duckdb"
)

func TestMain(m *testing.M) {
	mysqltest.PreferMemory()
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const (
	tables = `CREATE DATABASE app; USE app;
		CREATE TABLE parent (id INT PRIMARY KEY, n INT);
		CREATE TABLE child (id INT PRIMARY KEY, n INT, FOREIGN KEY (n) REFERENCES parent (id) ON DELETE CASCADE);
		CREATE TABLE journal (n INT); CREATE TABLE retyped (id INT PRIMARY KEY, n INT); CREATE TABLE gone (id INT);
		INSERT INTO parent VALUES (1, 0), (2, 0); INSERT INTO child VALUES (1, 1), (2, 2); INSERT INTO retyped VALUES (1, 1)`
	// history has each kind of step that the writer and the merger take.
	history = `USE app; ALTER TABLE journal ADD m INT; DROP TABLE gone; ALTER TABLE retyped MODIFY n CHAR(1);
		BEGIN; UPDATE parent SET n = 1; INSERT INTO journal VALUES (1, 0), (1, 0); DELETE FROM parent WHERE id = 2; COMMIT`

	replicas = `SELECT concat_ws(' ', (SELECT string_agg(id || ':' || n) FROM app.parent), (SELECT string_agg(id || ':' || n) FROM app.child),
		(SELECT count(*) FROM app.journal))`
	wholeBefore, wholeAfter = "1:0,2:0 1:1,2:2 0", "1:1 1:1 2"
	// rest also finds a change that is staged twice, a needless backfill, and rows that should have expired.
	rest = `SELECT concat_ws(' ', (SELECT typeof(n) || n FROM app.retyped), (SELECT count(*) FROM duckdb_tables() WHERE table_name = 'gone'),
		(SELECT count(*) FROM app_log.parent_log), (SELECT count(*) FROM app_log.child_log), (SELECT count(*) FROM app_log.journal_log))`
	restAfter = "VARCHAR1 0 3 1 2"
)

// site is a data directory, and all that its runs have announced.
type site struct {
	*testing.T
	server    *mysqltest.Server
	dir       string
	ahead     time.Duration
	announced sync.Map
}

func (x *site) Publish(_ context.Context, objects []notify.Object) error {
	for _, o := range objects {
		x.announced.Store(o.Name, true)
	}
	return nil
}

func (x *site) copy(t *testing.T) *site {
	next := &site{T: t, server: x.server, dir: filepath.Join(t.TempDir(), "data"), ahead: x.ahead}
	must(t, os.CopyFS(next.dir, os.DirFS(x.dir)))
	for name := range x.announced.Range {
		next.announced.Store(name, true)
	}
	return next
}

// run catches up with every part wrapped. Then it gives the results of some queries.
func (x *site) run(half string, plan *faults.Plan, queries ...string) ([]string, error) {
	cfg, err := config.Load(config.Inputs{File: os.DevNull, Environment: []string{
		"MILLRACE_SOURCE=" + x.server.URL(), "MILLRACE_DATA_DIR=" + x.dir, "MILLRACE_ONLY=" + half, "MILLRACE_BACKFILL_WORKERS=1",
	}})
	must(x.T, err)
	s, err := Open(x.Context(), Options{Config: cfg, UntilCaughtUp: true, Now: func() time.Time { return time.Now().Add(x.ahead) }, Log: slog.New(slog.DiscardHandler)})
	must(x.T, err)
	defer func() { must(x.T, s.Close()) }()
	s.bucket = faults.NewStore(s.bucket, plan.Hook)
	if s.publisher, s.lease = (faults.Publisher{Publisher: x, Hook: plan.Hook}), s.newLease(); cfg.Merge {
		s.merger = s.newMerger(faults.Warehouse{Warehouse: s.warehouse, Hook: plan.Hook})
	}
	err = s.Run(x.Context())
	var results values
	for _, query := range queries {
		must(x.T, s.warehouse.(*duckdb.Warehouse).Query(x.Context(), query, &results))
	}
	return results, err
}

type values []string

func (*values) Begin([]duckdb.ResultColumn) error { return nil }
func (*values) End() error                        { return nil }
func (v *values) Row(row [][]byte) error {
	*v = append(*v, string(row[0]))
	return nil
}

func (x *site) sync(half string, queries ...string) []string {
	x.Helper()
	results, err := x.run(half, new(faults.Plan), queries...)
	must(x.T, err)
	return results
}

// objects returns the files that cuts name, and the files and intents that the bucket has.
func (x *site) objects() (named, stored []string) {
	root, layout := os.DirFS(filepath.Join(x.dir, "bucket")), change.Layout(change.DefaultPrefix)
	must(x.T, fs.WalkDir(root, ".", func(name string, e fs.DirEntry, err error) error {
		if _, isCut := layout.CutNumber(name); isCut {
			data, err := fs.ReadFile(root, name)
			must(x.T, err)
			cut, err := change.DecodeCut(name, data)
			must(x.T, err)
			for _, f := range cut.Files {
				named = append(named, f.Name)
			}
		} else if err == nil && !e.IsDir() && (strings.HasSuffix(name, ".avro") || strings.HasPrefix(name, layout.Intents()) || name[0] == '.') {
			stored = append(stored, name)
		}
		return err
	}))
	return slices.Sorted(slices.Values(named)), slices.Sorted(slices.Values(stored))
}

// check makes a fault's aftermath prove itself, with no further fault.
func (x *site) check() {
	if got := x.sync("merge", replicas, rest); !slices.Equal(got, []string{wholeAfter, restAfter}) {
		x.Errorf("the warehouse has %q", got)
	}
	named, stored := x.objects()
	if !slices.Equal(named, stored) {
		x.Errorf("the cuts name %q, and the bucket has %q", named, stored)
	}
	for _, name := range named {
		if _, ok := x.announced.Load(name); !ok {
			x.Errorf("%s was not announced", name)
		}
	}
}

// Each operation on the bucket, the topic and the warehouse fails in turn; or works and loses its reply; or is its process's last.
func TestFaultAtEveryStep(t *testing.T) {
	server, err := mysqltest.NewSmall(true)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	must(t, server.Exec(tables))
	begun := &site{T: t, server: server, dir: filepath.Join(t.TempDir(), "data")}
	begun.sync("both")
	must(t, server.Exec(history))
	captured := begun.copy(t)
	captured.sync("capture")

	for half, c := range map[string]struct {
		from *site
		// kinds are the operations that must be among those that have failed.
		kinds string
	}{
		"capture": {begun, "create delete list open publish read write"},
		"merge":   {captured, "commit create delete entries list merge open read select stage write"},
	} {
		for _, mode := range []string{"failure", "lost reply", "crash"} {
			t.Run(half+"/"+mode, func(t *testing.T) {
				if testing.Short() && half == "merge" && mode != "crash" {
					t.Skip("the merger's TestFailureAtEveryStep has these faults too; make test-all runs both")
				}
				t.Parallel()
				var kinds []string
				for step, struck := 1, "first"; struck != "" && !t.Failed(); step++ {
					plan := &faults.Plan{Step: step, After: mode == "lost reply", Crash: mode == "crash"}
					t.Run(fmt.Sprint(step), func(t *testing.T) { c.from.copy(t).suffer(half, plan) })
					struck = plan.Struck()
					kinds = append(kinds, strings.Fields(struck + " ~")[0])
				}
				if slices.Sort(kinds); !t.Failed() && strings.Join(slices.Compact(kinds), " ") != c.kinds+" ~" {
					t.Errorf("the faults were in %q", slices.Compact(kinds))
				}
			})
		}
	}
}

func (x *site) suffer(half string, plan *faults.Plan) {
	const week = 7 * 24 * time.Hour // after which what the first run merged has expired
	var queries []string
	if half == "merge" {
		x.ahead, queries = week+time.Hour, []string{replicas}
	}
	got, err := x.run(half, plan, queries...)
	if x.Log(plan.Struck()); err != nil && (!plan.Crash || !errors.Is(err, faults.ErrCrashed)) {
		x.Fatal(err)
	}
	if half == "capture" {
		named, stored := x.objects()
		if lacking := slices.DeleteFunc(named, func(name string) bool { return slices.Contains(stored, name) }); len(lacking) > 0 {
			x.Fatalf("a cut was committed without %q", lacking)
		}
		x.sync("capture")
	} else if got[0] != wholeBefore && got[0] != wholeAfter {
		x.Errorf("a reader saw %q", got)
	}
	x.ahead = week + time.Hour
	x.check()
}
