package main

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"millrace/internal/daemon"
	"millrace/internal/render"
	"millrace/internal/server"
	"millrace/internal/stream"
)

func reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use: "reload", Short: "Apply a changed settings file to the running daemon", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := load(cmd)
			if err != nil {
				return failed(fmt.Errorf("the settings are refused, and the old ones stay: %w", err))
			}
			done, err := server.Reload(cmd.Context(), stream.DataDir(cfg.DataDir))
			for _, line := range done {
				fmt.Fprintln(cmd.OutOrStdout(), render.Printable(line))
			}
			return failed(err)
		},
	}
}

// reloadAt reloads at each signal, until stop is called.
func reloadAt(ctx context.Context, signals <-chan os.Signal, d *daemon.Daemon) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for {
			select {
			case <-signals:
				_, _ = d.Reload(ctx) // it logs the outcome
			case <-ctx.Done():
				return
			}
		}
	})
	return func() { cancel(); listener.Wait() }
}
