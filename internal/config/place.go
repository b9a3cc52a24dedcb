package config

import (
	"maps"
	"path/filepath"
)

// Place returns the settings that say where the stream's files and tables are, by key.
func (c *Config) Place() (map[string]string, error) {
	place := map[string]string{}
	for _, s := range Settings() {
		if v, ok := c.values[s.Key]; ok && s.place {
			place[s.Key] = v.items[0]
		}
	}
	if c.Google.BigQuery {
		place["bigquery_dataset"] = c.Google.Dataset
	}
	var err error
	if c.Given("bucket") && c.Google.Bucket == "" {
		place["bucket"], err = filepath.Abs(c.Bucket)
	}
	return place, err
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
