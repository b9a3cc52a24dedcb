package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"millrace/internal/config"
	"millrace/internal/query"
	"millrace/internal/render"
	"millrace/internal/server"
)

func queryCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:     "query SQL",
		Short:   "Run a read-only SQL query on the DuckDB replica",
		Example: "  millrace query 'SELECT status, count(*) FROM shop.orders GROUP BY ALL'\n  millrace query 'SHOW TABLES'",
		Args:    cobra.ExactArgs(1),
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config, args []string) error {
			q := &query.Select{SQL: args[0], Format: render.Format(format)}
			if render.New(q.Format, io.Discard) == nil {
				return fmt.Errorf("--format must be table, csv, csv-raw or jsonl, not %q", format)
			}
			return failed(server.Query(cmd.Context(), cfg, q, cmd.OutOrStdout()))
		}),
	}
	cmd.Flags().StringVar(&format, "format", string(render.Table), "table, csv, csv-raw or jsonl; csv puts ' before text that a spreadsheet would run")
	return cmd
}

func exportCommand() *cobra.Command {
	var format, dir string
	cmd := &cobra.Command{
		Use:     "export [PATTERN...]",
		Short:   "Write tables of the DuckDB replica to files, all as of one moment",
		Example: "  millrace export --out snapshot\n  millrace export shop.orders --format csv",
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config, args []string) error {
			export := query.Export{Tables: args, Format: render.Format(format)}
			if export.Format != query.Parquet && (export.Format == render.Table || render.New(export.Format, io.Discard) == nil) {
				return fmt.Errorf("--format must be parquet, csv, csv-raw or jsonl, not %q", format)
			}
			return failed(server.Save(cmd.Context(), cfg, export, dir, func(path string) {
				fmt.Fprintln(cmd.OutOrStdout(), render.Printable(path))
			}))
		}),
	}
	cmd.Flags().StringVar(&format, "format", string(query.Parquet), "parquet, csv, csv-raw or jsonl; csv puts ' before text that a spreadsheet would run")
	cmd.Flags().StringVarP(&dir, "out", "o", "export", "the folder to write to")
	addSettings(cmd.Flags(), "group_read")
	return cmd
}
