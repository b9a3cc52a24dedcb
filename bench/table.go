package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
)

const (
	backfills  = "backfill of 1,000,000 orders"
	selectRead = "mysql --quick"
	dumpRead   = "mysqldump"
	verifyRead = "millrace verify"

	ordersLeft, million = 800_000, 1_000_000
)

// millionRows fills the orders table up, and measures the reading of it and then a daemon that follows it.
func (b *bench) millionRows() error {
	if err := b.quickly(func() error { return b.server.Exec(insertOrders(million, million-ordersLeft)) }); err != nil {
		return err
	}
	err := b.race(backfills,
		contender{selectRead, func() (measure, error) {
			return b.printed(b.client("mysql", "--quick", "-e", "SELECT * FROM shop.orders"), million)
		}},
		contender{dumpRead, func() (measure, error) {
			return b.printed(b.client("mysqldump", "--single-transaction", "--set-gtid-purged=OFF", "shop", "orders"), million)
		}},
		contender{debeziumRead, func() (measure, error) { return b.debezium("snapshot", million) }},
		contender{toAvro, func() (measure, error) { return b.backfill("--only=capture") }},
		contender{toReplica, func() (measure, error) { return b.backfill() }},
		contender{verifyRead, b.verify})
	if err != nil {
		return err
	}
	if err := b.race(atRest, contender{idle, b.idle}); err != nil {
		return err
	}
	// The source keeps the pace only with the table in its memory.
	const pool = "SET GLOBAL innodb_buffer_pool_size = "
	if err := b.server.Exec(pool + "1073741824; DO SLEEP(1); CHECKSUM TABLE shop.orders"); err != nil {
		return err
	}
	inDuckDB := b.equal(func() (measure, error) { return b.latency("250ms", b.numbers) })
	return errors.Join(b.race(underLoad, contender{latency, inDuckDB}, contender{latency + inPostgres, b.latencyInPostgres}), b.server.Exec(pool+"DEFAULT"))
}

// printed runs a program that prints the orders into a file, and counts them there.
func (b *bench) printed(cmd *exec.Cmd, rows int64) (measure, error) {
	out, err := os.Create(b.path("printed"))
	if err != nil {
		return measure{}, err
	}
	defer out.Close()
	cmd.Stdout = out
	m, err := measured(cmd)
	if err != nil {
		return m, err
	}
	// A child's peak memory counts its parent's, so the file is never held whole.
	if _, err := out.Seek(0, io.SeekStart); err != nil {
		return m, err
	}
	var count int64
	lines := bufio.NewScanner(out)
	for lines.Buffer(nil, 4<<20); lines.Scan(); {
		count += int64(bytes.Count(lines.Bytes(), []byte("@example.com")))
	}
	return m, errors.Join(lines.Err(), expect("rows", count, rows))
}
