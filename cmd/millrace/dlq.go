package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/render"
	"millrace/internal/server"
	"millrace/internal/stream"
	"millrace/merger/deadletter"
	"millrace/merger/state"
)

// letter is an open dead letter, and its table.
type letter struct {
	stream.Letter
	target *state.Table
}

// withLetters runs an action on the letters that the arguments name, or on all if there are none.
func withLetters(action func(cmd *cobra.Command, q deadletter.Queue, letters []letter) error) func(*cobra.Command, []string) error {
	return configured(func(cmd *cobra.Command, cfg *config.Config, ids []string) (err error) {
		if cfg, err = stream.DataDir(cfg.DataDir).Recall(cfg); err != nil {
			return failed(err)
		}
		tables, err := server.Letters(cmd.Context(), cfg)
		if err != nil {
			return failed(err)
		}
		var letters []letter
		for _, t := range tables {
			for _, l := range t.Letters {
				if len(ids) == 0 || slices.Contains(ids, l.ID) {
					letters = append(letters, letter{l, t.Target})
				}
			}
		}
		for _, id := range ids {
			if !slices.ContainsFunc(letters, func(l letter) bool { return l.ID == id }) {
				return failed(fmt.Errorf("there is no dead letter %s; millrace dlq list shows them", id))
			}
		}
		b, err := stream.OpenQueue(cmd.Context(), cfg)
		if err != nil {
			return failed(err)
		}
		err = action(cmd, deadletter.Queue{Bucket: b, Folder: cfg.DLQ}, letters)
		return failed(errors.Join(stream.Explain(cfg, err), b.Close()))
	})
}

func dlqCommand() *cobra.Command {
	var asJSON bool
	list := &cobra.Command{
		Use:   "list",
		Short: "List the rows and files that could not be loaded",
		Args:  cobra.NoArgs,
		RunE: withLetters(func(cmd *cobra.Command, q deadletter.Queue, letters []letter) error {
			trays, err := q.Trays(cmd.Context())
			if err != nil {
				return err
			}
			return printLetters(cmd.OutOrStdout(), letters, trays, asJSON)
		}),
	}
	list.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each")
	show := &cobra.Command{
		Use:   "show ID",
		Short: "Print a dead letter as JSON",
		Args:  cobra.ExactArgs(1),
		RunE: withLetters(func(cmd *cobra.Command, q deadletter.Queue, letters []letter) error {
			record, err := q.Read(cmd.Context(), letters[0].ID)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("its record is no longer in %s", q.Folder)
			} else if err == nil {
				_, err = cmd.OutOrStdout().Write(record)
			}
			return err
		}),
	}
	cmd := &cobra.Command{
		Use: "dlq", Short: "List, show, replay or discard dead letters", Args: cobra.NoArgs, RunE: list.RunE,
		Example: "  millrace dlq list\n  millrace dlq show ID > row.json\n  millrace dlq replay ID --file row.json",
	}
	cmd.AddCommand(list, show,
		askCommand(deadletter.Replay, "Have the merger try letters again; a row never overwrites a newer one", "replayed"),
		askCommand(deadletter.Discard, "Give letters up for good", "discarded"))
	addSettings(cmd.PersistentFlags(), "bucket", "prefix", "dlq")
	return cmd
}

func askCommand(tray deadletter.Tray, short, done string) *cobra.Command {
	var all bool
	var file string
	cmd := &cobra.Command{
		Use:   string(tray) + " ID...",
		Short: short,
		Args: func(_ *cobra.Command, ids []string) error {
			if all == (len(ids) > 0) {
				return errors.New("give the ids of letters, or else --all")
			} else if file != "" && len(ids) != 1 {
				return errors.New("--file is the record of one letter")
			}
			return nil
		},
		RunE: withLetters(func(cmd *cobra.Command, q deadletter.Queue, letters []letter) (err error) {
			var edited []byte
			if file != "" {
				if edited, err = os.ReadFile(file); err != nil {
					return err
				}
			}
			for _, l := range letters {
				if failure := stream.Ask(cmd.Context(), q, tray, l.target, l.Letter.Letter, edited); failure != nil {
					err = errors.Join(err, failure)
				} else {
					fmt.Fprintf(cmd.OutOrStdout(), "%s will be %s at the next merge\n", l.ID, done)
				}
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "every letter")
	if tray == deadletter.Replay {
		cmd.Flags().StringVar(&file, "file", "", "an edited record to replay in place of the stored one")
	}
	return cmd
}

// listed is a line of `dlq list --json`.
type listed struct {
	ID string `json:"id"`
	change.Name
	File string `json:"file"`
	Row  int64  `json:"row,omitempty"`
	// Folder is empty if the record is gone.
	Folder     deadletter.Tray `json:"folder"`
	Attempts   int             `json:"attempts"`
	Superseded bool            `json:"superseded"`
	Cause      string          `json:"cause"`
}

func printLetters(out io.Writer, letters []letter, trays map[string]deadletter.Tray, asJSON bool) error {
	w := render.NewColumns(out)
	if !asJSON {
		fmt.Fprintln(w, "ID\tTABLE\tHOLDS\tFOLDER\tATTEMPTS\tCAUSE")
	}
	for _, l := range letters {
		line := listed{l.ID, l.target.Source, l.File.Name, l.Row, trays[l.ID], l.Attempts, l.Superseded, l.Cause}
		if asJSON {
			if err := json.NewEncoder(out).Encode(line); err != nil {
				return err
			}
			continue
		}
		holds := "a row"
		if l.Row == 0 && l.Cut == 0 {
			holds = "the file " + render.Printable(l.File.Name)
		} else if l.Row == 0 {
			holds = fmt.Sprintf("a file of %d rows", l.File.Rows)
		}
		if l.Superseded {
			line.Cause += " (the replica no longer needs it)"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\n", l.ID, render.Printable(line.String()), holds, line.Folder, l.Attempts, render.Printable(line.Cause))
	}
	return w.Flush()
}
