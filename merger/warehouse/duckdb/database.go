// Package duckdb is the embedded warehouse.
//
// It reaches no network and no file but its own, and a user's query can only
// read tables. TestQueryIsConfined holds it to that. A commit that fails leaves no
// trace, whatever made it fail. TestCommitThatFailsForMemoryLeavesNoDamage holds it to that.
package duckdb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	duck "github.com/duckdb/duckdb-go-bindings"
	"golang.org/x/sync/semaphore"

	"millrace/change"
	"millrace/merger/warehouse"
)

// catalog is the database's name. DuckDB cannot tell it from a schema of the same name, so it is one that no source will have.
const catalog = "millrace_replica"

// Both of these are a quarter of DuckDB's own.
const (
	// blockSize is that of a new file. Each column that has rows since the last checkpoint takes two blocks of memory.
	blockSize = "65536"
	// rowGroup is how many rows DuckDB stores, gives to a thread and rewrites at once.
	// Merges wait while it rewrites them, to be rid of deleted rows.
	rowGroup = 30_720
)

// storageVersion has less metadata for each table than DuckDB's default, which every checkpoint writes and every query reads.
// A file of an earlier version gets it when it is opened.
const storageVersion = "v1.2.0"

// FileName is the warehouse's file in the data directory.
const FileName = catalog + ".duckdb"

// ErrLocked means that another process has the file open.
var ErrLocked = errors.New("another process has the DuckDB file open; close that program, and use millrace query or export instead")

// Options say which warehouse to open.
type Options struct {
	// Dir holds the file.
	Dir      string
	ReadOnly bool
	// Memory is the most bytes that DuckDB uses before it spills to disk, unless large rows need more.
	Memory int64
	// Scratch is the folder in which a reader spills, and which it removes. By default that is a new temporary folder.
	Scratch string
	// Lent is true in the options that Lend gives. Memory is then the whole limit, also while the write-ahead log is replayed.
	Lent bool
}

// Warehouse is a DuckDB file. It may be used concurrently.
type Warehouse struct {
	path     string
	scratch  string // the one folder that statements may write to
	readOnly bool
	lent     bool

	// memory is the limit that the user set, and ceiling the most that large rows may raise it to.
	memory, ceiling int64
	// limit is the one in force.
	limit atomic.Int64
	// columns is the most that a table has.
	columns   atomic.Int64
	firstRows firstRows
	// whole is free unless the merger is between the transactions of one batch.
	whole *semaphore.Weighted

	// instance is nil until the file is first opened. Each connection and each loan holds one unit of users.
	instance atomic.Pointer[instance]
	users    *semaphore.Weighted
	lender   lender
}

// New returns a warehouse that opens its file when it is first used.
func New(o Options) (*Warehouse, error) {
	path, err := filepath.Abs(filepath.Join(o.Dir, FileName))
	if err != nil {
		return nil, err
	}
	if strings.Contains(path, "?") { // DuckDB would keep its write-ahead log somewhere else
		return nil, &change.Problem{Cause: "DuckDB cannot use a path with a question mark, as " + filepath.Dir(path) + " has", Fix: "choose another --data-dir"}
	}
	w := &Warehouse{
		path: path, scratch: path + ".tmp", readOnly: o.ReadOnly, memory: o.Memory, lent: o.Lent,
		whole: semaphore.NewWeighted(1), firstRows: firstRows{past: map[change.Name]bool{}},
		users: semaphore.NewWeighted(allUsers), lender: newLender(),
	}
	if !o.ReadOnly {
		return w, nil
	}
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	w.scratch = o.Scratch
	if w.scratch == "" {
		w.scratch, err = os.MkdirTemp("", "millrace")
	}
	return w, err
}

// Open opens the warehouse, and creates it unless it is only to be read.
func Open(ctx context.Context, o Options) (*Warehouse, error) {
	w, err := New(o)
	if err != nil {
		return nil, err
	}
	if err := w.reopen(ctx); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *Warehouse) open(ctx context.Context) (*instance, error) {
	var config duck.Config
	defer duck.DestroyConfig(&config)
	if duck.CreateConfig(&config) == duck.StateError {
		return nil, errors.New("DuckDB could not start")
	}
	for name, value := range map[string]string{
		"default_block_size": blockSize, "temp_directory": w.scratch, "checkpoint_threshold": never,
		"autoinstall_known_extensions": "false", "autoload_known_extensions": "false",
	} {
		if duck.SetConfig(config, name, value) == duck.StateError {
			return nil, fmt.Errorf("DuckDB refuses %s = %s", name, value)
		}
	}
	in := newInstance()
	var message string
	if duck.OpenExt(":memory:", &in.db, config, &message) == duck.StateError {
		return nil, errors.New("DuckDB could not start: " + message)
	}
	c := &conn{ctx: ctx, instance: in}
	duck.Connect(in.db, &c.handle) // if it fails, the statements do
	err := w.attach(c)
	if err == nil {
		err = w.setUp(c)
	}
	duck.Disconnect(&c.handle)
	if err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

// attach is how a file is given a size of row groups.
func (w *Warehouse) attach(c *conn) (err error) {
	if w.ceiling, err = c.number("SELECT parse_formatted_bytes(current_setting('memory_limit'))"); err != nil {
		return err
	}
	statements, mode := []string{"PRAGMA disable_checkpoint_on_shutdown"}, "READ_WRITE, STORAGE_VERSION "+quoteText(storageVersion)
	if w.readOnly {
		free, err := FreeSpace(w.scratch)
		if err != nil {
			return err
		}
		statements, mode = append(statements, fmt.Sprintf("SET max_temp_directory_size = '%dB'", free/spillShare)), "READ_ONLY"
	}
	if w.lent {
		statements = append(statements, fmt.Sprintf("SET memory_limit = '%dB'", w.memory))
	}
	attach := fmt.Sprintf("ATTACH %s AS %s (TYPE duckdb, %s, ROW_GROUP_SIZE %d)", quoteText(w.path), catalog, mode, rowGroup)
	err = c.exec(append(statements, attach, use, "DETACH memory")...)
	switch {
	case err == nil || c.ctx.Err() != nil:
		return err
	case strings.Contains(err.Error(), "Could not set lock"):
		return ErrLocked
	case strings.Contains(err.Error(), outOfMemory) || strings.Contains(err.Error(), "No space left"):
		return fmt.Errorf("open %s: %w", w.path, err)
	}
	return &change.Problem{
		Cause: "cannot open " + w.path, Err: err, Outage: true,
		Fix: "make sure that it is Millrace's DuckDB file and may be written; if it is damaged, remove it and its .wal, and it is rebuilt",
	}
}

func (w *Warehouse) setUp(c *conn) (err error) {
	statements := []string{
		"SET GLOBAL TimeZone = 'UTC'",
		"SET GLOBAL Calendar = 'gregorian'",
		"SET GLOBAL write_buffer_row_group_count = 1",                     // more would only wait, uncompressed, and be spilled
		"SET GLOBAL allocator_bulk_deallocation_flush_threshold = '32MB'", // or the process keeps what DuckDB has freed
		"SET GLOBAL disabled_compression_methods = 'zstd,roaring'",        // they take more time to try than they save
		"SET allowed_directories = [" + quoteText(w.scratch+string(filepath.Separator)) + "]",
		"SET enable_external_access = false",
		"SET allowed_configs = ['memory_limit', 'max_vacuum_tasks', 'preserve_insertion_order', 'checkpoint_threshold', 'current_transaction_invalidation_policy']", // a PIVOT sets the last
		"SET lock_configuration = true",
	}
	if !w.readOnly {
		if c.instance.file, err = os.OpenFile(w.path, os.O_RDWR, 0); err != nil {
			return err
		}
		// Holding the file's lock, we know that whatever is here was left by a crash.
		if err := errors.Join(os.RemoveAll(w.scratch), os.Mkdir(w.scratch, 0o700)); err != nil {
			return err
		}
		statements = append(statements, createLedger, createSizes)
	}
	if err := errors.Join(c.exec(statements...), registerFeed(c)); err != nil {
		return err
	}
	columns, err := c.number("SELECT coalesce(max(column_count), 0) FROM duckdb_tables()")
	if err != nil {
		return err
	}
	w.columns.Store(columns)
	if w.lent { // the lender has allowed for large rows and wide tables
		w.limit.Store(w.memory)
		return nil
	}
	return w.limitMemory(c, 0)
}

// Close closes the file. No other call may be under way.
func (w *Warehouse) Close() error {
	in := w.instance.Load()
	if in == nil && !w.readOnly { // the scratch folder may be another process's
		return nil
	}
	if in != nil {
		if !w.readOnly {
			_ = w.checkpointAlone(context.Background(), in) // if it fails, the write-ahead log has it all
		}
		in.close()
	}
	return os.RemoveAll(w.scratch)
}

// batchBytes keeps one transaction to some seconds.
const batchBytes = 256 << 20

// Capabilities implements warehouse.Warehouse.
func (w *Warehouse) Capabilities() warehouse.Capabilities {
	same := func(name string) string { return name }
	host, _ := os.Hostname() // with the path, it keeps apart the dead letters of two that share a bucket
	return warehouse.Capabilities{
		ID: "duckdb " + host + ":" + w.path, BatchBytes: batchBytes, BlockReaders: w.hold, Refuses: refuses, Columns: w.describe, SkipsStaging: true,
		Cost:   func(columns []change.Column) float64 { return w.share(len(columns)) },
		Naming: warehouse.Naming{Dataset: datasetName, Table: same, Column: same},
	}
}

// refusal matches DuckDB's errors for a statement that does not fit the tables, as after a change by hand.
var refusal = regexp.MustCompile(`\b(Catalog|Binder|Conversion|Constraint|Dependency) Error: `)

func refuses(err error) bool {
	problem, ok := errors.AsType[*change.Problem](err)
	return ok && !problem.Outage || !ok && refusal.MatchString(err.Error())
}

func datasetName(name string) string {
	switch strings.ToLower(name) {
	case catalog, ledgerSchema, "system", "temp", "information_schema", "pg_catalog":
		return name + "_2"
	}
	return name
}
