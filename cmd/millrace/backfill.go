package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/render"
	"millrace/internal/server"
	"millrace/internal/stream"
)

func backfillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backfill PATTERN...",
		Short:   "Copy tables from the source again; the replica stays readable meanwhile",
		Example: "  millrace backfill shop.orders\n  millrace backfill '*.*'",
		Args:    cobra.MinimumNArgs(1),
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config, args []string) error {
			var patterns config.Patterns
			for _, arg := range args {
				if err := patterns.Add(arg); err != nil {
					return fmt.Errorf("a table %w", err)
				}
			}
			status, err := server.Status(cmd.Context(), cfg)
			if err != nil {
				return failed(err)
			}
			var tables []change.Name
			for _, t := range status.Tables {
				if t.State != "excluded" && patterns.Match(t.Name) {
					tables = append(tables, t.Name)
				}
			}
			for _, p := range patterns {
				if !slices.ContainsFunc(tables, p.Match) {
					return failed(fmt.Errorf("%s matches no table of the stream; millrace status lists them", p.Text))
				}
			}
			if status.Cut == 0 {
				return failed(stream.ErrNoCapture)
			} else if err := server.Backfill(cmd.Context(), cfg, tables); err != nil {
				return failed(err)
			}
			when := backfillTime(cfg, status.State)
			for _, name := range tables {
				fmt.Fprintf(cmd.OutOrStdout(), "%s will be backfilled %s\n", render.Printable(name.String()), when)
			}
			return nil
		}),
	}
	addSettings(cmd.Flags(), "bucket", "prefix")
	return cmd
}

func backfillTime(cfg *config.Config, state string) string {
	if run, err := stream.DataDir(cfg.DataDir).LastRun(cfg); err == nil && !run.Capture || state == stream.Standby {
		return "by the Millrace that captures the stream"
	}
	switch state {
	case stream.Running:
		return "now"
	case stream.Stopped:
		return "at the next millrace run"
	case stream.Paused, stream.Draining:
		return "once the stream is resumed"
	}
	return "as soon as capture is at work"
}
