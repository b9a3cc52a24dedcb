package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
)

// bank is a workload whose replica shows any loss, repeat or half transaction:
// each transfer keeps the total at 0, and counts up the two rows that it touches.
type bank struct {
	source
	accounts int
	// setting, if set, is what each connection runs first.
	setting   string
	transfers atomic.Int64
}

func newBank(s source, accounts int) *bank {
	s.exec(`CREATE TABLE debit (id INT PRIMARY KEY, balance INT NOT NULL, version INT NOT NULL);
		CREATE TABLE credit LIKE debit; CREATE TABLE journal (amount INT);
		INSERT INTO debit SELECT n, 0, 0 FROM %s; INSERT INTO credit SELECT * FROM debit`, numbers(accounts))
	return &bank{source: s, accounts: accounts}
}

// run makes transfers on some connections until stop is called.
func (b *bank) run(clients int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range clients {
		conn, err := b.DB.Conn(ctx)
		must(b.t, err)
		_, err = conn.ExecContext(ctx, cmp.Or(b.setting, "DO 0"))
		must(b.t, err)
		running.Go(func() {
			defer conn.Close()
			for ctx.Err() == nil {
				_, err := conn.ExecContext(context.Background(), fmt.Sprintf(`BEGIN;
					UPDATE app.debit SET balance = balance - %[1]d, version = version + 1 WHERE id = %[2]d;
					UPDATE app.credit SET balance = balance + %[1]d, version = version + 1 WHERE id = %[3]d;
					INSERT INTO app.journal VALUES (%[1]d); COMMIT`, 1+rand.IntN(5), 1+rand.IntN(b.accounts), 1+rand.IntN(b.accounts)))
				if err != nil {
					b.t.Errorf("a transfer failed: %v", err)
					return
				}
				b.transfers.Add(1)
			}
		})
	}
	stop = func() { cancel(); running.Wait() }
	b.t.Cleanup(stop)
	return stop
}

func (b *bank) await(r *replica, more int64) {
	goal := b.transfers.Load() + more
	r.await("more transfers are made", func() bool { return b.transfers.Load() >= goal || b.t.Failed() })
}

const bankTotal = "SELECT (SELECT sum(balance) FROM app.debit) + (SELECT sum(balance) FROM app.credit)"

func (b *bank) equal(r *replica) {
	b.t.Helper()
	r.equal(b.source, "SELECT id, balance, version FROM app.debit")
	r.equal(b.source, "SELECT id, balance, version FROM app.credit")
	r.equal(b.source, "SELECT amount, count(*) FROM app.journal GROUP BY amount")
}

// exactlyOnce asserts that staging holds every version of every row once, in order.
// The stream must have begun before the first transfer.
func (b *bank) exactlyOnce(r *replica) {
	b.t.Helper()
	for _, table := range []string{"debit", "credit"} {
		logged := "FROM app_log." + table + "_log WHERE _metadata_read_method = 'mysql-cdc-binlog'"
		r.expect("SELECT count(*) "+logged, strconv.FormatInt(b.transfers.Load(), 10))
		r.expect("SELECT count(*) FROM (SELECT 1 "+logged+" QUALIFY version <> row_number() OVER (PARTITION BY id ORDER BY _metadata_sequence))", "0")
	}
}
