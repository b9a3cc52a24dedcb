package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/config"
	"millrace/internal/daemon"
	"millrace/internal/render"
	"millrace/internal/server"
	"millrace/internal/stream"
)

func runCommand(now func() time.Time) *cobra.Command {
	o := stream.Options{Now: now}
	cmd := &cobra.Command{
		Use:     "run",
		Short:   "Copy the source's tables, and then follow its log until stopped",
		Example: "  millrace run --source mysql://user:password@host:3306 --include 'shop.*'\n  millrace run --source postgres://user:password@host:5432/shop",
		Args:    cobra.NoArgs,
		RunE: whole(func(cmd *cobra.Command, cfg *config.Config, streams map[string]*config.Config) error {
			if len(streams) == 0 && !daemon.HasStored(cfg) && (!cfg.Given("listen") || o.UntilCaughtUp) {
				return errNoSource
			}
			setZone(streams)
			o.Config = cfg
			return failed(run(cmd, o))
		}),
	}
	addAllSettings(cmd)
	cmd.Flags().BoolVar(&o.UntilCaughtUp, "until-caught-up", false, "exit once the replica has everything that the source had at the start")
	cmd.Flags().BoolVar(&o.AdoptSource, "adopt-source", false, "accept a different source server than before, and copy all tables from it again")
	return cmd
}

// setZone gives a script's dates the zone that they have on Dataflow.
func setZone(streams map[string]*config.Config) {
	for _, own := range streams {
		if own.Transform.File != "" && time.Local != time.UTC {
			time.Local = time.UTC
		}
	}
}

func run(cmd *cobra.Command, o stream.Options) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	screen, level := newScreen(cmd.ErrOrStderr()), new(slog.LevelVar)
	level.Set(o.Config.LogLevel)
	o.Log = newLogger(o.Config, level, screen)
	options := daemon.Options{Options: o, Loaded: func(cfg *config.Config) { level.Set(cfg.LogLevel) }, Load: func() (*config.Config, error) {
		cfg, streams, err := loadWhole(cmd)
		setZone(streams)
		return cfg, err
	}}
	return server.Serve(cmd.Context(), options, func(d *daemon.Daemon) error {
		defer reloadAt(cmd.Context(), hangups, d)()
		stopDrawing := screen.follow(d)
		err := d.Wait()
		if stopDrawing(); err == nil && o.UntilCaughtUp {
			o.Log.Info("caught up")
		} else if err == nil {
			o.Log.Info("stopped")
		}
		return err
	})
}

func newLogger(cfg *config.Config, level slog.Leveler, out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if err, ok := a.Value.Any().(error); ok { // or some of the MySQL client's would print a stack
			return slog.String(a.Key, err.Error())
		}
		return a
	}}
	if cfg.LogJSON {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check the source, the bucket and the warehouse, and say how to fix each problem",
		Args:  cobra.NoArgs,
		RunE: whole(func(cmd *cobra.Command, _ *config.Config, streams map[string]*config.Config) (result error) {
			if len(streams) == 0 {
				return errNoSource
			}
			for _, id := range slices.Sorted(maps.Keys(streams)) {
				if len(streams) > 1 {
					fmt.Fprintf(cmd.OutOrStdout(), "The stream %s\n", id)
				}
				stream.Validate(cmd.Context(), streams[id], time.Now, func(check string, err error) {
					line := "ok    " + check
					if stream.Fails(err) {
						line, result = "FAIL  "+check+": "+err.Error(), errReported
					} else if err != nil {
						line = "warn  " + check + ": " + err.Error()
					}
					fmt.Fprintln(cmd.OutOrStdout(), render.Printable(line))
				})
			}
			return result
		}),
	}
	addAllSettings(cmd)
	return cmd
}

func setupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Create the Pub/Sub topic, its subscription and the BigQuery datasets",
		Args:  cobra.NoArgs,
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config, _ []string) (result error) {
			err := stream.SetUp(cmd.Context(), cfg, func(what string, created bool, err error) {
				line := "exists   " + what
				if err != nil {
					line, result = "FAIL     "+what+": "+err.Error(), errReported
				} else if created {
					line = "created  " + what
				}
				fmt.Fprintln(cmd.OutOrStdout(), render.Printable(line))
			})
			return cmp.Or(failed(err), result)
		}),
	}
	addAllSettings(cmd)
	return cmd
}
