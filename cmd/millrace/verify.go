package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"millrace/internal/config"
	"millrace/internal/render"
	"millrace/internal/server"
	"millrace/internal/stream"
	"millrace/internal/verify"
)

func verifyCommand() *cobra.Command {
	var repair, asJSON bool
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Compare the replica with the source, row by row, while writes go on",
		Example: "  millrace verify\n  millrace verify --include shop.orders --repair",
		Args:    cobra.NoArgs,
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
			v := stream.Verification{Source: cfg.Source, Include: cfg.Tables.Include.Texts(), Exclude: cfg.Tables.Exclude.Texts(), Repair: repair, RowsPerSecond: cfg.VerifyRate}
			screen := newScreen(cmd.ErrOrStderr())
			if !cfg.Given("log_level") {
				cfg.LogLevel = slog.LevelWarn
			}
			results, err := server.Verify(cmd.Context(), cfg, v, newLogger(cfg, cfg.LogLevel, screen), screen.verifying)
			screen.clear()
			if cmd.Context().Err() != nil {
				err = errors.New("verify was interrupted, and has proved nothing")
			} else if err == nil && len(results) == 0 {
				err = errors.New("no table of the stream is included; millrace status lists them")
			}
			if err != nil {
				return failed(err)
			}
			compared := slices.ContainsFunc(results, func(r *verify.Result) bool { return r.Verdict != verify.Incomparable })
			equal := compared && !slices.ContainsFunc(results, func(r *verify.Result) bool { return !r.Sound() && r.Verdict != verify.Incomparable })
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), verdicts{equal, results})
			} else {
				err = printVerdicts(cmd.OutOrStdout(), results)
			}
			if err == nil && !compared {
				err = errors.New("no table could be compared with the source, so nothing is proved")
			} else if err == nil && !equal {
				return errReported
			}
			return failed(err)
		}),
	}
	addSettings(cmd.Flags(), "source", "password_file", "hash_key_file", "include", "exclude", "verify_rows_per_second", "bucket", "prefix", "log_level")
	cmd.Flag("include").Usage = "compare only these tables, such as shop.orders (repeatable)"
	cmd.Flag("exclude").Usage = "do not compare these tables (repeatable)"
	cmd.Flags().BoolVar(&repair, "repair", false, "copy the rows that differ again, and then compare once more")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// verdicts is what `millrace verify --json` prints.
type verdicts struct {
	Equal  bool             `json:"equal"`
	Tables []*verify.Result `json:"tables"`
}

func printVerdicts(out io.Writer, results []*verify.Result) error {
	w := render.NewColumns(out)
	fmt.Fprintln(w, "TABLE\tVERDICT\tROWS\tLAGGING\tDRIFTED\tNOTE")
	for _, r := range results {
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%s\n", render.Printable(r.String()), r.Verdict, r.Rows, r.Lagging, r.Drifted, render.Printable(r.Note))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	var text strings.Builder
	for _, r := range results {
		if len(r.Differences) > 0 && r.Verdict == verify.Repaired {
			fmt.Fprintf(&text, "\n%s, before the repair\n", render.Printable(r.String()))
		} else if len(r.Differences) > 0 {
			fmt.Fprintf(&text, "\n%s\n", render.Printable(r.String()))
		}
		for _, d := range r.Differences {
			fmt.Fprintf(&text, "  %s\n", render.Printable(describe(d)))
		}
		if len(r.Differences) == verify.Shown && r.Drifted > verify.Shown {
			fmt.Fprintln(&text, "  and more")
		}
	}
	if slices.ContainsFunc(results, func(r *verify.Result) bool { return r.Verdict == verify.Differs }) {
		text.WriteString("\nTo copy these rows again, run millrace verify --repair.\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func describe(d verify.Difference) string {
	value := func(text *string) string {
		if text == nil {
			return "NULL"
		}
		return strconv.Quote(*text)
	}
	var key, what []string
	for _, f := range d.Key {
		key = append(key, f.Column+"="+value(f.Value))
	}
	switch {
	case d.InSource == 1 && d.InReplica == 0:
		what = []string{"missing from the replica"}
	case d.InSource == 0 && d.InReplica == 1:
		what = []string{"not in the source"}
	case d.InSource != d.InReplica:
		what = []string{fmt.Sprintf("%d times in the source, %d in the replica", d.InSource, d.InReplica)}
	case d.Columns == nil:
		what = []string{"differed, and has changed since or has a hashed key"}
	}
	for _, c := range d.Columns {
		what = append(what, fmt.Sprintf("%s is %s in the source, %s in the replica", c.Column, value(c.Source), value(c.Replica)))
	}
	return strings.Join(key, " ") + ": " + strings.Join(what, "; ")
}
