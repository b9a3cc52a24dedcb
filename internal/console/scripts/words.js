// The daemon words its errors for the command line and the API. Here they are put in terms of the console's own fields and buttons.

// A stream of the settings file is changed there, so its errors keep the settings' names.
let keepSettingNames = false;

const fieldTitles = {
  row_filter: 'Row filter', table_mode: 'Mode', combine: 'Combined tables', logical_key: 'Logical keys', hash_columns: 'Hashed columns',
  rotation_interval: 'Time between files', merge_interval: 'Time between merges', verify_interval: 'Time between verifications',
  staging_retention: 'Keep staging for', file_retention: 'Keep files for', warehouse_memory: 'Memory for DuckDB',
  backfill_rows_per_second: 'Backfill rows a second', replication_slot: 'Replication slot', iceberg_partition: 'Partitioning', iceberg_sort: 'Sort order',
  ssh_host_key: 'Host key', ssh_tunnel: 'SSH host', tls_ca_file: 'CA certificates', tls_ca: 'CA certificates', tls_cert: 'Client certificate', tls_key: 'Client key',
};

const apiFieldTitles = {hostname: 'Host', username: 'User', password: 'Password', database: 'Database', bucket: 'Bucket', datasetIdPrefix: 'Prefix of the datasets'};

const actionWords = [
  [/millrace dlq list shows them/, 'the tab “Dead letters” lists them'],
  [/run millrace (backfill|verify|resume)/g, (_, verb) => `press “${verb[0].toUpperCase()}${verb.slice(1)}”`],
  [/millrace backfill/g, 'a backfill'],
  [/see what millrace status says/, 'see what the stream’s page says'],
  [/millrace run mends this/, 'the stream mends this'],
  [/give one with --file, or /, ''],
  [/\. With force=true it is deleted all the same/, ''],
  [/, with localOnly=true/, ''],
];

const settingWords = [
  [/run millrace detach if the stream is to stay stopped/, 'delete the stream if it is to stay paused'],
  [/\. In a URL, a password that contains % .*MILLRACE_PASSWORD/, ''],
  [/ in the source URL| in the warehouse's URL, warehouse_password or warehouse_password_file/, ''],
  [/(point --source at the original server|correct the source); .*--adopt-source.*/, 'edit the connection profile so that it leads to the original server, or create a new stream for this one'],
  [/choose another id and path, or create it with force.*/, 'choose another stream name or path'],
  [/give the --bucket and --prefix that it was built from.*/, 'choose another stream name, or another database'],
  [/give this stream a replica_dataset and a staging_dataset of its own, or /, ''],
  [/name the tables in include\b/, 'pick the tables under “Those that I choose”'],
  [/\b(with|in) (ex|in)clude_columns/g, 'under the table’s “Columns, filter and mode”'],
  [/\bexclude_columns\b/g, 'the list of unticked columns'],
  [/\bexclude (it|the table)\b/g, 'untick $1 in “Settings”'],
  [/give that name in tls_server_name, or set tls to verify-ca/, 'give that name as “Host”, or choose “TLS, and check its CA”'],
  [/gcsProfile\.rootPath and gcsDestinationConfig\.path(: prefix)?/, '“Path”'],
  [/forwardSshConnectivity\.(hostname|password)/, (_, name) => name === 'password' ? 'the SSH password' : '“SSH host”'],
  [/\b(?:mysqlProfile|postgresqlProfile|gcsProfile|datasetTemplate)\.(\w+)/g, (all, name) => apiFieldTitles[name] ? `“${apiFieldTitles[name]}”` : all],
  [/^(labels\.millrace-[a-z-]+|sslConfig\.\w+|replicationSlot|publication|forwardSshConnectivity[.\w]*): /, ''],
  [/^combine\b|\b(?:warehouse_(?=tls))?([a-z]+(?:_[a-z]+)+)\b/g, (all, name = all) => Object.hasOwn(fieldTitles, name) ? `“${fieldTitles[name]}”` : all],
];

const inConsoleWords = (text) => [...actionWords, ...keepSettingNames ? [] : settingWords].reduce((now, [form, words]) => now.replace(form, words), text);
