package harness

import (
	"fmt"
	"math/rand/v2"
	"strconv"
)

// Bank is a workload whose replica shows any loss, repeat or half transaction:
// each transfer keeps the total at 0, and counts up the two rows that it touches.
type Bank struct {
	Source
	Workload
}

// NewBank creates the tables debit, credit and journal.
func NewBank(s Source, accounts int) *Bank {
	b := &Bank{Source: s}
	b.Script = func(int) string {
		return fmt.Sprintf(`BEGIN;
			UPDATE app.debit SET balance = balance - %[1]d, version = version + 1 WHERE id = %[2]d;
			UPDATE app.credit SET balance = balance + %[1]d, version = version + 1 WHERE id = %[3]d;
			INSERT INTO app.journal VALUES (%[1]d); COMMIT`, 1+rand.IntN(5), 1+rand.IntN(accounts), 1+rand.IntN(accounts))
	}
	if s.Postgres != nil {
		s.Exec(`CREATE TABLE debit (id INT PRIMARY KEY, balance INT NOT NULL, version INT NOT NULL); CREATE TABLE credit (LIKE debit INCLUDING ALL);
			CREATE TABLE journal (amount INT); ALTER TABLE journal REPLICA IDENTITY FULL;
			INSERT INTO debit SELECT generate_series(1, %d), 0, 0; INSERT INTO credit TABLE debit`, accounts)
		return b
	}
	s.Exec(`CREATE TABLE debit (id INT PRIMARY KEY, balance INT NOT NULL, version INT NOT NULL);
		CREATE TABLE credit LIKE debit; CREATE TABLE journal (amount INT);
		INSERT INTO debit SELECT n, 0, 0 FROM %s; INSERT INTO credit SELECT * FROM debit`, Numbers(accounts))
	return b
}

// AddDocuments gives each account a body of some size, which no transfer changes and PostgreSQL stores out of line.
func (b *Bank) AddDocuments(bytes int) {
	for _, table := range []string{"debit", "credit"} {
		b.Exec("ALTER TABLE %s ADD body TEXT", table)
		if b.Postgres != nil {
			b.Exec("ALTER TABLE %s ALTER body SET STORAGE EXTERNAL", table)
		}
		b.Exec("UPDATE %s SET body = repeat(lpad(concat('%[1]s', id), 32, '.'), %d)", table, bytes/32)
	}
}

// Run makes transfers on some connections until stop is called.
func (b *Bank) Run(clients int) (stop func()) { return b.Workload.Run(b.Source, clients) }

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
		r.Expect("SELECT count(*) "+logged, strconv.FormatInt(b.Done.Load(), 10))
		r.Expect("SELECT count(*) FROM (SELECT version, row_number() OVER (PARTITION BY id ORDER BY _metadata_sequence) AS n "+logged+") AS v WHERE version <> n", "0")
	}
}
