package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"millrace/change"
	"millrace/internal/pgtest"
)

// The names of the contenders that take the orders to a replica in another way.
const (
	toPostgres      = "Millrace to PostgreSQL"
	noStaging       = ", with no staging"
	mergeTransform  = "Merging the files, with a transform"
	mergeJSON       = "Merging the files, as JSON"
	toHistory       = "Millrace to history"
	filteredToAvro  = "Millrace to Avro, filtered"
	earlierBuild    = "An earlier Millrace to DuckDB"
	mergeOnly       = "Merging the files"
	mergeAppendOnly = "Merging the files, append-only"
	mergeDatastream = "Merging the files, as Datastream's"
)

// These are the data directories of streams that have captured the workload, and merged nothing.
const captured, capturedJSON = "captured", "captured JSON"

const keepsNoStaging = "MILLRACE_STAGING_RETENTION=none"

// addsField is the transform.
const addsField = `function process(text) { var row = JSON.parse(text); row.domain = row.email.split('@')[1]; return JSON.stringify(row); }`

func (b *bench) otherWays(w workload) []contender {
	merge := func(folder string, want func() (int64, error), args ...string) func() (measure, error) {
		return func() (measure, error) { return b.merge(w, captured, folder, want, args) }
	}
	changes := func() (int64, error) { return w.changes, nil }
	contenders := []contender{
		{toHistory, b.history().equal(func() (measure, error) { return b.history().follow(w.changes) })},
		{toPostgres, func() (measure, error) { return b.intoPostgres(w) }},
		{toPostgres + noStaging, func() (measure, error) { return b.with(keepsNoStaging).intoPostgres(w) }},
		{toReplica + noStaging, b.equal(func() (measure, error) { return b.with(keepsNoStaging).follow(w.changes) })},
		{toIceberg, func() (measure, error) { return b.intoIceberg(w) }},
		{mergeIceberg, func() (measure, error) { return b.mergeIntoIceberg(w) }},
		{sparkMerge, func() (measure, error) { return b.mergeInWarmSpark(w) }},
		{mergeOnly, merge("", b.sourceRows)},
		{mergeJSON, func() (measure, error) {
			return b.with("MILLRACE_FILE_FORMAT=json").merge(w, capturedJSON, "", b.sourceRows, nil)
		}},
		{mergeTransform, func() (measure, error) { return b.transform(w) }},
		{mergeAppendOnly, merge("", changes, "--table-mode=append-only")},
		{mergeDatastream, merge(change.DefaultPrefix, b.sourceRows)}, // files with no cuts are taken for Datastream's
	}
	if b.earlier != "" {
		earlier := b.ofEarlier()
		contenders = append(contenders, contender{earlierBuild, earlier.equal(func() (measure, error) { return earlier.follow(w.changes) })})
	}
	return contenders
}

// with runs Millrace with more settings.
func (b *bench) with(env ...string) *bench {
	other := *b
	other.env = slices.Concat(b.env, env)
	return &other
}

// in runs Millrace in data directories of its own.
func (b *bench) in(dir string) *bench {
	other := *b
	other.dir = b.path(dir)
	return &other
}

// ofEarlier runs the earlier build, which may not read today's format.
func (b *bench) ofEarlier() *bench {
	earlier := b.in("earlier")
	earlier.binary = b.earlier
	return earlier
}

// filtered tests every row, on a number and on text, and writes them all: no filter costs more for each condition.
func (b *bench) filtered() *bench {
	return b.in("filtered").with("MILLRACE_ROW_FILTER=shop.orders=customer_id >= 0 AND email <> 'Nobody@example.com'")
}

func (b *bench) history() *bench { return b.in("versions").with("MILLRACE_TABLE_MODE=history") }

// streams are those that must have started before a workload does.
func (b *bench) streams(w workload) []*bench {
	streams := []*bench{b}
	if w.name == orders {
		streams = append(streams, b.filtered(), b.history())
	}
	if w.name == orders && b.earlier != "" {
		streams = append(streams, b.ofEarlier())
	}
	return streams
}

// copyBucket gives the latest contender a folder of another's bucket, and no warehouse.
func (b *bench) copyBucket(from, folder string) error {
	defer syscall.Sync()
	in := func(dir string) string { return filepath.Join(b.path(dir), "bucket", folder) }
	return errors.Join(os.RemoveAll(b.path(latest)), os.CopyFS(in(latest), os.DirFS(in(from))))
}

func (b *bench) followAnew(w workload) (measure, error) {
	if err := b.copyBucket(start, ""); err != nil {
		return measure{}, err
	}
	return b.catchUp(false, w.changes)
}

// newPostgres starts a server with stock settings, for a replica.
func newPostgres() (*pgtest.Server, error) {
	server, err := pgtest.New("wal_level=replica")
	if err != nil {
		return nil, err
	}
	if _, err := server.RowsIn(pgtest.Root, "GRANT CREATE ON DATABASE "+pgtest.Database+" TO "+pgtest.User); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return server, nil
}

// intoPostgres does not count the server's CPU and memory.
func (b *bench) intoPostgres(w workload) (_ measure, err error) {
	server, err := newPostgres()
	if err != nil {
		return measure{}, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	into := b.with("MILLRACE_WAREHOUSE=" + server.URL())
	return into.equal(func() (measure, error) { return into.followAnew(w) })()
}

// capture makes such a data directory, unless it is there.
func (b *bench) capture(w workload, dir string) error {
	if _, missing := os.Stat(b.path(dir)); missing == nil {
		return nil
	} else if _, err := b.follow(w.changes, "--only=capture"); err != nil {
		return err
	}
	return os.Rename(b.path(latest), b.path(dir))
}

func (b *bench) transform(w workload) (measure, error) {
	script := b.path("transform.js")
	if err := os.WriteFile(script, []byte(addsField), 0o600); err != nil {
		return measure{}, err
	}
	m, err := b.merge(w, captured, "", b.sourceRows, []string{"--transform-file", script, "--transform-function=process"})
	if err != nil {
		return m, err
	}
	wrong, err := b.count("SELECT count(*) FROM shop.orders WHERE domain IS DISTINCT FROM 'example.com'")
	return m, errors.Join(err, expect("rows with a wrong domain", wrong, 0))
}

// merge has a new warehouse take a folder of a captured bucket, and counts the replica's rows.
func (b *bench) merge(w workload, dir, folder string, want func() (int64, error), args []string) (m measure, err error) {
	if err := b.capture(w, dir); err != nil {
		return m, err
	}
	if err := b.copyBucket(dir, folder); err != nil {
		return m, err
	} else if m, err = measured(b.millrace(latest, append([]string{"run", "--until-caught-up", "--only=merge"}, args...)...)); err != nil {
		return m, err
	}
	rows, err := b.count("SELECT count(*) FROM shop.orders")
	wanted, again := want()
	return m, errors.Join(err, again, expect("rows", rows, wanted))
}

// count asks the latest replica for one number.
func (b *bench) count(query string) (int64, error) {
	var out bytes.Buffer
	cmd := b.millrace(latest, "query", "--format=csv", query)
	cmd.Stdout = &out
	if err := execute(cmd); err != nil {
		return 0, err
	}
	_, number, _ := strings.Cut(out.String(), "\n")
	return strconv.ParseInt(strings.TrimSpace(number), 10, 64)
}
