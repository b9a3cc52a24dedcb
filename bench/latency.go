package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"millrace/internal/pgtest"
)

// latency commits 100 transactions a second, each of 50 inserts and 50 updates of
// rows anywhere in the table, and asks the replica every 20 ms which it has. It goes
// on until DuckDB has had to rewrite much of the table, to be rid of its old rows.
func (b *bench) latency(interval string, ask func(ctx context.Context, query string) ([]int, error)) (measure, error) {
	const pace, rows, writers = 10 * time.Millisecond, 50, 8
	transactions := 9000
	if b.quick {
		transactions = 2000
	}
	load := time.Duration(transactions) * pace
	var first int
	text, err := value(b.server, "SELECT max(id) + 1 FROM shop.orders")
	if _, bad := fmt.Sscan(text, &first); err != nil || bad != nil {
		return measure{}, errors.Join(err, bad)
	}
	committed, seen := make([]time.Time, transactions), make([]time.Time, transactions)
	var begun time.Time
	write := func(ctx context.Context, writer int) error {
		conn, err := b.server.DB.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		for i := writer; i < transactions; i += writers {
			time.Sleep(time.Until(begun.Add(time.Duration(i) * pace)))
			if _, err := conn.ExecContext(ctx, "BEGIN;"+insertOrders(first+i*rows, rows)+";"+updateOrders(rows, million)); err != nil {
				return err
			}
			committed[i] = time.Now()
			if _, err := conn.ExecContext(ctx, "COMMIT"); err != nil {
				return err
			}
		}
		if took := time.Since(begun); took > load*21/20 {
			return fmt.Errorf("the source took %v over %v of load", took, load)
		}
		return nil
	}
	// Each transaction is known by the first row that it inserts.
	watch := func(ctx context.Context) error {
		for unseen := 0; unseen < transactions; {
			time.Sleep(2 * pace)
			found, err := ask(ctx, fmt.Sprintf("SELECT CAST((id - %[1]d) / %[2]d AS INT) AS n FROM shop.orders WHERE id >= %[3]d AND (id - %[1]d) %% %[2]d = 0", first, rows, first+unseen*rows))
			if err != nil {
				return err
			}
			for _, i := range found {
				if seen[i].IsZero() {
					seen[i] = time.Now()
				}
			}
			for unseen < transactions && !seen[unseen].IsZero() {
				unseen++
			}
		}
		return nil
	}
	m, err := b.daemon(latest, []string{"--rotation-interval=" + interval, "--merge-interval=" + interval}, func(ctx context.Context, _ <-chan time.Duration) error {
		group, ctx := errgroup.WithContext(ctx)
		begun = time.Now()
		for writer := range writers {
			group.Go(func() error { return write(ctx, writer) })
		}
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

// latencyInPostgres has a new stream backfill a new server first.
func (b *bench) latencyInPostgres() (_ measure, err error) {
	server, err := newPostgres()
	if err != nil {
		return measure{}, err
	}
	defer func() { err = errors.Join(err, server.Close(), os.RemoveAll(b.path("postgres"))) }()
	conn, err := pgconn.Connect(b.ctx, server.RootURL(pgtest.Database))
	if err != nil {
		return measure{}, err
	}
	defer conn.Close(b.ctx)
	into := b.in("postgres").with("MILLRACE_WAREHOUSE=" + server.URL())
	return into.equal(func() (measure, error) {
		return into.latency("100ms", func(ctx context.Context, query string) (numbers []int, _ error) {
			result := conn.ExecParams(ctx, query, nil, nil, nil, nil).Read()
			for _, row := range result.Rows {
				n, _ := strconv.Atoi(string(row[0])) // it is an integer
				numbers = append(numbers, n)
			}
			return numbers, result.Err
		})
	})()
}

// numbers asks the daemon as `millrace query` does, without the cost of a process.
func (b *bench) numbers(ctx context.Context, query string) (numbers []int, _ error) {
	var daemon struct{ Address, Token, Stream string }
	data, err := os.ReadFile(filepath.Join(b.path(latest), "daemon.json"))
	if err = errors.Join(err, json.Unmarshal(data, &daemon)); err != nil {
		return nil, err
	}
	command := fmt.Sprintf(`{"sql": %q, "format": "jsonl"}`, query)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+daemon.Address+"/v1/"+daemon.Stream+":query", strings.NewReader(command))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+daemon.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	for rows := json.NewDecoder(response.Body); rows.More(); {
		var row struct{ N int }
		if err := rows.Decode(&row); err != nil {
			return nil, fmt.Errorf("the daemon answered %s: %w", response.Status, err)
		}
		numbers = append(numbers, row.N)
	}
	return numbers, nil
}
