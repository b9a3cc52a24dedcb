package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	text "golang.org/x/text/transform"

	"millrace/change"
	"millrace/internal/bucket"
	"millrace/internal/config"
	"millrace/merger/dataflow"
	"millrace/merger/state"
	"millrace/merger/transform"
)

func shaping(cfg *config.Config, t dataflow.Transform) dataflow.Shaping {
	s := dataflow.Shaping{Transform: t, Transformed: cfg.Transform.Has, Ignored: cfg.Ignored}
	if cfg.Given("stream_name") {
		s.Stream = cfg.StreamName
	}
	return s
}

// carried are the tables whose replicas have every row as the source has it, so that a partial change can be applied there.
func carried(cfg *config.Config) func(change.Name) bool {
	routed := cfg.Ignored != nil || len(cfg.Names.Fields()) > 0
	unfilled := cfg.StartPosition != "" && !cfg.Given("backfill")
	return func(name change.Name) bool {
		transformed := cfg.Transform.File != "" && cfg.Transform.Has(name)
		return !routed && !unfilled && !transformed && cfg.ModeOf(name) != state.AppendOnly && cfg.Backfill.Covers(name)
	}
}

// trueTimes are the tables whose history goes by the times of their changes, unless others may read the files.
func trueTimes(cfg *config.Config) func(change.Name) bool {
	return func(name change.Name) bool { return cfg.OwnBucket && cfg.ModeOf(name) == state.History }
}

func datastreamFiles(cfg *config.Config) dataflow.Files {
	return dataflow.Files{
		Wanted: !cfg.Capture, Anywhere: cfg.Given("bucket") && !cfg.Given("prefix"), Noticed: subscribes(cfg), Since: cfg.FilesSince,
		Selected: func(name change.Name) bool { return cfg.Tables.Has(name) && cfg.Filters.Of(name) == nil }, LogicalKey: cfg.Keys.Of, Privacy: cfg.Privacy(),
	}
}

// openTransform returns nil if the settings have none. If the script cannot be reached, the merger tries again.
func openTransform(ctx context.Context, cfg *config.Config, now func() time.Time, log *slog.Logger) (dataflow.Transform, error) {
	t := cfg.Transform
	if t.File == "" {
		return nil, nil
	}
	script := transform.New(transform.Options{
		Function: t.Function, Timeout: t.Timeout, Reload: t.Reload, Now: now, Log: log,
		Load: func(ctx context.Context) ([]transform.Source, error) { return loadScripts(ctx, cfg) },
	})
	if err := script.Refresh(ctx); change.IsProblem(err) {
		return nil, err
	}
	return script, nil
}

// loadScripts reads the file or, for a wildcard, all that match and end in .js.
func loadScripts(ctx context.Context, cfg *config.Config) (sources []transform.Source, _ error) {
	place, pattern := filepath.Split(cfg.Transform.File)
	if scheme, rest, ok := strings.Cut(cfg.Transform.File, "://"); ok {
		place, pattern, _ = strings.Cut(rest, "/")
		place = scheme + "://" + place
	}
	b, err := openAt(ctx, cfg, place)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	names := []string{pattern}
	if strings.ContainsAny(pattern, "*?") {
		folder, _ := path.Split(pattern)
		names, err = b.List(ctx, folder, "")
	}
	for _, name := range names {
		if matches, _ := path.Match(pattern, name); err == nil && (name == pattern || matches && strings.HasSuffix(name, ".js")) {
			var data []byte
			if data, err = bucket.Read(ctx, b, name); err == nil {
				data, _, err = text.Bytes(unicode.BOMOverride(text.Nop), data)
			}
			sources = append(sources, transform.Source{Name: name, Text: string(data)})
		}
	}
	if err == nil && sources == nil {
		err = fs.ErrNotExist
	}
	if err != nil && (!config.IsRemote(place) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, bucket.ErrDenied) || errors.Is(err, bucket.ErrNoBucket)) {
		return nil, &change.Problem{Cause: "cannot read the transform " + cfg.Transform.File, Err: err, Fix: "check transform_file, and that this account may read it"}
	} else if err != nil {
		return nil, fmt.Errorf("read the transform: %w", err)
	}
	return sources, nil
}

// CheckModes refuses new settings that give a table another mode or combined table, if it cannot take those.
func (s *Stream) CheckModes(next *config.Config) error {
	if s.merger == nil {
		return nil
	}
	for _, t := range s.Ledger().Own() {
		mode, into := next.ModeOf(t.Source), next.Combine.Of(t.Source)
		changes := mode != s.Config.ModeOf(t.Source) || into != s.Config.Combine.Of(t.Source)
		if changes && !t.Untouched() && !t.Suits(mode, into) && !t.CanBecome(mode, into) {
			return &change.Problem{
				Cause: t.Source.String() + " cannot change its table_mode or its combine setting. The only changes allowed are from merged to history, and from merged to combined",
				Fix:   "leave those settings as they were, or use a new warehouse",
			}
		}
	}
	return nil
}
