// Command demo replicates a live sample shop from a throwaway server, compares
// the replica with it, and cleans up. Its argument is the millrace binary.
package main

import (
	"context"
	_ "embed"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"millrace/internal/mysqltest"
)

//go:embed shop.sql
var shop string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := errors.New("usage: demo MILLRACE")
	if len(os.Args) == 2 {
		err = run(ctx, os.Args[1])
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
}

func run(ctx context.Context, binary string) (err error) {
	fmt.Println("== Starting a database server with a sample shop")
	d := &demo{ctx: ctx, binary: binary}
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
	if err := d.watch(); err != nil {
		return err
	}
	return d.compare()
}

func (d *demo) millrace(args ...string) *exec.Cmd {
	cmd := mysqltest.Child(exec.CommandContext(d.ctx, d.binary, append(args, "--config", os.DevNull, "--data-dir", d.dir)...))
	cmd.Env = []string{"MILLRACE_SOURCE=" + d.server.URL()}
	return cmd
}

func (d *demo) show(title string, args ...string) error {
	fmt.Println("\n== " + title)
	cmd := d.millrace(args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// watch runs the daemon, and shows the replica moving.
func (d *demo) watch() (err error) {
	fmt.Printf("\n== millrace run --source mysql://%s:...@%s --rotation-interval 500ms --merge-interval 500ms\n", mysqltest.User, d.server.Address)
	daemon := d.millrace("run", "--rotation-interval=500ms", "--merge-interval=500ms")
	daemon.Stderr = os.Stderr
	if err := daemon.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, daemon.Process.Signal(syscall.SIGTERM), daemon.Wait()) }()

	const totals = "SELECT status, count(*) AS orders, sum(total) AS revenue FROM shop.orders GROUP BY ALL ORDER BY ALL"
	for deadline := time.Now().Add(time.Minute); d.millrace("query", totals).Run() != nil; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) || d.ctx.Err() != nil {
			return errors.New("the replica did not appear")
		}
	}
	for _, title := range []string{"millrace query '" + totals + "'", "Two seconds later", "And two more"} {
		if err := d.show(title, "query", totals); err != nil {
			return err
		}
		time.Sleep(2 * time.Second)
	}
	return errors.Join(
		d.show("Staging has every change to an order", "query", `SELECT id, status, _metadata_change_type, _metadata_sequence FROM shop_log.orders_log
			WHERE id = (SELECT max(id) FROM shop.orders WHERE status = 'shipped') ORDER BY _metadata_sequence`),
		d.show("millrace status", "status"))
}

// compare closes the shop, catches up, and reads every row on both sides.
func (d *demo) compare() error {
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
		{"shop.products", "id, name, price, sold"},
		{"shop.orders", "id, product_id, quantity, total, status, CAST(placed_at AS CHAR)"},
	} {
		query := "SELECT " + table.columns + " FROM " + table.name + " ORDER BY id"
		source, err := d.server.Rows(query)
		if err != nil {
			return err
		}
		// DuckDB leaves a time's last zeros off unless it is told not to.
		query = strings.Replace(query, "CAST(placed_at AS CHAR)", "strftime(placed_at, '%Y-%m-%d %H:%M:%S.%g')", 1)
		text, err := d.millrace("query", "--format=csv-raw", query).Output()
		if err != nil {
			return err
		}
		replica, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		if err != nil {
			return err
		}
		if !slices.EqualFunc(source, replica[1:], slices.Equal) {
			return fmt.Errorf("%s differs: the source has %d rows and the replica %d", table.name, len(source), len(replica)-1)
		}
		fmt.Printf("%s: %d rows, equal\n", table.name, len(source))
	}
	fmt.Println("\nThe replica equals the source.")
	return nil
}
