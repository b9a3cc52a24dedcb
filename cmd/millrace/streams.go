package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"millrace/internal/config"
	"millrace/internal/daemon"
	"millrace/internal/render"
	"millrace/internal/server"
	"millrace/internal/stream"
)

func turnCommand(pause bool) *cobra.Command {
	cmd := &cobra.Command{Use: "resume", Short: "Start a paused stream, or retry a failed stream now", Args: cobra.NoArgs}
	state := stream.Running
	if pause {
		cmd.Use, cmd.Short, state = "pause", "Stop reading the source until resume; the replica stays readable", stream.Paused
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		root, err := load(cmd)
		if err != nil {
			return err
		}
		id, own, err := selected(cmd, root)
		if err != nil {
			return err
		}
		running, err := server.Turn(cmd.Context(), root, own, daemon.Name(id), pause)
		if err == nil && running {
			fmt.Fprintf(cmd.OutOrStdout(), "The stream %s is %s.\n", id, state)
		} else if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "The stream %s will be %s at the next millrace run.\n", id, state)
		}
		return failed(err)
	}
	return cmd
}

func detachCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "detach", Short: "Drop a stopped stream's replication slot and publications on PostgreSQL", Args: cobra.NoArgs,
		RunE: configured(func(cmd *cobra.Command, cfg *config.Config, _ []string) error {
			if len(cfg.Source.Addresses) == 0 {
				return errNoSource
			}
			done, err := stream.DataDir(cfg.DataDir).Detach(cmd.Context(), cfg, time.Now)
			if len(done) == 0 && err == nil {
				done = []string{"the stream has nothing on " + cfg.Source.String()}
			}
			for _, line := range done {
				fmt.Fprintln(cmd.OutOrStdout(), render.Printable(line))
			}
			return failed(err)
		}),
	}
	addAllSettings(cmd)
	return cmd
}

func streamsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "streams", Short: "List the daemon's streams", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := load(cmd)
			if err != nil {
				return err
			}
			all, err := server.Overview(cmd.Context(), cfg)
			if err != nil {
				return failed(err)
			}
			w := render.NewColumns(cmd.OutOrStdout())
			if fmt.Fprintln(w, "STREAM\tSTATE\tSOURCE\tTROUBLE"); all != nil {
				for _, s := range all.Streams {
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", s.ID, s.Status.State, render.Printable(s.Source), render.Printable(strings.Join(s.Status.Trouble, "; ")))
				}
				return failed(w.Flush())
			}
			ids := server.LiveStreams(cfg)
			if cfg.HasDefault() || stream.DataDir(cfg.DataDir).HasRun() {
				ids = append([]string{config.DefaultStream}, ids...)
			}
			for _, id := range ids {
				fmt.Fprintf(w, "%s\tstopped\t\t\n", render.Printable(id))
			}
			return failed(w.Flush())
		},
	}
}

func consoleCommand() *cobra.Command {
	var readOnly bool
	cmd := &cobra.Command{
		Use: "console", Short: "Print a link that opens the running daemon's console", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := load(cmd)
			if err != nil {
				return err
			}
			address, err := server.Console(cmd.Context(), cfg, readOnly)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), address)
			}
			return failed(err)
		},
	}
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "print a link that can look and query, and change nothing")
	return cmd
}
