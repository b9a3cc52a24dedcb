// Command demo replicates a live sample shop from a throwaway server, compares
// the replica with it, and cleans up. Its argument is the millrace binary. With
// -cloud the path leads through stand-ins for Google's services, with -postgres
// to a throwaway PostgreSQL, and with -lake to Iceberg tables in a local S3. With -stay it runs until it is interrupted.
package main

import (
	"context"
	_ "embed"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

//go:embed shop.sql
var shop string

const placedAtInDuckDB = "strftime(placed_at, '%Y-%m-%d %H:%M:%S.%g')"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	cloud := flag.Bool("cloud", false, "follow docs/guides/bigquery.md")
	postgres := flag.Bool("postgres", false, "keep the replica in PostgreSQL")
	stay := flag.Bool("stay", false, "print the console's address, and run until interrupted")
	lake := flag.Bool("lake", false, "keep the replica in Iceberg tables on S3")
	err := errors.New("usage: demo [-cloud | -lake | [-postgres] [-stay]] MILLRACE")
	switch flag.Parse(); {
	case flag.NArg() != 1 || (*cloud || *lake) && flag.NFlag() > 1:
	case *cloud:
		err = run(ctx, flag.Arg(0), (*demo).tutorial)
	case *lake:
		err = run(ctx, flag.Arg(0), (*demo).lake)
	default:
		err = run(ctx, flag.Arg(0), func(d *demo) error { return d.inSQL(*postgres, *stay) })
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	ctx         context.Context
	binary, dir string
	server      *mysqltest.Server
	// warehouse is nil unless the replica is in PostgreSQL.
	warehouse *pgtest.Server
	config    string
	env       []string
}

func run(ctx context.Context, binary string, replicate func(*demo) error) (err error) {
	fmt.Println("== Starting a database server with a sample shop")
	d := &demo{ctx: ctx, binary: binary, config: os.DevNull}
	if d.server, err = mysqltest.New(true, "--event-scheduler=ON"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.server.Close()) }()
	if d.dir, err = os.MkdirTemp("", "millrace-demo"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()
	if err := d.server.Exec(shop); err != nil {
		return err
	}
	return replicate(d)
}

// inSQL keeps the replica in DuckDB or in PostgreSQL.
func (d *demo) inSQL(postgres, stay bool) (err error) {
	placedAt := placedAtInDuckDB
	if postgres {
		fmt.Println("== Starting PostgreSQL for the replica")
		if d.warehouse, err = pgtest.New(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, d.warehouse.Close()) }()
		if _, err := d.warehouse.RowsIn(pgtest.Root, "GRANT CREATE ON DATABASE "+pgtest.Database+" TO "+pgtest.User); err != nil {
			return err
		}
		d.env, placedAt = []string{"MILLRACE_WAREHOUSE=" + d.warehouse.URL()}, "to_char(placed_at, 'YYYY-MM-DD HH24:MI:SS.MS')"
	}
	if err := d.watch(stay); err != nil || stay {
		return err
	}
	return d.compare(d.query, placedAt)
}

// ask runs a query on the replica, and prints a table or CSV.
func (d *demo) ask(sql string, asCSV bool) *exec.Cmd {
	switch {
	case d.warehouse != nil && asCSV:
		return d.warehouse.Psql("--csv", "--command", sql)
	case d.warehouse != nil:
		return d.warehouse.Psql("--command", sql)
	case asCSV:
		return d.millrace("query", "--format=csv-raw", sql)
	}
	return d.millrace("query", sql)
}

func (d *demo) millrace(args ...string) *exec.Cmd {
	cmd := mysqltest.Child(exec.CommandContext(d.ctx, d.binary, append(args, "--config", d.config, "--data-dir", d.dir)...))
	cmd.Env = append([]string{"MILLRACE_SOURCE=" + d.server.URL()}, d.env...)
	return cmd
}

func (d *demo) show(title string, args ...string) error { return show(title, d.millrace(args...)) }

func show(title string, cmd *exec.Cmd) error {
	fmt.Println("\n== " + title)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// same compares numbers by their exact value, and all else as text.
func same(a, b string) bool {
	x, first := new(big.Rat).SetString(a)
	y, second := new(big.Rat).SetString(b)
	return a == b || first && second && x.Cmp(y) == 0
}

// startDaemon returns the function that stops it.
func (d *demo) startDaemon() (stop func() error, _ error) {
	fmt.Printf("\n== millrace run --source mysql://%s:...@%s --rotation-interval 500ms --merge-interval 500ms\n", mysqltest.User, d.server.Address)
	daemon := d.millrace("run", "--rotation-interval=500ms", "--merge-interval=500ms")
	daemon.Stderr, daemon.Cancel = os.Stderr, nil
	return func() error {
		_ = daemon.Process.Signal(syscall.SIGTERM) // the terminal may have interrupted it too
		return daemon.Wait()
	}, daemon.Start()
}

const totals = "SELECT status, count(*) AS orders, sum(total) AS revenue FROM shop.orders GROUP BY status ORDER BY status"

// watch runs the daemon, and shows the replica moving.
func (d *demo) watch(stay bool) (err error) {
	stop, err := d.startDaemon()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	for deadline := time.Now().Add(time.Minute); d.ask(totals, false).Run() != nil; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) || d.ctx.Err() != nil {
			return errors.New("the replica did not appear")
		}
	}
	if stay {
		if err := d.show("The console, until Ctrl-C: millrace console", "console"); err != nil {
			return err
		}
		<-d.ctx.Done()
		return nil
	}
	for _, title := range []string{"On the replica: " + totals, "Two seconds later", "And two more"} {
		if err := show(title, d.ask(totals, false)); err != nil {
			return err
		}
		time.Sleep(2 * time.Second)
	}
	return errors.Join(
		show("Staging has every change to an order", d.ask(`SELECT id, status, _metadata_change_type, _metadata_sequence FROM shop_log.orders_log
			WHERE id = (SELECT max(id) FROM shop.orders WHERE status = 'shipped') ORDER BY _metadata_sequence`, false)),
		d.show("millrace status", "status"))
}

func (d *demo) query(table, columns string) ([][]string, error) {
	text, err := d.ask("SELECT "+columns+" FROM shop."+table+" ORDER BY id", true).Output()
	if err != nil {
		return nil, err
	}
	_, rows, _ := strings.Cut(string(text), "\n")
	return csv.NewReader(strings.NewReader(rows)).ReadAll()
}

// compare closes the shop, catches up, and reads every row on both sides. The
// warehouse has its own way to print an order's time as MySQL does.
func (d *demo) compare(read func(table, columns string) ([][]string, error), placedAt string) error {
	if err := d.server.Exec("DROP EVENT shop.opening_hours"); err != nil {
		return err
	}
	for busy := true; busy; time.Sleep(100 * time.Millisecond) {
		trading, err := d.server.Rows("SELECT 1 FROM information_schema.processlist WHERE db = 'shop'")
		if busy = len(trading) > 0; err != nil {
			return err
		}
	}
	if err := d.show("The shop closes: millrace run --until-caught-up", "run", "--until-caught-up"); err != nil {
		return err
	}
	fmt.Println("\n== Comparing every row")
	for _, table := range []struct{ name, columns string }{
		{"products", "id, name, price, sold"},
		{"orders", "id, product_id, quantity, total, status, placed_at"},
	} {
		source, err := d.server.Rows("SELECT " + table.columns + " FROM shop." + table.name + " ORDER BY id")
		if err != nil {
			return err
		}
		replica, err := read(table.name, strings.Replace(table.columns, "placed_at", placedAt, 1))
		if err != nil {
			return err
		}
		if len(source) == 0 || !slices.EqualFunc(source, replica, func(a, b []string) bool { return slices.EqualFunc(a, b, same) }) {
			return fmt.Errorf("%s differs: the source has %d rows and the replica %d", table.name, len(source), len(replica))
		}
		fmt.Printf("%s: %d rows, equal\n", table.name, len(source))
	}
	fmt.Println("\nThe replica equals the source.")
	return nil
}
