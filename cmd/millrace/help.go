package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"millrace/internal/config"
)

// helpWidth is the column at which help wraps.
const helpWidth = 110

// addGroup lists some commands under a title in the root's help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// usageWithSettings is the usage of a command that takes every setting. It lists only the common ones.
func usageWithSettings(cmd *cobra.Command) error {
	out := cmd.OutOrStderr()
	fmt.Fprintf(out, "Usage:\n  %s\n", cmd.UseLine())
	if cmd.HasExample() {
		fmt.Fprintf(out, "\nExamples:\n%s\n", cmd.Example)
	}
	for _, g := range config.Groups() {
		printFlags(out, g.Title, flagsOf(g.Common))
	}
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Name == "data-dir" || !slices.ContainsFunc(config.Settings(), func(s config.Setting) bool { return s.Flag() == f.Name }) {
			own.AddFlag(f)
		}
	})
	printFlags(out, "Other flags", own)
	_, err := fmt.Fprintln(out, "\nThese are the common settings. 'millrace settings' lists them all, with those for TLS, Iceberg and Google Cloud.")
	return err
}

func flagsOf(settings []config.Setting) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	for _, s := range settings {
		if !s.Secret {
			addSettings(flags, s.Key)
		}
	}
	return flags
}

func printFlags(out io.Writer, title string, flags *pflag.FlagSet) {
	if flags.HasFlags() {
		fmt.Fprintf(out, "\n%s:\n%s", title, flags.FlagUsagesWrapped(helpWidth))
	}
}

func settingsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "settings", Short: "List every setting, with its default", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			out := cmd.OutOrStdout()
			fmt.Fprintln(out, "A setting such as --merge-interval is also the variable MILLRACE_MERGE_INTERVAL, and merge_interval in "+config.DefaultFile+".")
			fmt.Fprintln(out, "Passwords, tokens and keys have no flag, since other users can read a command line.")
			for _, g := range config.Groups() {
				settings := slices.Concat(g.Common, g.Others)
				printFlags(out, g.Title, flagsOf(settings))
				for _, s := range settings {
					if s.Secret {
						fmt.Fprintf(out, "      %s: %s\n", s.Variable(), s.Help)
					}
				}
			}
		},
	}
}
