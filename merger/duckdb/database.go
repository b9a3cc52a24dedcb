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
	"strconv"
	"strings"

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
	scratch string // the one folder that statements may write to
	// memory is the limit that the user set, and ceiling the most that large rows may raise it to.
	memory, ceiling int64
	firstRows       firstRows
	// whole is free unless the merger is between the transactions of one batch.
	whole *semaphore.Weighted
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
	w, mode := &Warehouse{scratch: path + ".tmp", memory: o.Memory, whole: semaphore.NewWeighted(1), firstRows: firstRows{past: map[change.Name]bool{}}}, "READ_WRITE"
	if o.ReadOnly {
		mode = "READ_ONLY"
		if _, err := os.Stat(path); err != nil {
			return nil, err
		}
		if w.scratch, err = os.MkdirTemp("", "millrace"); err != nil {
			return nil, err
		}
	}
	if err := w.open(path, mode, map[string]string{
		"default_block_size": blockSize, "temp_directory": w.scratch,
		"autoinstall_known_extensions": "false", "autoload_known_extensions": "false",
	}); err != nil {
		if o.ReadOnly {
			err = errors.Join(err, os.Remove(w.scratch))
		}
		return nil, err
	}
	setup := []string{
		"SET GLOBAL TimeZone = 'UTC'",
		"SET GLOBAL Calendar = 'gregorian'",
		"SET GLOBAL write_buffer_row_group_count = 1",                     // more would only wait, uncompressed, and be spilled
		"SET GLOBAL allocator_bulk_deallocation_flush_threshold = '32MB'", // or the process keeps what DuckDB has freed
		"SET allowed_directories = [" + quoteText(w.scratch+string(filepath.Separator)) + "]",
		"SET enable_external_access = false",
		"SET allowed_configs = ['memory_limit', 'max_vacuum_tasks', 'preserve_insertion_order']",
		"SET lock_configuration = true",
	}
	if !o.ReadOnly {
		// Holding the file's lock, we know that whatever is here was left by a crash.
		err = errors.Join(os.RemoveAll(w.scratch), os.Mkdir(w.scratch, 0o700))
		setup = append(setup, createLedger, createSizes)
	}
	if err = errors.Join(err, w.with(ctx, func(c *conn) error { return w.setUp(c, setup) })); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (w *Warehouse) setUp(c *conn, statements []string) error {
	if err := errors.Join(c.exec(statements...), registerFeed(c)); err != nil {
		return err
	}
	limit, err := c.strings("SELECT parse_formatted_bytes(current_setting('memory_limit'))::VARCHAR")
	if err != nil {
		return err
	}
	if w.ceiling, err = strconv.ParseInt(limit[0], 10, 64); err != nil {
		return err
	}
	return w.limitMemory(c, 0)
}

func (w *Warehouse) open(path, mode string, settings map[string]string) error {
	var config duck.Config
	defer duck.DestroyConfig(&config)
	if duck.CreateConfig(&config) == duck.StateError {
		return errors.New("DuckDB could not start")
	}
	for name, value := range settings {
		if duck.SetConfig(config, name, value) == duck.StateError {
			return fmt.Errorf("DuckDB refuses %s = %s", name, value)
		}
	}
	var message string
	if duck.OpenExt(":memory:", &w.db, config, &message) == duck.StateError {
		return errors.New("DuckDB could not start: " + message)
	}
	// Only a file that is attached can be given a size of row groups.
	c := &conn{ctx: context.Background()}
	duck.Connect(w.db, &c.handle) // if it fails, the statements do
	err := c.exec(fmt.Sprintf("ATTACH %s AS %s (TYPE duckdb, %s, ROW_GROUP_SIZE %d)", quoteText(path), catalog, mode, rowGroup), use, "DETACH memory")
	if duck.Disconnect(&c.handle); err == nil {
		return nil
	}
	if duck.Close(&w.db); strings.Contains(err.Error(), "Could not set lock") {
		return ErrLocked
	}
	return &change.Problem{Cause: "cannot open " + path, Err: err, Fix: "make sure that it is Millrace's DuckDB file and may be written"}
}

// Close closes the file. No other call may be under way.
func (w *Warehouse) Close() error {
	duck.Close(&w.db)
	return os.RemoveAll(w.scratch)
}

// batchBytes keeps one transaction to some seconds.
const batchBytes = 256 << 20

// Traits implements merger.Warehouse.
func (w *Warehouse) Traits() merger.Traits {
	same := func(name string) string { return name }
	return merger.Traits{ID: "duckdb", BatchBytes: batchBytes, Share: w.share, Hold: w.hold, Naming: merger.Naming{Dataset: datasetName, Table: same, Column: same}}
}

func datasetName(name string) string {
	switch strings.ToLower(name) {
	case catalog, ledgerSchema, "system", "temp", "information_schema", "pg_catalog":
		return name + "_2"
	}
	return name
}
