package console_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"millrace/e2e/harness"
	"millrace/e2e/harness/google"
	"millrace/internal/laketest"
	"millrace/internal/mysqltest"
	"millrace/internal/pgtest"
)

// destination is a warehouse as the wizard offers it, and a way to read a table of the schema app there.
type destination struct {
	env, args []string
	choice    string
	fields    map[string]string
	sum       func(b *browser, table string) (string, error)
}

func first(rows [][]string, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return rows[0][0], nil
}

var destinations = map[string]func(t *testing.T) destination{
	"DuckDB": func(*testing.T) destination {
		return destination{choice: "This machine", sum: func(b *browser, table string) (string, error) {
			o := b.Try("query", "--stream=shop", "--format=csv", "SELECT sum(id) FROM app."+table)
			if _, sum, _ := strings.Cut(strings.TrimSpace(o.Stdout), "\n"); o.Code == 0 {
				return sum, nil
			}
			return "", errors.New(o.Stderr)
		}}
	},
	"PostgreSQL": func(t *testing.T) destination {
		database := pgtest.NewScratch(t)
		host, port, _ := strings.Cut(database.Server.Address, ":")
		return destination{
			choice: "PostgreSQL", fields: map[string]string{"Host": host, "Port": port, "User": pgtest.User, "Password": pgtest.Password, "Database": database.Name},
			sum: func(_ *browser, table string) (string, error) {
				return first(database.Rows("SELECT sum(id) FROM app." + table))
			},
		}
	},
	"Iceberg": func(t *testing.T) destination {
		lake := laketest.Lake{Location: t.TempDir()}
		reader, err := laketest.StartReader("duckdb")
		harness.Must(t, err)
		t.Cleanup(func() { _ = reader.Close() })
		return destination{
			args: []string{"--iceberg-location", lake.Location}, choice: "Apache Iceberg", fields: map[string]string{"Partitioning": "app.items=bucket(4, id)"},
			sum: func(_ *browser, table string) (string, error) {
				metadata, _ := filepath.Glob(filepath.Join(lake.Location, "app", "items", "metadata", "*.json"))
				if table == "items" && len(metadata) > 0 && !slices.ContainsFunc(metadata, func(path string) bool { return strings.Contains(harness.ReadText(t, path), "bucket[4]") }) {
					return "not partitioned", nil
				}
				return first(reader.Rows(lake, "SELECT sum(id) FROM app."+table))
			},
		}
	},
	"BigQuery": func(t *testing.T) destination {
		p := google.NewProject(t)
		return destination{
			env: p.Env, choice: "BigQuery", fields: map[string]string{"Project": p.Project, "Prefix of the datasets": p.ID},
			sum: func(_ *browser, table string) (string, error) {
				return first(p.Cloud.Rows(t.Context(), fmt.Sprintf("SELECT CAST(sum(id) AS INT64) FROM %s_app.%s", p.ID, table)))
			},
		}
	},
}

func TestCreateEditDeleteAndCreateAgain(t *testing.T) {
	needBrowser(t)
	for name, start := range destinations {
		t.Run(name, func(t *testing.T) {
			db, d := harness.MySQL(t, true), start(t)
			db.Exec(shop)
			b := open(harness.ServeWith(t, d.env, d.args...))
			holds := func(table, want string) {
				t.Helper()
				b.Await("the ids of "+table+" come to "+want, func() bool {
					sum, _ := d.sum(b, table)
					return sum == want
				})
			}
			finish := func() {
				t.Helper()
				b.press("Those that I choose", "orders", "Continue")
				b.sees("Follow changes only")
				b.press("Continue", d.choice)
				b.fillAll(d.fields)
				b.look("wizard-" + name)
				b.press("Continue")
				b.sees("checks have passed", "replicates 1 table")
				b.press("Create and start")
				b.sees("Tables streaming", name)
			}
			b.press("Create a stream")
			b.fillSource(db, mysqltest.User, mysqltest.Password)
			b.press("Test and continue")
			finish()
			holds("items", "2")

			b.press("Settings", "orders", "Save")
			b.sees("The changes are saved")
			holds("orders", "1")

			b.press("Delete", "Delete the stream", "Create a stream")
			b.fillSource(db, mysqltest.User, mysqltest.Password)
			b.press("Test and continue")
			b.sees("A deleted stream had the id shop")
			b.press("Delete the data of shop", "Delete the data")
			b.sees("The data of shop is deleted")
			for _, table := range []string{"items", "orders"} {
				if sum, err := d.sum(b, table); err == nil {
					t.Errorf("%s is still there, with the sum %s", table, sum)
				}
			}

			db.Exec("UPDATE items SET id = 5")
			b.press("Test and continue")
			finish()
			holds("items", "5")
			db.Exec("INSERT INTO items VALUES (6)")
			holds("items", "11")
			b.press("Delete", "Also delete its data", "Delete the stream")
			b.sees("is deleted, with its data", "No streams yet")
			b.lacks("Deleted streams")
			b.Stop()
		})
	}
}

func TestDeleteAStreamWhoseSourceIsGone(t *testing.T) {
	needBrowser(t)
	db := harness.OwnPostgres(t)
	db.Exec("CREATE TABLE t (id int PRIMARY KEY)")
	b := open(harness.Serve(t))
	b.press("Create a stream")
	b.fillPostgresSource(db)
	b.press("Test and continue")
	b.skipToValidation()
	b.press("Create and start")
	b.sees("1 of 1")
	db.Postgres.Stop(syscall.SIGQUIT)
	b.press("Delete", "Delete the stream")
	b.sees("the stream's slot cannot be dropped")
	b.lacks("force=true")
	b.look("delete-source-gone")
	b.press("Delete it without reaching the source", "Delete the stream", "Delete data of shop", "Delete the data")
	b.sees("The data of shop is deleted")
	b.lacks("Deleted streams")
	b.Stop()
}
