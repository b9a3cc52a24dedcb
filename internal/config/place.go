package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Place returns the settings that say where the stream's files and tables are, by key.
func (c *Config) Place() (map[string]string, error) {
	place := map[string]string{}
	for _, s := range Settings() {
		if v, ok := c.values[s.Key]; ok && s.place {
			place[s.Key] = v.items[0]
		} else if ok && ((reachesWarehouse(s.Key) || reachesCatalog(s.Key)) && !slices.Contains(personal, s.Key)) { // so that status can reach the warehouse
			place[s.Key] = v.items[0]
			if s.path && !filepath.IsAbs(v.items[0]) {
				place[s.Key], _ = filepath.Abs(filepath.Join(v.dir, v.items[0])) // the file has been read
			}
		}
	}
	if c.Given("warehouse") {
		place["warehouse"] = c.Warehouse.URL()
	}
	if c.Warehouse.Kind == BigQuery {
		place["bigquery_dataset"] = c.Google.Dataset
	}
	if c.Given("iceberg_location") {
		place["iceberg_location"] = c.Iceberg.Location
	}
	var err error
	if c.Given("bucket") && !IsRemote(c.Bucket) {
		place["bucket"], err = filepath.Abs(c.Bucket)
	}
	return place, err
}

// Run returns, by key, the given settings that make a run what it is: all but the source, and how it is watched.
func (c *Config) Run() (map[string][]string, error) {
	run := map[string][]string{}
	for _, s := range Settings() {
		if v, ok := c.values[s.Key]; ok && !s.Secret && !slices.Contains(personal, s.Key) {
			if run[s.Key] = v.items; s.path && !strings.Contains(v.items[0], "://") && !filepath.IsAbs(v.items[0]) {
				path, err := filepath.Abs(filepath.Join(v.dir, v.items[0]))
				if run[s.Key] = []string{path}; err != nil {
					return nil, err
				}
			}
		}
	}
	if len(c.Tables.Include) > 0 { // which the source's URL may have said
		run["include"] = c.Tables.Include.Texts()
	} else {
		run["include"] = []string{"*"}
	}
	run["tls"] = []string{string(c.Security.Mode)} // which a secret may have implied
	place, err := c.Place()
	for key, text := range place {
		run[key] = []string{text}
	}
	return run, err
}

// personal are the settings that belong to one command.
var personal = []string{"source", "password", "password_file", "hash_key", "tls_ca", "tls_cert", "tls_key", "ssh_key", "ssh_password", "warehouse_password",
	"warehouse_tls_ca", "warehouse_tls_cert", "warehouse_tls_key", "iceberg_token", "iceberg_credential", "data_dir", "listen",
	"api_token", "api_read_token", "api_tls_cert_file", "api_tls_key_file", "api_hosts", "log_level", "log_format", "verify_interval"}

// As returns the settings of a Run, with these for the rest.
func (c *Config) As(run map[string][]string) (*Config, error) {
	values := map[string]value{}
	for _, s := range Settings() {
		if v, ok := c.values[s.Key]; ok && (slices.Contains(personal, s.Key) || s.place || s.Key == "hash_key_file" || strings.HasPrefix(s.Key, "tls") || strings.HasPrefix(s.Key, "ssh")) && s.Key != "verify_interval" {
			values[s.Key] = v
		} else if items, ok := run[s.Key]; ok {
			values[s.Key] = value{items: items, where: "the data directory's run.json"}
		}
	}
	return build(values)
}

// At returns the settings with a Place for those of its own that were not given.
func (c *Config) At(place map[string]string) (*Config, error) {
	values := map[string]value{}
	for key, text := range place {
		values[key] = value{items: []string{text}, where: "the data directory's stream.json"}
	}
	maps.Copy(values, c.values)
	return build(values)
}
