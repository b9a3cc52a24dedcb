// Package config reads settings from a file, variables and flags.
//
// One table describes every setting, so all three are read by the same code. A
// name or value that is not understood is refused, and no message repeats a
// password. The tests in config_test.go hold it to that.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"millrace/avro"
	"millrace/change"
	"millrace/merger"
	"millrace/merger/schema"
	"millrace/merger/state"
	"millrace/reader"
	"millrace/reader/remote"
)

// DefaultFile is read from the working directory if it is there.
const DefaultFile = "millrace.yaml"

const (
	variablePrefix = "MILLRACE_"
	fileVariable   = variablePrefix + "CONFIG"
	// defaultRetention applies to what Millrace chose the place of.
	defaultRetention = 7 * 24 * time.Hour
)

// serviceVariable matches what Kubernetes sets for a service whose name begins with millrace.
var serviceVariable = regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT($|_\d)`)

// Config is every setting, checked.
type Config struct {
	Source   Source
	Security remote.Security
	Tables   Selection
	Keys     LogicalKeys
	Backfill reader.BackfillOptions
	// Unbackfilled are the tables that are followed with no backfill when they join the stream.
	Unbackfilled Patterns
	// StartPosition is where a new stream begins, or empty for the end of the log.
	StartPosition string
	Private       PrivateColumns
	Filters       RowFilters
	// These are for PostgreSQL.
	Slot, Publication string
	CopyInterval      time.Duration

	// VerifyInterval is 0 for never.
	VerifyInterval time.Duration
	VerifyRepair   bool
	VerifyRate     int64

	DataDir                   string
	Bucket, S3Endpoint        string
	GroupRead                 bool
	Prefix                    change.Layout
	StreamName                string
	RotationInterval          time.Duration
	FileSize                  int64
	Codec                     avro.Codec
	SchemaFiles, Placeholders bool
	FileRetention             time.Duration
	TakeoverAfter             time.Duration

	Warehouse        Warehouse
	MergeInterval    time.Duration
	StagingRetention time.Duration
	WarehouseMemory  int64
	Names            schema.Templates
	Shard            state.Shard

	Modes     Modes
	Combine   Combinations
	Transform Transform
	// Ignored is nil for the template's default.
	Ignored    []string
	FilesSince time.Time

	// OwnBucket is true if Millrace has chosen the bucket's place, so that nobody else reads it.
	OwnBucket bool
	// DLQ is a folder of DLQBucket or, if that is empty, of the bucket. It is empty or ends with a slash.
	DLQ, DLQBucket string
	RetryInterval  time.Duration
	RetryLimit     int

	Google  Google
	Iceberg IcebergTables

	Capture, Merge bool
	Listen         string
	LogLevel       slog.Level
	LogJSON        bool

	// Notes say what becomes of the template's parameters that mean nothing here.
	Notes []string

	password, passwordFile string
	hashKey, hashKeyFile   string
	format, compression    string
	texts                  map[string]string
	values                 map[string]value // that were given
}

// Given reports whether the user gave a setting, in any of the three ways.
func (c *Config) Given(key string) bool {
	_, given := c.values[key]
	return given
}

// APIToken is empty unless the user has chosen one.
func (c *Config) APIToken() string { return strings.TrimSpace(c.texts["api_token"]) }

// APIReadToken is the same for the token that may only read.
func (c *Config) APIReadToken() string { return strings.TrimSpace(c.texts["api_read_token"]) }

// APICertificate names the files with which the daemon serves TLS. They are empty if it does not.
func (c *Config) APICertificate() (certificateFile, keyFile string) {
	return c.texts["api_tls_cert_file"], c.texts["api_tls_key_file"]
}

// Hosts are the names that the daemon may be reached by, besides localhost and addresses.
func (c *Config) Hosts() []string {
	host, _, _ := net.SplitHostPort(c.Listen) // its setting has checked it
	return append(strings.Fields(strings.ReplaceAll(strings.Join(c.values["api_hosts"].items, " "), ",", " ")), host)
}

// Inputs are where settings come from, the later overriding the earlier.
type Inputs struct {
	// File is the file that the user named, if any.
	File        string
	Environment []string
	// Flags holds the values of the flags that were given, by key.
	Flags map[string][]string
}

// value is what one input says of one setting.
type value struct {
	items []string
	where string
	// dir is what a relative path is relative to.
	dir string
	// parameter is true if it was given as one of the template's.
	parameter bool
	// derived is true for the data directory of one stream among several.
	derived bool
	// streams are those of the file, by id.
	streams map[string]map[string]value
}

// Load reads and checks the settings.
func Load(in Inputs) (*Config, error) {
	values, notes, err := gather(in)
	if err != nil {
		return nil, err
	}
	c, err := build(values)
	if err == nil {
		c.Notes = append(notes, c.Notes...)
	}
	return c, err
}

func build(values map[string]value) (*Config, error) {
	c := &Config{values: values, texts: map[string]string{}}
	for _, s := range Settings() {
		v, ok := values[s.Key]
		if !ok && s.Default == "" {
			continue
		} else if !ok {
			v = value{items: []string{s.Default}}
		}
		if !s.List && len(v.items) != 1 {
			return nil, fmt.Errorf("%s: %s takes one value", v.where, s.Key)
		}
		for _, item := range v.items {
			if s.path && !filepath.IsAbs(item) && !strings.Contains(item, "://") {
				item = filepath.Join(v.dir, item)
			}
			if s.word {
				item = strings.ToLower(item)
			}
			if err := s.set(c, item); err != nil {
				return nil, fmt.Errorf("%s: %s %w", v.where, s.Key, err)
			}
		}
	}
	return c, c.complete()
}

func gather(in Inputs) (_ map[string]value, notes []string, _ error) {
	variables := map[string]value{}
	for _, entry := range in.Environment {
		name, text, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, variablePrefix) || text == "" {
			continue
		}
		if name == fileVariable {
			if in.File == "" {
				in.File = text
			}
			continue
		}
		key := strings.ToLower(strings.TrimPrefix(name, variablePrefix))
		if s, distance := nearest(key); distance == 0 {
			variables[key] = value{items: []string{text}, where: name}
		} else if distance <= 2 && distance*3 <= len(key) {
			return nil, nil, fmt.Errorf("%s is not a setting; did you mean %s?", name, s.Variable())
		} else if !serviceVariable.MatchString(name) {
			return nil, nil, fmt.Errorf("%s is not a setting; millrace init writes a file that lists them all", name)
		}
	}

	values, err := readFile(in.File)
	if in.File == "" {
		if values, err = readFile(DefaultFile); errors.Is(err, fs.ErrNotExist) {
			values, err = map[string]value{}, nil
		}
	}
	if err != nil {
		return nil, nil, err
	}
	flags := map[string]value{}
	for _, s := range Settings() {
		if items, ok := in.Flags[s.Key]; ok {
			flags[s.Key] = value{items: items, where: "--" + s.Flag()}
		}
	}
	all := map[string]value{}
	for _, level := range []map[string]value{values, variables, flags} {
		more, err := translate(level)
		if err != nil {
			return nil, nil, err
		}
		notes = append(notes, more...)
		maps.Copy(all, level)
	}
	return all, notes, implyMerge(all)
}

// nearest returns the setting whose key is fewest edits away.
func nearest(key string) (best Setting, distance int) {
	for i, s := range Settings() {
		if d := levenshtein.ComputeDistance(key, s.Key); i == 0 || d < distance {
			best, distance = s, d
		}
	}
	return best, distance
}

// complete fills in the settings that depend on others.
func (c *Config) complete() error {
	if c.Bucket == "" {
		if c.Bucket, c.OwnBucket = filepath.Join(c.DataDir, "bucket"), true; !c.Given("file_retention") {
			c.FileRetention = defaultRetention
		}
	}
	if c.Names.ReplicaDataset == c.Names.StagingDataset && c.Names.ReplicaTable == c.Names.StagingTable {
		return errors.New("the replica and staging have the same names; change staging_dataset or staging_table")
	}
	if c.StagingRetention == merger.NoStaging && c.Shard.Count > 1 {
		return errors.New("staging_retention cannot be none with shard, since a merger reads the deletes that another has staged; give it a time such as 1h")
	}
	password, err := secret(c.password, "password_file", c.passwordFile)
	if err != nil {
		return err
	} else if password != "" || c.passwordFile != "" {
		c.Source.Password = password
	}
	if c.hashKey, err = secret(c.hashKey, "hash_key_file", c.hashKeyFile); err != nil {
		return err
	}
	if len(c.Unbackfilled) > 0 {
		c.Backfill.Except = c.Unbackfilled.Match
	}
	if c.VerifyInterval > 0 && c.Merge && len(c.Source.Addresses) == 0 && !c.Capture {
		return errors.New("verify_interval needs a source to compare with, also in a merger")
	}
	err = errors.Join(c.completeSource(), c.completeGoogle(), c.completeQueue(), c.completeFormat(), c.completeShaping(), c.completeTLS("", &c.Security, c.Source.TLS), c.completeWarehouse(), c.completeIceberg(), c.completeTunnel())
	if c.Source.Dialect == change.PostgreSQL {
		c.ignoreCopies()
	}
	return err
}

// secret is the one that is given, or else the content of a file, or else empty.
func secret(given, key, file string) (string, error) {
	if given != "" || file == "" {
		return given, nil
	}
	data, err := os.ReadFile(file)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	return strings.TrimRight(string(data), "\r\n"), nil
}

func (c *Config) completeFormat() error {
	if c.format == "json" && !c.Given("compression") {
		c.compression = "none"
	}
	codecs := map[string]avro.Codec{"avro snappy": avro.Snappy, "avro none": avro.Uncompressed, "json none": avro.Lines, "json gzip": avro.GzipLines}
	if c.Codec = codecs[c.format+" "+c.compression]; c.Codec == "" {
		return fmt.Errorf("file_format %s does not go with compression %s: Avro takes snappy, and JSON gzip", c.format, c.compression)
	}
	return nil
}
