package main

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"os/exec"
	"strings"

	"millrace/internal/mysqltest"
)

//go:embed orders.sql
var ordersSQL string

// The names of the workloads.
const (
	orders       = "orders"
	small        = "small transactions"
	wide         = "200 columns"
	blobs        = "1 MB blobs"
	manyTables   = "1,000 tables"
	linkedTables = "1,000 linked tables"
	fewTables    = "100 tables"
	oneShard     = "1 shard"
	manyShards   = "200 shards"
	tenfold      = "tenfold orders"
	transaction  = "one transaction"
)

// ordersChanges is what `CALL shop.fill()` makes.
const ordersChanges = 2_000_000

// workload is a history of the schema shop. The table seq, which holds 0 to 999, is no part of it.
type workload struct {
	name string
	// create makes the tables, and fill the changes that are measured. Both are nil if then does it all.
	create, fill func(context.Context, *mysqltest.Server) error
	changes      int64
	// peers is true if Debezium and a MySQL replica read it too.
	peers bool
	// then takes further measures, on the tables that it leaves.
	then func(*bench) error
	// env has the settings that Millrace needs for it.
	env []string
}

func workloads() []workload {
	const smallTransactions, changesInEach = 200_000, 4
	longer := strings.NewReplacer("b < 1000 ", "b < 10000 ", "b < 800 ", "b < 8000 ", "b < 200 ", "b < 2000 ").Replace(ordersSQL)
	return []workload{
		{name: orders, create: script(ordersSQL), fill: script("CALL shop.fill()"), changes: ordersChanges, peers: true, then: (*bench).millionRows},
		{
			name: small, create: sysbench("prepare"), fill: sysbench(fmt.Sprint("--events=", smallTransactions), "run"),
			changes: smallTransactions * changesInEach, peers: true,
		},
		wideTable(),
		blobsTable(),
		tables(manyTables, 1000),
		tables(linkedTables, 1000),
		tables(fewTables, 100),
		{name: smallTables, then: (*bench).firstMerges},
		shards(oneShard, 1),
		shards(manyShards, 200),
		{name: tenfold, create: script(longer), fill: script("CALL shop.fill()"), changes: 10 * ordersChanges},
		{name: transaction, create: script(ordersSQL), fill: script(insertOrders(0, 10_000_000)), changes: 10_000_000, then: (*bench).smallMerges},
	}
}

const schema = `CREATE DATABASE shop; USE shop; CREATE TABLE seq (n INT PRIMARY KEY);
	INSERT INTO seq WITH RECURSIVE s(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 999) SELECT n FROM s;`

func script(text string) func(context.Context, *mysqltest.Server) error {
	return func(_ context.Context, s *mysqltest.Server) error { return s.Exec(text) }
}

// repeat joins the texts that a format gives for 0, 1 and so on.
func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// insertOrders is one statement that adds rows like those of orders.sql, with ids from first on.
func insertOrders(first, rows int) string {
	return fmt.Sprintf(`INSERT INTO shop.orders
		SELECT id, id * 7 %% 50021, 1 + n %% 4, id %% 100000 / 100, n / 7, CONCAT('user', id, '@example.com'),
			CONCAT(MD5(id), ' ', SHA1(id)), JSON_OBJECT('k', n, 'tag', CONCAT('t', n %% 17)),
			'2024-01-01' + INTERVAL id SECOND, '2024-06-01' + INTERVAL id SECOND
		FROM (SELECT c.n, %d + a.n * 1000000 + b.n * 1000 + c.n AS id FROM shop.seq a, shop.seq b, shop.seq c
			WHERE a.n <= %d AND b.n <= %d AND c.n < %d) AS batch ORDER BY id`, first, (rows-1)/1e6, (rows-1)/1000, rows)
}

func sysbench(args ...string) func(context.Context, *mysqltest.Server) error {
	return func(ctx context.Context, s *mysqltest.Server) error {
		if err := s.Exec("CREATE DATABASE IF NOT EXISTS shop"); err != nil {
			return err
		}
		host, port, _ := net.SplitHostPort(s.Address)
		return execute(exec.CommandContext(ctx, "sysbench", append([]string{
			"oltp_write_only", "--mysql-host=" + host, "--mysql-port=" + port, "--mysql-user=root", "--mysql-db=shop",
			"--tables=4", "--table-size=10000", "--rand-type=uniform", "--time=0",
		}, args...)...))
	}
}

// wideTable has 100,000 inserts and as many updates.
func wideTable() workload {
	const groups = 40 // of five columns
	create := repeat(groups, ", i%[1]d INT, s%[1]d VARCHAR(40), d%[1]d DECIMAL(12,2), t%[1]d DATETIME, f%[1]d DOUBLE")
	values := repeat(groups, ", id * 31 + %[1]d, LEFT(MD5(id + %[1]d), 16), (id + %[1]d) / 100, '2024-01-01' + INTERVAL id * %[1]d SECOND, id / 7e0 + %[1]d")
	create = schema + "CREATE TABLE wide (" + strings.Replace(create[2:], "INT", "INT PRIMARY KEY", 1) + ")"
	fill := "USE shop;" +
		repeat(100, "INSERT INTO wide SELECT "+values[2:]+" FROM (SELECT %d * 1000 + n AS id FROM seq) AS batch;") +
		repeat(100, "UPDATE wide SET d1 = d1 + 1 WHERE i0 BETWEEN %[1]d * 31000 AND %[1]d * 31000 + 30999;")
	return workload{name: wide, create: script(create), fill: script(fill), changes: 200_000, peers: true}
}

// tables gives each of some tables 500 inserts and as many updates. They take turns, with 100 rows
// each. Each turn is a transaction, unless the tables are linked, when each round is.
func tables(name string, count int) workload {
	fill := "USE shop;"
	if name == linkedTables {
		fill += "SET autocommit = 0;"
	}
	for first := 0; first < 500; first += 100 {
		fill += repeat(count, fmt.Sprintf("INSERT INTO t%%d SELECT n, n * 7, MD5(n), NOW() FROM seq WHERE n BETWEEN %d AND %d;", first, first+99))
		fill += repeat(count, fmt.Sprintf("UPDATE t%%d SET amount = amount + 1 WHERE id >= %d;", first)) + "COMMIT;"
	}
	create := repeat(count, "CREATE TABLE t%d (id INT PRIMARY KEY, amount DECIMAL(12,2), note VARCHAR(100), created_at DATETIME);")
	return workload{name: name, create: script(schema + create), fill: script(fill), changes: int64(count) * 1000, peers: name == manyTables}
}

func blobsTable() workload {
	const rows = 300
	create := schema + "CREATE TABLE blobs (id INT PRIMARY KEY, data LONGBLOB)"
	fill := "USE shop; SET group_concat_max_len = 1000000;" +
		repeat(rows, "INSERT INTO blobs SELECT %[1]d, GROUP_CONCAT(RANDOM_BYTES(1000) SEPARATOR '') FROM seq;")
	return workload{name: blobs, create: script(create), fill: script(fill), changes: rows, peers: true}
}

// shards makes the changes of orders.sql, but each transaction goes to the next of some tables, which are combined.
func shards(name string, count int) workload {
	create := ordersSQL + repeat(count, "CREATE TABLE orders_%d LIKE orders;\n") + "DROP TABLE orders"
	var fill strings.Builder
	in := func(batch int, statement string) {
		fill.WriteString(strings.Replace(statement, "shop.orders", fmt.Sprint("shop.orders_", batch%count), 1) + ";\n")
	}
	for batch := range 1000 {
		in(batch, insertOrders(batch*1000, 1000))
	}
	for batch := range 800 {
		in(batch, fmt.Sprintf("UPDATE shop.orders SET total = total + 1, status = 'paid' WHERE id BETWEEN %d AND %d", batch*1000, batch*1000+999))
	}
	for batch := 0; batch < 1000; batch += 5 {
		in(batch, fmt.Sprintf("DELETE FROM shop.orders WHERE id BETWEEN %d AND %d", batch*1000, batch*1000+999))
	}
	w := workload{name: name, create: script(create), fill: script(fill.String()), changes: ordersChanges}
	if count > 1 {
		w.env = []string{"MILLRACE_COMBINE=shop.orders_*=shop.orders"}
	}
	return w
}
