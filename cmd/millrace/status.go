package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/internal/config"
	"millrace/internal/render"
	"millrace/internal/server"
	"millrace/internal/stream"
)

func statusCommand() *cobra.Command {
	var asJSON, check bool
	one := configured(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
		status, err := server.Status(cmd.Context(), cfg)
		if err == nil && asJSON {
			err = printJSON(cmd.OutOrStdout(), status)
		} else if err == nil {
			err = printStatus(cmd.OutOrStdout(), status)
		}
		if err == nil && check && !status.Healthy {
			return errReported
		}
		return failed(err)
	})
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the lag, the state of each table, and any problems",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := load(cmd)
			if err != nil {
				return err
			} else if cmd.Flag("stream").Changed {
				return one(cmd, args)
			}
			sum, err := server.Summarize(cmd.Context(), cfg)
			switch {
			case err != nil:
			case sum == nil:
				return one(cmd, args)
			case asJSON:
				err = printJSON(cmd.OutOrStdout(), sum)
			default:
				err = printSummary(cmd.OutOrStdout(), sum)
			}
			if err == nil && check && !sum.Healthy {
				return errReported
			}
			return failed(err)
		},
	}
	addSettings(cmd.Flags(), "bucket", "prefix", "source")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 unless every stream is healthy")
	return cmd
}

func printJSON[T *stream.Status | *server.Summary | verdicts](out io.Writer, v T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func lag(seconds *float64) string {
	if seconds == nil {
		return "unknown"
	}
	return time.Duration(*seconds * float64(time.Second)).Round(100 * time.Millisecond).String()
}

func yesOrNo(holds bool) string { return map[bool]string{true: "yes", false: "no"}[holds] }

func printSummary(out io.Writer, sum *server.Summary) error {
	w := render.NewColumns(out)
	healthy := 0
	for _, s := range sum.Streams {
		if s.Healthy {
			healthy++
		}
	}
	fmt.Fprintf(w, "Streams\t%d of %d healthy\nLag\treplica %s, capture %s\n", healthy, len(sum.Streams), lag(sum.Lag), lag(sum.CaptureLag))
	fmt.Fprintln(w, "\nSTREAM\tSTATE\tHEALTHY\tLAG\tTABLES\tNOTE")
	for _, s := range sum.Streams {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\n", render.Printable(s.ID), s.State, yesOrNo(s.Healthy),
			lag(cmp.Or(s.Lag, s.CaptureLag)), len(s.Tables), render.Printable(streamNote(s.Status)))
	}
	fmt.Fprintln(w, "\nmillrace status --stream ID shows one stream and its tables.")
	return w.Flush()
}

// streamNote is the first reason why a stream is not healthy.
func streamNote(s *stream.Status) string {
	if notes := slices.Concat(s.Trouble, s.Waiting); len(notes) > 0 {
		return notes[0]
	}
	for _, t := range s.Tables {
		if t.Alarming() {
			return t.String() + ": " + tableNote(t)
		}
	}
	if s.Stop != nil {
		return s.Stop.Cause
	}
	return ""
}

func printStatus(out io.Writer, s *stream.Status) error {
	w := render.NewColumns(out)
	fmt.Fprintf(w, "State\t%s\n", s.State)
	switch stop := s.Stop; {
	case stop == nil || stop.At.IsZero():
	case stop.Failed: // its cause is the first trouble
		fmt.Fprintf(w, "Stopped at\t%s\n", stop.At.Format(time.RFC3339))
	default:
		fmt.Fprintf(w, "Stopped at\t%s, because %s\n", stop.At.Format(time.RFC3339), stop.Cause)
	}
	fmt.Fprintf(w, "Healthy\t%s\n", yesOrNo(s.Healthy))
	fmt.Fprintf(w, "Position\t%s\n", render.Printable(s.Position))
	fmt.Fprintf(w, "Lag\treplica %s, capture %s\nCuts\t%d committed, %d merged\n", lag(s.Lag), lag(s.CaptureLag), s.Cut, s.MergedCut)
	if s.LogRetained != nil {
		fmt.Fprintf(w, "Retained\t%s of the source's log\n", humanize.IBytes(uint64(*s.LogRetained)))
	}
	if s.BytesBilled != nil {
		fmt.Fprintf(w, "Billed\t%s\n", humanize.IBytes(uint64(*s.BytesBilled)))
	}
	if s.InBatch {
		fmt.Fprintln(w, "Batch\tbegun, and not finished")
	}
	if !s.PacedUntil.IsZero() {
		fmt.Fprintf(w, "Paced\tthe daily quotas allow the next merge at %s\n", s.PacedUntil.Format(time.RFC3339))
	}
	for _, trouble := range s.Trouble {
		fmt.Fprintf(w, "Trouble\t%s\n", render.Printable(trouble))
	}
	for _, wait := range s.Waiting {
		fmt.Fprintf(w, "Waiting\t%s\n", render.Printable(wait))
	}
	fmt.Fprintln(w, "\nTABLE\tSTATE\tCHANGES\tMERGED\tPROVED EQUAL\tNOTE")
	when := func(at time.Time) string {
		if at.IsZero() {
			return "-"
		}
		return at.Format(time.RFC3339)
	}
	for _, t := range s.Tables {
		note := tableNote(t)
		if t.Lag != nil {
			note = strings.TrimSuffix(lag(t.Lag)+" behind; "+note, "; ")
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\t%s\n", render.Printable(t.String()), t.State, t.Changes, when(t.Merged), when(t.Verified), render.Printable(note))
	}
	return w.Flush()
}

func tableNote(t stream.TableStatus) string {
	switch b := t.Backfill; {
	case t.Trouble != "":
		return t.Trouble
	case t.Drift != "":
		return "verify: " + t.Drift
	case t.Alarm != "":
		return t.Alarm
	case t.DeadLetters > 0:
		return fmt.Sprintf("dead letters: %d", t.DeadLetters)
	case b != nil && b.WaitsFor != "":
		return b.Reason + "; waits for " + b.WaitsFor
	case t.State == "backfilling":
		return fmt.Sprintf("%d of about %d rows; %s", b.Rows, max(b.Rows, b.Estimate), b.Reason)
	case b != nil:
		return b.Reason
	case t.Unlogged != "":
		return t.Unlogged
	case t.Replica != nil && *t.Replica != t.Name:
		return "replica is " + t.Replica.String()
	}
	return ""
}
