// Package duckdb is the embedded warehouse.
//
// It reaches no network and no file but its own, and a user's query can only
// read tables. TestQueryIsConfined holds it to that.
package duckdb

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	duck "github.com/duckdb/duckdb-go-bindings"
	"golang.org/x/sync/semaphore"

	"millrace/change"
	"millrace/merger"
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

// FileName is the warehouse's file in the data directory.
const FileName = catalog + ".duckdb"

// ErrLocked means that another process has the file open.
var ErrLocked = errors.New("another process has the DuckDB file open")

// Options say which warehouse to open.
type Options struct {
	// Dir holds the file.
	Dir      string
	ReadOnly bool
	// Memory is the most bytes that DuckDB uses before it spills to disk, unless large rows need more.
	Memory int64
}

// Warehouse is an open DuckDB file. It may be used concurrently.
type Warehouse struct {
	db      duck.Database
	path    string
	scratch string // the one folder that statements may write to
	// memory is the limit that the user set, and ceiling the most that large rows may raise it to.
	memory, ceiling int64
	// columns is the most that a table has.
	columns   atomic.Int64
	firstRows firstRows
	// whole is free unless the merger is between the transactions of one batch.
	whole *semaphore.Weighted

	readOnly bool
	// stopped is true once DuckDB has given up on the file, as a full disk can make it. Each connection shares life.
	stopped atomic.Bool
	life    sync.RWMutex
}

// Open opens the warehouse, and creates it unless it is only to be read.
func Open(ctx context.Context, o Options) (_ *Warehouse, err error) {
	path, err := filepath.Abs(filepath.Join(o.Dir, FileName))
	if err != nil {
		return nil, err
	}
	if strings.Contains(path, "?") { // DuckDB would keep its write-ahead log somewhere else
		return nil, &change.Problem{Cause: "DuckDB cannot use a path with a question mark, as " + filepath.Dir(path) + " has", Fix: "choose another --data-dir"}
	}
	w := &Warehouse{
		path: path, scratch: path + ".tmp", readOnly: o.ReadOnly, memory: o.Memory,
		whole: semaphore.NewWeighted(1), firstRows: firstRows{past: map[change.Name]bool{}},
	}
	if o.ReadOnly {
		if _, err := os.Stat(path); err != nil {
			return nil, err
		}
		if w.scratch, err = os.MkdirTemp("", "millrace"); err != nil {
			return nil, err
		}
	}
	if err = w.open(ctx); err != nil && o.ReadOnly {
		err = errors.Join(err, os.Remove(w.scratch))
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// revive opens a file anew that DuckDB has stopped using, once no connection is left.
func (w *Warehouse) revive() error {
	if !w.stopped.Load() {
		return nil
	} else if !w.life.TryLock() {
		return errors.New("DuckDB has stopped, and its file will be opened anew when its queries have ended")
	}
	defer w.life.Unlock()
	if !w.stopped.Load() {
		return nil
	}
	w.shut()
	if err := w.open(context.Background()); err != nil {
		return errors.New(err.Error()) // the file was good a moment ago, so this may pass
	}
	w.stopped.Store(false)
	return nil
}

func (w *Warehouse) shut() {
	duck.Close(&w.db)
	w.db.Ptr = nil
}

func (w *Warehouse) open(ctx context.Context) (err error) {
	var config duck.Config
	defer duck.DestroyConfig(&config)
	if duck.CreateConfig(&config) == duck.StateError {
		return errors.New("DuckDB could not start")
	}
	for name, value := range map[string]string{
		"default_block_size": blockSize, "temp_directory": w.scratch,
		"autoinstall_known_extensions": "false", "autoload_known_extensions": "false",
	} {
		if duck.SetConfig(config, name, value) == duck.StateError {
			return fmt.Errorf("DuckDB refuses %s = %s", name, value)
		}
	}
	var message string
	if duck.OpenExt(":memory:", &w.db, config, &message) == duck.StateError {
		return errors.New("DuckDB could not start: " + message)
	}
	c := &conn{ctx: ctx}
	duck.Connect(w.db, &c.handle) // if it fails, the statements do
	if err = w.attach(c); err == nil {
		err = w.setUp(c)
	}
	if duck.Disconnect(&c.handle); err != nil {
		w.shut()
	}
	return err
}

// attach is how a file is given a size of row groups.
func (w *Warehouse) attach(c *conn) error {
	mode := "READ_WRITE"
	if w.readOnly {
		mode = "READ_ONLY"
	}
	err := c.exec(fmt.Sprintf("ATTACH %s AS %s (TYPE duckdb, %s, ROW_GROUP_SIZE %d)", quoteText(w.path), catalog, mode, rowGroup), use, "DETACH memory")
	switch {
	case err == nil || c.ctx.Err() != nil:
		return err
	case strings.Contains(err.Error(), "Could not set lock"):
		return ErrLocked
	}
	return &change.Problem{
		Cause: "cannot open " + w.path, Err: err,
		Fix: "make sure that it is Millrace's DuckDB file and may be written; if it is damaged, remove it and its .wal, and it is rebuilt",
	}
}

func (w *Warehouse) setUp(c *conn) error {
	statements := []string{
		"SET GLOBAL TimeZone = 'UTC'",
		"SET GLOBAL Calendar = 'gregorian'",
		"SET GLOBAL write_buffer_row_group_count = 1",                     // more would only wait, uncompressed, and be spilled
		"SET GLOBAL allocator_bulk_deallocation_flush_threshold = '32MB'", // or the process keeps what DuckDB has freed
		"SET allowed_directories = [" + quoteText(w.scratch+string(filepath.Separator)) + "]",
		"SET enable_external_access = false",
		"SET allowed_configs = ['memory_limit', 'max_vacuum_tasks', 'preserve_insertion_order']",
		"SET lock_configuration = true",
	}
	if !w.readOnly {
		// Holding the file's lock, we know that whatever is here was left by a crash.
		if err := errors.Join(os.RemoveAll(w.scratch), os.Mkdir(w.scratch, 0o700)); err != nil {
			return err
		}
		statements = append(statements, createLedger, createSizes)
	}
	if err := errors.Join(c.exec(statements...), registerFeed(c)); err != nil {
		return err
	}
	const limits = "SELECT concat_ws(' ', parse_formatted_bytes(current_setting('memory_limit')), coalesce(max(column_count), 0)) FROM duckdb_tables()"
	found, err := c.strings(limits)
	if err != nil {
		return err
	}
	var columns int64
	if _, err := fmt.Sscan(found[0], &w.ceiling, &columns); err != nil {
		return err
	}
	w.columns.Store(columns)
	return w.limitMemory(c, 0)
}

// Close closes the file. No other call may be under way.
func (w *Warehouse) Close() error {
	w.shut()
	return os.RemoveAll(w.scratch)
}

// batchBytes keeps one transaction to some seconds.
const batchBytes = 256 << 20

// Traits implements merger.Warehouse.
func (w *Warehouse) Traits() merger.Traits {
	same := func(name string) string { return name }
	host, _ := os.Hostname() // with the path, it keeps apart the dead letters of two that share a bucket
	return merger.Traits{ID: "duckdb " + host + ":" + w.path, BatchBytes: batchBytes, Share: w.share, Hold: w.hold, Naming: merger.Naming{Dataset: datasetName, Table: same, Column: same}}
}

func datasetName(name string) string {
	switch strings.ToLower(name) {
	case catalog, ledgerSchema, "system", "temp", "information_schema", "pg_catalog":
		return name + "_2"
	}
	return name
}
