// Command millrace replicates a MySQL or PostgreSQL server into a warehouse, through Avro files.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/config"
	"millrace/internal/query"
	"millrace/internal/render"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// failure is an error of a command that was used rightly.
type failure struct{ error }

// errReported fails a command whose output has said why.
var errReported = failure{errors.New("")}

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

func main() { os.Exit(process(time.Now)) }

func process(now func() time.Time) int {
	cobra.EnableCommandSorting = false
	syscall.Umask(0o077) // for DuckDB's files too
	if len(os.Args) == 2 && os.Args[1] == query.Command {
		return query.Serve()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return execute(ctx, os.Args[1:], os.Stdout, os.Stderr, now)
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer, now func() time.Time) int {
	root := &cobra.Command{
		Use:           "millrace",
		Short:         "Millrace keeps a replica of a MySQL or PostgreSQL database in DuckDB, PostgreSQL, Iceberg or BigQuery.",
		Example:       "  millrace run --source mysql://user:password@host:3306\n  millrace query 'SELECT count(*) FROM shop.orders'",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().String("config", "", "the settings file (default "+config.DefaultFile+", if it is there)")
	root.PersistentFlags().String("stream", "", "the id of the stream to act on, if the daemon has several")
	addSettings(root.PersistentFlags(), "data_dir")
	addGroup(root, "Set up and run", initCommand(), validateCommand(), runCommand(now), settingsCommand(), setupCommand())
	addGroup(root, "Watch and read", statusCommand(), consoleCommand(), streamsCommand(), queryCommand(), exportCommand())
	addGroup(root, "Check and repair", verifyCommand(), backfillCommand(), dlqCommand())
	addGroup(root, "Change a stream", reloadCommand(), turnCommand(true), turnCommand(false), detachCommand())
	root.AddCommand(versionCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !errors.As(err, new(failure)) {
		fmt.Fprintf(stderr, "millrace: %s\nSee '%s --help'.\n", config.Redact(err.Error(), args), command.CommandPath())
		return exitUsage
	}
	prefix := "millrace: "
	for line := range strings.Lines(config.Redact(err.Error(), args)) {
		fmt.Fprintln(stderr, prefix+render.Printable(strings.TrimSuffix(line, "\n")))
		prefix = "  "
	}
	return exitFailure
}
