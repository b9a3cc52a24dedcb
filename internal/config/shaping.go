package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"millrace/change"
	"millrace/merger/state"
)

// Transform is a function in JavaScript that rows pass through.
type Transform struct {
	// File is empty for none.
	File, Function  string
	Tables          Patterns
	Timeout, Reload time.Duration
}

// Has reports whether a table's rows do. So do those of the copies that an online schema change makes of it.
func (t Transform) Has(name change.Name) bool {
	return len(t.Tables) == 0 || t.Tables.matchCopy(name)
}

// Modes are rules, of which the first that matches a table counts.
type Modes []modeRule

type modeRule struct {
	tables Patterns
	mode   state.Mode
}

// Of is a table's mode. A copy that will replace a table has that table's.
func (ms Modes) Of(name change.Name) state.Mode {
	for _, r := range ms {
		if r.tables.matchReplacement(name) {
			return r.mode
		}
	}
	return state.Merged
}

func (ms *Modes) add(v string) error {
	for text := range strings.SplitSeq(v, ";") {
		if strings.TrimSpace(text) == "" {
			continue
		}
		at := strings.LastIndexByte(text, '=')
		pattern, mode := "*", strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(text[at+1:])))
		if at >= 0 {
			pattern = text[:at]
		}
		r := modeRule{mode: state.Mode(strings.TrimPrefix(mode, "merged"))}
		if err := errors.Join(oneOf(mode, "merged", string(state.SoftDelete), string(state.History), string(state.AppendOnly), string(state.StagingOnly)), r.tables.Add(pattern)); err != nil {
			return err
		}
		*ms = append(*ms, r)
	}
	return nil
}

func shapingSettings() []Setting {
	return []Setting{
		{Key: "row_filter", Example: "shop.orders=tenant_id = 7", List: true, Help: "replicate only the rows that meet a SQL condition, such as shop.orders=tenant_id = 7",
			set: func(c *Config, v string) error { return c.Filters.add(v) }},
		{Key: "combine", Example: "shop_*.orders=shop.orders", List: true, Help: "merge several tables into one replica, such as shop_*.orders=shop.orders",
			set: func(c *Config, v string) error {
				return addRules((*[]tableRule[change.Name])(&c.Combine), v, "a table's name", parseCombined)
			}},
		{Key: "table_mode", Example: "shop.events=append-only", List: true, Help: "merged, soft-delete, history, append-only or staging-only, such as shop.orders=history",
			set: func(c *Config, v string) error { return c.Modes.add(v) }},
		{Key: "transform_file", Example: "transform.js", path: true, Help: "a JavaScript file that transforms rows: a path or a bucket's URL, whose file name may have *",
			set: func(c *Config, v string) error { c.Transform.File = v; return nil }},
		{Key: "transform_function", Example: "process", Help: "the function in transform_file that takes and returns a row's JSON",
			set: func(c *Config, v string) error { c.Transform.Function = v; return nil }},
		{Key: "transform_tables", Example: "shop.users", List: true, Help: "the tables to transform; all tables by default",
			set: func(c *Config, v string) error { return c.Transform.Tables.Add(v) }},
		{Key: "transform_timeout", Default: "5s", Help: "how long the transform may take for one row",
			set: func(c *Config, v string) error { return duration(&c.Transform.Timeout, v, 10*time.Millisecond) }},
		{Key: "transform_reload", Default: "never", Help: "how often transform_file is read again",
			set: func(c *Config, v string) error { return interval(&c.Transform.Reload, v) }},
		{Key: "ignore_fields", Example: "_metadata_source", List: true, Help: "fields to leave out of the warehouse, in place of the Dataflow template's default list",
			set: func(c *Config, v string) error {
				for name := range strings.SplitSeq(v, ",") {
					c.Ignored = append(c.Ignored, strings.TrimSpace(name))
				}
				return nil
			}},
		{Key: "files_since", Example: "2025-03-09T14:00:00Z", Help: "skip Datastream's files that were created before this time",
			set: func(c *Config, v string) (err error) {
				if c.FilesSince, err = time.Parse(time.RFC3339, strings.ToUpper(v)); err != nil {
					return fmt.Errorf("must be a time such as 2025-03-09T14:00:00Z, not %q", v)
				}
				return nil
			}},
		{Key: parametersKey, Example: "applyMerge=true", List: true, Help: "the Dataflow template's parameters, as name=value with commas between"},
	}
}

// interval is 0 for never.
func interval(into *time.Duration, v string) error {
	if *into = 0; v == "never" {
		return nil
	} else if err := duration(into, v, time.Second); err != nil {
		return fmt.Errorf("is never or else %w", err)
	}
	return nil
}

func (c *Config) completeShaping() error {
	if t := c.Transform; (t.File == "") != (t.Function == "") {
		return errors.New("a transform needs both transform_file and transform_function")
	} else if c.Shard.Count > 1 && (t.File != "" || len(c.Names.Fields()) > 0) {
		return errors.New("shard cannot be used when a transform or a name template chooses each row's table; remove one or the other")
	}
	if c.Shard.Count > 1 && len(c.Combine) > 0 {
		return errors.New("mergers cannot split the tables that share a replica; leave out shard or combine")
	}
	if len(c.Filters) > 0 && !c.Capture {
		c.Notes = append(c.Notes, "row_filter is applied by capture, and needed here only to verify; Datastream's own files of those tables are left out")
	}
	if v := c.values["project"]; v.parameter && c.Merge && c.Warehouse.Kind != BigQuery {
		c.Notes = append(c.Notes, "outputProjectId is given, and the warehouse is "+string(c.Warehouse.Kind)+"; set warehouse to bigquery to write where the template did")
	}
	return nil
}
