package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"millrace/internal/laketest"
)

// lake keeps the files and the tables in SeaweedFS, where a DuckDB of its own reads them.
func (d *demo) lake() (err error) {
	fmt.Println("== Starting an S3 store, and DuckDB in another process")
	store, err := laketest.StartS3()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	bucket, err := store.NewBucket()
	if err != nil {
		return err
	}
	engine, err := laketest.StartReader("duckdb", store.Env()...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()

	tables := laketest.Lake{Location: "s3://" + bucket + "/lake"}
	settings := []string{"MILLRACE_BUCKET=s3://" + bucket, "MILLRACE_WAREHOUSE=iceberg", "MILLRACE_ICEBERG_LOCATION=" + tables.Location}
	d.env = append(store.Env(), settings...)
	if err := d.show(strings.Join(settings, " ")+" millrace validate", "validate"); err != nil {
		return err
	}
	if err := d.watchLake(func(sql string) ([][]string, error) { return engine.Rows(tables, sql) }); err != nil {
		return err
	}
	return d.compare(func(table, columns string) ([][]string, error) {
		return engine.Rows(tables, "SELECT "+columns+" FROM shop."+table+" ORDER BY id")
	}, placedAtInDuckDB)
}

func (d *demo) watchLake(ask func(sql string) ([][]string, error)) (err error) {
	stop, err := d.startDaemon()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop()) }()
	for shown, deadline := 0, time.Now().Add(time.Minute); shown < 3; time.Sleep(2 * time.Second) {
		rows, err := ask(totals) // which fails until the replica is there
		if time.Now().After(deadline) || d.ctx.Err() != nil {
			return errors.Join(errors.New("the replica did not appear"), err)
		} else if len(rows) > 0 {
			shown++
			fmt.Println("\n== DuckDB, with iceberg_scan: " + totals)
		}
		for _, row := range rows {
			fmt.Printf("%-10s %8s %12s\n", row[0], row[1], row[2])
		}
	}
	return errors.Join(d.show("millrace status", "status"), d.show("millrace verify", "verify"))
}
