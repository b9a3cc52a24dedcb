package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"millrace/change"
	"millrace/internal/config"
	"millrace/internal/daemon"
	"millrace/internal/server"
	"millrace/internal/stream"
)

// addSettings gives a command the flags of some settings.
func addSettings(flags *pflag.FlagSet, keys ...string) {
	for _, s := range config.Settings() {
		switch {
		case !slices.Contains(keys, s.Key):
		case s.List:
			flags.StringArray(s.Flag(), nil, s.Help+" (repeatable)")
		default:
			if flags.String(s.Flag(), s.Default, s.Help); s.Switch {
				flags.Lookup(s.Flag()).NoOptDefVal = "true"
			}
		}
	}
}

// addAllSettings gives a command every flag that the root does not.
func addAllSettings(cmd *cobra.Command) {
	cmd.SetUsageFunc(usageWithSettings)
	for _, s := range config.Settings() {
		if !s.Secret && s.Key != "data_dir" {
			addSettings(cmd.Flags(), s.Key)
		}
	}
}

func givenFlags(cmd *cobra.Command) map[string][]string {
	given := map[string][]string{}
	for _, s := range config.Settings() {
		flag := cmd.Flag(s.Flag())
		if flag == nil || !flag.Changed {
			continue
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			given[s.Key] = list.GetSlice()
		} else {
			given[s.Key] = []string{flag.Value.String()}
		}
	}
	return given
}

func load(cmd *cobra.Command) (*config.Config, error) {
	return config.Load(config.Inputs{File: cmd.Flag("config").Value.String(), Environment: os.Environ(), Flags: givenFlags(cmd)})
}

// selected returns the id and the settings of the stream that a command is about: the one
// that --stream names, else the default one, else the only one.
func selected(cmd *cobra.Command, cfg *config.Config) (id string, _ *config.Config, _ error) {
	id, ids := daemon.ID(cmd.Flag("stream").Value.String()), cfg.StreamIDs()
	if live := server.LiveStreams(cfg); id == "" && len(live) == 1 && !cfg.HasDefault() && !stream.DataDir(cfg.DataDir).HasRun() {
		id = live[0]
	}
	if id == "" || id == config.DefaultStream {
		return config.DefaultStream, cfg, nil
	} else if !slices.Contains(ids, id) && (cmd.Name() != "resume" || !config.IDForm.MatchString(strings.ReplaceAll(id, "~", ""))) {
		return "", nil, fmt.Errorf("no stream %s has started in %s; millrace streams lists them", id, cfg.DataDir)
	}
	own, err := cfg.Select(id)
	return id, own, err
}

// configured makes a command's action of one that takes a stream's settings. What the
// action returns is wrong usage unless it went through failed.
func configured(action func(cmd *cobra.Command, cfg *config.Config, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := load(cmd)
		if err != nil {
			return err
		}
		id, cfg, err := selected(cmd, cfg)
		if err != nil {
			return err
		}
		if id != config.DefaultStream && stream.DataDir(cfg.DataDir).IsDeleted() && cmd.Name() != "detach" && cmd.Name() != "setup" {
			return failed(&change.Problem{
				Cause: "the stream " + id + " was deleted, so its replica is out of date",
				Fix:   "choose a stream from millrace streams. To read this stream's old rows anyway, pass --data-dir " + cfg.DataDir + " in place of --stream",
			})
		}
		return action(cmd, cfg, args)
	}
}

// whole is configured for a command about all the streams that the settings describe, by id, unless --stream names one.
func whole(action func(cmd *cobra.Command, cfg *config.Config, streams map[string]*config.Config) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		cfg, streams, err := loadWhole(cmd)
		if err != nil {
			return err
		}
		return action(cmd, cfg, streams)
	}
}

func loadWhole(cmd *cobra.Command) (cfg *config.Config, streams map[string]*config.Config, _ error) {
	cfg, err := load(cmd)
	if err == nil && cmd.Flag("stream").Changed {
		if _, cfg, err = selected(cmd, cfg); err == nil && !cfg.HasDefault() {
			err = errors.New("the settings do not describe that stream; leave out --stream")
		}
	}
	if err != nil {
		return nil, nil, err
	}
	streams, err = cfg.Streams()
	if err == nil && cfg.HasDefault() {
		streams[config.DefaultStream] = cfg
	} else if err == nil && (len(streams) > 0 || cfg.Given("listen") || daemon.HasStored(cfg)) {
		err = cfg.CheckStray()
	}
	return cfg, streams, err
}

var errNoSource = errors.New("no source is given: pass --source " + config.SourceForms + ", or set source in " + config.DefaultFile +
	"; with --listen 127.0.0.1:8080 alone, streams are made in the console")

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a settings file from the given flags",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, given := cmd.Flag("config").Value.String(), givenFlags(cmd)
			if path == "" {
				path = config.DefaultFile
			}
			if _, err := config.Load(config.Inputs{File: os.DevNull, Flags: given}); err != nil {
				return err
			}
			withheld := config.RemoveWarehousePassword(given)
			if err := config.Create(path, given); err != nil {
				return failed(err)
			} else if withheld {
				fmt.Fprintln(cmd.OutOrStdout(), "The warehouse's password was left out. Give it by warehouse_password_file or MILLRACE_WAREHOUSE_PASSWORD.")
			}
			next := "Set source in it, then check"
			if given["source"] != nil {
				next = "Check"
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. %s it with 'millrace validate' and start with 'millrace run'.\n", path, next)
			return nil
		},
	}
	addAllSettings(cmd)
	return cmd
}
