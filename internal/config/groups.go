package config

import "strings"

// Group is some settings that belong together.
type Group struct {
	Title string
	// Common are those that most users need, and Others the rest.
	Common, Others []Setting
}

// groups has each group's keys. The common ones come before the bar.
var groups = [][2]string{
	{"Source", "source password_file | password start_position replication_slot publication copy_interval"},
	{"Tables and columns", "include exclude exclude_columns row_filter table_mode | include_columns hash_columns hash_key hash_key_file logical_key combine"},
	{"Warehouse", `warehouse warehouse_password_file merge_interval staging_retention | warehouse_password warehouse_memory
		replica_dataset replica_table staging_dataset staging_table shard`},
	{"Files", `bucket rotation_interval | prefix s3_endpoint file_retention file_size file_format compression schema_files
		folder_placeholders stream_name group_read files_since`},
	{"Backfills and verification", `backfill_rows_per_second verify_interval | backfill backfill_exclude backfill_workers backfill_chunk_rows
		on_drift verify_rows_per_second`},
	{"Daemon", "listen log_level | data_dir log_format api_token api_read_token api_hosts api_tls_cert_file api_tls_key_file only takeover_after"},
	{"TLS and SSH to the source", `| tls tls_ca_file tls_cert_file tls_key_file tls_server_name tls_ca tls_cert tls_key
		ssh_tunnel ssh_key_file ssh_key ssh_password ssh_host_key ssh_known_hosts`},
	{"TLS to a PostgreSQL warehouse", `| warehouse_tls warehouse_tls_ca_file warehouse_tls_cert_file warehouse_tls_key_file warehouse_tls_server_name
		warehouse_tls_ca warehouse_tls_cert warehouse_tls_key`},
	{"Iceberg", `| iceberg_location iceberg_catalog iceberg_warehouse iceberg_token iceberg_token_file iceberg_credential iceberg_credential_file
		iceberg_token_url iceberg_scope iceberg_format_version iceberg_snapshots iceberg_partition iceberg_sort`},
	{"Google Cloud", `| project location topic subscription publisher bigquery_dataset bigquery_partition bigquery_cluster bigquery_json
		bigquery_daily_loads bigquery_daily_bytes merge_concurrency storage_emulator pubsub_emulator bigquery_emulator`},
	{"Transforms", "| transform_file transform_function transform_tables transform_timeout transform_reload ignore_fields parameters"},
	{"Dead letters", "| dlq dlq_retry_interval dlq_retries"},
}

// Groups has every setting once, which TestEverySettingHasOneGroup checks.
func Groups() (all []Group) {
	byKey := map[string]Setting{}
	for _, s := range Settings() {
		byKey[s.Key] = s
	}
	lookUp := func(keys string) (settings []Setting) {
		for key := range strings.FieldsSeq(keys) {
			settings = append(settings, byKey[key])
		}
		return settings
	}
	for _, g := range groups {
		common, others, _ := strings.Cut(g[1], "|")
		all = append(all, Group{g[0], lookUp(common), lookUp(others)})
	}
	return all
}
