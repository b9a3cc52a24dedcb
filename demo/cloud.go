package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"millrace/internal/cloudtest"
)

//go:embed tutorial.yaml
var tutorial []byte

const replicas = "My_integration_dataset_final."

// tutorial takes the steps of docs/guides/bigquery.md, with capture and merge as two processes.
func (d *demo) tutorial() (err error) {
	fmt.Println("== Starting stand-ins for Cloud Storage, Pub/Sub and BigQuery")
	cloud, err := cloudtest.Start(true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cloud.Close()) }()
	d.config, d.env = filepath.Join(d.dir, "millrace.yaml"), cloud.Env
	if err := os.WriteFile(d.config, tutorial, 0o600); err != nil {
		return err
	}
	for _, command := range []string{"setup", "validate"} {
		if err := d.show("millrace "+command, command); err != nil {
			return err
		}
	}
	if err := d.watchCloud(cloud); err != nil {
		return err
	}
	return d.compare(func(table, columns string) ([][]string, error) {
		return cloud.Rows(d.ctx, "SELECT "+columns+" FROM "+replicas+table+" ORDER BY id")
	}, "FORMAT_DATETIME('%Y-%m-%d %H:%M:%E3S', placed_at)")
}

func (d *demo) watchCloud(cloud *cloudtest.Cloud) (err error) {
	fmt.Println("\n== millrace run --only capture, and millrace run --only merge")
	capture := d.millrace("run", "--only=capture", "--rotation-interval=1s")
	capture.Args = append(capture.Args, "--data-dir", filepath.Join(d.dir, "capture"))
	for _, daemon := range []*exec.Cmd{capture, d.millrace("run", "--only=merge", "--merge-interval=2s")} {
		daemon.Stderr = os.Stderr
		if err := daemon.Start(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, daemon.Process.Signal(syscall.SIGTERM), daemon.Wait()) }()
	}

	const worth = "SELECT COUNT(*), CAST(SUM(total) AS STRING) FROM " + replicas + "orders HAVING COUNT(*) > 0"
	seen, deadline := map[string]bool{}, time.Now().Add(5*time.Minute)
	for ; len(seen) < 3; time.Sleep(time.Second) {
		rows, err := cloud.Rows(d.ctx, worth) // which fails until the replica is there
		if time.Now().After(deadline) || d.ctx.Err() != nil {
			return errors.Join(errors.New("the replica does not follow the shop"), err)
		}
		if len(rows) > 0 && !seen[rows[0][0]] {
			seen[rows[0][0]] = true
			fmt.Printf("%sorders has %s orders, worth %s\n", replicas, rows[0][0], rows[0][1])
		}
	}
	return errors.Join(d.show("millrace status", "status"), d.show("millrace dlq list", "dlq", "list"))
}
