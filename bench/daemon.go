package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/mysqltest"
)

// The measures of a running daemon. Their wall time is the one that their name gives.
const (
	atRest, idle       = "at rest", "70 s idle"
	underLoad, latency = "10,000 changes a second", "p99 from commit to visible"
	merges             = "1,000 scattered updates"
	smallMerge         = "mean merge into 200,000 rows"
	largeMerge         = "mean merge into 20,000,000 rows"
)

// daemon runs a stream while work goes on, and tells it how long each merge took.
func (b *bench) daemon(dir string, args []string, work func(merged <-chan time.Duration) error) (_ measure, err error) {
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
	time.Sleep(2 * time.Second) // start-up is not what is measured here
	return during(cmd.Process.Pid, func() error { return work(merged) })
}

// idle lasts longer than the minute after which a position that has moved is committed.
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
	return b.daemon(latest, nil, func(<-chan time.Duration) error {
		before, err := objects()
		time.Sleep(70 * time.Second)
		after, again := objects()
		return errors.Join(err, again, expect("new files and cuts", after-before, 0))
	})
}

// latency commits 100 transactions a second, each of 50 inserts and 50 updates of
// rows anywhere in the table, and asks the replica every 20 ms which it has. It goes
// on until DuckDB has had to rewrite much of the table, to be rid of its old rows.
func (b *bench) latency() (measure, error) {
	const transactions, pace, rows = 9000, 10 * time.Millisecond, 50
	var first int
	text, err := value(b.server, "SELECT max(id) + 1 FROM shop.orders")
	if _, bad := fmt.Sscan(text, &first); err != nil || bad != nil {
		return measure{}, errors.Join(err, bad)
	}
	committed, seen := make([]time.Time, transactions), make([]time.Time, 0, transactions)
	write := func(ctx context.Context) error {
		conn, err := b.server.DB.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		begun := time.Now()
		for i := range committed {
			time.Sleep(time.Until(begun.Add(time.Duration(i) * pace)))
			if _, err := conn.ExecContext(ctx, "BEGIN;"+insertOrders(first+i*rows, rows)+";"+updateOrders(rows, million)); err != nil {
				return err
			}
			committed[i] = time.Now()
			if _, err := conn.ExecContext(ctx, "COMMIT"); err != nil {
				return err
			}
		}
		if took := time.Since(begun); took > transactions*pace*21/20 {
			return fmt.Errorf("the source took %v over %v of load", took, transactions*pace)
		}
		return nil
	}
	watch := func(ctx context.Context) error {
		for len(seen) < transactions {
			time.Sleep(2 * pace)
			count, err := b.count(ctx, fmt.Sprint("shop.orders WHERE id >= ", first))
			if err != nil {
				return err
			}
			for len(seen) < count/rows {
				seen = append(seen, time.Now())
			}
		}
		return nil
	}
	m, err := b.daemon(latest, []string{"--rotation-interval=250ms", "--merge-interval=250ms"}, func(<-chan time.Duration) error {
		group, ctx := errgroup.WithContext(b.ctx)
		group.Go(func() error { return write(ctx) })
		group.Go(func() error { return watch(ctx) })
		return group.Wait()
	})
	if err != nil {
		return m, err
	}
	delays := make([]time.Duration, transactions)
	for i := range delays {
		delays[i] = seen[i].Sub(committed[i])
	}
	slices.Sort(delays)
	m.wall = delays[transactions*99/100]
	return m, nil
}

// count asks the daemon as `millrace query` does, without the cost of a process.
func (b *bench) count(ctx context.Context, from string) (int, error) {
	var daemon struct{ Address, Token string }
	data, err := os.ReadFile(filepath.Join(b.path(latest), "daemon.json"))
	if err = errors.Join(err, json.Unmarshal(data, &daemon)); err != nil {
		return 0, err
	}
	command := fmt.Sprintf(`{"query": {"sql": "SELECT count(*) AS n FROM %s", "format": "jsonl"}}`, from)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+daemon.Address+"/command", strings.NewReader(command))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+daemon.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var reply struct{ N int }
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.N, err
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
		if err := b.race(merges, contender{size.name, func() (measure, error) { return b.meanMerge(size.rows) }}); err != nil {
			return err
		}
		if _, err := b.verify(); err != nil {
			return err
		}
	}
	return nil
}

// meanMerge takes enough merges to include the checkpoints that they lead to.
func (b *bench) meanMerge(rows int) (measure, error) {
	const rounds = 200
	var total time.Duration
	m, err := b.daemon(latest, []string{"--rotation-interval=100ms", "--merge-interval=100ms"}, func(merged <-chan time.Duration) error {
		for range rounds {
			if err := b.server.Exec(updateOrders(1000, rows)); err != nil {
				return err
			}
			took, running := <-merged
			if total += took; !running {
				return errors.New("the daemon has stopped")
			}
		}
		return nil
	})
	m.wall, m.cpu = total/rounds, m.cpu/rounds
	return m, err
}
