package config

import (
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agnivade/levenshtein"

	"millrace/change"
	"millrace/merger/schema"
	"millrace/reader/mysql"
	"millrace/reader/remote"
	"millrace/writer"
)

// minInterval is the shortest time between cuts or merges.
const minInterval = 100 * time.Millisecond

// Setting describes one setting.
type Setting struct {
	Key     string
	Default string
	// Example stands in for the default where there is none.
	Example string
	Help    string
	List    bool
	// Switch is true if the flag alone says true.
	Switch bool
	// Secret settings have no flag, since any user can read a command line.
	Secret bool

	path bool
	// word is true if the value is one of a few, in any letter case.
	word bool
	// place is true if the setting says where the stream is stored.
	place bool
	set   func(*Config, string) error
}

// Flag is the name of the setting's flag.
func (s Setting) Flag() string { return strings.ReplaceAll(s.Key, "_", "-") }

// Variable is the name of the setting's environment variable.
func (s Setting) Variable() string { return variablePrefix + strings.ToUpper(s.Key) }

// Settings lists every setting. The list is shared, and must not be changed.
var Settings = sync.OnceValue(allSettings)

func allSettings() []Setting {
	names := schema.DefaultTemplates()
	return append([]Setting{
		{Key: "source", Example: "mysql://user:password@host:3306", Help: "the database to replicate: mysql://user@host:3306 or postgres://user@host:5432/database; for failover, list several hosts with commas",
			set: func(c *Config, v string) (err error) { c.Source, err = ParseSource(v); return err }},
		{Key: "password", Example: "secret", Secret: true, Help: "the source's password, in place of the one in the URL",
			set: func(c *Config, v string) error { c.password = v; return nil }},
		{Key: "password_file", Example: "/run/secrets/mysql", path: true, Help: "a file that holds the source's password",
			set: func(c *Config, v string) error { c.passwordFile = v; return nil }},
		{Key: "include", Example: "shop.*", List: true, Help: "the tables to replicate, such as shop.* or shop.orders; all tables by default",
			set: func(c *Config, v string) error { return c.Tables.Include.Add(v) }},
		{Key: "exclude", Example: "shop.tmp_*", List: true, Help: "tables to leave out, even if included",
			set: func(c *Config, v string) error { return c.Tables.Exclude.Add(v) }},
		{Key: "logical_key", Example: "shop.events(day, number)", List: true, Help: "columns that identify a row in a table with no primary key, such as shop.events(day, number)",
			set: func(c *Config, v string) error { return c.Keys.Add(v) }},

		{Key: "start_position", Example: "binlog.000042:157", Help: "the binlog file and offset, or GTID set, at which a new MySQL stream starts; existing rows are then not copied unless backfill is set",
			set: func(c *Config, v string) error { c.StartPosition = v; return mysql.CheckStart(v) }},
		{Key: "backfill", word: true, Default: "auto", Help: "auto copies the rows that tables already hold; none follows changes only",
			set: func(c *Config, v string) error {
				c.Backfill.Automatic = v != "none"
				return oneOf(v, "auto", "automatic", "none")
			}},
		{Key: "backfill_exclude", Example: "shop.events", List: true, Help: "tables whose existing rows are not copied; their changes are still replicated",
			set: func(c *Config, v string) error { return c.Unbackfilled.Add(v) }},
		{Key: "backfill_workers", Default: "4", Help: "the most queries that read tables at once",
			set: func(c *Config, v string) error { return count(&c.Backfill.Workers, v, 1, 64) }},
		{Key: "backfill_chunk_rows", Default: "100000", Help: "the most rows that one backfill query reads",
			set: func(c *Config, v string) error { return count(&c.Backfill.ChunkRows, v, 1, 1e9) }},
		{Key: "backfill_rows_per_second", Default: "0", Help: "the most rows that all backfills read in a second; 0 is no limit",
			set: func(c *Config, v string) error { return count(&c.Backfill.RowsPerSecond, v, 0, 1e9) }},

		{Key: "verify_interval", Default: "never", Help: "how often the daemon runs verify by itself, such as 1d",
			set: func(c *Config, v string) error { return interval(&c.VerifyInterval, v) }},
		{Key: "on_drift", word: true, Default: "report", Help: "what a scheduled verify does about a difference: report or repair",
			set: func(c *Config, v string) error { c.VerifyRepair = v == "repair"; return oneOf(v, "report", "repair") }},
		{Key: "verify_rows_per_second", Default: "0", Help: "the most rows that verify reads in a second; 0 uses backfill_rows_per_second",
			set: func(c *Config, v string) error { return count(&c.VerifyRate, v, 0, 1e9) }},

		{Key: "data_dir", Default: "millrace-data", path: true, Help: "the folder for the daemon's state, the DuckDB replica and the default bucket",
			set: func(c *Config, v string) error { c.DataDir = v; return nil }},
		{Key: "bucket", Example: "gs://my-bucket", path: true, place: true, set: setBucket,
			Help: "where captured files are stored: a folder, s3://name or gs://name; a folder in the data directory by default"},
		{Key: "s3_endpoint", Example: "http://minio:9000", place: true, Help: "the address of an S3 store other than Amazon's, in place of AWS_ENDPOINT_URL",
			set: func(c *Config, v string) error { return webAddress(&c.S3Endpoint, v) }},
		{Key: "group_read", word: true, Switch: true, Default: "false", Help: "let the daemon's Unix group read new captured files, Iceberg tables and exports",
			set: func(c *Config, v string) error { return truth(&c.GroupRead, v) }},
		{Key: "prefix", place: true, Default: change.DefaultPrefix, Help: "the path of the files within the bucket", set: setPrefix},
		{Key: "stream_name", Default: "projects/local/locations/local/streams/default", Help: "the stream_name of every record",
			set: func(c *Config, v string) error { c.StreamName = v; return nil }},
		{Key: "rotation_interval", Default: "5s", Help: "how often captured changes are written to the bucket; at least 100ms, and 1m by default in Cloud Storage",
			set: func(c *Config, v string) error { return duration(&c.RotationInterval, v, minInterval) }},
		{Key: "file_size", Default: fmt.Sprintf("%dMB", writer.DefaultFileSize/1_000_000), Help: "the size at which a file rolls over",
			set: func(c *Config, v string) error { return size(&c.FileSize, v, "16kB") }},
		{Key: "file_format", word: true, Default: "avro", Help: "the format of captured files: avro or json",
			set: func(c *Config, v string) error { c.format = v; return oneOf(v, "avro", "json") }},
		{Key: "compression", word: true, Default: "snappy", Help: "snappy or none for Avro; gzip or none for JSON, which is not compressed by default",
			set: func(c *Config, v string) error { c.compression = v; return oneOf(v, "snappy", "gzip", "none") }},
		{Key: "schema_files", word: true, Switch: true, Default: "false", Help: "put an Avro schema beside each file of JSON",
			set: func(c *Config, v string) error { return truth(&c.SchemaFiles, v) }},
		{Key: "folder_placeholders", word: true, Switch: true, Default: "false", Help: "store an object for each folder, which the Dataflow template needs when it polls",
			set: func(c *Config, v string) error { return truth(&c.Placeholders, v) }},
		{Key: "file_retention", Example: "7d", Help: "how long files are kept after they are merged; by default 7d in the data directory, and forever in a bucket that you name",
			set: func(c *Config, v string) error { return retention(&c.FileRetention, v) }},
		{Key: "takeover_after", Default: "20s", Help: "how long this daemon may be silent before a standby takes over; at least 2s",
			set: func(c *Config, v string) error { return duration(&c.TakeoverAfter, v, 2*time.Second) }},

		{Key: "warehouse", Default: "duckdb", place: true, Help: "where the replica is kept: duckdb, iceberg, bigquery, or a URL such as postgres://user@host:5432/database", set: setWarehouse},
		hidden("warehouse_password", "the password of a PostgreSQL warehouse"),
		text("warehouse_password_file", "/run/secrets/warehouse", "a file that holds the password of a PostgreSQL warehouse"),
		tlsMode("warehouse_tls", func(c *Config) *remote.Security { return &c.Warehouse.Security }),
		text("warehouse_tls_ca_file", "ca.pem", "the CAs that must have signed the warehouse's certificate"),
		text("warehouse_tls_cert_file", "client-cert.pem", "a client certificate for the warehouse, with its chain"),
		text("warehouse_tls_key_file", "client-key.pem", "the private key of warehouse_tls_cert_file"),
		hidden("warehouse_tls_ca", "the text of warehouse_tls_ca_file"), hidden("warehouse_tls_cert", "the text of warehouse_tls_cert_file"),
		hidden("warehouse_tls_key", "the text of warehouse_tls_key_file"),
		text("warehouse_tls_server_name", "db.internal", "the name in the warehouse's certificate, if it is not the URL's host"),
		{Key: "merge_interval", Default: "5s", Help: "how often changes are merged into the replica; at least 100ms, and 5m by default in BigQuery",
			set: func(c *Config, v string) error { return duration(&c.MergeInterval, v, minInterval) }},
		{Key: "staging_retention", Default: "7d", Help: "how long the log of changes is kept in the warehouse: a time, none or forever; forever by default in BigQuery",
			set: setStagingRetention},
		{Key: "warehouse_memory", Default: "600MB", Help: "the memory that DuckDB uses before it spills to disk",
			set: func(c *Config, v string) error { return size(&c.WarehouseMemory, v, "128MB") }},
		{Key: "replica_dataset", Default: names.ReplicaDataset, Help: "the schema of each new replica",
			set: func(c *Config, v string) error { return template(&c.Names.ReplicaDataset, v) }},
		{Key: "replica_table", Default: names.ReplicaTable, Help: "the name of each new replica",
			set: func(c *Config, v string) error { return template(&c.Names.ReplicaTable, v) }},
		{Key: "staging_dataset", Default: names.StagingDataset, Help: "the schema of each new staging table",
			set: func(c *Config, v string) error { return template(&c.Names.StagingDataset, v) }},
		{Key: "staging_table", Default: names.StagingTable, Help: "the name of each new staging table",
			set: func(c *Config, v string) error { return template(&c.Names.StagingTable, v) }},
		{Key: "shard", Default: "1/1", place: true, Help: "this merger's share of the tables, such as 2/4 for the second of four", set: setShard},

		{Key: "dlq", Example: "dlq", place: true, Help: "where dead letters are stored: a folder within the bucket, an absolute path, or a bucket's URL; in the stream's bucket by default",
			set: func(c *Config, v string) error { c.DLQ = v; return nil }},
		{Key: "dlq_retry_interval", Default: "10m", Help: "the time between tries of a dead letter",
			set: func(c *Config, v string) error { return duration(&c.RetryInterval, v, minInterval) }},
		{Key: "dlq_retries", Default: "6", Help: "how many times a dead letter is retried before it waits for you in the folder severe",
			set: func(c *Config, v string) error { return count(&c.RetryLimit, v, 1, 1e6) }},

		{Key: "only", word: true, Default: "both", Help: "which half of the stream this process runs: capture, merge or both",
			set: func(c *Config, v string) error {
				c.Capture, c.Merge = v != "merge", v != "capture"
				return oneOf(v, "capture", "merge", "both")
			}},
		{Key: "listen", Default: "127.0.0.1:0", Help: "where the daemon serves its API and console; port 0 takes a free one",
			set: func(c *Config, v string) error { return address(&c.Listen, v) }},
		hidden("api_token", "the token for the API and the console; generated into the file api-token by default"),
		hidden("api_read_token", "a second token that may only read; generated into the file api-read-token by default"),
		text("api_tls_cert_file", "millrace-cert.pem", "a certificate, with its chain, with which the daemon serves HTTPS"),
		text("api_tls_key_file", "millrace-key.pem", "the private key of api_tls_cert_file"),
		{Key: "api_hosts", Example: "millrace.internal", List: true, Help: "host names by which clients may reach the daemon, besides localhost and IP addresses",
			set: func(*Config, string) error { return nil }},
		{Key: "log_level", Default: "info", Help: "debug, info, warn or error",
			set: func(c *Config, v string) error {
				if c.LogLevel.UnmarshalText([]byte(v)) != nil {
					return oneOf(v, "debug", "info", "warn", "error")
				}
				return nil
			}},
		{Key: "log_format", word: true, Default: "text", Help: "text or json",
			set: func(c *Config, v string) error { c.LogJSON = v == "json"; return oneOf(v, "text", "json") }},
	}, slices.Concat(postgresSettings(), securitySettings(), privacySettings(), shapingSettings(), icebergSettings(), googleSettings())...)
}

func address(into *string, v string) error {
	if _, port, err := net.SplitHostPort(v); err != nil || strings.Contains(port, "/") {
		return fmt.Errorf("must be host:port, not %q", v)
	}
	*into = v
	return nil
}

func setShard(c *Config, v string) error {
	const most = 64
	index, total, _ := strings.Cut(strings.ReplaceAll(v, " ", ""), "/")
	if count(&c.Shard.Count, total, 1, most) != nil || count(&c.Shard.Index, index, 1, c.Shard.Count) != nil {
		return fmt.Errorf("must be a shard's number and the total, such as 2/4, counting from 1 and with at most %d shards, not %q", most, v)
	}
	return nil
}

func oneOf(v string, choices ...string) error {
	for _, choice := range choices {
		if v == choice {
			return nil
		}
	}
	return fmt.Errorf("must be one of %s, not %q", strings.Join(choices, ", "), v)
}

func truth(into *bool, v string) error {
	if *into = slices.Contains([]string{"true", "yes", "on", "1"}, v); *into || slices.Contains([]string{"no", "off", "0"}, v) {
		return nil
	}
	return oneOf(v, "true", "false")
}

func count[T int | int64](into *T, v string, least, most T) error {
	n, err := strconv.ParseInt(strings.ReplaceAll(v, "_", ""), 10, 64)
	if err != nil || n < int64(least) || n > int64(most) {
		return fmt.Errorf("must be a whole number from %d to %d, not %q", least, most, v)
	}
	*into = T(n)
	return nil
}

func setPrefix(c *Config, v string) error {
	prefix := strings.Trim(v, "/")
	if v != "/" && !fs.ValidPath(prefix) || strings.HasPrefix(prefix, ".") || strings.ContainsAny(prefix, "\\\r\n") {
		return fmt.Errorf("must be a path such as %s, not %q", change.DefaultPrefix, v)
	}
	c.Prefix = change.Layout(prefix)
	return nil
}

func template(into *string, v string) error {
	rest := strings.NewReplacer(schema.SchemaField, "", schema.TableField, "").Replace(v)
	for _, field := range (schema.Templates{ReplicaTable: v}).Fields() {
		if name := strings.Trim(field, "{}"); !slices.Contains([]string{"schema", "table", "database", "dataset"}, strings.ToLower(name)) &&
			levenshtein.ComputeDistance(field, schema.SchemaField) > 2 && levenshtein.ComputeDistance(field, schema.TableField) > 2 { // or it is a slip
			rest = strings.ReplaceAll(rest, field, "")
		}
	}
	if v == "" || strings.ContainsAny(rest, "{}") {
		return fmt.Errorf("must be a name, which may hold %s, %s or another {field} of the row, not %q", schema.SchemaField, schema.TableField, v)
	}
	*into = v
	return nil
}
