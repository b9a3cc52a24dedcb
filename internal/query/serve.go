package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"millrace/change"
	"millrace/merger/warehouse/duckdb"
)

const (
	// watchEvery is how often a process looks at its memory and at the disk.
	watchEvery = 10 * time.Millisecond
	// baseMemory is what a process may take besides twice DuckDB's limit.
	baseMemory = 256 << 20
	// A process leaves the disk 1/reserveShare of the space that was free at its start, up to maxReserve.
	reserveShare, maxReserve = 8, 1 << 30
)

// Serve is all that a Pool's process does. It returns the exit code, and leaves the rest to the end of the process.
func Serve() int {
	yieldToDaemon()
	var j job
	err := json.NewDecoder(os.Stdin).Decode(&j)
	if err == nil {
		// A query cannot always be interrupted, so the first of these to return ends the process.
		done := make(chan error, 3)
		go func() { done <- j.answer() }()
		go func() { done <- j.watch() }()
		go func() { done <- awaitOrphaning() }()
		err = <-done
	}
	if err != nil {
		fmt.Fprint(os.Stderr, err)
		return exitAnswered
	}
	return 0
}

func (j *job) answer() error {
	ctx := context.Background()
	w, err := duckdb.Open(ctx, j.Warehouse)
	if err := errors.Join(err, os.NewFile(3, "opening").Close()); err != nil {
		return err
	}
	return j.Request.Run(ctx, w, os.Stdout)
}

// awaitOrphaning returns if the daemon dies, since its successor needs the file's lock.
func awaitOrphaning() error {
	_, err := io.Copy(io.Discard, os.Stdin)
	return errors.Join(errors.New("the daemon has ended"), err)
}

// watch returns if the process takes too much of what DuckDB's own limits leave out:
// long strings and lists, its answer's file, and the write-ahead log that grows meanwhile.
func (j *job) watch() error {
	free, err := duckdb.FreeSpace(j.Warehouse.Scratch)
	if err != nil {
		return err
	}
	most, reserve := 2*j.Warehouse.Memory+baseMemory, min(free/reserveShare, maxReserve)
	for {
		time.Sleep(watchEvery)
		used, err := residentMemory()
		if err == nil {
			free, err = duckdb.FreeSpace(j.Warehouse.Scratch)
		}
		switch {
		case err != nil:
			return err
		case used > most:
			return &change.Problem{Cause: "the query was stopped at " + humanize.Bytes(uint64(most)) + " of memory", Fix: "ask for less at once, or raise warehouse_memory"}
		case free < reserve:
			return &change.Problem{Cause: "the query was stopped, since the disk has only " + humanize.Bytes(uint64(free)) + " left", Fix: "ask for less at once, or free some disk"}
		}
	}
}
