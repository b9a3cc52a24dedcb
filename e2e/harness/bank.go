package harness

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/pgtest"
)

// Bank is a workload whose replica shows any loss, repeat or half transaction:
// each transfer keeps the total at 0, and counts up the two rows that it touches.
type Bank struct {
	Source
	accounts int
	// Setting, if set, is what each connection runs first.
	Setting   string
	Transfers atomic.Int64
}

// NewBank creates the tables debit, credit and journal.
func NewBank(s Source, accounts int) *Bank {
	if s.Postgres != nil {
		s.Exec(`CREATE TABLE debit (id INT PRIMARY KEY, balance INT NOT NULL, version INT NOT NULL); CREATE TABLE credit (LIKE debit INCLUDING ALL);
			CREATE TABLE journal (amount INT); ALTER TABLE journal REPLICA IDENTITY FULL;
			INSERT INTO debit SELECT generate_series(1, %d), 0, 0; INSERT INTO credit TABLE debit`, accounts)
		return &Bank{Source: s, accounts: accounts}
	}
	s.Exec(`CREATE TABLE debit (id INT PRIMARY KEY, balance INT NOT NULL, version INT NOT NULL);
		CREATE TABLE credit LIKE debit; CREATE TABLE journal (amount INT);
		INSERT INTO debit SELECT n, 0, 0 FROM %s; INSERT INTO credit SELECT * FROM debit`, Numbers(accounts))
	return &Bank{Source: s, accounts: accounts}
}

func (b *Bank) connect() (exec func(script string) error, leave func()) {
	if b.Postgres != nil {
		c, err := b.Postgres.Connect(pgtest.Database)
		Must(b.T, err)
		return func(script string) error { _, err := c.Rows(script); return err }, c.Leave
	}
	c, err := b.DB.Conn(context.Background())
	Must(b.T, err)
	return func(script string) error { _, err := c.ExecContext(context.Background(), script); return err }, func() { _ = c.Close() }
}

// transferInterval limits each client's rate. On a disk in memory the source would otherwise
// outrun a daemon that is killed often, and each restart would have more to catch up.
func transferInterval() time.Duration {
	if testing.Short() {
		return 20 * time.Millisecond
	}
	return 5 * time.Millisecond
}

// Run makes transfers on some connections until stop is called.
func (b *Bank) Run(clients int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range clients {
		exec, leave := b.connect()
		Must(b.T, exec(cmp.Or(b.Setting, "SELECT 0")))
		running.Go(func() {
			defer leave()
			for pace := time.Tick(transferInterval()); ctx.Err() == nil; <-pace {
				err := exec(fmt.Sprintf(`BEGIN;
					UPDATE app.debit SET balance = balance - %[1]d, version = version + 1 WHERE id = %[2]d;
					UPDATE app.credit SET balance = balance + %[1]d, version = version + 1 WHERE id = %[3]d;
					INSERT INTO app.journal VALUES (%[1]d); COMMIT`, 1+rand.IntN(5), 1+rand.IntN(b.accounts), 1+rand.IntN(b.accounts)))
				if err != nil {
					b.T.Errorf("a transfer failed: %v", err)
					return
				}
				b.Transfers.Add(1)
			}
		})
	}
	stop = func() { cancel(); running.Wait() }
	b.T.Cleanup(stop)
	return stop
}

// AwaitTransfers waits until so many more transfers have committed.
func (b *Bank) AwaitTransfers(r *Replica, more int64) {
	goal := b.Transfers.Load() + more
	r.Await("more transfers are made", func() bool { return b.Transfers.Load() >= goal || b.T.Failed() })
}

// BankTotal gives 0 whenever the replica holds only whole transfers.
const BankTotal = "SELECT (SELECT sum(balance) FROM app.debit) + (SELECT sum(balance) FROM app.credit)"

// Equal asserts that the replica has the source's rows in all three tables.
func (b *Bank) Equal(r *Replica) {
	b.T.Helper()
	r.Equal(b.Source, "SELECT id, balance, version FROM app.debit")
	r.Equal(b.Source, "SELECT id, balance, version FROM app.credit")
	r.Equal(b.Source, "SELECT amount, count(*) FROM app.journal GROUP BY amount")
}

// ExactlyOnce asserts that staging holds every version of every row once, in order.
// The stream must have begun before the first transfer.
func (b *Bank) ExactlyOnce(r *Replica) {
	b.T.Helper()
	for _, table := range []string{"debit", "credit"} {
		logged := "FROM app_log." + table + "_log WHERE _metadata_read_method = '" + b.LogMethod() + "'"
		r.Expect("SELECT count(*) "+logged, strconv.FormatInt(b.Transfers.Load(), 10))
		r.Expect("SELECT count(*) FROM (SELECT 1 "+logged+" QUALIFY version <> row_number() OVER (PARTITION BY id ORDER BY _metadata_sequence))", "0")
	}
}
