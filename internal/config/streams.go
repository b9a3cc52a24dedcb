package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// DefaultStream is the id of the stream that the settings outside of streams describe.
const DefaultStream = "default"

const streamsKey = "streams"

// IDForm is that of a stream's or a profile's id, and of a project or a location.
var IDForm = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,59}$`)

// daemonWide are the settings that no stream has for itself.
var daemonWide = []string{"data_dir", "listen", "api_token", "api_read_token", "api_tls_cert_file", "api_tls_key_file", "api_hosts", "log_level", "log_format"}

// inherited are those that every stream has unless it says otherwise. The rest of the top level is the default stream's alone.
var inherited = []string{
	"exclude_columns", "hash_columns", "hash_key", "hash_key_file", "ssh_known_hosts", "backfill_workers", "backfill_chunk_rows", "backfill_rows_per_second", "copy_interval",
	"verify_interval", "on_drift", "verify_rows_per_second", "bucket", "rotation_interval", "file_size", "file_retention", "takeover_after", "warehouse", "merge_interval",
	"staging_retention", "warehouse_memory", "dlq_retry_interval", "dlq_retries", "project", "location", "bigquery_json", "bigquery_daily_loads",
	"bigquery_daily_bytes", "merge_concurrency", "storage_emulator", "pubsub_emulator", "bigquery_emulator", "s3_endpoint", "group_read",
	"iceberg_location", "iceberg_catalog", "iceberg_warehouse", "iceberg_format_version", "iceberg_snapshots", "iceberg_partition", "iceberg_sort",
}

func readStreams(file string, node *yaml.Node, values map[string]value) error {
	if node.Tag == "!!null" {
		return nil
	} else if _, again := values[streamsKey]; again || node.Kind != yaml.MappingNode {
		return fmt.Errorf("%s:%d: streams must come once, with each stream's id indented below it, and its settings below that", file, node.Line)
	}
	streams := map[string]map[string]value{}
	for i := 0; i < len(node.Content); i += 2 {
		id, own := node.Content[i].Value, map[string]value{}
		if !IDForm.MatchString(id) || id == DefaultStream || streams[id] != nil {
			return fmt.Errorf("%s:%d: a stream's id must be unique, and use only lower-case letters, digits, - and _; it cannot be %s", file, node.Content[i].Line, DefaultStream)
		}
		if err := readDocument(file, node.Content[i+1], own); err != nil {
			return err
		}
		for _, key := range append([]string{streamsKey}, daemonWide...) {
			if v, ok := own[key]; ok {
				return fmt.Errorf("%s: %s is the whole daemon's, and belongs at the top", v.where, key)
			}
		}
		streams[id] = own
	}
	values[streamsKey] = value{streams: streams, where: fmt.Sprintf("%s:%d", file, node.Line)}
	return nil
}

// HasDefault reports whether the settings describe a stream at their top.
func (c *Config) HasDefault() bool { return len(c.Source.Addresses) > 0 || !c.Capture }

// CheckStray refuses a setting that is for the default stream where there is none.
func (c *Config) CheckStray() error {
	for _, s := range Settings() {
		if v, ok := c.values[s.Key]; ok && !c.HasDefault() && !slices.Contains(inherited, s.Key) && !slices.Contains(daemonWide, s.Key) && !reachesWarehouse(s.Key) && !reachesCatalog(s.Key) {
			return fmt.Errorf("%s: %s belongs to a stream, and no source is given beside it", v.where, s.Key)
		}
	}
	return nil
}

// StreamsDir is the folder of the data directories of the streams besides the default one.
func (c *Config) StreamsDir() string { return filepath.Join(c.DataDir, "streams") }

// StreamIDs are those of the streams in the file, and of the others that have a data directory.
func (c *Config) StreamIDs() []string {
	ids := slices.Collect(maps.Keys(c.values[streamsKey].streams))
	entries, _ := os.ReadDir(c.StreamsDir()) // there may be none
	for _, e := range entries {
		ids = append(ids, e.Name())
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// Streams returns the settings of those in the file, by id.
func (c *Config) Streams() (map[string]*Config, error) {
	streams := map[string]*Config{}
	for id, own := range c.values[streamsKey].streams {
		own = maps.Clone(own)
		notes, err := translate(own)
		if err = errors.Join(err, implyMerge(own)); err == nil {
			streams[id], err = c.derive(id, own, nil)
		}
		if err == nil && !streams[id].HasDefault() {
			err = errors.New("it has no source")
		}
		if err != nil {
			return nil, fmt.Errorf("the stream %s: %w", id, err)
		}
		streams[id].Notes = append(notes, streams[id].Notes...)
	}
	return streams, nil
}

// Given is a setting, and the name that its giver knows it by.
type Given struct {
	Where string
	Items []string
}

// Derive returns the settings of a stream that has some of its own. It inherits neither a bucket nor a warehouse.
func (c *Config) Derive(id string, own map[string]Given) (*Config, error) {
	values := map[string]value{}
	for key, g := range own {
		if len(g.Items) > 0 && g.Items[0] != "" {
			values[key] = value{items: g.Items, where: g.Where}
		}
	}
	return c.derive(id, values, []string{"bucket", "warehouse"})
}

func (c *Config) derive(id string, own map[string]value, without []string) (*Config, error) {
	values := map[string]value{
		"prefix": {items: []string{id}}, "stream_name": {items: []string{"projects/local/locations/local/streams/" + id}},
	}
	// A password must not be sent to a server that it was not given for.
	_, ownWarehouse := own["warehouse"]
	_, ownCatalog := own["iceberg_catalog"]
	sharesWarehouse := !ownWarehouse && !slices.Contains(without, "warehouse")
	for key, v := range c.values {
		if (slices.Contains(inherited, key) || slices.Contains(daemonWide, key)) && !slices.Contains(without, key) ||
			sharesWarehouse && reachesWarehouse(key) || !ownCatalog && reachesCatalog(key) {
			values[key] = v
		}
	}
	for key, v := range own {
		if key == "exclude_columns" || key == "hash_columns" { // a stream can hide more, and not less
			v.items = slices.Concat(values[key].items, v.items)
		}
		values[key] = v
	}
	values["data_dir"] = value{items: []string{filepath.Join(c.StreamsDir(), id)}, derived: true}
	return build(values)
}

// Derived reports whether the data directory is one in StreamsDir.
func (c *Config) Derived() bool { return c.values["data_dir"].derived }

// Select returns the settings for a command about one stream, with the flags that it was given.
func (c *Config) Select(id string) (*Config, error) {
	own := map[string]value{}
	maps.Copy(own, c.values[streamsKey].streams[id])
	_, err := translate(own)
	if err = errors.Join(err, implyMerge(own)); err != nil {
		return nil, err
	}
	for key, v := range c.values {
		if strings.HasPrefix(v.where, "--") {
			own[key] = v
		}
	}
	if c.values[streamsKey].streams[id] != nil {
		return c.derive(id, own, nil)
	}
	selected, err := c.derive(id, own, []string{"bucket", "warehouse"})
	if _, given := own["prefix"]; err == nil && !given { // its data directory knows
		delete(selected.values, "prefix")
	}
	return selected, err
}

// Literal is a pattern's part that matches only a name.
func Literal(name string) string {
	return strings.NewReplacer(`\`, `\\`, ".", `\.`, "*", `\*`, "?", `\?`, ",", `\,`, " ", `\ `).Replace(name)
}
