package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"millrace/internal/mysqltest"
)

// The measures of a running daemon. Their wall time is the one that their name gives.
const (
	atRest, idle       = "at rest", "70 s idle"
	underLoad, latency = "10,000 changes a second", "p99 from commit to visible"
	inPostgres         = ", in PostgreSQL"
	merges             = "1,000 scattered updates"
	smallMerge         = "mean merge into 200,000 rows"
	largeMerge         = "mean merge into 20,000,000 rows"
)

// daemon runs a stream while work goes on, and tells it how long each merge took.
func (b *bench) daemon(dir string, args []string, work func(ctx context.Context, merged <-chan time.Duration) error) (_ measure, err error) {
	if err := execute(b.millrace(dir, "run", "--until-caught-up")); err != nil {
		return measure{}, err
	}
	cmd := mysqltest.Child(b.millrace(dir, append([]string{"run", "--log-level=debug", "--log-format=json"}, args...)...))
	messages, err := cmd.StderrPipe()
	if err != nil {
		return measure{}, err
	}
	if err := cmd.Start(); err != nil {
		return measure{}, err
	}
	merged := make(chan time.Duration, 10_000)
	go func() {
		defer close(merged)
		var line struct {
			Msg  string
			Took time.Duration
		}
		for lines := json.NewDecoder(messages); lines.Decode(&line) == nil; {
			if line.Msg == "merged" {
				merged <- line.Took
			}
		}
	}()
	defer func() { err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) }()
	time.Sleep(2 * time.Second)                              // start-up is not what is measured here
	ctx, cancel := context.WithTimeout(b.ctx, 5*time.Minute) // for a daemon that never delivers
	defer cancel()
	return during(cmd.Process.Pid, func() error { return work(ctx, merged) })
}

// idle moves the log with writes to an excluded table. That is worth a cut at first and then one a minute.
func (b *bench) idle() (measure, error) {
	objects := func() (count int64, err error) {
		err = filepath.WalkDir(filepath.Join(b.path(latest), "bucket"), func(_ string, e fs.DirEntry, err error) error {
			if err == nil && !e.IsDir() {
				count++
			}
			return err
		})
		return count, err
	}
	return b.daemon(latest, nil, func(context.Context, <-chan time.Duration) error {
		before, err := objects()
		for i := 0; i < 14 && err == nil; i++ {
			err = b.server.Exec("INSERT INTO shop.seq VALUES (-1); DELETE FROM shop.seq WHERE n = -1")
			time.Sleep(5 * time.Second)
		}
		after, again := objects()
		if after-before > 2 {
			return fmt.Errorf("it made %d files and cuts", after-before)
		}
		return errors.Join(err, again)
	})
}

// updateOrders changes rows with ids from all over those below a limit. It leaves
// out the ids that orders.sql deletes, so that each is a change.
func updateOrders(rows, limit int) string {
	ids, span := make([]string, rows), limit/rows
	for i := range ids {
		id := i*span + rand.IntN(span)
		if limit == million && id%5000 < 1000 {
			id += 1000
		}
		ids[i] = fmt.Sprint(id)
	}
	return "UPDATE shop.orders SET total = total + 1 WHERE id IN (" + strings.Join(ids, ", ") + ")"
}

// smallMerges measures the same few changes in a very large replica and in a small one.
func (b *bench) smallMerges() error {
	for _, size := range []struct {
		name, fill string
		rows       int
	}{
		{largeMerge, insertOrders(10*million, 10*million), 20 * million},
		{smallMerge, "TRUNCATE shop.orders;" + insertOrders(0, 200_000), 200_000},
	} {
		if err := errors.Join(os.RemoveAll(b.path(latest)), b.quickly(func() error { return b.server.Exec("SET sql_log_bin = 0;" + size.fill) })); err != nil {
			return err
		}
		tables := b.ofIceberg()
		if err := os.RemoveAll(tables.dir); err != nil {
			return err
		}
		for name, into := range map[string]*bench{size.name: b, size.name + inIceberg: tables} {
			if b.skip.MatchString(name) {
				continue
			} else if err := b.race(merges, contender{name, func() (measure, error) { return into.meanMerge(size.rows) }}); err != nil {
				return err
			} else if _, err := into.verify(); err != nil {
				return err
			}
		}
	}
	return nil
}

// meanMerge takes enough merges to include the checkpoints that they lead to.
func (b *bench) meanMerge(rows int) (measure, error) {
	const rounds = 200
	var total time.Duration
	m, err := b.daemon(latest, []string{"--rotation-interval=100ms", "--merge-interval=100ms"}, func(ctx context.Context, merged <-chan time.Duration) error {
		for range rounds {
			if err := b.server.Exec(updateOrders(1000, rows)); err != nil {
				return err
			}
			select {
			case took, running := <-merged:
				if total += took; !running {
					return errors.New("the daemon has stopped")
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	m.wall, m.cpu = total/rounds, m.cpu/rounds
	return m, err
}
